// The small updates at the rim of a subdomain, in one launch or several. In this order:
//   kAdvance        cells of the boundary range: new = now + dt tendency, for rho, theta_v and w
//   kBoundaryExner  the same cells: exner = (rd_over_p0 rho theta_v) ^ rd_over_cvd
//   kPack           send_buffer[f, k, j] = field f at level k of cell send_index[j]
//   kUnpack         field f at level k of cell receive_index[j] = receive_buffer[f, k, j]
//   kHaloExner      the same cells, where halo_mask[j] is not 0: exner as above
//
// The template argument is a sum of these steps. Merged steps give what separate ones would, so
// long as the received cells are all different, and none is sent or in the boundary range.
//
// Layout: level k of cell i lies at k * pitch + i; w has levels + 1 of them. A buffer is
// contiguous: `levels` rows of rho, as many of theta_v, then levels + 1 of w.
//
// Fixed at compile time: REAL (float or double).
//
// Tunables. Blocks are (block_size_x, block_size_y, 1), of at most 512 threads. Along x, launch
// ceil(cells / block_size_x) blocks for each of the sent, the received and the boundary cells, if
// a step concerns them; along y, ceil((levels + 1) / (block_size_y * levels_per_thread)).
//   levels_per_thread  levels that a thread takes, all loaded before any is used

#include "portable.cuh"

namespace halo {

using portable::Index;
using Real = REAL;

constexpr int kAdvance = 1, kBoundaryExner = 2, kPack = 4, kUnpack = 8, kHaloExner = 16;
constexpr int kLevels = levels_per_thread;
constexpr int kMaxThreads = 512;
constexpr int kRho = 0, kTheta = 1, kW = 2, kFields = 3;

// The fields of one cell on a thread's levels.
struct Values {
  Real at[kFields][kLevels];
};

// A thread's levels, from `first` on.
struct Levels {
  int first, levels;

  PORTABLE_INLINE bool has(int f, int j) const { return first + j < levels + (f == kW); }

  // Calls action(f, level, value) on each value that exists of the first `fields`.
  template <typename Action>
  PORTABLE_INLINE void each(Values& values, Action action, int fields = kFields) const {
#pragma unroll
    for (int f = 0; f < fields; ++f) {
#pragma unroll
      for (int j = 0; j < kLevels; ++j) {
        if (has(f, j)) action(f, first + j, values.at[f][j]);
      }
    }
  }

  PORTABLE_INLINE Index in_buffer(int f, int k, int slot, int slots) const {
    return Index(f * levels + k) * slots + slot;
  }
};

// Deals the blocks along x out to one list of cells after another.
struct Blocks {
  int block;

  PORTABLE_INLINE bool take(int cells, int& slot) {
    const int blocks = portable::ceil_div(cells, blockDim.x), own = block;
    block -= blocks;
    slot = own * blockDim.x + threadIdx.x;
    return own >= 0 && slot < cells;
  }
};

}  // namespace halo

template <int Steps>
__global__ void PORTABLE_LAUNCH_BOUNDS(halo::kMaxThreads, 0)
    halo_update(const REAL* __restrict__ rho_now, const REAL* __restrict__ theta_v_now,
                const REAL* __restrict__ w_now, const REAL* __restrict__ rho_tendency,
                const REAL* __restrict__ theta_v_tendency, const REAL* __restrict__ w_tendency,
                const int* __restrict__ send_index, const int* __restrict__ receive_index,
                const unsigned char* __restrict__ halo_mask,
                const REAL* __restrict__ receive_buffer, REAL* __restrict__ send_buffer,
                REAL* __restrict__ rho, REAL* __restrict__ theta_v, REAL* __restrict__ w,
                REAL* __restrict__ exner, REAL dt, REAL rd_over_p0, REAL rd_over_cvd,
                portable::Index pitch, int levels, int horizontal_start, int horizontal_end,
                int sent, int received) {
  using namespace halo;
  const Real* const now[] = {rho_now, theta_v_now, w_now};
  const Real* const tendency[] = {rho_tendency, theta_v_tendency, w_tendency};
  Real* const fields[] = {rho, theta_v, w};
  const Levels mine{int(blockIdx.y * blockDim.y + threadIdx.y) * kLevels, levels};

  Values values{};
  const auto load = [&](int cell, int count) {
    mine.each(values, [&](int f, int k, Real& x) { x = fields[f][k * pitch + cell]; }, count);
  };
  const auto store = [&](int cell) {
    mine.each(values, [&](int f, int k, Real x) { fields[f][k * pitch + cell] = x; });
  };
  const auto advance = [&](int cell) {
    Values rates{};
    mine.each(values, [&](int f, int k, Real& x) { x = now[f][k * pitch + cell]; });
    mine.each(rates, [&](int f, int k, Real& x) { x = tendency[f][k * pitch + cell]; });
    mine.each(values, [&](int f, int k, Real& x) { x += dt * rates.at[f][k - mine.first]; });
  };
  const auto store_exner = [&](int cell) {
    const auto state = [&](int, int k, Real density) {
      const Real base = rd_over_p0 * density * values.at[kTheta][k - mine.first];
      exner[k * pitch + cell] = exp(rd_over_cvd * log(base));
    };
    mine.each(values, state, kRho + 1);
  };

  Blocks blocks{int(blockIdx.x)};
  int slot;
  if (Steps & kPack && blocks.take(sent, slot)) {
    // Another block may be advancing this cell, so its new values are worked out here too.
    const int cell = send_index[slot];
    const bool advancing = Steps & kAdvance && cell >= horizontal_start && cell < horizontal_end;
    advancing ? advance(cell) : load(cell, kFields);
    mine.each(values,
              [&](int f, int k, Real x) { send_buffer[mine.in_buffer(f, k, slot, sent)] = x; });
  } else if (Steps & (kUnpack | kHaloExner) && blocks.take(received, slot)) {
    const int cell = receive_index[slot];
    const bool wanted = Steps & kHaloExner && halo_mask[slot];
    if constexpr (Steps & kUnpack) {
      mine.each(values, [&](int f, int k, Real& x) {
        x = receive_buffer[mine.in_buffer(f, k, slot, received)];
      });
      store(cell);
    } else if (wanted) {
      load(cell, kTheta + 1);
    }
    if (wanted) store_exner(cell);
  } else if (Steps & (kAdvance | kBoundaryExner) &&
             blocks.take(horizontal_end - horizontal_start, slot)) {
    const int cell = horizontal_start + slot;
    if constexpr (Steps & kAdvance) {
      advance(cell);
      store(cell);
    } else {
      load(cell, kTheta + 1);
    }
    if constexpr (Steps & kBoundaryExner) store_exner(cell);
  }
}
