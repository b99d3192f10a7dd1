#include "peer.h"

void gradient(const float *w, const float *x, float y, float *restrict dw) {
    enum { LANES = 64, WHOLE = N / LANES * LANES };
    float partial[LANES] = {0}, error = -y;
    FOR(i, N / LANES) FOR(j, LANES) partial[j] += w[i * LANES + j] * x[i * LANES + j];
    FOR(j, LANES) error += partial[j];
    FOR(j, N - WHOLE) error += w[WHOLE + j] * x[WHOLE + j];
    FOR(i, N) dw[i] = 2 * error * x[i];
}
