// ICON's vertically implicit solver in one kernel: the coefficients, the tridiagonal solve for the
// vertical wind, its damping, and the new density, Exner pressure and potential temperature.
//
// implicit_column.cuh has the equations. After the solve, the winds on interfaces 1 to
// last_damped_level are multiplied by damping_factor, and the new state follows from them, with
// w[0] = 0 and w[LEVELS] = w_surface.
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
//   threads_per_column  threads that share a column, at most LEVELS; 1 for thomas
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
#include "column_tile.cuh"
#include "implicit_column.cuh"
#include "mixed.cuh"

namespace implicit {

namespace array {
enum : unsigned {
  rho = 1 << 0,
  exner = 1 << 1,
  theta_v = 1 << 2,
  rho_explicit = 1 << 3,
  exner_explicit = 1 << 4,
  exner_reference = 1 << 5,
  inv_dz = 1 << 6,
  w_explicit = 1 << 7,
  rho_half = 1 << 8,
  theta_v_half = 1 << 9,
  dz_half = 1 << 10,
  implicit_weight = 1 << 11,
  w_surface = 1 << 12,
  damping_factor = 1 << 13,
};
constexpr unsigned kSingle = SINGLE_ARRAYS;
}  // namespace array

template <unsigned Array>
using Input = const mixed::Stored<array::kSingle, Array>*;

enum class Algorithm { thomas, hybrid };
enum class Keep { registers, shared, reload };

constexpr Algorithm kAlgorithm = Algorithm::algorithm;
constexpr Keep kKeep = Keep::old_state;
constexpr int kUnroll = unroll_levels;
constexpr bool kEarlyLoads = early_loads;
constexpr int kResidentBlocks = resident_blocks;

static_assert(kAlgorithm != Algorithm::thomas || kParts == 1, "thomas has one thread a column");
static_assert(kParts <= kLevels, "every thread needs a layer");

using Tile = column_tile::Tile<Real, kColumns, kAlgorithm == Algorithm::hybrid>;

struct Inputs {
  Input<array::rho> rho;
  Input<array::exner> exner;
  Input<array::theta_v> theta_v;
  Input<array::rho_explicit> rho_explicit;
  Input<array::exner_explicit> exner_explicit;
  Input<array::exner_reference> exner_reference;
  Input<array::inv_dz> inv_dz;
  Input<array::w_explicit> w_explicit;
  Input<array::rho_half> rho_half;
  Input<array::theta_v_half> theta_v_half;
  Input<array::dz_half> dz_half;
  Input<array::damping_factor> damping_factor;
};
struct Outputs {
  Real *w, *rho, *exner, *theta_v;
};

// A column in global memory, with its levels counted from `first`.
struct Column {
  Inputs in;
  Outputs out;
  Index top_layer, top_face, pitch;
  Real step, w_surface, cpd, rd_over_cvd;
  int first, last_damped_level;
  Tile tile;

  PORTABLE_INLINE Index layer_at(int j) const { return top_layer + j * pitch; }
  PORTABLE_INLINE Index face_at(int j) const { return top_face + j * pitch; }

  template <bool LastUse = false, typename Value>
  static PORTABLE_INLINE Real read(const Value* address) {
    return LastUse ? portable::load_once(address) : *address;
  }

  template <bool LastUse = false>
  PORTABLE_INLINE Layer layer(int j) const {
    const Index at = layer_at(j);
    const Real inv_dz = read<LastUse>(in.inv_dz + at), exner = read<LastUse>(in.exner + at);
    const Real rho_theta = read<LastUse>(in.rho + at) * read<LastUse>(in.theta_v + at);
    const Real beta = rd_over_cvd * exner * inv_dz * reciprocal(rho_theta);
    return {beta, read<LastUse>(in.exner_explicit + at), inv_dz, exner};
  }

  template <bool LastUse = false>
  PORTABLE_INLINE Face face(int j) const {
    const Real rho = read<LastUse>(in.rho_half + face_at(j));
    return {step * read<LastUse>(in.theta_v_half + face_at(j)) * rho, rho};
  }

  PORTABLE_INLINE Real alpha(int j) const { return face(j).alpha; }

  PORTABLE_INLINE Forcing forcing(int j) const {
    const Index at = face_at(j);
    return {step * cpd * read(in.theta_v_half + at) * reciprocal(read(in.dz_half + at)),
            read(in.w_explicit + at)};
  }

  PORTABLE_INLINE Base base(int j) const {
    return {read(in.rho_explicit + layer_at(j)), read(in.exner_reference + layer_at(j))};
  }

  // The final wind on an interface, from the solution there.
  PORTABLE_INLINE Real damped(int j, Real wind, bool lid, bool surface) const {
    const int k = first + j;
    const Real factor = !surface && k <= last_damped_level ? in.damping_factor[k] : 1;
    return lid ? 0 : surface ? w_surface : factor * wind;
  }

