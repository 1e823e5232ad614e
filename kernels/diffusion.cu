// Fourth-order horizontal diffusion on a structured grid, level by level:
//   out = field - coefficient lap(lap(field)), with lap the five-point Laplacian.
//
// Layout: point (x, y) of level k lies at k * level_pitch + y * pitch + x, halo included. The
// range is written, and read with two more points on every side. Any address and pitch give the
// right answer; vectors are used where both arrays are aligned alike.
//
// Fixed at compile time: REAL (float or double).
//
// Tunables. A block of (block_size_x, block_size_y, 1) threads takes a tile of W = block_size_x *
// vector_width by H = block_size_y * rows_per_thread points. For a range of X by Y by L, launch
// ((X + 128 / sizeof(REAL) - 1) / W, Y / H, L / levels_per_thread) blocks, each rounded up.
//   vector_width       neighbouring points in x that a thread takes, and moves at once
//   rows_per_thread    neighbouring rows that it takes; they share loads and Laplacians
//   levels_per_thread  levels that it takes, one after another
//   use_shared         1: the block first stages its tile in (W + 8) * (H + 4) values of dynamic
//                      shared memory; 0: the L1 cache serves the neighbours
//   resident_threads   cap registers so that this many threads fit a multiprocessor; 0 for no cap

#include "portable.cuh"

namespace stencil {

using portable::Index;
using Real = REAL;
template <int Width>
using Vector = portable::Vector<Real, Width>;

constexpr int kWidth = vector_width;
constexpr int kRows = rows_per_thread;
constexpr int kLevels = levels_per_thread;
constexpr bool kShared = use_shared;
constexpr int kBlockX = block_size_x, kBlockY = block_size_y;
constexpr int kThreads = kBlockX * kBlockY;
constexpr int kResidentBlocks = resident_threads / kThreads;
constexpr int kTileX = kBlockX * kWidth, kTileY = kBlockY * kRows;
constexpr int kHalo = 2;
constexpr int kMargin = 4;  // the halo, widened so that vectors in shared memory are aligned
constexpr int kTilePitch = kTileX + 2 * kMargin;
constexpr int kLine = 128 / sizeof(Real);

static_assert(kWidth <= kMargin && kBlockX >= 2 * kHalo, "the tile's halo would not fit");

// Starts are included and ends are not.
struct Range {
  int x_start, x_end, y_start, y_end;
};

template <int Width>
PORTABLE_INLINE void copy(Real* values, const Real* address) {
  const Vector<Width> vector = *reinterpret_cast<const Vector<Width>*>(address);
#pragma unroll
  for (int i = 0; i < Width; ++i) values[i] = vector.item[i];
}

template <typename Field>
PORTABLE_INLINE Real laplacian(Field at, int y, int x) {
  return at(y, x - 1) + at(y, x + 1) + at(y - 1, x) + at(y + 1, x) - 4 * at(y, x);
}

// A patch of Width by kRows points, of which the first `rows` exist. What is not used of the
// window, such as its corners, is never loaded.
template <int Width>
PORTABLE_INLINE void diffuse(const Real* in, Index in_pitch, Real* out, Index out_pitch, int rows,
                             Real coefficient) {
  constexpr int kSide = Width > 1 ? kHalo : 1;
  Real window[kRows + 2 * kHalo][Width + 2 * kHalo];
#pragma unroll
  for (int y = 0; y < kRows + 2 * kHalo; ++y) {
    const Real* const row = in + min(y - kHalo, rows + kHalo - 1) * in_pitch;
    copy<Width>(window[y] + kHalo, row);
#pragma unroll
    for (int x = 0; x < kHalo; x += kSide) {
      copy<kSide>(window[y] + x, row + x - kHalo);
      copy<kSide>(window[y] + kHalo + Width + x, row + Width + x);
    }
  }
  const auto field = [&](int y, int x) { return window[y + kHalo][x + kHalo]; };
  const auto first = [&](int y, int x) { return laplacian(field, y, x); };
  Vector<Width> results[kRows];
#pragma unroll
  for (int y = 0; y < kRows; ++y) {
#pragma unroll
    for (int x = 0; x < Width; ++x) {
      results[y].item[x] = field(y, x) - coefficient * laplacian(first, y, x);
    }
  }
#pragma unroll
  for (int y = 0; y < kRows; ++y) {
    if (y < rows) *reinterpret_cast<Vector<Width>*>(out + y * out_pitch) = results[y];
  }
}

constexpr int kTall = kTileY + 2 * kHalo;
constexpr int kInnerTurns = kWidth * portable::ceil_div(kTall, kBlockY);
constexpr int kTurns = kInnerTurns + portable::ceil_div(2 * kHalo * kTall, kThreads);

struct Spot {
  int x, y;
};

// The point of the tile that a thread stages in each turn: first whole rows, then their halos.
PORTABLE_INLINE Spot spot(int turn) {
  // The remainders change nothing, but tell the compiler which turns need no range check.
  const unsigned x = threadIdx.x % kBlockX, y = threadIdx.y % kBlockY;
  if (turn < kInnerTurns) {
    return {int(x + turn % kWidth * kBlockX), int(y + turn / kWidth * kBlockY) - kHalo};
  }
  const unsigned point = (turn - kInnerTurns) * kThreads + y * kBlockX + x;
  const int side = point % (2 * kHalo) - kHalo;
  return {side < 0 ? side : kTileX + side, int(point / (2 * kHalo)) - kHalo};
}

// Copies the tile whose first point is (x0, y0), and its halo. Points that no one needs repeat
// the nearest that someone does, so that no load needs a branch.
PORTABLE_INLINE void stage(const Real* level, Index pitch, const Range& range, int x0, int y0,
                           Real* tile) {
  const int last_y = min(y0 + kTileY, range.y_end) + kHalo - 1, last_x = range.x_end + kHalo - 1;
  Real values[kTurns];
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    const auto [x, y] = spot(turn);
    const Real* const column = level + min(max(x0 + x, range.x_start - kHalo), last_x);
    values[turn] = column[min(y0 + y, last_y) * pitch];
  }
#pragma unroll
  for (int turn = 0; turn < kTurns; ++turn) {
    const auto [x, y] = spot(turn);
    if (y < kTileY + kHalo) tile[y * kTilePitch + x] = values[turn];
  }
}

