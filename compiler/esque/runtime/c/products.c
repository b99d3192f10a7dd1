// Calling the matrix product, in parts when it is large. `targets/cpu/gemm` generates the kernel.

#include "runtime.h"

typedef void Kernel(
    int64_t m, int64_t n, int64_t k, const void *a, int64_t a_row, int64_t a_column, const void *b,
    int64_t b_row, int64_t b_column, void *c, int64_t c_row, bool accumulate, void *scratch,
    int64_t part, int64_t parts
);

typedef struct {
    Kernel *kernel;
    int64_t m, n, k;
    const void *a;
    int64_t a_row, a_column;
    const void *b;
    int64_t b_row, b_column;
    void *c;
    int64_t c_row, accumulate;
    const Place *place;
    int64_t parts; // which changes no bit of the result
} Product;

static void multiply_part(Context *context, const Product *p, int64_t part) {
    if (!context->scratch) context->scratch = allocate_or_fail(context, SCRATCH_BYTES, p->place);
    p->kernel(
        p->m, p->n, p->k, p->a, p->a_row, p->a_column, p->b, p->b_row, p->b_column, p->c, p->c_row,
        p->accumulate, context->scratch, part, p->parts
    );
}

static void pause_and_multiply(Context *context, void *product, int64_t part) {
    esque_pause(context);
    multiply_part(context, product, part);
}

// Chooses the number of parts, and runs them.
void esque_multiply(Context *context, Product *product, int64_t most_parts) {
    if (most_parts <= 1) {
        product->parts = 1;
        multiply_part(context, product, 0);
        return;
    }
    int64_t allowed = thread_count(), threads = min(allowed, most_parts);
    // More parts pack the same panels again, but a vast product can be interrupted between them.
    product->parts = threads * (most_parts / threads / 8192 + 1);
    esque_share_out(context, pause_and_multiply, product, product->parts);
}
