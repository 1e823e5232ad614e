// The column of ICON's vertically implicit solver: its equations, two ways to solve them, and the
// new state. w_solver.cu and implicit_step.cuh differ in where the coefficients come from.
//
// Layers are k = 0 .. LEVELS - 1 from the top, and interface k lies on top of layer k. With
//   alpha[k] = dt implicit_weight theta_v_half[k] rho_half[k], but 0 at the lid and the surface
//   beta[k]  = rd exner[k] inv_dz[k] / (cvd rho[k] theta_v[k])
//   gamma[k] = dt cpd implicit_weight theta_v_half[k] / dz_half[k]
//   e[k]     = exner_explicit[k] - beta[k] (alpha[k] w[k] - alpha[k + 1] w[k + 1])
// each inner interface has the equation w[k] + gamma[k] (e[k - 1] - e[k]) = w_explicit[k]. It is
// solved without pivoting.
//
// The solvers read a system, which has alpha(k) and forcing(k) of an interface, and layer(k). What
// it gives for the lid and the surface has no effect.

#ifndef IMPLICIT_COLUMN_CUH
#define IMPLICIT_COLUMN_CUH

#include "portable.cuh"

namespace implicit {

using portable::Index;
using Real = REAL;

constexpr int kLevels = LEVELS;
constexpr int kColumns = block_size_x;
constexpr int kParts = threads_per_column;
constexpr int kThreads = kColumns * kParts;
constexpr int kRun = portable::ceil_div(kLevels, kParts);  // the most layers that a thread has
constexpr bool kFastDivision = fast_division;

PORTABLE_INLINE Real reciprocal(Real value) {
  return kFastDivision ? portable::fast_reciprocal(value) : Real(1) / value;
}

PORTABLE_INLINE bool inner(int k) { return k > 0 && k < kLevels; }

// What the solve and the update need of a layer and of an interface. The solve takes the first two
// of a layer's values, and alpha.
struct Layer {
  Real beta, exner_explicit, inv_dz, exner;
};
struct Face {
  Real alpha, rho;
};

// What the solve alone needs of an interface, and the update alone of a layer.
struct Forcing {
  Real gamma, w_explicit;
};
struct Base {
  Real rho_explicit, exner_reference;
};

struct State {
  Real rho, exner, theta_v;
};

// `step` is dt implicit_weight. The winds are the final ones, and the lid's rho must be finite.
PORTABLE_INLINE State new_state(Real step, Real rd_over_cvd, const Layer& old, const Base& base,
                                const Face& top, Real w_top, const Face& bottom, Real w_bottom) {
  const Real mass_flux = top.rho * w_top - bottom.rho * w_bottom;
  const Real heat_flux = top.alpha * w_top - bottom.alpha * w_bottom;
  const Real rho = base.rho_explicit - step * old.inv_dz * mass_flux;
  const Real exner = old.exner_explicit + base.exner_reference - old.beta * heat_flux;
  // The linearised equation of state. Through beta, the old rho and theta_v need not be kept.
  return {rho, exner,
          old.inv_dz * (exner + (rd_over_cvd - 1) * old.exner) * reciprocal(old.beta * rho)};
}

// lower * w[above] + w + upper * w[below] = side
struct Row {
  Real lower, upper, side;
};

// A layer's e, as constant + top * w[top] + bottom * w[bottom] of two interfaces.
struct Linear {
  Real constant, top, bottom;
};

PORTABLE_INLINE Linear departure(const Layer& layer, Real alpha_top, Real alpha_bottom) {
  return {layer.exner_explicit, -layer.beta * alpha_top, layer.beta * alpha_bottom};
}

// Substitutes the row of the top interface: `top` then refers to whatever that row's `lower` did.
PORTABLE_INLINE Linear without_top(const Linear& e, const Row& row) {
  return {e.constant + e.top * row.side, -e.top * row.lower, e.bottom - e.top * row.upper};
}

PORTABLE_INLINE Linear without_bottom(const Linear& e, const Row& row) {
  return {e.constant + e.bottom * row.side, e.top - e.bottom * row.lower, -e.bottom * row.upper};
}

// The equation of the interface between two layers.
PORTABLE_INLINE Row equation(const Forcing& f, const Linear& above, const Linear& below) {
  const Real inverse = reciprocal(1 + f.gamma * (above.bottom - below.top));
  return {f.gamma * above.top * inverse, -f.gamma * below.bottom * inverse,
          (f.w_explicit - f.gamma * (above.constant - below.constant)) * inverse};
}

// Thomas's way down. It calls keep(k, upper, side), where w[k] = side - upper * w[k + 1].
template <int Unroll, typename System, typename Keep>
PORTABLE_INLINE void eliminate(const System& system, Keep keep) {
  Real alpha = kLevels > 1 ? system.alpha(1) : 0;
  Linear above = departure(system.layer(0), 0, alpha);
#pragma unroll Unroll
  for (int k = 1; k < kLevels; ++k) {
    const Real given = system.alpha(k + 1), next = inner(k + 1) ? given : 0;
    const Linear below = departure(system.layer(k), alpha, next);
    const Row row = equation(system.forcing(k), above, below);
    keep(k, row.upper, row.side);
    above = without_top(below, row);
    alpha = next;
  }
}

// A thread's kRun layers from `first` on. Where the threads do not divide the levels, some runs
// overlap the one above by a layer, which they leave to it. So all of a run lies in the column, and
// its loads need neither a branch nor an address of their own.
struct Run {
  int part, first;
  bool overlaps;

