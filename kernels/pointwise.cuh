// What the pointwise maps share: which points a thread takes, and how it moves them.
//
// Layout: level k of column i of a field lies at k * pitch + i. Nothing outside the range is read
// or written. Any address and pitch give the right answer; vectors are used where all arrays are
// aligned alike and the pitch is a multiple of the vector.
//
// Fixed at compile time: REAL (float or double).
//
// Tunables. Blocks are (block_size_x, block_size_y, 1), of at most 512 threads.
//   vector_width      values an access
//   items_per_thread  vectors a thread, all loaded before any is used
//   thread_mapping    columns: a thread's vectors lie along one level
//                     levels:  they lie one above the other
//                     flat:    vectors are numbered level by level, and dealt out in that order
//
// Launch, with L levels and C columns in the range, V = ceil((C + 128 / sizeof(REAL) - 1) /
// vector_width) vectors a level, and each quotient rounded up:
//   columns  (V / (block_size_x * items_per_thread), L / block_size_y) blocks
//   levels   (V / block_size_x, L / (block_size_y * items_per_thread)) blocks
//   flat     V * L / (block_size_x * items_per_thread) blocks, with block_size_y 1; V * L < 2^31

#ifndef POINTWISE_CUH
#define POINTWISE_CUH

#include "portable.cuh"

namespace pointwise {

using portable::Index;
using Real = REAL;

enum class Mapping { columns, levels, flat };

constexpr Mapping kMapping = Mapping::thread_mapping;
constexpr int kWidth = vector_width;
constexpr int kItems = items_per_thread;
constexpr int kMaxThreads = 512;
constexpr int kLine = 128 / sizeof(Real);

using Vector = portable::Vector<Real, kWidth>;

// Starts are included and ends are not.
struct Range {
  int horizontal_start, horizontal_end, vertical_start, vertical_end;
};

struct Point {
  int column, level;
};

// An array over levels and columns. With a pitch of 0, every level sees the same row.
template <typename T>
struct Rows {
  T* data;
  Index pitch;

  PORTABLE_INLINE T& operator[](Point p) const { return data[p.level * pitch + p.column]; }
  PORTABLE_INLINE Vector vector(Point p) const {
    return reinterpret_cast<const Vector&>((*this)[p]);
  }
  PORTABLE_INLINE bool aligned(int column) const {
    const Index start = reinterpret_cast<Index>(data) / Index(sizeof(Real)) + column;
    return ((start | pitch) & (kWidth - 1)) == 0;
  }
};
using Input = Rows<const Real>;
using Output = Rows<Real>;

// An input with one value a level.
struct Profile {
  const Real* data;

  PORTABLE_INLINE Real operator[](Point p) const { return data[p.level]; }
  PORTABLE_INLINE Vector vector(Point p) const {
    Vector repeated;
    for (Real& value : repeated.item) value = data[p.level];
    return repeated;
  }
  PORTABLE_INLINE bool aligned(int) const { return true; }
};

// Where a thread's vector number `item` begins. Those of a level are counted from `origin`.
PORTABLE_INLINE Point place(const Range& range, int origin, int item) {
  unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if constexpr (kMapping == Mapping::levels) {
    y = y * kItems + item;
  } else {
    x = (blockIdx.x * kItems + item) * blockDim.x + threadIdx.x;
  }
  if constexpr (kMapping == Mapping::flat) {
    const int columns = range.horizontal_end - range.horizontal_start;
    const unsigned vectors = portable::ceil_div(columns + kLine - 1, kWidth);
    y = x / vectors;
    x -= y * vectors;
  }
  return {origin + int(x) * kWidth, range.vertical_start + int(y)};
}

PORTABLE_INLINE bool inside(const Range& range, Point first, int count) {
  return first.column >= range.horizontal_start && first.column + count <= range.horizontal_end &&
         first.level < range.vertical_end;
}

struct Batch {
  Vector item[kItems];
};

template <typename Source>
PORTABLE_INLINE Batch load(const Source& source, const Point (&points)[kItems]) {
  Batch batch;
#pragma unroll
  for (int j = 0; j < kItems; ++j) batch.item[j] = source.vector(points[j]);
  return batch;
}

template <int Count, typename Formula, typename... Batches>
PORTABLE_INLINE void store(const Output (&outputs)[Count], const Point (&points)[kItems],
                           Formula formula, const Batches&... batches) {
#pragma unroll
  for (int j = 0; j < kItems; ++j) {
    Vector vectors[Count];
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      Real results[Count];
      formula(results, batches.item[j].item[lane]...);
#pragma unroll
      for (int n = 0; n < Count; ++n) vectors[n].item[lane] = results[n];
    }
#pragma unroll
    for (int n = 0; n < Count; ++n) reinterpret_cast<Vector&>(outputs[n][points[j]]) = vectors[n];
  }
}

// Calls formula(results, values of the inputs...) at every point of the range, and writes
// results[n] to outputs[n]. An output may also be an input.
template <int Count, typename Formula, typename... Inputs>
PORTABLE_INLINE void map(const Range& range, const Output (&outputs)[Count], Formula formula,
                         const Inputs&... inputs) {
  // Warps begin on a cache line, wherever the range does.
  const Index start = reinterpret_cast<Index>(outputs[0].data + range.horizontal_start);
  const int origin = range.horizontal_start - int(start / Index(sizeof(Real)) & (kLine - 1));

  bool whole = (inputs.aligned(origin) && ...);
#pragma unroll
  for (int n = 0; n < Count; ++n) whole &= outputs[n].aligned(origin);
  Point points[kItems];
#pragma unroll
  for (int j = 0; j < kItems; ++j) {
    points[j] = place(range, origin, j);
    whole &= inside(range, points[j], kWidth);
  }
  if (whole) return store(outputs, points, formula, load(inputs, points)...);

  // Ragged ends and unaligned arrays go value by value.
  if constexpr (kItems * kWidth > 1) {
#pragma unroll 1
    for (int j = 0; j < kItems * kWidth; ++j) {
      Point point = place(range, origin, j / kWidth);
      point.column += j % kWidth;
      if (!inside(range, point, 1)) continue;
      Real results[Count];
      formula(results, inputs[point]...);
#pragma unroll
      for (int n = 0; n < Count; ++n) outputs[n][point] = results[n];
    }
  }
}

}  // namespace pointwise

#endif  // POINTWISE_CUH
