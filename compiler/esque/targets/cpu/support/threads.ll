; Running the chunks of a job on a pool of threads.
;
; One job at a time has the pool; any other runs on its caller's thread. Chunks are claimed in
; order, so the error that is reported, the lowest chunk's, is the one that one thread would meet.
; The pool notes its process, and starts afresh after `fork`.

declare i32 @getpid()
declare ptr @getenv(ptr)
declare i64 @atol(ptr)
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)

%Job = type {
  ptr,  ; 0 the function for one chunk
  ptr,  ; 1 its environment
  i64,  ; 2 the number of chunks
  i64,  ; 3 the next chunk to claim
  i64,  ; 4 how many more workers may join
  i64,  ; 5 the lowest chunk that has failed; -1 after an interrupt
  ptr,  ; 6 the place of its error
  i64   ; 7 the margin for `esque_run`
}

@cap_name = private constant [18 x i8] c"ESQUE_NUM_THREADS\00"
@holder = internal global i32 0 ; the process whose job has the pool, or 0
@pool_process = internal global i32 0
@pool_lock = internal global [16 x i64] zeroinitializer
@pool_signal = internal global [16 x i64] zeroinitializer
@workers = internal global [31 x i64] zeroinitializer
@worker_count = internal global i64 0
@job = internal global ptr null
@job_message = internal global [4096 x i8] zeroinitializer
@round = internal global i64 0 ; counts jobs; -1 tells the workers to end
@looking = internal global i64 0 ; workers that may be using @job

; How many threads a job may use, the caller's included.
define i64 @esque_thread_count() nounwind {
start:
  %cpus = call i64 @usable_cpus()
  %most = call i64 @llvm.smin(i64 %cpus, i64 32)
  %setting = call ptr @getenv(ptr @cap_name)
  %is_unset = icmp eq ptr %setting, null
  br i1 %is_unset, label %unset, label %set
unset:
  ret i64 %most
set:
  %cap = call i64 @atol(ptr %setting)
  %is_valid = icmp sgt i64 %cap, 0
  %capped = call i64 @llvm.smin(i64 %most, i64 %cap)
  %count = select i1 %is_valid, i64 %capped, i64 %most
  ret i64 %count
}

; Calls `function(a context, environment, k)` for each `k` below `chunks`.
define void @esque_share_out(ptr %context, ptr %function, ptr %environment, i64 %chunks) nounwind {
start:
  %job = alloca %Job
  %allowed = call i64 @esque_thread_count()
  %threads = call i64 @llvm.smin(i64 %allowed, i64 %chunks)
  %helpers = sub i64 %threads, 1
  %wants_help = icmp sgt i64 %helpers, 0
  br i1 %wants_help, label %ask, label %alone
ask:
  %has_pool = call i1 @take_pool()
  br i1 %has_pool, label %together, label %alone
alone:
  %k = phi i64 [0, %start], [0, %ask], [%next_k, %alone]
  call void %function(ptr %context, ptr %environment, i64 %k)
  %next_k = add i64 %k, 1
  %has_more = icmp slt i64 %next_k, %chunks
  br i1 %has_more, label %alone, label %done
together:
  %margin_at = getelementptr %Context, ptr %context, i32 0, i32 22
  %margin = load i64, ptr %margin_at
  %job0 = insertvalue %Job zeroinitializer, ptr %function, 0
  %job1 = insertvalue %Job %job0, ptr %environment, 1
  %job2 = insertvalue %Job %job1, i64 %chunks, 2
  %job4 = insertvalue %Job %job2, i64 %helpers, 4
  %job5 = insertvalue %Job %job4, i64 %chunks, 5
  %job7 = insertvalue %Job %job5, i64 %margin, 7
  store %Job %job7, ptr %job
  call void @hire(i64 %helpers)
  store atomic ptr %job, ptr @job seq_cst, align 8
  %round = load atomic i64, ptr @round monotonic, align 8
  %next_round = add i64 %round, 1
  call void @announce(i64 %next_round)
  call void @lead(ptr %context, ptr %job)
  %failed_at = getelementptr %Job, ptr %job, i32 0, i32 5
  %failed = load i64, ptr %failed_at
  %is_fine = icmp eq i64 %failed, %chunks
  br i1 %is_fine, label %fine, label %leave
fine:
  store atomic i32 0, ptr @holder release, align 4
  br label %done
leave:
  %message = getelementptr %Context, ptr %context, i32 0, i32 21
  call void @llvm.memcpy(ptr %message, ptr @job_message, i64 4096, i1 false)
  store atomic i32 0, ptr @holder release, align 4
  %place_at = getelementptr %Job, ptr %job, i32 0, i32 6
  %place = load ptr, ptr %place_at
  call void @esque_leave(ptr %context, ptr %place)
  unreachable
done:
  ret void
}

