// Large blocks, chunks included, which come from the system.
//
// Those in use are in a list, which is how the end of a call frees everything. Up to 256 MiB of
// free ones are kept for the next call, which then has no page faults. While call after call needs
// more, up to 1 GiB is.

#include "runtime.h"

#define IDLE_BYTES (256 * (uint64_t)MiB)
#define MOST_EXTRA_IDLE_BYTES (768 * (uint64_t)MiB)

typedef struct Large {
    struct Large **link; // the pointer that points here
    struct Large *next;
    _Alignas(32) Block block; // so its payload starts on a cache line
} Large;

static Large *large_of(Block *block) { return (Large *)((char *)block - offsetof(Large, block)); }

// A size class in bytes, with the header: 32, 64, ... 256, then 320, 384, 448, 512, 640...
static uint64_t capacity(uint64_t size_class) {
    return size_class < 8 ? 32 * (size_class + 1) : (size_class % 4 + 5) << (size_class / 4 + 4);
}

static void push_free(Context *context, Block *block) {
    block->next = context->free_lists[block->size_class];
    context->free_lists[block->size_class] = block;
}

static Block *pop_free(Context *context, uint64_t size_class) {
    Block *block = context->free_lists[size_class];
    if (block) context->free_lists[size_class] = block->next;
    return block;
}

NOINLINE static void free_idle(Context *context) {
    for (uint64_t size_class = SMALL_CLASSES; size_class < SIZE_CLASSES; size_class++) {
        for (Block *block; (block = pop_free(context, size_class));) system_free(large_of(block));
    }
    context->idle_bytes = 0;
}

static void *allocate_or_fail(Context *context, uint64_t bytes, const Place *place) {
    void *memory = system_allocate(bytes);
    if (!memory) fail(context, place, OUT_OF_MEMORY);
    return memory;
}

NOINLINE static Block *allocate_large(Context *context, uint64_t size_class, const Place *place) {
    uint64_t bytes = capacity(size_class);
    Block *idle = pop_free(context, size_class);
    Large *large;
    if (idle) {
        context->idle_bytes -= bytes;
        large = large_of(idle);
    } else {
        if (context->idle_bytes + bytes > IDLE_BYTES) free_idle(context);
        large = allocate_or_fail(context, offsetof(Large, block) + bytes, place);
    }
    large->link = &context->large_in_use;
    large->next = context->large_in_use;
    if (large->next) large->next->link = &large->next;
    context->large_in_use = large;
    large->block.size_class = size_class;
    return &large->block;
}

NOINLINE static void free_large(Context *context, Large *large) {
    *large->link = large->next;
    if (large->next) large->next->link = large->link;
    uint64_t idle_bytes = context->idle_bytes + capacity(large->block.size_class);
    if (idle_bytes > IDLE_BYTES + context->extra_idle_bytes) {
        system_free(large);
    } else {
        context->idle_bytes = idle_bytes;
        push_free(context, &large->block);
    }
}

// Frees every block, whatever its count, and zeroes the counters.
NOINLINE static void free_all(Context *context) {
    while (context->large_in_use) free_large(context, context->large_in_use);
    context->extra_idle_bytes = min(context->peak_bytes, MOST_EXTRA_IDLE_BYTES);
    if (context->idle_bytes > IDLE_BYTES + context->extra_idle_bytes) free_idle(context);
    if (context->chunk_end) memset(context->free_lists, 0, SMALL_CLASSES * sizeof(Block *));
    context->chunk_next = context->chunk_end = 0;
    context->allocations = context->bytes_in_use = context->peak_bytes = 0;
    context->is_audited = false;
}
