// The second level of a tensor of sums: a block of `f64`, allocated when it is first needed.

#include "runtime.h"

// Adds sums of 32 or 64 bits to their totals. Each is then set to its total, or else to zero.
NOINLINE static void add_to(double *totals, void *sums, int64_t count, int64_t bits, bool keep) {
    float *singles = sums;
    double *doubles = sums;
    for (int64_t k = 0; k < count; k++) {
        if (bits == 32) {
            double total = totals[k] += singles[k];
            singles[k] = keep ? (float)total : 0;
        } else {
            double total = totals[k] += doubles[k];
            doubles[k] = keep ? total : 0;
        }
    }
}

// Adds the sums to the second level, which may be null, zeroes them, and returns that level.
Block *esque_spill(
    Context *context, Block *level, void *sums, int64_t count, int64_t bits, const Place *place
) {
    if (!level) {
        level = esque_allocate(context, count * sizeof(double), 0, place);
        memset(payload(level), 0, level->bytes);
    }
    add_to(payload(level), sums, count, bits, false);
    return level;
}

// The reverse: adds the second level back to the sums, frees it, and returns null.
Block *esque_merge(
    Context *context, Block *level, void *sums, int64_t count, int64_t bits, const Place *place
) {
    (void)place;
    add_to(payload(level), sums, count, bits, true);
    esque_release(context, level);
    return NULL;
}
