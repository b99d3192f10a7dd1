#include "peer.h"

void gradient(float w1[IN][H], float b1[H], float w2[H][OUT], float b2[OUT], float x[B][IN],
              int32_t labels[B], float dw1[IN][H], float db1[restrict H], float dw2[H][OUT],
              float db2[restrict OUT]) {
    SCRATCH float hidden[B][H], d_hidden[B][H], scores[B][OUT];
    GEMM(B, H, IN, 1, x, PLAIN, w1, PLAIN, 0, hidden);
    FOR(i, B) FOR(j, H) hidden[i][j] = fmaxf(hidden[i][j] + b1[j], 0);
    GEMM(B, OUT, H, 1, hidden, PLAIN, w2, PLAIN, 0, scores);

    FOR(j, OUT) db2[j] = 0;
    FOR(i, B) {
        FOR(j, OUT) scores[i][j] += b2[j];
        softmaxf(OUT, scores[i], scores[i]);
        scores[i][labels[i]] -= 1;
        FOR(j, OUT) db2[j] += scores[i][j] /= B;
    }
    GEMM(H, OUT, B, 1, hidden, TRANSPOSED, scores, PLAIN, 0, dw2);
    GEMM(B, H, OUT, 1, scores, PLAIN, w2, TRANSPOSED, 0, d_hidden);
    FOR(j, H) db1[j] = 0;
    FOR(i, B) FOR(j, H) db1[j] += d_hidden[i][j] *= hidden[i][j] > 0;
    GEMM(IN, H, B, 1, x, TRANSPOSED, d_hidden, PLAIN, 0, dw1);
}
