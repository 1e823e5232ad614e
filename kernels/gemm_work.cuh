// What both paths of gemm.cu share: the order of the tiles, the parts of a split sum, and writing a
// result from registers.

#ifndef GEMM_WORK_CUH
#define GEMM_WORK_CUH

#include "matrix_instruction.cuh"
#include "portable.cuh"

namespace product {

using matrix::Bits;
using portable::ceil_div;
using portable::Index;

constexpr bool kBfloat = BFLOAT;
constexpr int kTileM = tile_m, kTileN = tile_n, kTileK = tile_k;
constexpr int kStages = stages;
constexpr int kSplit = split_k;

// A corner of c, and the steps of kTileK that are summed there. A part may have none.
struct Task {
  int row, column, part, first_step, end_step;
};

// Tasks of Rows x Columns. They go down some rows, and then across it, so that those that run
// together share their operands in the L2. Every other time they go backwards, to begin with the
// rows of b that the last one left there.
template <int Rows, int Columns>
struct Order {
  unsigned down, across, steps, band_rows;

  PORTABLE_INLINE Order(int m, int n, int k, int band_rows)
      : down(ceil_div(m, Rows)),
        across(ceil_div(n, Columns)),
        steps(ceil_div(k, kTileK)),
        band_rows(band_rows) {}

  PORTABLE_INLINE unsigned count() const { return down * across * kSplit; }

  PORTABLE_INLINE Task operator[](unsigned number) const {
    const unsigned part = number % kSplit, tile = number / kSplit;
    const unsigned which = tile / (band_rows * across), within = tile % (band_rows * across);
    const unsigned height = min(band_rows, down - which * band_rows), along = within / height;
    return {int((which * band_rows + within % height) * Rows),
            int((which % 2 ? across - 1 - along : along) * Columns), int(part),
            int(part * steps / kSplit), int((part + 1) * steps / kSplit)};
  }
};

// Where sums go: to c, or unrounded to their part of the scratch, which is (kSplit, m, n).
struct Result {
  Bits* c;
  float* parts;
  Index pitch;
  int m, n;

  PORTABLE_INLINE void put(int part, int row, int column, float sum) const {
    if (row >= m || column >= n) return;
    if constexpr (kSplit > 1) {
      parts[(Index(part) * m + row) * n + column] = sum;
    } else {
      c[row * pitch + column] = matrix::rounded_pair<kBfloat>(sum, sum);
    }
  }

  // For an even column and the next.
  PORTABLE_INLINE void put_pair(int part, int row, int column, float first, float second) const {
    const bool aligned =
        kSplit > 1 ? n % 2 == 0 : (reinterpret_cast<Index>(c) / 2 | pitch) % 2 == 0;
    if (!aligned || row >= m || column + 1 >= n) {
      put(part, row, column, first);
      put(part, row, column + 1, second);
    } else if constexpr (kSplit > 1) {
      float* const to = parts + (Index(part) * m + row) * n + column;
      *reinterpret_cast<portable::Vector<float, 2>*>(to) = {first, second};
    } else {
      *reinterpret_cast<unsigned*>(c + row * pitch + column) =
          matrix::rounded_pair<kBfloat>(first, second);
    }
  }
};

}  // namespace product

#endif  // GEMM_WORK_CUH
