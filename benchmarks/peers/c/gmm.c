#include "peer.h"

enum { BLOCK = 32, PACKED = D * (D - 1) / 2 };

// With a 1 after each point, Q (x - mu) is one product for all components: [Q, -Q mu] [x, 1].
SCRATCH double factors[K * D][D + 1], d_factors[K * D][D + 1];

// Adds to the adjoints of the factors and of the components' weights. Points lie along rows.
static void add_block(long count, double x[][D], const double weights[K], double d_weights[K]) {
    SCRATCH double points[D + 1][BLOCK], z[K * D][BLOCK], share[K][BLOCK], top[BLOCK], sum[BLOCK];
    FOR(j, D + 1) FOR(i, BLOCK) points[j][i] = i >= count ? 0 : j < D ? x[i][j] : 1;
    GEMM(K * D, BLOCK, D + 1, 1, factors, PLAIN, points, PLAIN, 0, z);
    FOR(k, K) {
        FOR(i, BLOCK) share[k][i] = weights[k];
        FOR(r, D) FOR(i, BLOCK) share[k][i] -= 0.5 * z[k * D + r][i] * z[k * D + r][i];
    }
    FOR(i, BLOCK) top[i] = share[0][i], sum[i] = 0;
    FOR(k, K) FOR(i, BLOCK) top[i] = fmax(top[i], share[k][i]);
    FOR(k, K) FOR(i, BLOCK) sum[i] += share[k][i] = exp(share[k][i] - top[i]);
    FOR(i, BLOCK) sum[i] = points[D][i] / sum[i];
    FOR(k, K) {
        double total = 0;
        FOR(i, BLOCK) total += share[k][i] *= sum[i];
        d_weights[k] += total;
        FOR(r, D) FOR(i, BLOCK) z[k * D + r][i] *= share[k][i];
    }
    GEMM(K * D, D + 1, BLOCK, -1, z, PLAIN, points, TRANSPOSED, 1, d_factors);
}

void gradient(double alpha[K], double mu[K][D], double q[K][D], double l[K][PACKED], double x[N][D],
              double d_alpha[K], double d_mu[K][D], double dq[K][D], double dl[K][PACKED]) {
    double weights[K], d_weights[K] = {0};
    FOR(k, K) {
        weights[k] = alpha[k];
        FOR(r, D) {
            double *row = factors[k * D + r], shift = 0;
            FOR(c, r) row[c] = l[k][r * (r - 1) / 2 + c];
            row[r] = exp(q[k][r]);
            FOR(c, r + 1) shift -= row[c] * mu[k][c];
            row[D] = shift;
            weights[k] += q[k][r];
        }
    }
    memset(d_factors, 0, sizeof d_factors);
    for (long i = 0; i < N; i += BLOCK) add_block(N - i, x + i, weights, d_weights);

    softmax(K, alpha, d_alpha);
    memset(d_mu, 0, sizeof(double[K][D]));
    FOR(k, K) {
        d_alpha[k] = d_weights[k] - N * d_alpha[k];
        FOR(r, D) {
            double *row = factors[k * D + r], *d_row = d_factors[k * D + r], d_shift = d_row[D];
            FOR(c, r) dl[k][r * (r - 1) / 2 + c] = d_row[c] - d_shift * mu[k][c];
            dq[k][r] = d_weights[k] + (d_row[r] - d_shift * mu[k][r]) * row[r];
            FOR(c, r + 1) d_mu[k][c] -= d_shift * row[c];
        }
    }
}
