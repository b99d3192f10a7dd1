// Reference-counted blocks, from free lists with four size classes to each doubling. Those of up to
// 16 KiB are cut from chunks of 128 KiB, or of 16 MiB once much is in use.

#include "runtime.h"

enum { CHUNK_CLASS = 43, HUGE_CHUNK_CLASS = 71, CACHE_LINE = 64 };

#define MOST_BYTES (UINT64_C(1) << 47)

// The least size class whose `capacity` holds a header and this payload.
static uint64_t size_class_of(uint64_t bytes) {
    uint64_t last = sizeof(Block) + bytes - 1;
    if (last < 256) return last / 32;
    uint64_t shift = 61 - __builtin_clzll(last); // which leaves the three leading bits
    return 4 * shift + (last >> shift) - 20;
}

// From a free list or the current chunk, or null if the chunk is too full.
static Block *take_small(Context *context, uint64_t size_class) {
    Block *block = pop_free(context, size_class);
    if (block) return block;
    // A payload of several vectors starts on a cache line.
    uintptr_t start = context->chunk_next | (size_class < 8 ? 0 : CACHE_LINE - sizeof(Block));
    uintptr_t end = start + capacity(size_class);
    if (end > context->chunk_end) return NULL;
    context->chunk_next = end;
    return (Block *)start;
}

static Block *initialise(
    Context *context, Block *block, uint64_t size_class, uint64_t bytes, int64_t references
) {
    block->count = 1;
    block->bytes = bytes;
    block->references = references;
    block->size_class = size_class;
    context->allocations++;
    context->bytes_in_use += sizeof(Block) + bytes;
    context->peak_bytes = max(context->peak_bytes, context->bytes_in_use);
    return block;
}

NOINLINE static Block *allocate_slowly(
    Context *context, uint64_t bytes, int64_t references, const Place *place
) {
    if (bytes > MOST_BYTES) fail(context, place, OUT_OF_MEMORY);
    uint64_t size_class = size_class_of(bytes);
    Block *block;
    if (size_class >= SMALL_CLASSES) {
        block = allocate_large(context, size_class, place);
    } else {
        uint64_t chunk_class = context->bytes_in_use > 32 * MiB ? HUGE_CHUNK_CLASS : CHUNK_CLASS;
        uintptr_t chunk = (uintptr_t)allocate_large(context, chunk_class, place);
        block = (Block *)(chunk + CACHE_LINE);
        context->chunk_next = (uintptr_t)block + capacity(size_class);
        context->chunk_end = chunk + capacity(chunk_class);
    }
    return initialise(context, block, size_class, bytes, references);
}

// The usual path makes no call, so it saves no registers.
NOINLINE Block *esque_allocate(
    Context *context, uint64_t bytes, int64_t references, const Place *place
) {
    if (bytes <= capacity(SMALL_CLASSES - 1) - sizeof(Block)) {
        uint64_t size_class = size_class_of(bytes);
        Block *block = take_small(context, size_class);
        if (block) return initialise(context, block, size_class, bytes, references);
    }
    return allocate_slowly(context, bytes, references, place);
}

static void retain(Block *block) {
    if (block->count > 0) block->count++;
}

// Drops a reference. If it was the last, the block joins the list of dead ones, which is returned.
static Block *drop(Block *block, Block *dead) {
    if (block->count == 1) {
        block->next = dead;
        return block;
    }
    if (block->count > 1) block->count--;
    return dead;
}

// It does not recurse, so a long chain takes no stack.
NOINLINE void esque_release(Context *context, Block *first) {
    for (Block *dead = drop(first, NULL); dead;) {
        Block *block = dead, **children = payload(block);
        dead = block->next;
        for (int64_t k = 0, count = block->references; k < count; k++) {
            dead = drop(children[k], dead);
        }
        context->bytes_in_use -= sizeof(Block) + block->bytes;
        if (block->size_class < SMALL_CLASSES) {
            push_free(context, block);
        } else {
            free_large(context, large_of(block));
        }
    }
}

// Has the call release every block, so that what is left in use was leaked.
void esque_audit(Context *context) { context->is_audited = true; }

// For a block that the end of the call is about to free anyway.
void esque_release_if_audited(Context *context, Block *block) {
    if (context->is_audited) esque_release(context, block);
}

void esque_release_all(Context *context, Block **blocks, int64_t count) {
    for (int64_t k = 0; k < count; k++) esque_release(context, blocks[k]);
}

void esque_retain_all(Block **blocks, int64_t count) {
    for (int64_t k = 0; k < count; k++) retain(blocks[k]);
}

// A new block with a tensor's elements as its payload.
NOINLINE Block *esque_copy(
    Context *context, const void *elements, uint64_t bytes, int64_t references, const Place *place
) {
    Block *block = esque_allocate(context, bytes, references, place);
    memcpy(payload(block), elements, bytes);
    esque_retain_all(payload(block), references);
    return block;
}

// The owner for another reference to a tensor. A lesser part of a block is copied: sharing it would
// keep the whole alive, and make the next update copy the whole.
Block *esque_retain_or_copy(
    Context *context, const void *elements, Block *owner, uint64_t bytes, int64_t references,
    const Place *place
) {
    if (2 * bytes < owner->bytes) return esque_copy(context, elements, bytes, references, place);
    retain(owner);
    return owner;
}
