#include "peer.h"

// Points go through in blocks, so that the sequential chains of several vectors overlap.
enum { WIDTH = 8, BLOCK = 8 * WIDTH };

void gradient(const double x[M], double dx[restrict M]) {
    SCRATCH double partial[M][WIDTH];
    memset(partial, 0, sizeof partial);
    for (int start = 0; start < N; start += BLOCK) {
        double t[BLOCK], p[BLOCK] = {0};
        for (int i = 0; i < BLOCK; i++) t[i] = (2.0 * (start + i) - (N - 1)) / (N - 1);
        FOR(j, M) FOR(i, BLOCK) p[i] = p[i] * t[i] + x[M - 1 - j];
        FOR(i, BLOCK) p[i] = start + i < N ? p[i] - ((t[i] > 0) - (t[i] < 0)) : 0;
        FOR(j, M) {
#pragma GCC unroll 1
            FOR(i, WIDTH) FOR(v, BLOCK / WIDTH) partial[j][i] += p[v * WIDTH + i];
            FOR(i, BLOCK) p[i] *= t[i];
        }
    }
    FOR(j, M) {
        dx[j] = 0;
        FOR(i, WIDTH) dx[j] += partial[j][i];
    }
}
