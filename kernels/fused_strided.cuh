// The map that the generated kernels of fused_map run on arrays in blocks, or with the level
// fastest. Threads take the points in the order in which they lie in memory, so a warp's accesses
// are coalesced whatever the number of levels.
//
// Layout: level k of column i of a field lies at
//   ICON's blocks  i / nproma * stride + k * pitch + i % nproma
//   level fastest  i / nproma * stride + i % nproma * pitch + k, or with no nproma i * pitch + k
// Each field has its own stride. Nothing outside the range is written.
//
// Tunables. Blocks are (block_size_x, 1, 1), vector_width is 1 and thread_mapping is flat.
//   items_per_thread  points a thread, all loaded before any is used
//
// Launch, with L levels and C columns in the range, W = min(nproma, C) for ICON's blocks and 1
// with the level fastest, and each quotient rounded up:
//   (C / W) * W * L / (block_size_x * items_per_thread) blocks; C * (L + 1) < 2^31

#ifndef FUSED_STRIDED_CUH
#define FUSED_STRIDED_CUH

#include "fused_inputs.cuh"

namespace fused {

using pointwise::kItems;
using pointwise::Range;

// A thread's point number `item`. `Adjacent` columns lie side by side on each level.
template <int Adjacent>
PORTABLE_INLINE Point point_in_memory_order(const Range& range, int item) {
  const int columns = range.horizontal_end - range.horizontal_start;
  const unsigned width = Adjacent > 1 && columns < Adjacent ? columns : Adjacent;
  const unsigned levels = range.vertical_end - range.vertical_start;
  const unsigned number = (blockIdx.x * kItems + item) * blockDim.x + threadIdx.x;
  const unsigned row = number / width;
  return {range.horizontal_start + int(row / levels * width + number % width),
          range.vertical_start + int(row % levels)};
}

template <int Count, typename Target, typename Formula, typename... Batches>
PORTABLE_INLINE void scatter(const Target (&outputs)[Count], const Point (&points)[kItems],
                             Formula formula, const Batches&... batches) {
#pragma unroll
  for (int j = 0; j < kItems; ++j) {
    Real results[Count];
    formula(results, batches.item[j].item[0]...);
#pragma unroll
    for (int n = 0; n < Count; ++n) outputs[n][points[j]] = results[n];
  }
}

// As pointwise::map, for outputs that are Strided.
template <int Adjacent, int Count, typename Target, typename Formula, typename... Inputs>
PORTABLE_INLINE void strided_map(const Range& range, const Target (&outputs)[Count],
                                 Formula formula, const Inputs&... inputs) {
  static_assert(pointwise::kWidth == 1, "values move one by one");
  Point points[kItems], spare{range.horizontal_end, 0};
#pragma unroll
  for (int j = 0; j < kItems; ++j) {
    points[j] = point_in_memory_order<Adjacent>(range, j);
    if (points[j].column < range.horizontal_end) spare = points[j];
  }
  if (spare.column == range.horizontal_end) return;

  // Beyond the range a thread repeats a point of its own, so that no load waits for a branch.
  // That is safe in place too, since all its loads come before its first store.
#pragma unroll
  for (int j = 0; j < kItems; ++j) {
    if (points[j].column >= range.horizontal_end) points[j] = spare;
  }
  scatter(outputs, points, formula, pointwise::load(inputs, points)...);
}

}  // namespace fused

#endif  // FUSED_STRIDED_CUH
