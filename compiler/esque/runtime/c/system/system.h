// All that the library asks of an operating system beyond ISO C. One file defines it for each.

#pragma once

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COLD __attribute__((cold, noinline))
#define NOINLINE __attribute__((noinline))

// Memory that starts on a cache line, or null.
static void *system_allocate(size_t bytes);
static void system_free(void *);

// A monotonic clock.
static int64_t system_nanoseconds(void);

// A number that is not 0, and is different after `fork`.
static int system_process(void);
// How many CPUs the process can keep busy; at least 1.
static int64_t system_cpus(void);

typedef uintptr_t Thread;
static bool system_start(Thread *, void (*function)(void));
static void system_join(Thread);
static void system_yield(void);
static void system_sleep_briefly(void);

// The library's one mutex, and its condition variable.
static void system_reset_lock(void);
static void system_lock(void);
static void system_unlock(void);
static void system_wait(void);
static void system_wake_all(void);

// Calls a function with the stack pointer at `top`, having stored the present one in `*old`.
struct Context;
static void system_call_on_stack(
    void *top, void **old, void (*function)(struct Context *, void *), struct Context *, void *
);

// `longjmp` that may cross from one stack to another, unwinds nothing and leaves signals alone.
// Its partner `system_set_jump(buffer)` has to be a macro.
_Noreturn static void system_long_jump(jmp_buf);
