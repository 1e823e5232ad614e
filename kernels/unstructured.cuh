// What the stencils on an unstructured mesh share: a thread takes one cell or edge on some levels,
// and keeps its neighbours' indices and weights in registers for all of them.
//
// Layout: level k of entity i lies at k * pitch + i, and so does slot k of a table or of its
// weights. Cells, edges and vertices each have a pitch of their own. Indices start at 0; a negative
// one is a missing neighbour, which contributes nothing, whatever its weight holds. Only entities
// and levels in the range are written.
//
// Fixed at compile time: REAL (float or double).
//
// Tunables. Blocks are (block_size_x, block_size_y, 1), of at most 512 threads. For a range of E
// entities and L levels, let X = E / block_size_x and Y = L / (block_size_y * levels_per_thread),
// each rounded up. Launch (X, Y) blocks, or X * Y of them with levels_first.
//   levels_per_thread  levels that a thread takes
//   unroll_levels      how many of them it loads at once
//   levels_first       1: successive blocks take the same entities, so that tables stay in the L2
//   resident_threads   cap registers so that this many threads fit a multiprocessor; 0 leaves it to
//                      the compiler

#ifndef UNSTRUCTURED_CUH
#define UNSTRUCTURED_CUH

#include "portable.cuh"

namespace unstructured {

using portable::Index;
using Real = REAL;

constexpr int kLevels = levels_per_thread;
constexpr int kUnroll = unroll_levels;
constexpr bool kLevelsFirst = levels_first;
constexpr int kMaxThreads = 512;
constexpr int kResidentBlocks = resident_threads / kMaxThreads;

static_assert(kLevels % kUnroll == 0, "a thread's levels must be whole batches");

// A thread's entity, and its levels from `first` up to `end`.
struct Work {
  int entity, first, end;
  bool exists;
};

PORTABLE_INLINE Work work_of_thread(int horizontal_start, int horizontal_end, int vertical_start,
                                    int vertical_end) {
  unsigned x = blockIdx.x, y = blockIdx.y;
  if constexpr (kLevelsFirst) {
    const unsigned layers = portable::ceil_div(vertical_end - vertical_start, blockDim.y * kLevels);
    x = blockIdx.x / layers;
    y = blockIdx.x - x * layers;
  }
  const int entity = horizontal_start + x * blockDim.x + threadIdx.x;
  const int first = vertical_start + (y * blockDim.y + threadIdx.y) * kLevels;
  return {entity, first, min(first + kLevels, vertical_end),
          entity < horizontal_end && first < vertical_end};
}

// A missing neighbour gets a weight of 0, and the index of one that is present. So no load needs a
// branch, and none meets a NaN that the result would not have met anyway.
template <int Slots>
struct Neighbours {
  int stored[Slots], highest = -1;

  PORTABLE_INLINE Neighbours(const int* table, Index pitch, int entity) {
#pragma unroll
    for (int slot = 0; slot < Slots; ++slot) {
      stored[slot] = table[slot * pitch + entity];
      highest = max(highest, stored[slot]);
    }
  }

  PORTABLE_INLINE Real weight(int slot, Real given) const { return stored[slot] < 0 ? 0 : given; }

  // The weighted sum over the neighbours in one level's row.
  PORTABLE_INLINE Real sum(const Real (&weights)[Slots], const Real* row) const {
    Real total = 0;
#pragma unroll
    for (int slot = 0; slot < Slots; ++slot) {
      total += weights[slot] * row[unsigned(stored[slot] < 0 ? max(highest, 0) : stored[slot])];
    }
    return highest < 0 ? 0 : total;
  }
};

// Writes result(k) on each of the thread's levels. A batch is computed before any of it is stored,
// so that its loads can all be in flight; past the end it repeats the last level.
template <typename Result>
PORTABLE_INLINE void each_level(const Work& work, Real* out, Index pitch, Result result) {
#pragma unroll 1
  for (int first = work.first; first < work.end; first += kUnroll) {
    Real batch[kUnroll];
#pragma unroll
    for (int j = 0; j < kUnroll; ++j) batch[j] = result(min(first + j, work.end - 1));
#pragma unroll
    for (int j = 0; j < kUnroll; ++j) {
      out[min(first + j, work.end - 1) * pitch + work.entity] = batch[j];
    }
    if constexpr (kUnroll == kLevels) break;
  }
}

}  // namespace unstructured

#endif  // UNSTRUCTURED_CUH
