// y = factor * x. With items = 3 the answer is wrong, so that a sweep stores a failure too.

#include "portable.cuh"

extern "C" __global__ void scale(REAL* y, const REAL* x, REAL factor, int n) {
  for (int item = 0; item < items; ++item) {
    const int i = (blockIdx.x * blockDim.x + threadIdx.x) * items + item;
    if (i < n) y[i] = factor * x[i] + (items == 3);
  }
}
