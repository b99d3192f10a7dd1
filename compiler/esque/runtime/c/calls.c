// Running a call: its context, its stack, and how errors and interrupts leave it.

#include "runtime.h"

enum { SPARE_CONTEXTS = 8, STEPS_BEFORE_A_PAUSE = 1 << 20, STEPS_BETWEEN_PAUSES = 1 << 18 };

#define STACK_BYTES (512 * MiB)
#define KEPT_STACK_BYTES (32 * MiB) // a stack that goes deeper holds too many pages to keep
#define POLL_NANOSECONDS 100000000

// Contexts that no call is using. Atomic exchanges need no lock, so `fork` cannot leave one held.
static Context *_Atomic spare_contexts[SPARE_CONTEXTS];

static Context *new_context(void) { return calloc(1, sizeof(Context)); }

COLD static void destroy(Context *context) {
    free_idle(context);
    system_free(context->scratch);
    free(context->stack);
    free(context);
}

// A context for one call, or null if there is no memory.
Context *esque_open(void) {
    for (int k = 0; k < SPARE_CONTEXTS; k++) {
        Context *spare = atomic_exchange_explicit(&spare_contexts[k], NULL, memory_order_acquire);
        if (spare) return spare;
    }
    return new_context();
}

// Frees what the call allocated, its results included.
void esque_close(Context *context) {
    free_all(context);
    for (int k = 0; k < SPARE_CONTEXTS; k++) {
        Context *none = NULL;
        if (atomic_compare_exchange_strong(&spare_contexts[k], &none, context)) return;
    }
    destroy(context);
}

// The top of a stack whose pages the system supplies only as they are touched. It is smaller than
// usual if the address space is limited.
static void *prepare_stack(Context *context) {
    int64_t reserve = context->call->stack_reserve;
    for (int64_t bytes = STACK_BYTES; !context->stack && bytes > reserve; bytes /= 4) {
        context->stack = malloc(bytes);
        context->stack_bytes = bytes;
    }
    if (!context->stack || context->stack_bytes <= reserve) {
        fail(context, context->call->place, STACK_OVERFLOW);
    }
    context->stack_limit = context->stack + max(context->stack_bytes - KEPT_STACK_BYTES, reserve);
    context->true_stack_limit = context->stack + reserve;
    return context->stack + context->stack_bytes - 4 * KiB;
}

// Called when the stack has passed its limit.
COLD void esque_deeper(Context *context, const Place *place) {
    if (!context->true_stack_limit) fail(context, place, STACK_OVERFLOW);
    context->stack_limit = context->true_stack_limit;
    context->true_stack_limit = NULL;
}

static void trim_stack(Context *context) {
    if (context->true_stack_limit) return;
    free(context->stack);
    context->stack = NULL;
}

// Says whether the call finished. If not, the context holds its error.
static bool run(Context *context, const Call *call, void *frame) {
    jmp_buf on_error;
    context->on_error = &on_error;
    context->call = call;
    context->steps_left = STEPS_BEFORE_A_PAUSE;
    context->polled_at = 0;
    context->has_printed = false;
    context->callers_stack = NULL;
    if (system_set_jump(on_error)) {
        trim_stack(context);
        fflush(stdout);
        return false;
    }
    if (call->stack_reserve) {
        void *top = prepare_stack(context);
        system_call_on_stack(top, &context->callers_stack, call->entry, context, frame);
        trim_stack(context);
    } else {
        call->entry(context, frame);
    }
    flush_output(context, call->place);
    return true;
}

// Nothing is unwound, since the context owns all memory.
static void leave(Context *context, const Place *place) {
    context->error_place = place;
    system_long_jump(*context->on_error);
}

// Called when the steps are spent. Ten times a second it polls, on the caller's own stack.
void esque_pause(Context *context) {
    context->steps_left = STEPS_BETWEEN_PAUSES;
    int64_t now = system_nanoseconds();
    if (!context->polled_at) context->polled_at = now;
    if (!context->poll || now - context->polled_at <= POLL_NANOSECONDS) return;
    context->polled_at = now;
    bool stop;
    if (context->callers_stack) {
        void *large_stack;
        system_call_on_stack(context->callers_stack, &large_stack, context->poll, context, &stop);
    } else {
        context->poll(context, &stop);
    }
    if (stop) leave(context, NULL);
}
