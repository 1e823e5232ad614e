// Solves a[k] x[k-1] + b[k] x[k] + c[k] x[k+1] = d[k], k = 0 .. LEVELS - 1, in every column.
//
// Any nonsingular system will do. Where elimination without pivoting turns out to be unsafe, which
// takes a system that is not diagonally dominant, nearly singular or at an end of the range, one
// thread solves that column again with partial pivoting. A singular column gets NaN.
//
// a[0] and c[LEVELS - 1] have no effect, and no input is changed. Only columns from first_column
// up to `columns` are read and written, and of those none whose mask is 0; a null mask means all.
// Right-hand side r of d and x starts at r * rhs_stride.
//
// Layout: where level k of column i lies, with i = e * element_columns + j.
//   LEVEL_FASTEST 0   k * stride + i, if element_columns or element_stride is 0    (ICON)
//                     e * element_stride + k * stride + j                          (in blocks)
//   LEVEL_FASTEST 1   e * element_stride + j * stride + k                          (ClimaCore)
//
// Fixed at compile time: REAL (float or double), LEVELS, RIGHT_HAND_SIDES, LEVEL_FASTEST, and if
// wanted:
//   SHARED_ARRAYS   those of a|b|c that are one column of LEVELS values, for all columns
//   SINGLE_ARRAYS   those of a|b|c|d|x that hold float, whatever REAL is
//   IN_PLACE        1: x holds the right-hand sides, and d is not used
//
// Scratch, in multiples of LEVELS * columns values: 1 for thomas and 0 for the others. In place, or
// with x in another type than REAL, 1 + RIGHT_HAND_SIDES for thomas and 1 for the others.
//
// Tunables. Launch at least ceil(columns in the range / block_size_x) blocks (column_tile.cuh) of
// (block_size_x, threads_per_column, 1).
//   algorithm           thomas: a thread a column
//                       pcr:    cyclic reduction, in parallel over all levels
//                       hybrid: Thomas in registers on each thread's run of levels, and cyclic
//                               reduction between the runs
//   block_size_x        columns a block
//   threads_per_column  threads that share a column; 1 for thomas
//   unroll_levels       levels an iteration in thomas
//   resident_threads    cap registers so that this many threads fit a multiprocessor; 0 for no cap
//   fast_division       1: a branch-free reciprocal in place of division
//   streaming           1: tell the caches that inputs are read once; 2: and x is written once
//   staged              1: level-fastest hybrid reorders through shared memory, to coalesce
//   use_shuffle         1: threads of a column talk through shuffles; they must share a warp
//
// Dynamic shared memory for pcr and hybrid, in values a thread, with R = levels a thread:
//   staged       (3 + RIGHT_HAND_SIDES) * (R | 1)
//   else         0 with use_shuffle; without, 2 + RIGHT_HAND_SIDES, and R times that for pcr

#include "column_tile.cuh"
#include "mixed.cuh"
#include "pivoting.cuh"
#include "portable.cuh"
#include "tridiagonal_rows.cuh"

#ifndef SHARED_ARRAYS
#define SHARED_ARRAYS 0
#endif
#ifndef IN_PLACE
#define IN_PLACE 0
#endif

