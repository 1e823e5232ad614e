// y = a x + y, in place.
//
// Tunables
//   block_size_x  threads a block; it shapes the launch alone, so it costs no compilation
//   items         values a thread, a block apart so that accesses coalesce

#include "portable.cuh"

extern "C" __global__ void saxpy(REAL a, const REAL* __restrict__ x, REAL* __restrict__ y, int n) {
  const portable::Index first = portable::Index(blockIdx.x) * blockDim.x * items + threadIdx.x;
#pragma unroll
  for (int item = 0; item < items; ++item) {
    const portable::Index i = first + item * blockDim.x;
    if (i < n) y[i] += a * x[i];
  }
}
