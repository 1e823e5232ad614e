// What implicit_predictor.cu and implicit_corrector.cu share: ICON's vertically implicit step, from
// the fluxes on edges to the new state. implicit_column.cuh has the equations of the solve.
//
// A step has up to four phases:
//   correct  the predictor's contravariant correction
//   prepare  flux divergences, explicit terms and coefficients, into the column's slots
//   solve    the winds, from the slots and into them
//   update   damping, the new state, and the step's own diagnostics
//
// Layout: level k of cell or edge i lies at k * pitch + i, and so does slot k of c2e or of its
// weights. Beside double, arrays of float have the narrow pitches; c2e always has. A negative entry
// of c2e is a missing edge, which contributes nothing.
//
// Fixed at compile time: REAL (float or double), LEVELS, and if wanted SINGLE_ARRAYS (mixed.cuh).
//
// Tunables. Blocks are (block_size_x, threads_per_column, 1). Launch ceil(cells / block_size_x) of
// them, whatever the ranges; for the solve alone, a thread a cell.
//   fused               1: one launch of Phase::all, with the slots in dynamic shared memory. All
//                          threads of a column solve it, so there must be no more than LEVELS
//                       0: a launch for each phase, with the slots in the scratch
//   block_size_x        columns a block
//   threads_per_column  threads that take a column's levels in turn
//   unroll_levels       levels that a thread prepares, or updates, at once
//   kept_fields         2: the slots hold two more fields, to spare update their loads; or 0
//   resident_threads    cap registers so that this many threads fit a multiprocessor; 0 for no cap
//   fast_division       1: a branch-free reciprocal, for divisors between 1e-37 and 1e37 in float
//
// A column has (6 + kept_fields) * LEVELS slots. The scratch has them for a multiple of 32 cells.
// If fused, a column also takes 6 * threads_per_column - 2 * LEVELS values, if that is positive.

#ifndef IMPLICIT_STEP_CUH
#define IMPLICIT_STEP_CUH

#include "implicit_column.cuh"
#include "mixed.cuh"
#include "uncached.cuh"

namespace step {

using namespace implicit;

// The arrays that ICON holds in single precision, if it is built so.
namespace array {
enum : unsigned {
  contravariant_correction_at_cells_on_half_levels = 1 << 0,
  contravariant_correction_at_edges_on_model_levels = 1 << 1,
  predictor_vertical_wind_advective_tendency = 1 << 2,
  corrector_vertical_wind_advective_tendency = 1 << 3,
  nonhydro_buoy_at_cells_on_half_levels = 1 << 4,
  exner_tendency_due_to_slow_physics = 1 << 5,
  rho_iau_increment = 1 << 6,
  exner_iau_increment = 1 << 7,
  inv_ddqz_z_full = 1 << 8,
  ddqz_z_half = 1 << 9,
  reference_exner_at_cells_on_model_levels = 1 << 10,
  exner_dynamical_increment = 1 << 11,
  dwdz_at_cells_on_model_levels = 1 << 12,
  wgtfac_c = 1 << 13,
  wgtfacq_c = 1 << 14,
};
constexpr unsigned kSingle = SINGLE_ARRAYS;
}  // namespace array

template <unsigned Array>
using Stored = mixed::Stored<array::kSingle, Array>;

using Correction = Stored<array::contravariant_correction_at_cells_on_half_levels>;
using Tendency = Stored<array::predictor_vertical_wind_advective_tendency>;
using Buoyancy = Stored<array::nonhydro_buoy_at_cells_on_half_levels>;
using Physics = Stored<array::exner_tendency_due_to_slow_physics>;
using RhoIncrement = Stored<array::rho_iau_increment>;
using ExnerIncrement = Stored<array::exner_iau_increment>;
using InverseDz = Stored<array::inv_ddqz_z_full>;
using DzHalf = Stored<array::ddqz_z_half>;
using Reference = Stored<array::reference_exner_at_cells_on_model_levels>;
using Dynamics = Stored<array::exner_dynamical_increment>;

enum class Phase { all, correct, prepare, solve, update };

constexpr bool kFused = fused;
constexpr int kUnroll = unroll_levels;
constexpr int kResidentBlocks = resident_threads / kThreads;

static_assert(!kFused || kParts <= kLevels, "every thread needs a layer");

constexpr Real kCpd = 1004.64, kRdOverCvd = 287.04 / (1004.64 - 287.04);
constexpr int kKlemp = 2;  // the rayleigh_type that damps w

// The solve turns gamma into its upper coefficients, and the explicit wind into the new one.
enum Slot : int { gamma, wind, alpha, beta, rho_explicit, exner_explicit, rho_half, inv_dz };
constexpr int kSlots = rho_half + kept_fields;
// The solve's exchange takes the place of the first two slots, and this many more values.
constexpr int kAhead = 6 * kParts > 2 * kLevels ? Exchange::kValues - 2 * kLevels * kColumns : 0;

// Takes the place of blockIdx.x, for the reason that block_order.cuh gives. There are fewer parts
// here, since neighbours that run together share their edges in the L2.
PORTABLE_INLINE int spread_block() {
  constexpr unsigned kRowParts = 5;
  const unsigned block = blockIdx.x, length = gridDim.x / kRowParts;
  return block < length * kRowParts ? block % kRowParts * length + block / kRowParts : block;
}

struct Pitches {
  Index wide, narrow;

