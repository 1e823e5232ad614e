// ICON's vertically implicit solver in one kernel: the coefficients, the tridiagonal solve for the
// vertical wind, its damping, and the new density, Exner pressure and potential temperature.
//
// Layers are k = 0 .. LEVELS - 1 from the top, and interface k lies on top of layer k. With
//   alpha[k] = dt implicit_weight theta_v_half[k] rho_half[k], but 0 at the lid and the surface
//   beta[k]  = rd exner[k] inv_dz[k] / (cvd rho[k] theta_v[k])
//   gamma[k] = dt cpd implicit_weight theta_v_half[k] / dz_half[k]
//   e[k]     = exner_explicit[k] - beta[k] (alpha[k] w[k] - alpha[k + 1] w[k + 1])
// each inner interface has the equation w[k] + gamma[k] (e[k - 1] - e[k]) = w_explicit[k]. It is
// solved without pivoting. The winds on interfaces 1 to last_damped_level are then multiplied by
// damping_factor, and the new state follows from them, with w[0] = 0 and w[LEVELS] = w_surface.
//
// Layout: level k of column i lies at k * pitch + i. Columns beyond the pitch go on in the next of
// ICON's blocks, as in dense arrays of (blocks, levels, pitch). Only columns from horizontal_start
// up to horizontal_end are read and written. No input is changed, and no scratch is needed.
//
// Fixed at compile time: REAL (float or double), LEVELS, and if wanted SINGLE_ARRAYS (mixed.cuh),
// which may name any input.
//
// Tunables. Launch at least ceil(columns in the range / block_size_x) blocks (column_tile.cuh) of
// (block_size_x, threads_per_column, 1).
//   algorithm           thomas: a thread a column; the outputs hold the elimination meanwhile
//                       hybrid: elimination in registers on each thread's run of layers, and
//                       parallel cyclic reduction between the runs
//   block_size_x        columns a block
//   threads_per_column  threads that share a column; 1 for thomas
//   unroll_levels       levels an iteration in thomas
//   old_state           where hybrid keeps what the update needs during the solve: in registers,
//                       in shared memory, or nowhere (reload), trusting the caches
//   early_loads         1: hybrid loads the two fields that only the update needs with the others,
//                       and parks them in shared memory; 0: it loads them after the solve
//   resident_blocks     cap registers so that this many blocks fit a multiprocessor; 0 for no cap
//   fast_division       1: a branch-free reciprocal, for divisors between 1e-37 and 1e37 in float
//
// Dynamic shared memory for hybrid, in values a thread: 6, and for each of a run's ceil(LEVELS /
// threads_per_column) layers, 6 with old_state in shared memory and 2 with early_loads.

#include "block_order.cuh"
#include "w_solver_column.cuh"

