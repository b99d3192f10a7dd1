// What the files of the run-time library share. `build.py` compiles them as one translation unit.
//
// Functions named `esque_...` are called by generated code or by Python, and take and return only
// numbers and pointers. All others are static.

#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "system/system.h"

#define KiB (INT64_C(1) << 10)
#define MiB (INT64_C(1) << 20)

#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))

// Where in the source an error is reported. Line 0 means that it is unknown.
typedef struct {
    int32_t line, column;
    const char *file;
} Place;

typedef struct {
    int64_t length;
    char bytes[];
} String;

// The header of a heap block, which its payload follows.
typedef struct Block {
    union {
        int64_t count;      // of references to it; negative if they are not counted
        struct Block *next; // once it is dead, in a list
    };
    uint64_t bytes;     // of the payload
    int64_t references; // to other blocks, with which the payload starts
    uint32_t size_class;
    int32_t tag; // of an enum's variant
} Block;

static inline void *payload(Block *block) { return block + 1; }

enum { SMALL_CLASSES = 32, SIZE_CLASSES = 176, MESSAGE_BYTES = 4096 };

typedef struct Context Context;

// A compiled entry. The frame holds its arguments and results.
typedef struct {
    void (*entry)(Context *, void *frame);
    // Unless this is zero, the entry runs on a large stack, with this many bytes to spare below the
    // limit that recursive functions test.
    int64_t stack_reserve;
    const Place *place;
} Call;

// All that one call owns. It is used by one thread at a time, and kept for later calls.
struct Context {
    int64_t steps_left; // until the next `esque_pause`
    char *stack_limit;
    uint64_t allocations, bytes_in_use, peak_bytes;

    uintptr_t chunk_next, chunk_end; // the unused part of the chunk that small blocks are cut from
    struct Large *large_in_use;      // chunks included
    uint64_t idle_bytes;             // in large blocks that are free
    uint64_t extra_idle_bytes;       // how many more than usual may be kept
    bool is_audited;                 // leaks are being looked for
    void *scratch;                   // for the matrix product
    Block *free_lists[SIZE_CLASSES];

    const Call *call;
    char *stack;
    int64_t stack_bytes;
    char *true_stack_limit; // while `stack_limit` is a nearer one; else null
    void *callers_stack;    // the stack pointer to return to, while on the large stack

    // Sets `*stop` if the call is interrupted. It may be null.
    void (*poll)(Context *, void *stop);
    void *poll_state;
    int64_t polled_at; // in nanoseconds

    bool has_printed;
    jmp_buf *on_error;
    const Place *error_place; // null after an interrupt
    char message[MESSAGE_BYTES];
};

// A value in an error's message.
typedef union {
    int64_t integer;
    double real;
    const String *string;
} Shown;

COLD _Noreturn void esque_fail(Context *, const Place *, const char *template, const Shown *);
COLD _Noreturn static void fail(Context *, const Place *, const char *message);
COLD _Noreturn static void leave(Context *, const Place *);
static void flush_output(Context *, const Place *);
COLD void esque_pause(Context *);
