// gemm.cu's path for any GPU and any shape. A block takes one task. Its threads carry tiles of a
// and b through their registers into shared memory, while its warps multiply the tiles before.

#ifndef GEMM_TILED_CUH
#define GEMM_TILED_CUH

#include "gemm_work.cuh"

namespace product {

using matrix::kSide;
using Chunk = portable::Vector<unsigned, 4>;

constexpr int kWarps = warps, kThreads = kWarps * portable::kWarpSize;
// The warps stand two abreast along the tile's shorter side.
constexpr int kWarpsDown = kTileM > kTileN ? kWarps / 2 : 2, kWarpsAcross = kWarps / kWarpsDown;
constexpr int kDown = kTileM / kWarpsDown / kSide, kAcross = kTileN / kWarpsAcross / kSide;
constexpr int kInChunk = sizeof(Chunk) / sizeof(Bits);
// One chunk of padding puts eight rows into different banks.
constexpr int kPitch = kTileK + kInChunk, kStageValues = (kTileM + kTileN) * kPitch;

static_assert(kDown * kWarpsDown * kSide == kTileM && kAcross * kWarpsAcross * kSide == kTileN,
              "each warp takes whole squares");
static_assert(kStages <= 2, "the registers are the stage in flight");

// A thread's share of the tiles of one operand. Rows past its end repeat the last, since their sums
// are dropped; columns past k are 0.
template <int Rows>
struct Carrier {
  static constexpr int kInRow = kTileK / kInChunk, kCount = ceil_div(Rows * kInRow, kThreads);
  const Bits* values;
  Index pitch;
  int first_row, rows, k;
  Chunk held[kCount];

  // Calls visit(number, row in the tile, column in the tile).
  template <typename Visit>
  static PORTABLE_INLINE void each(Visit visit) {
    const int thread = threadIdx.x % kThreads;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int row = thread / kInRow + i * (kThreads / kInRow);
      if (row < Rows) visit(i, row, thread % kInRow * kInChunk);
    }
  }

  PORTABLE_INLINE void fetch(int step) {
    const auto start = [&](int row) { return values + min(first_row + row, rows - 1) * pitch; };
    const bool aligned = (reinterpret_cast<Index>(values) / sizeof(Bits) | pitch) % kInChunk == 0;
    if (aligned && (step + 1) * kTileK <= k) {
      each([&](int i, int row, int column) {
        held[i] = *reinterpret_cast<const Chunk*>(start(row) + step * kTileK + column);
      });
      return;
    }
    each([&](int i, int row, int column) {
      const Bits* const from = start(row) + step * kTileK + column;
      const int left = k - step * kTileK - column;
      const auto value = [&](int j) -> unsigned { return j < left ? from[j] : 0; };
#pragma unroll
      for (int j = 0; j < 4; ++j) held[i].item[j] = value(2 * j) | value(2 * j + 1) << 16;
    });
  }

  PORTABLE_INLINE void deliver(Bits* tile) const {
    each([&](int i, int row, int column) {
      *reinterpret_cast<Chunk*>(tile + row * kPitch + column) = held[i];
    });
  }
};

// A warp's squares of the tile.
struct Warp {
  int row, column, lane;
  matrix::Sums sums[kDown][kAcross] = {};

  PORTABLE_INLINE void multiply(const Bits* stage) {
#pragma unroll
    for (int along = 0; along < kTileK; along += kSide) {
      const auto square = [&](int first) {
        return matrix::load(stage + first * kPitch + along, kPitch, lane);
      };
      matrix::Operand b[kAcross];
#pragma unroll
      for (int j = 0; j < kAcross; ++j) b[j] = square(kTileM + column + j * kSide);
#pragma unroll
      for (int i = 0; i < kDown; ++i) {
        const matrix::Operand a = square(row + i * kSide);
#pragma unroll
        for (int j = 0; j < kAcross; ++j) matrix::multiply<kBfloat>(sums[i][j], a, b[j], lane);
      }
    }
  }

  PORTABLE_INLINE void store(const Task& task, const Result& c) const {
#pragma unroll
    for (int square = 0; square < kDown * kAcross; ++square) {
      const int i = square / kAcross, j = square % kAcross;
      const float* const own = sums[i][j].values;
#pragma unroll
      for (int n = 0; n < matrix::kEach; n += matrix::kWide ? 1 : 2) {
        const matrix::Place at = matrix::in_sums(lane, n);
        const int y = task.row + row + i * kSide + at.row;
        const int x = task.column + column + j * kSide + at.column;
        matrix::kWide ? c.put(task.part, y, x, own[n])
                      : c.put_pair(task.part, y, x, own[n], own[n + 1]);
      }
    }
  }
};

PORTABLE_INLINE void in_tiles(const Bits* a, Index a_pitch, const Bits* b, Index b_pitch,
                              const Result& c, int k, int band_rows) {
  const Task task = Order<kTileM, kTileN>(c.m, c.n, k, band_rows)[blockIdx.x];
  Carrier<kTileM> of_a{a, a_pitch, task.row, c.m, k};
  Carrier<kTileN> of_b{b, b_pitch, task.column, c.n, k};
  const int number = threadIdx.x / portable::kWarpSize;
  Warp warp{number / kWarpsAcross * kDown * kSide, number % kWarpsAcross * kAcross * kSide,
            int(threadIdx.x % portable::kWarpSize)};

  of_a.fetch(task.first_step), of_b.fetch(task.first_step);
#pragma unroll 1
  for (int step = task.first_step; step < task.end_step; ++step) {
    Bits* const stage = portable::dynamic_shared<Bits>() + step % kStages * kStageValues;
    if constexpr (kStages == 1) __syncthreads();  // the last tiles may still be being read
    of_a.deliver(stage), of_b.deliver(stage + kTileM * kPitch);
    __syncthreads();
    if (step + 1 < task.end_step) of_a.fetch(step + 1), of_b.fetch(step + 1);
    warp.multiply(stage);
  }
  warp.store(task, c);
}

}  // namespace product

#endif  // GEMM_TILED_CUH
