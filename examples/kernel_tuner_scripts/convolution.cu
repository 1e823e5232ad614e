// A 2D convolution with a square filter of FILTER x FILTER weights in constant memory. The image
// has a border of FILTER - 1 values to the right and below; the output is WIDTH x HEIGHT.
//
//   block_size_x, block_size_y   threads of a block
//   tile_size_x, tile_size_y     outputs that one thread computes

constexpr int kTileWidth = block_size_x * tile_size_x;
constexpr int kTileHeight = block_size_y * tile_size_y;
constexpr int kHalo = FILTER - 1;

__constant__ float weights[FILTER * FILTER];

extern "C" __global__ void __launch_bounds__(block_size_x* block_size_y)
    convolve(float* output, const float* image) {
  __shared__ float patch[kTileHeight + kHalo][kTileWidth + kHalo];
  const int left = blockIdx.x * kTileWidth, top = blockIdx.y * kTileHeight;

#pragma unroll 1
  for (int y = threadIdx.y; y < kTileHeight + kHalo; y += block_size_y) {
#pragma unroll 1
    for (int x = threadIdx.x; x < kTileWidth + kHalo; x += block_size_x) {
      const bool inside = left + x < WIDTH + kHalo && top + y < HEIGHT + kHalo;
      patch[y][x] = inside ? image[(top + y) * (WIDTH + kHalo) + left + x] : 0.0f;
    }
  }
  __syncthreads();

  float sums[tile_size_y][tile_size_x] = {};
#pragma unroll 1
  for (int row = 0; row < FILTER; ++row) {
#pragma unroll
    for (int column = 0; column < FILTER; ++column) {
      const float weight = weights[row * FILTER + column];
#pragma unroll
      for (int j = 0; j < tile_size_y; ++j) {
#pragma unroll
        for (int i = 0; i < tile_size_x; ++i) {
          const int y = threadIdx.y + j * block_size_y, x = threadIdx.x * tile_size_x + i;
          sums[j][i] += weight * patch[y + row][x + column];
        }
      }
    }
  }

#pragma unroll
  for (int j = 0; j < tile_size_y; ++j) {
#pragma unroll
    for (int i = 0; i < tile_size_x; ++i) {
      const int y = top + threadIdx.y + j * block_size_y, x = left + threadIdx.x * tile_size_x + i;
      if (x < WIDTH && y < HEIGHT) output[y * WIDTH + x] = sums[j][i];
    }
  }
}