namespace solver {

using portable::Index;

namespace array {
enum : unsigned { a = 1, b = 2, c = 4, d = 8, x = 16 };
constexpr unsigned kShared = SHARED_ARRAYS, kSingle = SINGLE_ARRAYS;
}  // namespace array

template <unsigned Array>
using Stored = mixed::Stored<array::kSingle, Array>;

constexpr bool kInPlace = IN_PLACE;
using Side = Stored<kInPlace ? array::x : array::d>;
// Whether x may hold intermediate values. If not, the scratch does.
constexpr bool kWorksInX = !kInPlace && sizeof(Stored<array::x>) == sizeof(Real);

enum class Algorithm { thomas, pcr, hybrid };

constexpr Algorithm kAlgorithm = Algorithm::algorithm;
constexpr int kLevels = LEVELS;
constexpr bool kLevelFastest = LEVEL_FASTEST;
constexpr int kColumns = block_size_x;
constexpr int kParts = threads_per_column;
constexpr int kUnroll = unroll_levels;
constexpr int kStreaming = streaming;
constexpr bool kStaged = staged;
constexpr bool kShuffle = use_shuffle;
constexpr int kThreads = kColumns * kParts;
constexpr int kResidentBlocks = resident_threads / kThreads;
constexpr int kRun = portable::ceil_div(kLevels, kParts);  // levels a thread

static_assert(kAlgorithm != Algorithm::thomas || kParts == 1, "thomas has one thread a column");
static_assert(!kStaged || (kLevelFastest && kAlgorithm == Algorithm::hybrid),
              "only the level-fastest hybrid is staged");
static_assert(!kShuffle ||
                  (kLevelFastest && kAlgorithm == Algorithm::hybrid &&
                   portable::kWarpSize % kParts == 0 && kThreads % portable::kWarpSize == 0),
              "shuffles need the level-fastest hybrid, whole warps, and each column within one");

// One column's place in global memory.
struct Column {
  const Stored<array::a>* a;
  const Stored<array::b>* b;
  const Stored<array::c>* c;
  const Side* d;
  Stored<array::x>* x;
  Index stride, rhs_stride;
  bool active;

  PORTABLE_INLINE Index offset(int level) const { return kLevelFastest ? level : level * stride; }

  template <unsigned Array, typename Value>
  static PORTABLE_INLINE Real read(const Value* field, Index at, int level) {
    if constexpr (array::kShared & Array) return field[level];
    return kStreaming >= 1 ? portable::load_once(field + at) : field[at];
  }

  PORTABLE_INLINE void write(Index at, Stored<array::x> value) const {
    if constexpr (kStreaming >= 2) return portable::store_once(x + at, value);
    x[at] = value;
  }

  // Levels first, first + Step, and so on. All loads are issued before any is used: their number
  // in flight is what fills the memory bus.
  template <int Step, int Count>
  PORTABLE_INLINE void load(int first, Equation (&equations)[Count]) const {
    if (!active) return;
    Index at = offset(first);
#pragma unroll
    for (int j = 0; j < Count; ++j, at += offset(Step)) {
      const int level = first + j * Step;
      if (level >= kLevels) continue;
      if (level > 0) equations[j].lower = read<array::a>(a, at, level);
      equations[j].diagonal = read<array::b>(b, at, level);
      if (level < kLevels - 1) equations[j].upper = read<array::c>(c, at, level);
      for (int r = 0; r < kSides; ++r) {
        equations[j].side[r] = read<array::d>(d, at + r * rhs_stride, level);
      }
    }
  }

  // In place, an unsafe column must keep its right-hand sides.
  template <int Step, int Count>
  PORTABLE_INLINE void store(int first, const Row (&rows)[Count], bool unsafe) const {
    if (!active || (kInPlace && unsafe)) return;
    Index at = offset(first);
#pragma unroll
    for (int j = 0; j < Count; ++j, at += offset(Step)) {
      if (first + j * Step >= kLevels) continue;
      for (int r = 0; r < kSides; ++r) write(at + r * rhs_stride, rows[j].side[r]);
    }
  }
};

// A column's scratch. It is column fastest in both layouts, so that at least its accesses coalesce.
struct Scratch {
  Real* values;
  Index columns;

  PORTABLE_INLINE Real& operator()(int field, int level) const {
    return values[(Index(field) * kLevels + level) * columns];
  }
};

// One right-hand side of a column, as pivoting::solve reads it.
struct System {
  using Real = solver::Real;
  static constexpr int kLevels = solver::kLevels;
  const Column& column;
  const Scratch& scratch;
  int r, scratch_field;