namespace implicit {

enum class Keep { registers, shared, reload };

constexpr Keep kKeep = Keep::old_state;
constexpr int kParts = threads_per_column;
constexpr int kThreads = kColumns * kParts;
constexpr int kUnroll = unroll_levels;
constexpr bool kEarlyLoads = early_loads;
constexpr int kResidentBlocks = resident_blocks;
constexpr int kRun = portable::ceil_div(kLevels, kParts);  // layers a thread

static_assert(kAlgorithm != Algorithm::thomas || kParts == 1, "thomas has one thread a column");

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

PORTABLE_INLINE void solve_thomas(const Column& column) {
  const auto upper = [&](int k) -> Real& { return column.out.rho[column.layer_at(k)]; };
  const auto side = [&](int k) -> Real& { return column.out.w[column.face_at(k)]; };

  Face face = column.face(1);
  Linear above = departure(column.layer(0), 0, face.alpha);
#pragma unroll kUnroll
  for (int k = 1; k < kLevels; ++k) {
    const Face next = column.face(k + 1);
    const Linear below = departure(column.layer(k), face.alpha, next.alpha);
    const Row row = equation(column.forcing(k), above, below);
    upper(k) = row.upper;
    side(k) = row.side;
    above = without_top(below, row);
    face = next;
  }

  Real undamped = 0, w_bottom = column.damped(kLevels, 0);
  column.out.w[column.face_at(kLevels)] = w_bottom;
#pragma unroll kUnroll
  for (int k = kLevels - 1; k >= 0; --k) {
    undamped = k > 0 ? side(k) - upper(k) * undamped : 0;
    const Real w_top = column.damped(k, undamped);
    const Face top = column.face(k);
    column.update(k, column.layer(k), column.base(k), top, w_top, face, w_bottom);
    face = top;
    w_bottom = w_top;
  }
}

PORTABLE_INLINE Real& slot(int field, int part) {
  return portable::dynamic_shared<Real>()[(field * kParts + part) * kColumns + threadIdx.x];
}

// Passes three values among the threads of a column. Rounds take turns with two buffers, so one
// barrier a round is enough. Past either end a thread gets its own values, which does no harm,
// since the coefficient that multiplies them is 0.
struct Exchange {
  int part, buffer = 0;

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

// Moves what the tunables say of layer j to or from this thread's shared memory.
template <bool Store>
PORTABLE_INLINE void park(int j, int part, Layer& layer, Face& face, Base& base) {
  Real* const values[] = {&base.rho_explicit, &base.exner_reference, &layer.beta, &layer.exner,
                          &layer.inv_dz,      &layer.exner_explicit, &face.alpha, &face.rho};
  constexpr int kFirst = kEarlyLoads ? 0 : 2, kEnd = kKeep == Keep::shared ? 8 : 2;
#pragma unroll
  for (int n = kFirst; n < kEnd; ++n) {
    Real& place = slot(6 + j * (kEnd - kFirst) + n - kFirst, part);
    Store ? place = *values[n] : *values[n] = place;
  }
}

// The interface beneath each run is its joint. A thread writes its inner winds in terms of its own
// joint and the one above; the joints alone form a small tridiagonal system.
template <int Run>
PORTABLE_INLINE void solve_hybrid(const Column& column) {
  // The remainder changes nothing, but tells the compiler which levels need no range check.
  const int part = threadIdx.y % kParts, first = part * Run;
  Face faces[Run + 1];
  Layer layers[Run];
  Forcing forcings[Run];
  Base bases[Run];

  faces[0] = column.face(first);
#pragma unroll
  for (int j = 0; j < Run; ++j) {
    layers[j] = column.layer(first + j);
    faces[j + 1] = column.face(first + j + 1);
    forcings[j] = column.forcing(first + j + 1);
    if constexpr (kEarlyLoads) bases[j] = column.base(first + j);
    park<true>(j, part, layers[j], faces[j + 1], bases[j]);
  }

  // Row j is that of the interface beneath layer j.
  Row rows[Run];
  Linear highest = departure(layers[0], faces[0].alpha, faces[1].alpha), lowest = highest;
#pragma unroll
  for (int j = 1; j < Run; ++j) {
    const Linear below = departure(layers[j], faces[j].alpha, faces[j + 1].alpha);
    rows[j - 1] = equation(forcings[j - 1], lowest, below);
    lowest = without_top(below, rows[j - 1]);
    highest = without_bottom(highest, rows[j - 1]);
  }

  Exchange exchange{part};
  exchange.publish(highest.constant, highest.top, highest.bottom);
  Real winds[Run + 1];
  winds[Run] =
      cyclic_reduction(equation(forcings[Run - 1], lowest, exchange.from<Linear>(1)), exchange);
  exchange.publish(0, 0, winds[Run]);
  winds[0] = exchange.from<Row>(-1).side;

#pragma unroll
  for (int j = Run - 1; j >= 0; --j) {
    if (j > 0) {
      const Row& row = rows[j - 1];
      winds[j] = row.side - row.lower * winds[0] - row.upper * winds[j + 1];
    }
    park<false>(j, part, layers[j], faces[j + 1], bases[j]);
    if constexpr (!kEarlyLoads) bases[j] = column.base(first + j);
    if constexpr (kKeep == Keep::reload) {
      layers[j] = column.layer<true>(first + j);
      faces[j + 1] = column.face<true>(first + j + 1);
    }
  }
#pragma unroll
  for (int j = 0; j <= Run; ++j) winds[j] = column.damped(first + j, winds[j]);
#pragma unroll
  for (int j = 0; j < Run; ++j) {
    if (first + j >= kLevels) continue;
    column.update(first + j, layers[j], bases[j], faces[j], winds[j], faces[j + 1], winds[j + 1]);
  }
  if (part == 0) column.tile.store(column.out.w + column.face_at(kLevels), column.w_surface);
}

// A template, so that the algorithm that was not chosen is not even compiled.
template <Algorithm Chosen>
PORTABLE_INLINE void solve(const Column& column, bool active) {
  if constexpr (Chosen == Algorithm::hybrid) {
    solve_hybrid<kRun>(column);
  } else if (active) {
    solve_thomas(column);
  }
}

}  // namespace implicit

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(implicit::kThreads, implicit::kResidentBlocks)
    w_solver(implicit::Input<implicit::array::rho> __restrict__ rho,
             implicit::Input<implicit::array::exner> __restrict__ exner,
             implicit::Input<implicit::array::theta_v> __restrict__ theta_v,
             implicit::Input<implicit::array::rho_explicit> __restrict__ rho_explicit,
             implicit::Input<implicit::array::exner_explicit> __restrict__ exner_explicit,
             implicit::Input<implicit::array::exner_reference> __restrict__ exner_reference,
             implicit::Input<implicit::array::inv_dz> __restrict__ inv_dz,
             implicit::Input<implicit::array::w_explicit> __restrict__ w_explicit,
             implicit::Input<implicit::array::rho_half> __restrict__ rho_half,
             implicit::Input<implicit::array::theta_v_half> __restrict__ theta_v_half,
             implicit::Input<implicit::array::dz_half> __restrict__ dz_half,
             implicit::Input<implicit::array::implicit_weight> __restrict__ implicit_weight,
             implicit::Input<implicit::array::w_surface> __restrict__ w_surface,
             implicit::Input<implicit::array::damping_factor> __restrict__ damping_factor,
             REAL* __restrict__ out_w, REAL* __restrict__ out_rho, REAL* __restrict__ out_exner,
             REAL* __restrict__ out_theta_v, REAL dt, REAL rd, REAL cpd, REAL cvd,
             int last_damped_level, portable::Index pitch, int horizontal_start,
             int horizontal_end) {
  using namespace implicit;
  // In hybrid, a thread outside the range repeats the nearest column, stores included. Around a
  // branch the compiler would put off every load that only the stores need.
  const Tile tile(horizontal_start, horizontal_end, pitch);
  const int i = min(max(tile.column, horizontal_start), horizontal_end - 1);
  const Index ahead = block_order::columns_ahead(i, pitch), top_layer = i + ahead * (kLevels - 1);
  const Column column{{rho, exner, theta_v, rho_explicit, exner_explicit, exner_reference, inv_dz,
                       w_explicit, rho_half, theta_v_half, dz_half, damping_factor},
                      {out_w, out_rho, out_exner, out_theta_v},
                      top_layer,
                      top_layer + ahead,
                      pitch,
                      implicit_weight[i],
                      w_surface[i],
                      dt,
                      cpd,
                      rd * reciprocal(cvd),
                      last_damped_level,
                      tile};
  solve<kAlgorithm>(column, i == tile.column);
}
