#include "peer.h"

void gradient(float q[T][D], float k[T][D], float v[T][D], float dq[T][D], float dk[T][D],
              float dv[T][D]) {
    SCRATCH float weights[T][T], d_scores[T][T], d_out[T][D];
    float scale = 1 / sqrtf(D);
    GEMM(T, T, D, scale, q, PLAIN, k, TRANSPOSED, 0, weights);
    FOR(i, T) softmaxf(T, weights[i], weights[i]);
    GEMM(T, D, T, 2, weights, PLAIN, v, PLAIN, 0, d_out);

    GEMM(T, D, T, 1, weights, TRANSPOSED, d_out, PLAIN, 0, dv);
    GEMM(T, T, D, 1, d_out, PLAIN, v, TRANSPOSED, 0, d_scores);
    FOR(i, T) {
        float mean = 0;
        FOR(j, T) mean += weights[i][j] * d_scores[i][j];
        FOR(j, T) d_scores[i][j] = weights[i][j] * (d_scores[i][j] - mean);
    }
    GEMM(T, D, T, scale, d_scores, PLAIN, k, PLAIN, 0, dq);
    GEMM(T, D, T, scale, d_scores, TRANSPOSED, q, PLAIN, 0, dk);
}