  PORTABLE_INLINE Index at(int level) const { return column.offset(level) + r * column.rhs_stride; }

  PORTABLE_INLINE pivoting::Equation<Real> equation(int level) const {
    const auto own = [&](unsigned which) {
      return array::kShared & which ? level : column.offset(level);
    };
    return {level > 0 ? column.a[own(array::a)] : 0, column.b[own(array::b)],
            level < kLevels - 1 ? column.c[own(array::c)] : 0, column.d[at(level)]};
  }
  PORTABLE_INLINE Real& x(int level) const {
    return kWorksInX ? reinterpret_cast<Real*>(column.x)[at(level)] : scratch(scratch_field, level);
  }
};

// A thread's place in its block. Neighbouring threads follow the index that is fastest in memory.
struct Place {
  int column, part;
};

PORTABLE_INLINE Place place_in_block() {
  // The remainder changes nothing, but tells the compiler which levels need no range check.
  if constexpr (!kLevelFastest) return {int(threadIdx.x), int(threadIdx.y % kParts)};
  const unsigned thread = threadIdx.y * kColumns + threadIdx.x;
  return {int(thread / kParts), int(thread % kParts)};
}

PORTABLE_INLINE void sync_column() { kShuffle ? portable::sync_warp() : __syncthreads(); }

// Passes rows among the threads of a column, each of which holds `Count`: row j of part p is
// number p + j * kParts. Past either end a thread gets a row that does no harm, since the
// coefficient that multiplies it is 0.
template <int Count>
struct Exchange {
  static constexpr int kRows = Count * kParts;
  // Only every other row is sent at a time, so the errors fit in the room of the rest.
  static constexpr int kPairs = portable::ceil_div(kRows, 2);
  Place place;

  PORTABLE_INLINE int number(int j) const { return place.part + j * kParts; }

  template <int Length>
  PORTABLE_INLINE Real& slot(int field, int index) const {
    const int at = kLevelFastest ? place.column * Length + index : index * kColumns + place.column;
    return portable::dynamic_shared<Real>()[field * Length * kColumns + at];
  }

  static PORTABLE_INLINE void sync() {
    if constexpr (!kShuffle) __syncthreads();
  }

  static PORTABLE_INLINE Real shuffled(Real mine, int distance) {
    return distance < 0 ? portable::shuffle_up(mine, -distance, kParts)
                        : portable::shuffle_down(mine, distance, kParts);
  }

  // Offers rows first, first + step, and so on. The step is even, and a power of two.
  PORTABLE_INLINE void send(const Row* rows, int first, int step) const {
    if constexpr (kShuffle) return;
    sync();  // the last round may still be being read
#pragma unroll
    for (int j = 0; j < Count; ++j) {
      if ((number(j) & (step - 1)) != first) continue;
      const int pair = number(j) / 2;
      slot<kPairs>(0, pair) = rows[j].lower;
      slot<kPairs>(1, pair) = rows[j].upper;
      slot<kPairs>(2, pair) = rows[j].error;
      for (int r = 0; r < kSides; ++r) slot<kPairs>(3 + r, pair) = rows[j].side[r];
    }
    sync();
  }

  // The offered row that lies `distance` below row j, or above it if negative.
  PORTABLE_INLINE Row receive(const Row* rows, int j, int distance, bool wanted) const {
    const unsigned other = number(j) + distance;
    if (!kShuffle && !(wanted && other < kRows)) return {};
    const auto fetch = [&](int field, Real mine) {
      return kShuffle ? shuffled(mine, distance) : slot<kPairs>(field, other / 2);
    };
    Row row{fetch(0, rows[j].lower), fetch(1, rows[j].upper), {}, fetch(2, rows[j].error)};
    for (int r = 0; r < kSides; ++r) row.side[r] = fetch(3 + r, rows[j].side[r]);
    return row;
  }

