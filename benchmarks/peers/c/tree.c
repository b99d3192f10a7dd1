#include "peer.h"

// Children come before their parents, and node N + i has children[i].
void gradient(float w[D][2 * D], float leaves[N][D], int64_t children[N - 1][2],
              float dw[D][2 * D]) {
    SCRATCH float columns[2 * D][D], h[2 * N - 1][D], dh[2 * N - 1][D], pairs[N - 1][2 * D];
    FOR(r, D) FOR(c, 2 * D) columns[c][r] = w[r][c];
    memcpy(h, leaves, sizeof(float[N][D]));
    FOR(i, N - 1) {
        float left[D] = {0}, right[D] = {0};
        FOR(side, 2) memcpy(pairs[i] + side * D, h[children[i][side]], sizeof h[0]);
        FOR(c, D) FOR(r, D) {
            left[r] += columns[c][r] * pairs[i][c];
            right[r] += columns[D + c][r] * pairs[i][D + c];
        }
        FOR(r, D) h[N + i][r] = tanhf(left[r] + right[r]);
    }
    FOR(r, D) dh[2 * N - 2][r] = 1;
    for (long i = N - 2; i >= 0; i--) {
        float d_pair[2 * D] = {0};
        FOR(r, D) dh[N + i][r] *= 1 - h[N + i][r] * h[N + i][r];
        FOR(r, D) FOR(c, 2 * D) d_pair[c] += dh[N + i][r] * w[r][c];
        FOR(side, 2) memcpy(dh[children[i][side]], d_pair + side * D, sizeof h[0]);
    }
    GEMM(D, 2 * D, N - 1, 1, dh[N], TRANSPOSED, pairs, PLAIN, 0, dw);
}
