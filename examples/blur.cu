// Five weights along each row of a field, with the row's ends repeated. blur.json describes it.
//
// Tunables
//   block_size_x, block_size_y  threads a block; they shape the launch alone
//   rows                        rows a thread
//   loop_unroll_factor_tap      how far the loop over the weights is unrolled; 0 leaves it open

constexpr int kTaps = 5;

__constant__ float weights[kTaps];

extern "C" __global__ void blur(float* out, const float* in, int width, int height) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  const int first = (blockIdx.y * blockDim.y + threadIdx.y) * rows;
  for (int y = first; y < first + rows; ++y) {
    if (x >= width || y >= height) return;
    float sum = 0;
#pragma unroll loop_unroll_factor_tap
    for (int tap = 0; tap < kTaps; ++tap) {
      sum += weights[tap] * in[y * width + min(max(x + tap - kTaps / 2, 0), width - 1)];
    }
    out[y * width + x] = sum;
  }
}