  static PORTABLE_INLINE Run of_thread() {
    const int part = threadIdx.y % kParts;
    if constexpr (kLevels % kParts == 0) return {part, part * kRun, false};
    const int first = portable::ceil_div((part + 1) * kLevels, kParts) - kRun;
    return {part, first, first * kParts < part * kLevels};
  }

  // Of the run's interface j. With a constant j, most of this is known at compile time.
  PORTABLE_INLINE bool at_lid(int j) const { return j == 0 && part == 0; }
  PORTABLE_INLINE bool at_surface(int j) const { return j == kRun && part == kParts - 1; }
};

// Passes three values among the threads of a column, through 6 values a thread of shared memory.
// Rounds take turns with two buffers, so one barrier a round is enough. Past either end a thread
// gets its own values, which does no harm, since the coefficient that multiplies them is 0.
struct Exchange {
  static constexpr int kValues = 6 * kThreads;
  int part, buffer = 0;

  static PORTABLE_INLINE Real& slot(int field, int part) {
    return portable::dynamic_shared<Real>()[(field * kParts + part) * kColumns + threadIdx.x];
  }

  PORTABLE_INLINE void publish(Real first, Real second, Real third) {
    buffer = 3 - buffer;
    slot(buffer, part) = first;
    slot(buffer + 1, part) = second;
    slot(buffer + 2, part) = third;
    __syncthreads();
  }

  template <typename Triple>
  PORTABLE_INLINE Triple from(int distance) const {
    const int other = part + distance >= 0 && part + distance < kParts ? part + distance : part;
    return {slot(buffer, other), slot(buffer + 1, other), slot(buffer + 2, other)};
  }
};

// Each round doubles the distance to the unknowns that a row refers to, until none is left.
PORTABLE_INLINE Real cyclic_reduction(Row row, Exchange& exchange) {
#pragma unroll
  for (int distance = 1; distance < kParts; distance *= 2) {
    exchange.publish(row.lower, row.upper, row.side);
    const Row above = exchange.from<Row>(-distance), below = exchange.from<Row>(distance);
    const Real inverse = reciprocal(1 - row.lower * above.upper - row.upper * below.lower);
    row = {-row.lower * above.lower * inverse, -row.upper * below.upper * inverse,
           (row.side - row.lower * above.side - row.upper * below.side) * inverse};
  }
  return row.side;
}

// The hybrid: the winds on a run's interfaces, from a system that counts from the run's top. All
// threads of the block must call it. The interface beneath each run is its joint. A thread writes
// its inner winds in terms of its own joint and the one above; the joints alone form a small
// tridiagonal system.
template <int Length, typename System>
PORTABLE_INLINE void solve_runs(const System& system, Run run, Real (&winds)[Length + 1]) {
  const auto departure_of = [&](int j) {
    const Real top = system.alpha(j), bottom = system.alpha(j + 1);
    return departure(system.layer(j), run.at_lid(j) ? 0 : top, run.at_surface(j + 1) ? 0 : bottom);
  };
  Row rows[Length];
  Linear highest = departure_of(0), lowest = highest;
#pragma unroll
  for (int j = 1; j < Length; ++j) {
    const Linear below = departure_of(j);
    rows[j] = equation(system.forcing(j), lowest, below);
    lowest = without_top(below, rows[j]);
    highest = without_bottom(highest, rows[j]);
    if (j == 1 && run.overlaps) {  // Then this interface is the joint above.
      rows[j] = {-1, 0, 0};
      highest = lowest = below;
    }
  }

  const Forcing given = system.forcing(Length), joint = run.at_surface(Length) ? Forcing{} : given;
  Exchange exchange{run.part};
  exchange.publish(highest.constant, highest.top, highest.bottom);
  winds[Length] = cyclic_reduction(equation(joint, lowest, exchange.from<Linear>(1)), exchange);
  exchange.publish(0, 0, winds[Length]);
  winds[0] = exchange.from<Row>(-1).side;
#pragma unroll
  for (int j = Length - 1; j > 0; --j) {
    winds[j] = rows[j].side - rows[j].lower * winds[0] - rows[j].upper * winds[j + 1];
  }
}

}  // namespace implicit

#endif  // IMPLICIT_COLUMN_CUH
