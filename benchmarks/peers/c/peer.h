// What the C peers share: scratch arrays, and the matrix product of NumPy's OpenBLAS.
#include <math.h>
#include <stdint.h>
#include <string.h>

#define SCRATCH static _Alignas(64)
#define FOR(i, n) for (long i = 0; i < (n); i++)

enum { ROW_MAJOR = 101, PLAIN = 111, TRANSPOSED = 112 };

#define DECLARE_GEMM(name, type)                                                                \
    void name(int, int, int, int64_t, int64_t, int64_t, type, const void *, int64_t, const void *, \
              int64_t, type, void *, int64_t)
DECLARE_GEMM(scipy_cblas_sgemm64_, float);
DECLARE_GEMM(scipy_cblas_dgemm64_, double);

// c[m][n] = alpha * a[m][k] * b[k][n] + beta * c, where a and b may be stored transposed.
#define GEMM(m, n, k, alpha, a, a_form, b, b_form, beta, c)                             \
    _Generic(**(c), float: scipy_cblas_sgemm64_, double: scipy_cblas_dgemm64_)(         \
        ROW_MAJOR, a_form, b_form, m, n, k, alpha, a, a_form == PLAIN ? (k) : (m), b,   \
        b_form == PLAIN ? (n) : (k), beta, c, n)

// Inline vector code, which is quicker than glibc's. Good to a few ULP for x below 709.
static inline double inline_exp(double x) {
    x = fmax(x, -708);
    double k = rint(x * M_LOG2E), p = 1.0 / 479001600, factor = p;
    double r = fma(k, -2.3190468138462996e-17, fma(k, -M_LN2, x));
#pragma GCC unroll 12
    for (int n = 12; n > 0; n--) p = fma(p, r, factor *= n);
    union { int64_t bits; double value; } scale = {((int64_t)(int)k + 1023) << 52};
    return p * scale.value;
}
#define exp inline_exp

#define DEFINE_SOFTMAX(name, type, exp)                           \
    static inline void name(long n, const type *x, type *out) {   \
        type top = x[0], total = 0;                               \
        FOR(i, n) top = x[i] > top ? x[i] : top;                  \
        FOR(i, n) total += out[i] = exp(x[i] - top);              \
        FOR(i, n) out[i] *= 1 / total;                            \
    }
DEFINE_SOFTMAX(softmaxf, float, expf)
DEFINE_SOFTMAX(softmax, double, exp)
