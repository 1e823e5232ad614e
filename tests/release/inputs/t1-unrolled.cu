extern "C" __global__ void twice(float* y, const float* x, float a, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
#pragma unroll loop_unroll_factor_k
  for (int k = 0; k < 2; ++k) sum += i < n ? a * x[i] : 0;
  if (i < n) y[i] = sum;
}
