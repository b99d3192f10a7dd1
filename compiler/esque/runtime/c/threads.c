// Running the chunks of a job on a pool of threads.
//
// One job at a time has the pool; any other runs on its caller's thread. Chunks are claimed in
// order, so the error that is reported, the lowest chunk's, is the one that one thread would meet.
// The pool notes its process, and starts afresh after `fork`.

#include "runtime.h"

enum { MOST_THREADS = 32, INTERRUPTED = -1, LAST_ROUND = -1 };

#define SPIN_NANOSECONDS 200000 // jobs come in bursts, so a worker stays awake this long
#define YIELDS_BEFORE_SLEEPING 5000

typedef void ChunkFunction(Context *, void *environment, int64_t chunk);

typedef struct {
    ChunkFunction *function;
    void *environment;
    const Call *call; // that it is part of
    _Atomic int64_t next_chunk;
    _Atomic int64_t vacancies; // how many more workers may join
    // The lowest chunk that has failed, or `INTERRUPTED`. Until then, the number of chunks.
    _Atomic int64_t end;
    const Place *error_place;
} Job;

// One thread's part in a job.
typedef struct {
    Job *job;
    volatile int64_t chunk; // the one at hand, which is read after a `longjmp`
} Task;

static struct {
    _Atomic int holder; // the process whose job has the pool, or 0
    int process;        // the one that the rest belongs to
    int64_t worker_count;
    Thread workers[MOST_THREADS - 1];
    Job *_Atomic job;
    _Atomic int64_t round;  // counts jobs; `LAST_ROUND` tells the workers to end
    _Atomic int64_t active; // workers that may be using `job`
    char message[MESSAGE_BYTES];
} pool;

// How many threads a job may use, the caller's included.
NOINLINE static int64_t thread_count(void) {
    int64_t cpus = system_cpus(), most = min(cpus, MOST_THREADS);
    const char *setting = getenv("ESQUE_NUM_THREADS");
    int64_t cap = setting ? atol(setting) : 0;
    return cap > 0 ? min(most, cap) : most;
}

static bool take_pool(void) {
    int process = system_process();
    if (atomic_exchange(&pool.holder, process) == process) return false;
    if (pool.process != process) {
        pool.process = process;
        pool.worker_count = pool.active = pool.round = 0;
        pool.job = NULL;
        system_reset_lock();
    }
    return true;
}

static void announce(int64_t round) {
    system_lock();
    pool.round = round;
    system_wake_all();
    system_unlock();
}

static void run_chunks(Context *context, void *frame) {
    Task *task = frame;
    Job *job = task->job;
    while ((task->chunk = job->next_chunk++) < job->end) {
        job->function(context, job->environment, task->chunk);
    }
}

// Hands a context's error to the job, unless an earlier chunk has failed.
COLD static void report(Context *context, Task *task) {
    Job *job = task->job;
    int64_t rank = context->error_place ? task->chunk : INTERRUPTED;
    system_lock();
    if (rank < job->end) {
        job->end = rank;
        job->error_place = context->error_place;
        memcpy(pool.message, context->message, MESSAGE_BYTES);
    }
    system_unlock();
}

// A worker stops after an interrupt, which only the caller's thread hears of.
static void poll_job(Context *context, void *stop) {
    Job *job = context->poll_state;
    *(bool *)stop = job->end == INTERRUPTED;
}

static void join_job(Context *context, Job *job) {
    context->poll = poll_job;
    context->poll_state = job;
    // A worker that gets no stack fails before it claims a chunk, which fails no chunk.
    Task task = {job, INT64_MAX};
    Call call = {run_chunks, job->call->stack_reserve, job->call->place};
    if (!run(context, &call, &task)) report(context, &task);
    free_all(context);
}

static int64_t await_round(int64_t seen) {
    int64_t round, began = system_nanoseconds();
    do {
        if ((round = pool.round) != seen) return round;
        system_yield();
    } while (system_nanoseconds() - began < SPIN_NANOSECONDS);
    system_lock();
    while ((round = pool.round) == seen) system_wait();
    system_unlock();
    return round;
}

static void work(void) {
    Context *context = new_context();
    if (!context) return;
    for (int64_t round = 0; (round = await_round(round)) != LAST_ROUND;) {
        pool.active++;
        Job *job = pool.job;
        if (job && job->vacancies-- > 0) join_job(context, job);
        pool.active--;
    }
    destroy(context);
}

// The caller's part: it runs chunks too, and then waits only for the workers that have begun.
// An error must not leave the call before they have finished, so it is caught meanwhile.
static void lead(Context *context, Job *job) {
    Task task = {job, 0};
    jmp_buf on_error, *outer = context->on_error;
    context->on_error = &on_error;
    if (system_set_jump(on_error)) {
        report(context, &task);
    } else {
        run_chunks(context, &task);
    }
    pool.job = NULL;
    for (int64_t tries = 0; pool.active; tries++) {
        if (tries < YIELDS_BEFORE_SLEEPING) {
            system_yield();
        } else {
            system_sleep_briefly();
            esque_pause(context);
        }
    }
    context->on_error = outer;
}

// Calls `function(a context, environment, k)` for each `k` below `chunks`, which is positive.
NOINLINE void esque_share_out(
    Context *context, ChunkFunction *function, void *environment, int64_t chunks
) {
    int64_t threads = thread_count(), helpers = min(threads, chunks) - 1;
    if (helpers <= 0 || !take_pool()) {
        for (int64_t k = 0; k < chunks; k++) function(context, environment, k);
        return;
    }
    while (pool.worker_count < helpers && system_start(&pool.workers[pool.worker_count], work)) {
        pool.worker_count++;
    }
    Job job = {function, environment, context->call, .vacancies = helpers, .end = chunks};
    pool.job = &job;
    announce(pool.round + 1);
    lead(context, &job);
    bool has_failed = job.end != chunks;
    if (has_failed) memcpy(context->message, pool.message, MESSAGE_BYTES);
    pool.holder = 0;
    if (has_failed) leave(context, job.error_place);
}

// The pool stays taken, so any later job runs on its caller's thread.
__attribute__((unused)) static void end_workers(void) {
    if (!pool.process || !take_pool()) return;
    announce(LAST_ROUND);
    for (int64_t k = 0; k < pool.worker_count; k++) system_join(pool.workers[k]);
}