define internal i1 @take_pool() nounwind {
start:
  %process = call i32 @getpid()
  %before = atomicrmw xchg ptr @holder, i32 %process acquire
  %is_busy = icmp eq i32 %before, %process
  br i1 %is_busy, label %busy, label %taken
busy:
  ret i1 false
taken:
  %known = load i32, ptr @pool_process
  %is_ready = icmp eq i32 %known, %process
  br i1 %is_ready, label %ready, label %fresh
fresh:
  store i32 %process, ptr @pool_process
  store i64 0, ptr @worker_count
  store i64 0, ptr @looking
  store i64 0, ptr @round
  store ptr null, ptr @job
  call i32 @pthread_mutex_init(ptr @pool_lock, ptr null)
  call i32 @pthread_cond_init(ptr @pool_signal, ptr null)
  br label %ready
ready:
  ret i1 true
}

; Starts workers until there are `wanted`, or the system refuses.
define internal void @hire(i64 %wanted) nounwind {
start:
  br label %test
test:
  %count = load i64, ptr @worker_count
  %is_short = icmp slt i64 %count, %wanted
  br i1 %is_short, label %create, label %done
create:
  %id_at = getelementptr i64, ptr @workers, i64 %count
  %status = call i32 @pthread_create(ptr %id_at, ptr null, ptr @worker, ptr null)
  %has_started = icmp eq i32 %status, 0
  br i1 %has_started, label %started, label %done
started:
  %more = add i64 %count, 1
  store i64 %more, ptr @worker_count
  br label %test
done:
  ret void
}

define internal void @announce(i64 %round) nounwind {
  call i32 @pthread_mutex_lock(ptr @pool_lock)
  store atomic i64 %round, ptr @round seq_cst, align 8
  call i32 @pthread_cond_broadcast(ptr @pool_signal)
  call i32 @pthread_mutex_unlock(ptr @pool_lock)
  ret void
}

; The caller's part: it takes chunks too, and then waits only for the workers that have begun.
; An error must not leave the call before they have finished, so its way out is changed meanwhile.
define internal void @lead(ptr %context, ptr %job) nounwind {
start:
  %frame = alloca [2 x i64]
  %usual_exit = alloca [128 x i64]
  %exit = getelementptr %Context, ptr %context, i32 0, i32 20
  call void @llvm.memcpy(ptr %usual_exit, ptr %exit, i64 1024, i1 false)
  store ptr %job, ptr %frame
  %jumped = call i32 @_setjmp(ptr %exit) returns_twice
  %is_first = icmp eq i32 %jumped, 0
  br i1 %is_first, label %work, label %failed
work:
  call void @take_chunks(ptr %context, ptr %frame)
  br label %wait
failed:
  call void @report(ptr %context, ptr %frame)
  br label %wait
wait:
  call void @await_workers(ptr %context)
  call void @llvm.memcpy(ptr %exit, ptr %usual_exit, i64 1024, i1 false)
  ret void
}

