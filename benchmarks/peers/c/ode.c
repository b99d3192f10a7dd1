#include "peer.h"

// A state has a 1 in front, so that slope i is x[i] * state[i] for every i. The adjoint of a
// slope has a 0 behind. Only y is saved, and each step's stages are made again on the way back.
static const double h = 2.0 / STEPS;
SCRATCH double x[N + 1], ys[STEPS + 1][N + 1], s2[N + 1], s3[N + 1], s4[N + 1];
SCRATCH double dy[N + 1], d_before[N + 1], dk2[N + 1], dk3[N + 1];

static inline void stages(const double *y) {
    FOR(i, N) s2[i + 1] = y[i + 1] + h / 2 * x[i] * y[i];
    FOR(i, N) s3[i + 1] = y[i + 1] + h / 2 * x[i] * s2[i];
    FOR(i, N) s4[i + 1] = y[i + 1] + h * x[i] * s3[i];
}

void gradient(const double *rates, double *restrict dx) {
    memcpy(x, rates, sizeof(double[N]));
    ys[0][0] = s2[0] = s3[0] = s4[0] = 1;
    FOR(t, STEPS) {
        double *y = ys[t], *next = ys[t + 1];
        stages(y);
        next[0] = 1;
        FOR(i, N) next[i + 1] = y[i + 1] + h / 6 * x[i] * (y[i] + 2 * (s2[i] + s3[i]) + s4[i]);
    }
    FOR(i, N) dy[i] = 1, dx[i] = 0;
    for (long t = STEPS - 1; t >= 0; t--) {
        double *y = ys[t];
        stages(y);
        FOR(i, N) dk3[i] = h / 3 * dy[i] + h * h / 6 * x[i + 1] * dy[i + 1];
        FOR(i, N) dk2[i] = h / 3 * dy[i] + h / 2 * x[i + 1] * dk3[i + 1];
        FOR(i, N) {
            double first = h / 6 * dy[i] + h / 2 * x[i + 1] * dk2[i + 1], last = h / 6 * dy[i];
            dx[i] += first * y[i] + dk2[i] * s2[i] + dk3[i] * s3[i] + last * s4[i];
            d_before[i] = x[i] * (first + dk2[i] + dk3[i] + last);
        }
        FOR(i, N) dy[i] += d_before[i + 1];
    }
}