  template <typename Value>
  PORTABLE_INLINE Value* row(Value* field, int k) const {
    return field + k * (sizeof(Value) < sizeof(Real) ? narrow : wide);
  }
};

// One cell's values in any array, and its slots.
struct Cell {
  int i;
  Pitches pitches;
  Real* slots;
  Index slot_pitch;

  template <Phase Now>
  static PORTABLE_INLINE Cell of_thread(int cells, Pitches pitches, Real* scratch) {
    const int i = Now == Phase::solve ? blockIdx.x * kThreads + threadIdx.y * kColumns + threadIdx.x
                                      : spread_block() * kColumns + threadIdx.x;
    if constexpr (kFused) {
      Real* const shared = portable::dynamic_shared<Real>() + kAhead;
      return {i, pitches, shared + threadIdx.x, kColumns};
    }
    return {i, pitches, scratch + i, portable::ceil_div(cells, 32) * 32};
  }

  template <typename Value>
  PORTABLE_INLINE Value& operator()(Value* field, int k) const {
    return pitches.row(field, k)[i];
  }

  template <typename Value>
  PORTABLE_INLINE Real once(const Value* field, int k) const {
    return uncached::load((*this)(field, k));
  }

  PORTABLE_INLINE Real& slot(Slot which, int k) const {
    return slots[(which * kLevels + k) * slot_pitch];
  }

  PORTABLE_INLINE void keep(Slot which, int k, Real value) const {
    if (which < kSlots) slot(which, k) = value;
  }

  template <typename Value>
  PORTABLE_INLINE Real kept(Slot which, const Value* field, int k) const {
    return which < kSlots ? slot(which, k) : (*this)(field, k);
  }
};

// A weighted sum over a cell's edges. A missing one reads edge 0, so that no load needs a branch.
struct Edges {
  int edges[3];
  Real weights[3];
  Pitches pitches;

  PORTABLE_INLINE Edges(const Cell& cell, const int* c2e, const Real* factors, Pitches of_edges)
      : pitches(of_edges) {
#pragma unroll
    for (int slot = 0; slot < 3; ++slot) {
      edges[slot] = c2e[slot * cell.pitches.narrow + cell.i];
      weights[slot] = cell(factors, slot);
    }
  }

