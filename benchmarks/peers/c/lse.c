#include "peer.h"

void gradient(const double *x, double *restrict dx) { softmax(N, x, dx); }