  // Solutions stay where they are put, until the end.
  PORTABLE_INLINE void send_solution(const Row& row, int j) const {
    for (int r = 0; r < kSides && !kShuffle; ++r) slot<kRows>(r, number(j)) = row.side[r];
  }

  PORTABLE_INLINE Row solution(const Row* rows, int j, int distance, bool wanted = true) const {
    const unsigned other = number(j) + distance;
    Row row{};
    if (!kShuffle && !(wanted && other < kRows)) return row;
    for (int r = 0; r < kSides; ++r) {
      row.side[r] = kShuffle ? shuffled(rows[j].side[r], distance) : slot<kRows>(r, other);
    }
    return row;
  }
};

constexpr __host__ __device__ int floor_power_of_two(int n) {
  return n < 2 ? 1 : 2 * floor_power_of_two(n / 2);
}

// Each round drops every other row, until one is left; the rounds in reverse then leave the
// solution in `side`. Reducing all rows in every round would save the way back, but neighbours
// would get unrelated rounding errors, and so large residuals where the system is ill conditioned.
//
// Returns true in the one thread that learns that the column is unsafe; in place, in all of them.
template <int Count>
PORTABLE_INLINE bool cyclic_reduction(Row* rows, Place place) {
  constexpr int kLast = floor_power_of_two(Count * kParts) - 1;
  const Exchange<Count> exchange{place};
#pragma unroll
  for (int distance = 1; distance <= kLast; distance *= 2) {
    exchange.send(rows, distance - 1, 2 * distance);
#pragma unroll
    for (int j = 0; j < Count; ++j) {
      const bool stays = ((exchange.number(j) + 1) & (2 * distance - 1)) == 0;
      const Row above = exchange.receive(rows, j, -distance, stays);
      const Row below = exchange.receive(rows, j, distance, stays);
      if (stays) rows[j] = without_above(without_below(as_equation(rows[j]), below), above);
    }
  }
  const bool holds_last = place.part == kLast % kParts;
  bool unsafe = holds_last && !is_safe(rows[kLast / kParts]);

  exchange.sync();
  // Solutions leave this field free, and the rounds below have the barrier.
  const auto verdict = [&]() -> Real& { return exchange.template slot<Count * kParts>(kSides, 0); };
  constexpr bool kTellAll = kInPlace && kParts > 1;
  if (kTellAll && !kShuffle && holds_last) verdict() = unsafe;
  if (holds_last) exchange.send_solution(rows[kLast / kParts], kLast / kParts);
#pragma unroll
  for (int distance = (kLast + 1) / 2; distance > 0; distance /= 2) {
    exchange.sync();
#pragma unroll
    for (int j = 0; j < Count; ++j) {
      const bool dropped = ((exchange.number(j) + 1) & (2 * distance - 1)) == distance;
      const Row above = exchange.solution(rows, j, -distance, dropped);
      const Row below = exchange.solution(rows, j, distance, dropped);
      if (!dropped) continue;
      substitute(rows[j], above, below);
      exchange.send_solution(rows[j], j);
    }
  }
  if constexpr (kTellAll) {
    unsafe = kShuffle ? portable::shuffle(int(unsafe), kLast % kParts, kParts) : verdict() != 0;
  }
  return unsafe;
}

PORTABLE_INLINE bool solve_thomas(const Column& column, const Scratch& scratch) {
  if (!column.active) return false;
  const auto system = [&](int r) { return System{column, scratch, r, 1 + r}; };
  Row row{};
#pragma unroll kUnroll
  for (int level = 0; level < kLevels; ++level) {
    Equation equation[1];
    column.load<1>(level, equation);
    row = without_above(equation[0], row);
    scratch(0, level) = row.upper;
    for (int r = 0; r < kSides; ++r) system(r).x(level) = row.side[r];
  }
  if (!is_safe(row)) return true;
  for (int r = 0; r < kSides && !kWorksInX; ++r) {
    column.write(system(r).at(kLevels - 1), row.side[r]);
  }
#pragma unroll kUnroll
  for (int level = kLevels - 2; level >= 0; --level) {
    const Real upper = scratch(0, level);
    for (int r = 0; r < kSides; ++r) {
      row.side[r] = system(r).x(level) - upper * row.side[r];
      column.write(system(r).at(level), row.side[r]);
    }
  }
  return false;
}

template <int Run>
PORTABLE_INLINE bool solve_pcr(const Column& column, Place place) {
  Equation equations[Run];
  column.load<kParts>(place.part, equations);
  Row rows[Run];
#pragma unroll
  for (int j = 0; j < Run; ++j) rows[j] = scaled(equations[j]);
  const bool unsafe = cyclic_reduction<Run>(rows, place);
  column.store<kParts>(place.part, rows, unsafe);
  return unsafe;
}

// Level-fastest data coalesces when threads take levels in turn, but the hybrid wants them in runs.
// They change hands in shared memory, where an odd distance between runs avoids bank conflicts.
struct Staging {
  static constexpr int kPitch = kRun | 1;
  Place place;