PORTABLE_INLINE Index in_values(const Real* address) {
  return reinterpret_cast<Index>(address) / Index(sizeof(Real));
}

}  // namespace stencil

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(stencil::kThreads, stencil::kResidentBlocks)
    diffusion(const REAL* __restrict__ field, REAL* __restrict__ out, REAL coefficient,
              portable::Index pitch, portable::Index level_pitch, int x_start, int x_end,
              int y_start, int y_end, int vertical_start, int vertical_end) {
  using namespace stencil;
  // Tiles begin on a cache line, wherever the range does.
  const int origin = x_start - int(in_values(out + x_start) & (kLine - 1));
  const int x0 = origin + blockIdx.x * kTileX, y0 = y_start + blockIdx.y * kTileY;
  if (x0 >= x_end) return;
  const int x = x0 + threadIdx.x * kWidth, y = y0 + threadIdx.y * kRows;
  const Index offsets = pitch | level_pitch | (in_values(out) - in_values(field));
  const bool whole = (offsets & (kWidth - 1)) == 0 && x >= x_start && x + kWidth <= x_end;
  const int rows = min(kRows, y_end - y), first = vertical_start + blockIdx.z * kLevels;

#pragma unroll 1
  for (int k = first; k < min(first + kLevels, vertical_end); ++k) {
    const Index at = k * level_pitch + y * pitch + x;
    const Real* in = field + at;
    if constexpr (kShared) {
      Real* const tile = portable::dynamic_shared<Real>() + kHalo * kTilePitch + kMargin;
      if (k > first) __syncthreads();  // the last level may still be being read
      stage(field + k * level_pitch, pitch, {x_start, x_end, y_start, y_end}, x0, y0, tile);
      __syncthreads();
      in = tile + (y - y0) * kTilePitch + (x - x0);
    }
    const Index in_pitch = kShared ? kTilePitch : pitch;
    if (whole && rows == kRows) {
      diffuse<kWidth>(in, in_pitch, out + at, pitch, kRows, coefficient);
    } else if (rows > 0) {
      // Ragged ends and unaligned arrays go column by column.
#pragma unroll 1
      for (int i = max(0, x_start - x); i < min(kWidth, x_end - x); ++i) {
        diffuse<1>(in + i, in_pitch, out + at + i, pitch, rows, coefficient);
      }
    }
  }
}