  template <typename Value>
  PORTABLE_INLINE Real sum(const Value* field, int k) const {
    Real total = 0;
#pragma unroll
    for (int slot = 0; slot < 3; ++slot) {
      const Real term = weights[slot] * pitches.row(field, k)[max(edges[slot], 0)];
      total += edges[slot] < 0 ? 0 : term;
    }
    return total;
  }
};

// The arguments that both steps have.
struct Fields {
  Real *next_w, *next_rho, *next_exner, *next_theta_v;
  const int* c2e;
  const Real *geofac_div, *mass_flux, *theta_v_flux;
  const Real *rho, *exner, *theta_v, *w, *perturbed_exner, *rho_half, *theta_v_half;
  const Real *explicit_weight, *implicit_weight, *damping_factor;
  const Correction* correction;
  const Buoyancy* buoyancy;
  const Physics* physics;
  const RhoIncrement* rho_increment;
  const ExnerIncrement* exner_increment;
  const InverseDz* inv_dz;
  const DzHalf* dz_half;
  const Reference* reference_exner;
  Pitches edge_pitches;
  Real dt, increment_weight;
  bool assimilates;
  int last_damped_level;
};

// The new state of a layer, and the winds on its interfaces.
struct Result {
  Real w_top, w_bottom, rho_top, inv_dz, old_exner, exner;
};

// The explicit part of the mass flux through interface k.
PORTABLE_INLINE Real vertical_flux(const Fields& in, const Cell& cell, int k) {
  const Real speed = in.explicit_weight[cell.i] * cell(in.w, k) - cell(in.correction, k);
  const Real flux = cell(in.rho_half, k) * speed;
  return inner(k) ? flux : 0;
}

// The threads of a column take its levels in turn.
template <typename Work>
PORTABLE_INLINE void each_level(Work work) {
  const int part = threadIdx.y % kParts;
#pragma unroll kUnroll
  for (int j = 0; j < kLevels / kParts; ++j) work(part + j * kParts);
  if (part < kLevels % kParts) work(part + kLevels / kParts * kParts);
}

template <typename Step>
PORTABLE_INLINE void prepare(const Fields& in, const Cell& cell, const Step& own) {
  const Edges edges(cell, in.c2e, in.geofac_div, in.edge_pitches);
  const Real weight = in.dt * in.implicit_weight[cell.i];
  // No load lies behind a branch, so that all are in flight together.
  each_level([&](int k) {
    const int below = min(k + 1, kLevels - 1);
    const Real top = vertical_flux(in, cell, k), beneath = vertical_flux(in, cell, below);
    const Real theta = cell(in.theta_v_half, k), rho_top = cell(in.rho_half, k);
    const Real heat_top = theta * top, heat_beneath = cell(in.theta_v_half, below) * beneath;
    const bool first = k == 0, last = k == kLevels - 1;
    const Real mass = edges.sum(in.mass_flux, k) + top - (last ? 0 : beneath);
    const Real heat =
        edges.sum(in.theta_v_flux, k) + (first ? 0 : heat_top) - (last ? 0 : heat_beneath);

    const Real rho = cell.once(in.rho, k), old_exner = cell(in.exner, k), h = cell(in.inv_dz, k);
    const Real b = kRdOverCvd * old_exner * h * reciprocal(rho * cell.once(in.theta_v, k));
    const Real a = weight * theta * rho_top;
    cell.slot(alpha, k) = first ? 0 : a;
    cell.slot(beta, k) = b;
    cell.slot(gamma, k) = kCpd * weight * theta * reciprocal(cell.once(in.dz_half, k));
    cell.slot(wind, k) =
        cell(in.w, k) + in.dt * (own.tendency(cell, k) - kCpd * cell.once(in.buoyancy, k));
    cell.slot(rho_explicit, k) = rho - in.dt * h * mass;
    cell.slot(exner_explicit, k) =
        cell.once(in.perturbed_exner, k) + in.dt * (cell.once(in.physics, k) - b * heat);
    cell.keep(rho_half, k, rho_top);
    cell.keep(inv_dz, k, h);
  });
  if (!in.assimilates) return;
  each_level([&](int k) {
    cell.slot(rho_explicit, k) += in.increment_weight * cell(in.rho_increment, k);
    cell.slot(exner_explicit, k) += in.increment_weight * cell(in.exner_increment, k);
  });
}

// The slots as the solvers read them, counted from level `first`. The surface has none.
struct System {
  const Cell& cell;
  int first;

