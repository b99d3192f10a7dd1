#include "peer.h"

// The determinant of the last n rows in the given columns. Its adjoint, `seed`, is known on the
// way down, so one walk gives both value and gradient.
static double expand(long n, const int *columns, double a[N][N], double seed, double da[N][N]) {
    double *row = a[N - n], *d_row = da[N - n], total = 0, sign = 1;
    if (n == 2) {
        int p = columns[0], q = columns[1];
        d_row[p] += seed * a[N - 1][q], d_row[q] -= seed * a[N - 1][p];
        da[N - 1][q] += seed * row[p], da[N - 1][p] -= seed * row[q];
        return row[p] * a[N - 1][q] - row[q] * a[N - 1][p];
    }
    int rest[N + 1];
    memcpy(rest, columns + 1, sizeof(int[N]));
    FOR(j, n) {
        double factor = sign * row[columns[j]];
        double minor = expand(n - 1, rest, a, seed * factor, da);
        d_row[columns[j]] += seed * sign * minor;
        total += factor * minor;
        rest[j] = columns[j];
        sign = -sign;
    }
    return total;
}

void gradient(double a[N][N], double da[N][N]) {
    int columns[N + 1] = {0};
    FOR(j, N) columns[j] = j;
    memset(da, 0, sizeof(double[N][N]));
    expand(N, columns, a, 1, da);
}