define internal void @await_workers(ptr %context) nounwind {
start:
  store atomic ptr null, ptr @job seq_cst, align 8
  br label %test
test:
  %tries = phi i64 [0, %start], [%more_tries, %yield], [%more_tries, %sleep]
  %busy = load atomic i64, ptr @looking seq_cst, align 8
  %is_quiet = icmp eq i64 %busy, 0
  br i1 %is_quiet, label %done, label %wait
wait:
  %more_tries = add i64 %tries, 1
  %is_early = icmp ult i64 %tries, 5000
  br i1 %is_early, label %yield, label %sleep
yield:
  call i32 @sched_yield()
  br label %test
sleep:
  call i32 @usleep(i32 50)
  call void @esque_pause(ptr %context)
  br label %test
done:
  ret void
}

; The frame is the job and the chunk at hand.
define internal void @take_chunks(ptr %context, ptr %frame) nounwind {
start:
  %job = load ptr, ptr %frame
  %chunk_at = getelementptr i64, ptr %frame, i64 1
  %function = load ptr, ptr %job
  %environment_at = getelementptr %Job, ptr %job, i32 0, i32 1
  %environment = load ptr, ptr %environment_at
  %next_at = getelementptr %Job, ptr %job, i32 0, i32 3
  %failed_at = getelementptr %Job, ptr %job, i32 0, i32 5
  br label %claim
claim:
  %chunk = atomicrmw add ptr %next_at, i64 1 monotonic
  store volatile i64 %chunk, ptr %chunk_at
  %end = load atomic i64, ptr %failed_at monotonic, align 8
  %is_needed = icmp slt i64 %chunk, %end
  br i1 %is_needed, label %run, label %done
run:
  call void %function(ptr %context, ptr %environment, i64 %chunk)
  br label %claim
done:
  ret void
}

; Hands a context's error to the job, unless an earlier chunk has failed.
define internal void @report(ptr %context, ptr %frame) nounwind cold {
start:
  %job = load ptr, ptr %frame
  %chunk_at = getelementptr i64, ptr %frame, i64 1
  %chunk = load volatile i64, ptr %chunk_at
  %place_at = getelementptr %Context, ptr %context, i32 0, i32 17
  %place = load ptr, ptr %place_at
  %is_interrupt = icmp eq ptr %place, null
  %rank = select i1 %is_interrupt, i64 -1, i64 %chunk
  call i32 @pthread_mutex_lock(ptr @pool_lock)
  %failed_at = getelementptr %Job, ptr %job, i32 0, i32 5
  %before = atomicrmw min ptr %failed_at, i64 %rank monotonic
  %is_lowest = icmp slt i64 %rank, %before
  br i1 %is_lowest, label %keep, label %done
keep:
  %job_place_at = getelementptr %Job, ptr %job, i32 0, i32 6
  store ptr %place, ptr %job_place_at
  %message = getelementptr %Context, ptr %context, i32 0, i32 21
  call void @llvm.memcpy(ptr @job_message, ptr %message, i64 4096, i1 false)
  br label %done
done:
  call i32 @pthread_mutex_unlock(ptr @pool_lock)
  ret void
}

; A worker stops after an interrupt, which only the caller's thread hears of.
define internal void @ask_job(ptr %context, ptr %stop) nounwind {
  %job_at = getelementptr %Context, ptr %context, i32 0, i32 14
  %job = load ptr, ptr %job_at
  %failed_at = getelementptr %Job, ptr %job, i32 0, i32 5
  %failed = load atomic i64, ptr %failed_at monotonic, align 8
  %is_interrupted = icmp slt i64 %failed, 0
  store i1 %is_interrupted, ptr %stop
  ret void
}