  PORTABLE_INLINE Real at(Slot which, int j) const {
    return cell.slot(which, j < kRun ? first + j : min(first + j, kLevels - 1));
  }
  PORTABLE_INLINE Real alpha(int j) const { return at(Slot::alpha, j); }
  PORTABLE_INLINE Forcing forcing(int j) const { return {at(gamma, j), at(wind, j)}; }
  PORTABLE_INLINE Layer layer(int j) const { return {at(beta, j), at(exner_explicit, j)}; }
};

PORTABLE_INLINE void solve_alone(const Cell& cell) {
  eliminate<4>(System{cell, 0}, [&](int k, Real upper, Real side) {
    cell.slot(gamma, k) = upper;
    cell.slot(wind, k) = side;
  });
  Real w = 0;
#pragma unroll 8
  for (int k = kLevels - 1; k > 0; --k) {
    cell.slot(wind, k) = w = cell.slot(wind, k) - cell.slot(gamma, k) * w;
  }
}

// A run with its forcings in registers, so that their slots are free for the exchange.
template <int Length>
struct HeldSystem : System {
  Forcing forcings[Length + 1];

  PORTABLE_INLINE Forcing forcing(int j) const { return forcings[j]; }
};

template <int Length>
PORTABLE_INLINE void solve_together(const Cell& cell) {
  const Run run = Run::of_thread();
  HeldSystem<Length> system{{cell, run.first}};
#pragma unroll
  for (int j = 1; j <= Length; ++j) system.forcings[j] = system.System::forcing(j);
  __syncthreads();
  Real winds[Length + 1];
  solve_runs<Length>(system, run, winds);
  __syncthreads();
#pragma unroll
  for (int j = 0; j < Length; ++j) {
    if (j > 0 || !run.overlaps) cell.slot(wind, run.first + j) = winds[j];
  }
}

template <typename Step>
PORTABLE_INLINE void update(const Fields& in, const Cell& cell, const Step& own) {
  const Real weight = in.dt * in.implicit_weight[cell.i];
  const Real w_surface = cell(in.correction, kLevels), rho_surface = cell(in.rho_half, kLevels);
  const auto damped = [&](int k) {
    const Real factor = in.damping_factor[k];
    return (k <= in.last_damped_level ? factor : 1) * cell.slot(wind, k);
  };
  each_level([&](int k) {
    const int below = min(k + 1, kLevels - 1);
    const bool first = k == 0, last = k == kLevels - 1;
    const Real w_above = damped(k), w_beneath = damped(below);
    const Real w_top = first ? 0 : w_above, w_bottom = last ? w_surface : w_beneath;
    const Real rho_top = cell.kept(rho_half, in.rho_half, k);
    const Face top{cell.slot(alpha, k), first ? 0 : rho_top};
    const Face beneath{cell.slot(alpha, below), cell.kept(rho_half, in.rho_half, below)};
    const Layer old{cell.slot(beta, k), cell.slot(exner_explicit, k),
                    cell.kept(inv_dz, in.inv_dz, k), cell(in.exner, k)};
    const Base base{cell.slot(rho_explicit, k), cell.once(in.reference_exner, k)};
    const State now = new_state(weight, kRdOverCvd, old, base, top, w_top,
                                last ? Face{0, rho_surface} : beneath, w_bottom);
    cell(in.next_w, k) = w_top;
    cell(in.next_rho, k) = now.rho;
    cell(in.next_exner, k) = now.exner;
    cell(in.next_theta_v, k) = now.theta_v;
    own.diagnose(in, cell, k, {w_top, w_bottom, rho_top, old.inv_dz, old.exner, now.exner});
  });
  if (threadIdx.y == 0) cell(in.next_w, kLevels) = w_surface;
}

// The phases after the correction. A thread outside the range must still reach the barriers.
template <Phase Now, typename Step>
PORTABLE_INLINE void advance(const Fields& in, const Cell& cell, bool active, const Step& own) {
  static_assert(kFused == (Now == Phase::all), "the slots must be where the next phase looks");
  if (active && (kFused || Now == Phase::prepare)) prepare(in, cell, own);
  if constexpr (Now == Phase::all) {
    __syncthreads();
    solve_together<kRun>(cell);
    __syncthreads();
  } else if (active && Now == Phase::solve) {
    solve_alone(cell);
  }
  if (active && (kFused || Now == Phase::update)) update(in, cell, own);
}

}  // namespace step

#endif  // IMPLICIT_STEP_CUH
