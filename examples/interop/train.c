/* Gradient descent from C. In this folder:
 *
 *     esque build regression.esq
 *     cc train.c -L. -lregression -Wl,-rpath,. -o train && ./train
 */
#include <stdio.h>

#include "regression.h"

enum { ROWS = 200, FEATURES = 3, STEPS = 500 };

/* A repeatable number between -1 and 1. */
static double next_random(void) {
    static uint32_t state = 1;
    state = state * 1664525u + 1013904223u;
    return state / 2147483648.0 - 1.0;
}

int main(void) {
    static const double true_w[FEATURES] = {2.0, -3.0, 0.5}, true_b = 1.0, rate = 0.3;
    static double x[ROWS * FEATURES], y[ROWS];
    for (int i = 0; i < ROWS; i++) {
        y[i] = true_b;
        for (int j = 0; j < FEATURES; j++) {
            x[i * FEATURES + j] = next_random();
            y[i] += true_w[j] * x[i * FEATURES + j];
        }
    }

    double w[FEATURES] = {0}, b = 0, loss = 0, d_w[FEATURES], d_b;
    for (int step = 0; step < STEPS; step++) {
        if (regression_step(ROWS, FEATURES, w, b, x, y, &loss, d_w, &d_b) != 0) {
            fprintf(stderr, "%s\n", regression_last_error());
            return 1;
        }
        for (int j = 0; j < FEATURES; j++) w[j] -= rate * d_w[j];
        b -= rate * d_b;
    }
    printf("w = %.3f %.3f %.3f, b = %.3f, loss = %.6f\n", w[0], w[1], w[2], b, loss);
    return 0;
}