  // Writes a layer and the interface on top of it.
  PORTABLE_INLINE void update(int j, const Layer& old, const Base& base, const Face& top,
                              Real w_top, const Face& bottom, Real w_bottom) const {
    const State now = new_state(step, rd_over_cvd, old, base, top, w_top, bottom, w_bottom);
    tile.store(out.w + face_at(j), w_top);
    tile.store(out.rho + layer_at(j), now.rho);
    tile.store(out.exner + layer_at(j), now.exner);
    tile.store(out.theta_v + layer_at(j), now.theta_v);
  }
};

PORTABLE_INLINE void solve_thomas(const Column& column) {
  const auto upper = [&](int k) -> Real& { return column.out.rho[column.layer_at(k)]; };
  const auto side = [&](int k) -> Real& { return column.out.w[column.face_at(k)]; };
  eliminate<kUnroll>(column, [&](int k, Real u, Real s) { upper(k) = u, side(k) = s; });

  Face bottom{0, column.face(kLevels).rho};
  Real undamped = 0, w_bottom = side(kLevels) = column.w_surface;
#pragma unroll kUnroll
  for (int k = kLevels - 1; k >= 0; --k) {
    undamped = k > 0 ? side(k) - upper(k) * undamped : 0;
    const Real w_top = column.damped(k, undamped, k == 0, false);
    const Face given = column.face(k), top = k > 0 ? given : Face{};
    column.update(k, column.layer(k), column.base(k), top, w_top, bottom, w_bottom);
    bottom = top;
    w_bottom = w_top;
  }
}

// A run's values in registers. All are loaded before any is used: their number in flight is what
// fills the memory bus.
template <int Length>
struct Held {
  Face faces[Length + 1];
  Forcing forcings[Length + 1];
  Layer layers[Length];
  Base bases[Length];

  PORTABLE_INLINE Real alpha(int j) const { return faces[j].alpha; }
  PORTABLE_INLINE Forcing forcing(int j) const { return forcings[j]; }
  PORTABLE_INLINE Layer layer(int j) const { return layers[j]; }

  // Moves what the tunables say of layer j to or from this thread's shared memory.
  template <bool Store>
  PORTABLE_INLINE void park(int j, int part) {
    Layer& layer = layers[j];
    Real* const values[] = {
        &bases[j].rho_explicit, &bases[j].exner_reference, &layer.beta,         &layer.exner,
        &layer.inv_dz,          &layer.exner_explicit,     &faces[j + 1].alpha, &faces[j + 1].rho};
    constexpr int kFirst = kEarlyLoads ? 0 : 2, kEnd = kKeep == Keep::shared ? 8 : 2;
#pragma unroll
    for (int n = kFirst; n < kEnd; ++n) {
      Real& place = Exchange::slot(6 + j * (kEnd - kFirst) + n - kFirst, part);
      Store ? place = *values[n] : *values[n] = place;
    }
  }
};

template <int Length>
PORTABLE_INLINE void solve_hybrid(const Column& column, Run run) {
  Held<Length> held;
  held.faces[0] = column.face(0);
#pragma unroll
  for (int j = 0; j < Length; ++j) {
    held.layers[j] = column.layer(j);
    held.faces[j + 1] = column.face(j + 1);
    held.forcings[j + 1] = column.forcing(j + 1);
    if constexpr (kEarlyLoads) held.bases[j] = column.base(j);
    held.template park<true>(j, run.part);
  }

  Real winds[Length + 1];
  solve_runs<Length>(held, run, winds);

#pragma unroll
  for (int j = 0; j < Length; ++j) {
    held.template park<false>(j, run.part);
    if constexpr (!kEarlyLoads) held.bases[j] = column.base(j);
    if constexpr (kKeep == Keep::reload) {
      held.layers[j] = column.layer<true>(j);
      held.faces[j + 1] = column.face<true>(j + 1);
    }
  }
#pragma unroll
  for (int j = 0; j <= Length; ++j) {
    winds[j] = column.damped(j, winds[j], run.at_lid(j), run.at_surface(j));
  }
  if (run.at_lid(0)) held.faces[0] = {};
  if (run.at_surface(Length)) held.faces[Length].alpha = 0;
  const auto update = [&](int j) {
    column.update(j, held.layers[j], held.bases[j], held.faces[j], winds[j], held.faces[j + 1],
                  winds[j + 1]);
  };
#pragma unroll
  for (int j = Length - 1; j > 0; --j) update(j);
  if (!run.overlaps) update(0);
  if (run.at_surface(Length)) {
    column.tile.store(column.out.w + column.face_at(Length), winds[Length]);
  }
}

// A template, so that the algorithm that was not chosen is not even compiled.
template <Algorithm Chosen>
PORTABLE_INLINE void solve(const Column& column, Run run, bool active) {
  if constexpr (Chosen == Algorithm::hybrid) {
    solve_hybrid<kRun>(column, run);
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
  const Run run = Run::of_thread();
  const Index ahead = block_order::columns_ahead(i, pitch);
  const Index top_layer = i + ahead * (kLevels - 1) + run.first * pitch;
  const Column column{{rho, exner, theta_v, rho_explicit, exner_explicit, exner_reference, inv_dz,
                       w_explicit, rho_half, theta_v_half, dz_half, damping_factor},
                      {out_w, out_rho, out_exner, out_theta_v},
                      top_layer,
                      top_layer + ahead,
                      pitch,
                      dt * implicit_weight[i],
                      w_surface[i],
                      cpd,
                      rd * reciprocal(cvd),
                      run.first,
                      last_damped_level,
                      tile};
  solve<kAlgorithm>(column, run, i == tile.column);
}
