// Strings, printing, and the messages of run-time errors.

#include <inttypes.h>

#include "runtime.h"

bool esque_same_text(const String *a, const String *b) {
    return a->length == b->length && memcmp(a->bytes, b->bytes, a->length) == 0;
}

// C would write some NaNs with a minus sign.
static double unsigned_nan(double x) { return x != x ? __builtin_fabs(x) : x; }

static void check_output(Context *context, int status, const Place *place) {
    context->has_printed = true;
    if (status < 0) fail(context, place, "cannot write to standard output");
}

// Output that was only buffered may still fail.
static void flush_output(Context *context, const Place *place) {
    if (context->has_printed) check_output(context, fflush(stdout), place);
}

void esque_print_integer(Context *context, const char *format, int64_t value, const Place *place) {
    check_output(context, printf(format, value), place);
}

void esque_print_float(Context *context, const char *format, double value, const Place *place) {
    check_output(context, printf(format, unsigned_nan(value)), place);
}

void esque_print_text(Context *context, const String *text, const Place *place) {
    for (int64_t k = 0; k < text->length; k++) {
        check_output(context, putchar((unsigned char)text->bytes[k]), place);
    }
}

// Adds to a message of this length as much as there is room for, and returns the new length.
COLD static size_t append(Context *context, size_t length, const char *bytes, size_t count) {
    count = min(count, MESSAGE_BYTES - 1 - length);
    memcpy(context->message + length, bytes, count);
    context->message[length + count] = '\0';
    return length + count;
}

// Ends the call with an error. The template is C strings, each followed by a byte for the next of
// the values: `i` (i64), `u` (u64), `f` (f64), `s` (string), or zero at the end.
void esque_fail(Context *context, const Place *place, const char *template, const Shown *value) {
    for (size_t length = 0;; value++) {
        size_t count = strlen(template);
        length = append(context, length, template, count);
        char kind = template[count + 1], digits[32];
        template += count + 2;
        if (!kind) leave(context, place);
        if (kind == 's') {
            length = append(context, length, value->string->bytes, value->string->length);
            continue;
        }
        if (kind == 'f') {
            snprintf(digits, sizeof digits, "%g", unsigned_nan(value->real));
        } else {
            snprintf(digits, sizeof digits, kind == 'i' ? "%" PRId64 : "%" PRIu64, value->integer);
        }
        length = append(context, length, digits, strlen(digits));
    }
}

static void fail(Context *context, const Place *place, const char *message) {
    append(context, 0, message, strlen(message));
    leave(context, place);
}
