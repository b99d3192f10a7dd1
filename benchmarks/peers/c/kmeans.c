#include "peer.h"

enum { BLOCK = 32 };

// The gradient is 2 * sum(centre - point) over a cluster, and the Hessian's diagonal 2 * its count.
void gradient(double centres[K][D], double points[N][D], double direction[restrict K][D]) {
    SCRATCH double columns[D][BLOCK], products[K][BLOCK];
    double norms[K] = {0}, counts[K] = {0};
    FOR(k, K) FOR(j, D) norms[k] += centres[k][j] * centres[k][j], direction[k][j] = 0;
    for (long start = 0; start < N; start += BLOCK) {
        long count = N - start < BLOCK ? N - start : BLOCK, nearest[BLOCK] = {0};
        double least[BLOCK];
        FOR(i, count) FOR(j, D) columns[j][i] = points[start + i][j];
        GEMM(K, BLOCK, D, -2, centres, PLAIN, columns, PLAIN, 0, products);
        FOR(i, BLOCK) least[i] = norms[0] + products[0][i];
        FOR(k, K) FOR(i, BLOCK) {
            double distance = norms[k] + products[k][i];
            nearest[i] = distance < least[i] ? k : nearest[i];
            least[i] = fmin(distance, least[i]);
        }
        FOR(i, count) {
            counts[nearest[i]] += 1;
            FOR(j, D) direction[nearest[i]][j] += points[start + i][j];
        }
    }
    FOR(k, K) FOR(j, D) direction[k][j] = centres[k][j] - direction[k][j] / counts[k];
}
