// The hydrostatic pressure of each column, integrated upward from the surface:
//   pressure_half[LEVELS] = surface_pressure
//   pressure_half[k]      = pressure_half[k + 1] exp(-g_over_rd dz[k] / virtual_temperature[k])
//   pressure[k]           = sqrt(pressure_half[k] pressure_half[k + 1])
//
// Layout: level k of column i lies at k * pitch + i, with level 0 on top. Columns beyond the pitch
// go on in the next of ICON's blocks, as in dense arrays of (blocks, levels, pitch). Only columns
// from horizontal_start up to horizontal_end are read and written.
//
// Fixed at compile time: REAL (float or double), LEVELS, and if wanted SINGLE_ARRAYS (mixed.cuh).
//
// Tunables. Launch at least ceil(columns in the range / block_size_x) blocks (column_tile.cuh) of
// (block_size_x, threads_per_column, 1), with one value of dynamic shared memory a thread for
// `parallel`.
//   algorithm           serial:   a thread a column
//                       parallel: each thread scans a run of levels, and a scan joins the runs
//   block_size_x        columns a block
//   threads_per_column  threads that share a column; 1 for serial
//   unroll_levels       levels that serial loads at once
//   resident_threads    cap registers so that this many threads fit a multiprocessor; 0 for no cap
//   fast_division       1: a branch-free reciprocal of the temperature

#include "block_order.cuh"
#include "column_tile.cuh"
#include "mixed.cuh"
#include "portable.cuh"

namespace scan {

using portable::Index;
using Real = REAL;

namespace array {
enum : unsigned {
  virtual_temperature = 1,
  dz = 2,
  surface_pressure = 4,
  pressure_half = 8,
  pressure = 16
};
constexpr unsigned kSingle = SINGLE_ARRAYS;
}  // namespace array

template <unsigned Array>
using Stored = mixed::Stored<array::kSingle, Array>;

enum class Algorithm { serial, parallel };

constexpr bool kSerial = Algorithm::algorithm == Algorithm::serial;
constexpr int kLevels = LEVELS;
constexpr int kColumns = block_size_x;
constexpr int kParts = threads_per_column;
constexpr int kThreads = kColumns * kParts;
constexpr int kResidentBlocks = resident_threads / kThreads;
constexpr int kRun = kSerial ? unroll_levels : portable::ceil_div(kLevels, kParts);
constexpr bool kFastDivision = fast_division;

static_assert(!kSerial || kParts == 1, "serial has one thread a column");

using Tile = column_tile::Tile<Real, kColumns, true>;

// One column's place in global memory. A run is kRun layers, counted upward from `lowest`.
struct Column {
  const Stored<array::virtual_temperature>* temperature;
  const Stored<array::dz>* dz;
  Stored<array::pressure_half>* pressure_half;
  Stored<array::pressure>* pressure;
  Index pitch;
  Real g_over_rd;
  Tile tile;

  // The factor by which the pressure falls over half of each layer, which spares the square root.
  // All loads are issued before any is used.
  PORTABLE_INLINE void load(int lowest, Real (&falls)[kRun]) const {
    Real temperatures[kRun];
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      const bool exists = lowest - j >= 0;
      temperatures[j] = exists ? temperature[(lowest - j) * pitch] : 1;
      falls[j] = exists ? dz[(lowest - j) * pitch] : 0;
    }
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      const Real rise = Real(-0.5) * g_over_rd * falls[j];
      falls[j] = exp(kFastDivision ? rise * portable::fast_reciprocal(temperatures[j])
                                   : rise / temperatures[j]);
    }
  }

  // From the pressure beneath the run to that on top of it.
  PORTABLE_INLINE Real store(int lowest, const Real (&falls)[kRun], Real p) const {
#pragma unroll
    for (int j = 0; j < kRun; ++j) {
      if (lowest - j < 0) continue;
      tile.store(pressure + (lowest - j) * pitch, p *= falls[j]);
      tile.store(pressure_half + (lowest - j) * pitch, p *= falls[j]);
    }
    return p;
  }
};

PORTABLE_INLINE void scan_serial(const Column& column, Real p) {
#pragma unroll 1
  for (int lowest = kLevels - 1; lowest >= 0; lowest -= kRun) {
    Real falls[kRun];
    column.load(lowest, falls);
    p = column.store(lowest, falls, p);
  }
}

// The product of `factor` over the threads beneath this one in its column.
PORTABLE_INLINE Real product_beneath(Real factor, int part) {
  Real* const products = portable::dynamic_shared<Real>() + threadIdx.x;
  products[part * kColumns] = factor;
  __syncthreads();
#pragma unroll
  for (int distance = 1; distance < kParts - 1; distance *= 2) {
    if (part >= distance) factor *= products[(part - distance) * kColumns];
    __syncthreads();
    products[part * kColumns] = factor;
    __syncthreads();
  }
  return part > 0 ? products[(part - 1) * kColumns] : 1;
}

PORTABLE_INLINE void scan_parallel(const Column& column, Real p, bool active) {
  // The remainder changes nothing, but tells the compiler which levels need no range check.
  const int part = threadIdx.y % kParts, lowest = kLevels - 1 - part * kRun;
  Real falls[kRun], half_fall = 1;
  column.load(lowest, falls);
#pragma unroll
  for (int j = 0; j < kRun; ++j) half_fall *= falls[j];
  p *= product_beneath(half_fall * half_fall, part);
  if (active) column.store(lowest, falls, p);
}

}  // namespace scan

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(scan::kThreads, scan::kResidentBlocks)
    vertical_scan(
        const scan::Stored<scan::array::virtual_temperature>* __restrict__ virtual_temperature,
        const scan::Stored<scan::array::dz>* __restrict__ dz,
        const scan::Stored<scan::array::surface_pressure>* __restrict__ surface_pressure,
        scan::Stored<scan::array::pressure_half>* __restrict__ pressure_half,
        scan::Stored<scan::array::pressure>* __restrict__ pressure, REAL g_over_rd,
        portable::Index pitch, int horizontal_start, int horizontal_end) {
  using namespace scan;
  // A thread outside the range must reach the barriers. It reads a column and writes nothing.
  const Tile tile(horizontal_start, horizontal_end, pitch);
  const int i = min(max(tile.column, horizontal_start), horizontal_end - 1);
  const bool active = i == tile.column;
  const Index ahead = block_order::columns_ahead(i, pitch), layer = i + ahead * (kLevels - 1);
  const Column column{virtual_temperature + layer,
                      dz + layer,
                      pressure_half + layer + ahead,
                      pressure + layer,
                      pitch,
                      g_over_rd,
                      tile};
  const Real surface = surface_pressure[i];
  if constexpr (!kSerial) {
    scan_parallel(column, surface, active);
  } else if (active) {
    scan_serial(column, surface);
  }
  if (active && threadIdx.y == 0) tile.store(column.pressure_half + kLevels * pitch, surface);
}