  PORTABLE_INLINE Real* column(int field) const {
    return portable::dynamic_shared<Real>() + (field * kThreads + place.column * kParts) * kPitch;
  }
  PORTABLE_INLINE Real& in_run(int field, int j) const {
    return column(field)[place.part * kPitch + j];
  }
  PORTABLE_INLINE Real& in_turn(int field, int j) const {
    const unsigned level = place.part + j * kParts;
    return column(field)[kPitch == kRun ? level : level / kRun * kPitch + level % kRun];
  }
};

template <int Run>
PORTABLE_INLINE void load_run(const Column& column, Place place, Equation (&run)[Run]) {
  if constexpr (!kStaged) return column.load<1>(place.part * Run, run);
  const Staging staging{place};
  column.load<kParts>(place.part, run);
#pragma unroll
  for (int j = 0; j < Run; ++j) {
    staging.in_turn(0, j) = run[j].lower;
    staging.in_turn(1, j) = run[j].diagonal;
    staging.in_turn(2, j) = run[j].upper;
    for (int r = 0; r < kSides; ++r) staging.in_turn(3 + r, j) = run[j].side[r];
  }
  sync_column();
#pragma unroll
  for (int j = 0; j < Run; ++j) {
    run[j].lower = staging.in_run(0, j);
    run[j].diagonal = staging.in_run(1, j);
    run[j].upper = staging.in_run(2, j);
    for (int r = 0; r < kSides; ++r) run[j].side[r] = staging.in_run(3 + r, j);
  }
}

template <int Run>
PORTABLE_INLINE void store_run(const Column& column, Place place, Row (&run)[Run], bool unsafe) {
  if constexpr (!kStaged) return column.store<1>(place.part * Run, run, unsafe);
  const Staging staging{place};
  sync_column();  // the last exchange may still be being read
#pragma unroll
  for (int j = 0; j < Run; ++j) {
    for (int r = 0; r < kSides; ++r) staging.in_run(r, j) = run[j].side[r];
  }
  sync_column();
#pragma unroll
  for (int j = 0; j < Run; ++j) {
    for (int r = 0; r < kSides; ++r) run[j].side[r] = staging.in_turn(r, j);
  }
  column.store<kParts>(place.part, run, unsafe);
}

// The last unknown of each run is its joint. A thread rewrites its rows in terms of its own joint
// and the one above; the joints alone form a small tridiagonal system. Every value crosses the
// memory bus once.
template <int Run>
PORTABLE_INLINE bool solve_hybrid(const Column& column, Place place) {
  Equation equations[Run];
  load_run(column, place, equations);

  Row rows[Run];
  rows[0] = scaled(equations[0]);
#pragma unroll
  for (int j = 1; j < Run; ++j) rows[j] = without_above(equations[j], rows[j - 1]);
#pragma unroll
  for (int j = Run - 3; j >= 0; --j) rows[j] = without_next(rows[j], rows[j + 1]);

  const Exchange<1> exchange{place};
  Row* const joint = &rows[Run - 1];
  if constexpr (Run > 1) {
    Row below{};
#pragma unroll
    for (int parity = 0; parity < (kShuffle || kParts == 1 ? 1 : 2); ++parity) {
      const bool wanted = kShuffle || place.part % 2 != parity;
      if constexpr (kParts > 1) exchange.send(rows, parity, 2);
      if (wanted) below = exchange.receive(rows, 0, 1, true);
    }
    if (!is_safe(rows[0])) joint->error = rows[0].error;  // the top run has no joint above it
    *joint = scaled(without_below(as_equation(*joint), below));
  }
  const bool unsafe = cyclic_reduction<1>(joint, place);

  if constexpr (Run > 1) {
    exchange.sync();
    const Row above = exchange.solution(joint, 0, -1);
#pragma unroll
    for (int j = 0; j < Run - 1; ++j) substitute(rows[j], above, *joint);
  }
  store_run(column, place, rows, unsafe);
  return unsafe;
}

// A template, so that the algorithms that were not chosen are not even compiled.
template <Algorithm Chosen>
PORTABLE_INLINE void solve(const Column& column, Place place, const Scratch& scratch) {
  bool unsafe;
  if constexpr (Chosen == Algorithm::thomas) {
    unsafe = solve_thomas(column, scratch);
  } else if constexpr (Chosen == Algorithm::pcr) {
    unsafe = solve_pcr<kRun>(column, place);
  } else {
    unsafe = solve_hybrid<kRun>(column, place);
  }
  if constexpr (kParts > 1) sync_column();  // the other threads' stores come first
  if (!unsafe || (kInPlace && place.part > 0)) return;
#pragma unroll 1
  for (int r = 0; r < kSides; ++r) {
    const System system{column, scratch, r, 0};
    pivoting::solve(system);
#pragma unroll 1
    for (int level = 0; level < kLevels && !kWorksInX; ++level) {
      column.x[system.at(level)] = system.x(level);
    }
  }
}

}  // namespace solver

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(solver::kThreads, solver::kResidentBlocks)
    tridiagonal(const solver::Stored<solver::array::a>* __restrict__ a,
                const solver::Stored<solver::array::b>* __restrict__ b,
                const solver::Stored<solver::array::c>* __restrict__ c,
                const solver::Side* __restrict__ d,
                solver::Stored<solver::array::x>* __restrict__ x, REAL* __restrict__ scratch,
                const unsigned char* __restrict__ mask, int columns, portable::Index stride,
                int element_columns, portable::Index element_stride, portable::Index rhs_stride,
                int first_column = 0) {
  using namespace solver;
  const Place place = place_in_block();
  // Tiles cannot overlap, since a column that pivots works in x.
  const unsigned i =
      kLevelFastest
          ? first_column + blockIdx.x * kColumns + place.column
          : column_tile::Tile<Real, kColumns, false>(first_column, columns, stride).column;
  const bool active =
      i >= unsigned(first_column) && i < unsigned(columns) && (mask == nullptr || mask[i]);
  Index start = i;
  if (kLevelFastest || (element_columns && element_stride)) {
    start =
        i / element_columns * element_stride + i % element_columns * (kLevelFastest ? stride : 1);
  }
  const auto own = [&](unsigned which) { return array::kShared & which ? 0 : start; };
  const Side* const sides = kInPlace ? reinterpret_cast<const Side*>(x) : d;
  const Column column{a + own(array::a), b + own(array::b),
                      c + own(array::c), sides + start,
                      x + start,         stride,
                      rhs_stride,        active};
  solve<kAlgorithm>(column, place, {scratch + i, columns});
}
