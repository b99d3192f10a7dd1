#include "peer.h"

// Rows are padded to whole vectors. The padding's weights are zero, and the loss leaves it out.
enum { W = (D + 7) / 8 * 8, FORGET = 0, INPUT, OUTPUT, CHANGE };
#define LANES(j) _Pragma("GCC ivdep") _Pragma("GCC unroll 1") FOR(j, W)

SCRATCH double w[L][4][W], b[L][4][W], extra[3][W], dw[L][4][W], db[L][4][W], d_extra[3][W];
SCRATCH double symbols[T + 1][W], h[T + 1][L][W], c[T + 1][L][W];
SCRATCH double gates[T][L][4][W], squashed[T][L][W], dh[L][W], dc[L][W];

static void copy_rows(long rows, void *to, long to_width, const void *from, long from_width) {
    FOR(r, rows)
    memcpy((double *)to + r * to_width, (double *)from + r * from_width, sizeof(double[D]));
}

static inline double sigmoid(double x) { return 1 / (1 + exp(-x)); }

static inline void forward(long t, long k, const double *x) {
    double(*g)[W] = gates[t][k], *flat = g[0];
    LANES(j) {
        g[FORGET][j] = x[j] * w[k][FORGET][j] + b[k][FORGET][j];
        g[INPUT][j] = h[t][k][j] * w[k][INPUT][j] + b[k][INPUT][j];
        g[OUTPUT][j] = x[j] * w[k][OUTPUT][j] + b[k][OUTPUT][j];
        g[CHANGE][j] = 2 * (h[t][k][j] * w[k][CHANGE][j] + b[k][CHANGE][j]);
    }
    FOR(j, 4 * W) flat[j] = sigmoid(flat[j]);
    LANES(j) {
        g[CHANGE][j] = 2 * g[CHANGE][j] - 1;  // tanh x = 2 sigmoid 2x - 1
        c[t + 1][k][j] = c[t][k][j] * g[FORGET][j] + g[INPUT][j] * g[CHANGE][j];
        squashed[t][k][j] = 2 * sigmoid(2 * c[t + 1][k][j]) - 1;
        h[t + 1][k][j] = g[OUTPUT][j] * squashed[t][k][j];
    }
}

// `dx` comes in as the adjoint of the layer's output, and leaves as that of its input.
static inline void backward(long t, long k, const double *x, double *dx) {
    double(*g)[W] = gates[t][k];
    LANES(j) {
        double f = g[FORGET][j], i = g[INPUT][j], o = g[OUTPUT][j], u = g[CHANGE][j];
        double s = squashed[t][k][j], d_hidden = dh[k][j] + dx[j], before = h[t][k][j];
        double d_cell = dc[k][j] + d_hidden * o * (1 - s * s);
        double df = d_cell * c[t][k][j] * f * (1 - f), di = d_cell * u * i * (1 - i);
        double d_o = d_hidden * s * o * (1 - o), du = d_cell * i * (1 - u * u);
        db[k][FORGET][j] += df, dw[k][FORGET][j] += df * x[j];
        db[k][INPUT][j] += di, dw[k][INPUT][j] += di * before;
        db[k][OUTPUT][j] += d_o, dw[k][OUTPUT][j] += d_o * x[j];
        db[k][CHANGE][j] += du, dw[k][CHANGE][j] += du * before;
        dc[k][j] = d_cell * f;
        dh[k][j] = di * w[k][INPUT][j] + du * w[k][CHANGE][j];
        dx[j] = df * w[k][FORGET][j] + d_o * w[k][OUTPUT][j];
    }
}

static inline void loss_backward(long t, double *dx) {
    double e[W], total = 2, count = 0, *top = h[t + 1][L - 1];
    LANES(j) e[j] = exp(top[j] * extra[1][j] + extra[2][j]);
    FOR(j, D) total += e[j], count += symbols[t + 1][j];
    LANES(j) {
        double d_logit = (e[j] * count / total - symbols[t + 1][j]) / (T * D);
        d_extra[1][j] += d_logit * top[j];
        d_extra[2][j] += d_logit;
        dx[j] = d_logit * extra[1][j];
    }
}

void gradient(double *w_in, double *b_in, double *extra_in, double *hidden, double *cell,
              double *sequence, double *dw_out, double *db_out, double *d_extra_out) {
    copy_rows(4 * L, w, W, w_in, D), copy_rows(4 * L, b, W, b_in, D);
    copy_rows(3, extra, W, extra_in, D), copy_rows(T + 1, symbols, W, sequence, D);
    copy_rows(L, h, W, hidden, D), copy_rows(L, c, W, cell, D);
    double x[W], dx[W];
    FOR(t, T) {
        LANES(j) x[j] = symbols[t][j] * extra[0][j];
        FOR(k, L) forward(t, k, k ? h[t + 1][k - 1] : x);
    }
    memset(dw, 0, sizeof dw), memset(db, 0, sizeof db), memset(d_extra, 0, sizeof d_extra);
    memset(dh, 0, sizeof dh), memset(dc, 0, sizeof dc);
    for (long t = T - 1; t >= 0; t--) {
        loss_backward(t, dx);
        LANES(j) x[j] = symbols[t][j] * extra[0][j];
        for (long k = L - 1; k >= 0; k--) backward(t, k, k ? h[t + 1][k - 1] : x, dx);
        LANES(j) d_extra[0][j] += dx[j] * symbols[t][j];
    }
    copy_rows(4 * L, dw_out, D, dw, W), copy_rows(4 * L, db_out, D, db, W);
    copy_rows(3, d_extra_out, D, d_extra, W);
}
