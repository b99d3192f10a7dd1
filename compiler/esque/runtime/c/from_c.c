// Calls from C, and from a program's `main`.

#include "runtime.h"

static _Thread_local char last_error[MESSAGE_BYTES + 512];

const char *esque_error_text(void) { return last_error; }

COLD void esque_report_error(void) { fprintf(stderr, "error: %s\n", last_error); }

COLD static void keep_error(const Place *at, const char *message) {
    size_t room = sizeof last_error;
    if (at->line) {
        snprintf(last_error, room, "%s:%d:%d: %s", at->file, at->line, at->column, message);
    } else {
        snprintf(last_error, room, "%s", message);
    }
}

// Frees what is kept between calls, when the program ends or the library is unloaded.
COLD static void shut_down(void) {
    end_workers();
    for (int k = 0; k < SPARE_CONTEXTS; k++) {
        Context *spare = atomic_exchange(&spare_contexts[k], NULL);
        if (spare) destroy(spare);
    }
}

// Runs the call in a context of its own. The status is 1 after an error, whose text is kept.
int esque_call_from_c(const Call *call, void *frame) {
    static atomic_bool has_started;
    if (!has_started && !atomic_exchange(&has_started, true)) atexit(shut_down);
    Context *context = esque_open();
    if (!context) {
        keep_error(call->place, OUT_OF_MEMORY);
        return 1;
    }
    bool has_finished = run(context, call, frame);
    if (!has_finished) keep_error(context->error_place, context->message);
    esque_close(context);
    return !has_finished;
}
