// What Linux and macOS have in common.

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "system.h"

static void *allocate_aligned(size_t bytes) {
    void *memory;
    return posix_memalign(&memory, 64, bytes) == 0 ? memory : NULL;
}

static void system_free(void *memory) { free(memory); }

static int64_t system_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int system_process(void) { return getpid(); }

static void *thread_main(void *function) {
    ((void (*)(void))function)();
    return NULL;
}

static bool system_start(Thread *thread, void (*function)(void)) {
    return pthread_create((pthread_t *)thread, NULL, thread_main, (void *)function) == 0;
}

static void system_join(Thread thread) { pthread_join((pthread_t)thread, NULL); }
static void system_yield(void) { sched_yield(); }
static void system_sleep_briefly(void) { usleep(50); }

static pthread_mutex_t mutex;
static pthread_cond_t condition;

static void system_reset_lock(void) {
    pthread_mutex_init(&mutex, NULL);
    pthread_cond_init(&condition, NULL);
}

static void system_lock(void) { pthread_mutex_lock(&mutex); }
static void system_unlock(void) { pthread_mutex_unlock(&mutex); }
static void system_wait(void) { pthread_cond_wait(&condition, &mutex); }
static void system_wake_all(void) { pthread_cond_broadcast(&condition); }

// LLVM's own intrinsics, since llvmlite cannot compile inline assembly for another architecture.
void *stack_pointer(void) __asm__("llvm.stacksave.p0");
void set_stack_pointer(void *) __asm__("llvm.stackrestore.p0");

__attribute__((noinline, optnone)) static void system_call_on_stack(
    void *top, void **old, void (*function)(struct Context *, void *), struct Context *context,
    void *argument
) {
    // An array of variable length makes this function address its frame by the frame pointer alone.
    volatile char gap[top ? 256 : 512];
    gap[0] = 0;
    void *here = *old = stack_pointer();
    set_stack_pointer(top);
    function(context, argument);
    set_stack_pointer(here);
}

#define system_set_jump _setjmp

static void system_long_jump(jmp_buf buffer) { _longjmp(buffer, 1); }