define internal ptr @worker(ptr %unused) nounwind {
start:
  %context = call ptr @new_context()
  %is_missing = icmp eq ptr %context, null
  br i1 %is_missing, label %done, label %wait
wait:
  %seen = phi i64 [0, %start], [%round, %look]
  %round = call i64 @await_round(i64 %seen)
  %is_over = icmp slt i64 %round, 0
  br i1 %is_over, label %end, label %look
look:
  atomicrmw add ptr @looking, i64 1 seq_cst
  call void @help(ptr %context)
  atomicrmw sub ptr @looking, i64 1 seq_cst
  br label %wait
end:
  call void @esque_destroy(ptr %context)
  br label %done
done:
  ret ptr null
}

; Jobs come in bursts, so a worker stays awake for a fifth of a millisecond.
define internal i64 @await_round(i64 %seen) nounwind {
start:
  %began = call i64 @esque_now()
  br label %spin
spin:
  %round = load atomic i64, ptr @round acquire, align 8
  %is_new = icmp ne i64 %round, %seen
  br i1 %is_new, label %new, label %idle
new:
  ret i64 %round
idle:
  call i32 @sched_yield()
  %now = call i64 @esque_now()
  %waited = sub i64 %now, %began
  %is_early = icmp ult i64 %waited, 200000
  br i1 %is_early, label %spin, label %lock
lock:
  call i32 @pthread_mutex_lock(ptr @pool_lock)
  br label %test
test:
  %later = load atomic i64, ptr @round acquire, align 8
  %is_same = icmp eq i64 %later, %seen
  br i1 %is_same, label %sleep, label %woken
sleep:
  call i32 @pthread_cond_wait(ptr @pool_signal, ptr @pool_lock)
  br label %test
woken:
  call i32 @pthread_mutex_unlock(ptr @pool_lock)
  ret i64 %later
}

define internal void @help(ptr %context) nounwind {
start:
  %frame = alloca [2 x i64]
  %job = load atomic ptr, ptr @job seq_cst, align 8
  %is_gone = icmp eq ptr %job, null
  br i1 %is_gone, label %done, label %apply
apply:
  %seats_at = getelementptr %Job, ptr %job, i32 0, i32 4
  %seats = atomicrmw sub ptr %seats_at, i64 1 monotonic
  %has_seat = icmp sgt i64 %seats, 0
  br i1 %has_seat, label %work, label %done
work:
  %ask_at = getelementptr %Context, ptr %context, i32 0, i32 13
  store ptr @ask_job, ptr %ask_at
  %job_at = getelementptr %Context, ptr %context, i32 0, i32 14
  store ptr %job, ptr %job_at
  store ptr %job, ptr %frame
  ; A worker that gets no stack fails before it claims a chunk, which fails no chunk.
  %chunk_at = getelementptr i64, ptr %frame, i64 1
  store i64 u0x7FFFFFFFFFFFFFFF, ptr %chunk_at
  %margin_at = getelementptr %Job, ptr %job, i32 0, i32 7
  %margin = load i64, ptr %margin_at
  %finished = call i1 @esque_run(ptr %context, ptr @take_chunks, ptr %frame, i64 %margin, ptr %job)
  br i1 %finished, label %clean, label %failed
failed:
  call void @report(ptr %context, ptr %frame)
  br label %clean
clean:
  call void @esque_free_all(ptr %context)
  br label %done
done:
  ret void
}

define void @esque_end_workers() nounwind {
start:
  %is_used = load i32, ptr @pool_process
  %was_used = icmp ne i32 %is_used, 0
  br i1 %was_used, label %ask, label %done
ask:
  %has_pool = call i1 @take_pool()
  br i1 %has_pool, label %tell, label %done
tell:
  call void @announce(i64 -1)
  %count = load i64, ptr @worker_count
  br label %test
test:
  %k = phi i64 [0, %tell], [%next_k, %join]
  %has_more = icmp slt i64 %k, %count
  br i1 %has_more, label %join, label %done
join:
  %id_at = getelementptr i64, ptr @workers, i64 %k
  %id = load i64, ptr %id_at
  call i32 @pthread_join(i64 %id, ptr null)
  %next_k = add i64 %k, 1
  br label %test
done:
  ret void
}
