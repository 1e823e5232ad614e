// A stencil of unstructured.cuh whose block loads each of its neighbours once, and hands the values
// round in shared memory. That pays where many entities share a neighbour: 256 edges name 1,024
// vertices, of which about 155 differ. The bits are those of Stencil::apply.
//
// Fixed at compile time: STAGED_THREADS. Blocks are (STAGED_THREADS, 1, 1), and all of their
// threads must take part. They need 16 + STAGED_THREADS * (16 + unroll_levels * Fields *
// sizeof(REAL)) bytes of dynamic shared memory.

#ifndef STAGED_STENCIL_CUH
#define STAGED_STENCIL_CUH

#include "unstructured.cuh"

namespace unstructured {

constexpr int kThreads = STAGED_THREADS;

// Numbers a block's different neighbours from 0. Those of one group of 32 successive indices get
// successive numbers, so that the threads that load them touch few cache lines.
template <int Slots>
struct Roster {
  static constexpr int kProbes = 32, kWords = 4 + 4 * kThreads;

  int numbers[Slots];  // of this thread's neighbours
  int charge;          // the neighbour that has this thread's number; negative if there is none

  // False, for the whole block, if it has more neighbours than threads, or they lie far apart.
  PORTABLE_INLINE bool draw_up(const int (&neighbours)[Slots]) {
    const int me = threadIdx.x;
    int *const count = portable::dynamic_shared<int>(), *const groups = count + 4;
    int *const starts = groups + kThreads, *const charges = starts + kThreads;
    unsigned* const members = reinterpret_cast<unsigned*>(charges + kThreads);
    groups[me] = charges[me] = -1;
    members[me] = 0;
    if (me == 0) *count = 0;
    __syncthreads();

    int places[Slots];
    bool first_to_name[Slots];
#pragma unroll
    for (int s = 0; s < Slots; ++s) {
      const int group = neighbours[s] >> 5;
      const unsigned bit = 1u << (neighbours[s] & 31);
      const bool as_before = s && group == neighbours[s - 1] >> 5;
      places[s] = as_before ? places[s - 1] : place_of(group, groups, count);
      first_to_name[s] = !(atomicOr(&members[places[s]], bit) & bit);
    }
    __syncthreads();
    if (members[me]) starts[me] = atomicAdd(count, int(__popc(members[me])));
    __syncthreads();
    if (*count > kThreads) return false;

#pragma unroll
    for (int s = 0; s < Slots; ++s) {
      const unsigned earlier = (1u << (neighbours[s] & 31)) - 1;
      numbers[s] = starts[places[s]] + __popc(members[places[s]] & earlier);
      if (first_to_name[s]) charges[numbers[s]] = neighbours[s];
    }
    __syncthreads();
    charge = charges[me];
    return true;
  }

  // In a hash table. If there is no room nearby, the count is put beyond all use.
  static PORTABLE_INLINE int place_of(int group, int* groups, int* count) {
#pragma unroll 1
    for (unsigned probe = 0; probe < kProbes; ++probe) {
      const int place = (group + probe) % kThreads, found = atomicCAS(&groups[place], -1, group);
      if (found < 0 || found == group) return place;
    }
    atomicAdd(count, kThreads + 1);
    return 0;
  }
};

// `work.entity` must be in the range, also for a thread that does not exist. False if nothing was
// done, because the block has no roster.
template <int Fields, int Slots>
PORTABLE_INLINE bool apply_staged(Stencil<Fields, Slots, true> stencil, const Work& work) {
  using Values = portable::Vector<Real, Fields>;
  Values ahead[kUnroll] = {};
  Real own_ahead[kUnroll];
  Roster<Slots> roster{};
  // Each batch is loaded while the one before it is computed. The last level pads the last batch.
  const auto level = [&](int k) { return Index(min(k, work.end - 1)); };
  const auto load_own = [&](int first) {
#pragma unroll
    for (int j = 0; j < kUnroll; ++j) {
      own_ahead[j] = stencil.own[level(first + j) * stencil.pitch + work.entity];
    }
  };
  const auto load_charge = [&](int first) {
    if (roster.charge < 0) return;
#pragma unroll
    for (int j = 0; j < kUnroll; ++j) {
      const Index at = level(first + j) * stencil.field_pitch + roster.charge;
      for (int f = 0; f < Fields; ++f) ahead[j].item[f] = stencil.fields[f][at];
    }
  };

  load_own(work.first);
  const bool alone = stencil.replace_missing();
  if (!roster.draw_up(stencil.neighbours)) return false;
  load_charge(work.first);
  Values* const tile = reinterpret_cast<Values*>(portable::dynamic_shared<int>() + roster.kWords);

#pragma unroll 1
  for (int first = work.first; first < work.end; first += kUnroll) {
    Real own[kUnroll];
#pragma unroll
    for (int j = 0; j < kUnroll; ++j) {
      if (roster.charge >= 0) tile[threadIdx.x + j * kThreads] = ahead[j];
      own[j] = own_ahead[j];
    }
    if (first + kUnroll < work.end) load_charge(first + kUnroll), load_own(first + kUnroll);
    __syncthreads();
#pragma unroll
    for (int j = 0; j < kUnroll; ++j) {
      Values values[Slots];
      for (int s = 0; s < Slots; ++s) values[s] = tile[roster.numbers[s] + j * kThreads];
      Real sum = 0;
#pragma unroll
      for (int n = 0; n < Fields * Slots; ++n) {
        sum = fma(stencil.weights[n / Slots][n % Slots], values[n % Slots].item[n / Slots], sum);
      }
      if (work.exists && first + j < work.end) {
        stencil.out[(first + j) * stencil.pitch + work.entity] =
            fma(stencil.own_weight, own[j], alone ? 0 : sum);
      }
    }
    __syncthreads();
  }
  return true;
}

}  // namespace unstructured

#endif  // STAGED_STENCIL_CUH
