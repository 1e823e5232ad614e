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
// Tunables. Blocks are (block_size_x, block_size_y, 1), of at most 512 threads or resident_threads.
// For a range of E entities and L levels, let X = E / block_size_x and Y = L / (block_size_y *
// levels_per_thread), each rounded up. Launch (X, Y) blocks, or X * Y of them with levels_first.
//   levels_per_thread  levels that a thread takes
//   unroll_levels      how many of them it loads at once
//   levels_first       1: successive blocks take the same entities, so that tables stay in the L2
//   resident_threads   cap registers so that this many threads fit a multiprocessor; 0 leaves it to
//                      the compiler
//   prefetch_levels    ask the L2 for the first neighbour's values this many levels ahead

#ifndef UNSTRUCTURED_CUH
#define UNSTRUCTURED_CUH

#include "portable.cuh"
#include "prefetch.cuh"

namespace unstructured {

using portable::Index;
using Real = REAL;

constexpr int kLevels = levels_per_thread;
constexpr int kUnroll = unroll_levels;
constexpr bool kLevelsFirst = levels_first;
constexpr int kAhead = prefetch_levels;
constexpr int kMaxThreads = resident_threads > 512 ? resident_threads : 512;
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

// out[k, i] = the sum over fields f and slots s of weights[f][s] fields[f][k, neighbours[s]]
//           + own_weight own[k, i], if there is such a field
template <int Fields, int Slots, bool WithOwn = false>
struct Stencil {
  const Real* fields[Fields];
  Index field_pitch;
  Real* out;
  Index pitch;
  const Real* own;
  int neighbours[Slots];
  Real weights[Fields][Slots], own_weight;

  PORTABLE_INLINE void apply(const Work& work) {
    const bool alone = replace_missing();
    int first = work.first;
#pragma unroll 1
    for (; first + kUnroll <= work.end; first += kUnroll) {
      if (kAhead && first + kAhead + kUnroll <= work.end) announce(first + kAhead);
      batch<kUnroll>(work.entity, first, alone);
    }
#pragma unroll 1
    for (; kUnroll > 1 && first < work.end; ++first) batch<1>(work.entity, first, alone);
  }

  // A missing neighbour gets a weight of 0, and the index of one that is present. So no load needs
  // a branch, and none meets a NaN that the result would not have met anyway. True if all miss.
  PORTABLE_INLINE bool replace_missing() {
    int highest = -1;
#pragma unroll
    for (int s = 0; s < Slots; ++s) highest = max(highest, neighbours[s]);
#pragma unroll
    for (int s = 0; s < Slots; ++s) {
      for (int f = 0; f < Fields; ++f) weights[f][s] = neighbours[s] < 0 ? 0 : weights[f][s];
      neighbours[s] = neighbours[s] < 0 ? max(highest, 0) : neighbours[s];
    }
    return highest < 0;
  }

  PORTABLE_INLINE const Real* gathered(int field, int slot, int first, int j) const {
    return fields[field] + first * field_pitch + j * field_pitch + unsigned(neighbours[slot]);
  }

  PORTABLE_INLINE void announce(int first) const {
#pragma unroll
    for (int j = 0; j < kUnroll; ++j) {
      for (int f = 0; f < Fields; ++f) prefetch::to_l2(gathered(f, 0, first, j));
    }
  }

  // All of it is computed before any is stored, so that its loads can be in flight together. Sums
  // are fused by name, so that the bits do not depend on how a variant is unrolled.
  template <int Count>
  PORTABLE_INLINE void batch(int entity, int first, bool alone) const {
    const Index at = first * pitch + entity;
    Real results[Count];
#pragma unroll
    for (int j = 0; j < Count; ++j) {
      Real sum = 0;
#pragma unroll
      for (int n = 0; n < Fields * Slots; ++n) {
        sum = fma(weights[n / Slots][n % Slots], *gathered(n / Slots, n % Slots, first, j), sum);
      }
      results[j] = alone ? 0 : sum;
      if constexpr (WithOwn) results[j] = fma(own_weight, own[at + j * pitch], results[j]);
    }
#pragma unroll
    for (int j = 0; j < Count; ++j) out[at + j * pitch] = results[j];
  }
};

}  // namespace unstructured

#endif  // UNSTRUCTURED_CUH
