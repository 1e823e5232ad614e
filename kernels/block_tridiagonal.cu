// Solves a[k] x[k-1] + b[k] x[k] + c[k] x[k+1] = d[k], k = 0 .. LEVELS - 1, in every column, where
// a[k], b[k] and c[k] are m x m matrices, and d[k] and x[k] vectors of m values.
//
// Any nonsingular system will do, even one with singular b[k]. Where elimination without pivoting
// turns out to be unsafe, one thread solves that column again with partial pivoting. A singular
// column gets NaN.
//
// a[0] and c[LEVELS - 1] have no effect, and no input is changed. Only columns from
// horizontal_start up to horizontal_end are read and written.
//
// Layout, in C order:       a, b, c                    d, x
//   LEVEL_FASTEST 0         (levels, m, m, columns)    (levels, m, columns)
//   LEVEL_FASTEST 1         (columns, levels, m, m)    (columns, levels, m)
// With the column fastest, the rows of all arrays lie `pitch` apart. With the level fastest, the
// columns of a, b and c lie `pitch` apart, and those of d and x `vector_pitch`.
//
// Fixed at compile time: REAL (float or double), LEVELS, ENTRY_SIZE (m), LEVEL_FASTEST.
//
// Tunables. Launch at least ceil(columns in the range / block_size_x) blocks (column_tile.cuh) of
// (block_size_x, threads_per_column, 1).
//   algorithm           thomas: a thread a column
//                       hybrid: Thomas on each thread's run of levels, and cyclic reduction between
//                               the runs, in shared memory
//   block_size_x        columns a block
//   threads_per_column  threads that share a column; 1 for thomas
//   unroll_levels       levels an iteration
//   resident_threads    cap registers so that this many threads fit a multiprocessor; 0 for no cap
//   prefetch_columns    the hybrid asks the L2 for the columns that lie this far ahead; 0 for none
//   staging             none:  each thread loads a level when it gets there
//                       plain: the hybrid first copies its columns to shared memory, coalesced
//                       async: the same, with all copies in flight at once (async_copy.cuh)
//
// Scratch for thomas: (2 m^2 + m) LEVELS values for each column in the range.
// Dynamic shared memory for hybrid, in values a thread, with R = levels a thread:
//   (R (3 m^2 + m)) | 1 with staging, and (R (2 m^2 + 2 m)) | 1 without

#include "async_copy.cuh"
#include "block_pivoting.cuh"
#include "block_rows.cuh"
#include "column_tile.cuh"
#include "portable.cuh"
#include "prefetch.cuh"

namespace block_solver {

using portable::Index;

enum class Algorithm { thomas, hybrid };
enum class Staging { none, plain, async };

constexpr Algorithm kAlgorithm = Algorithm::algorithm;
constexpr Staging kStaging = Staging::staging;
constexpr bool kStaged = kStaging != Staging::none;
constexpr bool kLevelFastest = LEVEL_FASTEST;
constexpr int kColumns = block_size_x;
constexpr int kParts = threads_per_column;
constexpr int kAhead = prefetch_columns;
constexpr int kUnroll = unroll_levels;
constexpr int kThreads = kColumns * kParts;
constexpr int kResidentBlocks = resident_threads / kThreads;
constexpr int kRun = portable::ceil_div(kLevels, kParts);  // levels a thread

static_assert((kAlgorithm == Algorithm::thomas) == (kParts == 1),
              "thomas has one thread a column, and the hybrid several");
static_assert(kAlgorithm == Algorithm::hybrid || !kStaged, "only the hybrid is staged");
static_assert(kLevelFastest || !kAhead, "only columns that lie in one piece are prefetched");

// An array in global memory. A column's values are numbered by level, and then in C order.
template <typename Value, int Width>
struct Array {
  Value* values;
  Index pitch;

  PORTABLE_INLINE Value& operator()(int column, Index n) const {
    return kLevelFastest ? (values + column * pitch)[n] : (values + column)[n * pitch];
  }
  PORTABLE_INLINE Entry<Width> get(int column, int level) const {
    return entry_of<Width>(
        [&](int i, int j) { return (*this)(column, (Index(level) * kM + i) * Width + j); });
  }
};

// One column's equations in global memory. Past the last level they are x = 0.
struct System {
  Array<const Real, kM> a, b, c;
  Array<const Real, 1> d;
  int column;

  PORTABLE_INLINE Equation equation(int level) const {
    return {level > 0 && level < kLevels ? a.get(column, level) : Matrix{},
            level < kLevels ? b.get(column, level) : identity(),
            level < kLevels - 1 ? c.get(column, level) : Matrix{},
            level < kLevels ? d.get(column, level) : Vector{},
            {}};
  }
};

// Where a level's entries start among its values. A row takes the place of its staged equations.
enum Field { kLower = 0, kUpper = kM * kM, kSide = 2 * kUpper, kError = kSide + kM };
constexpr Field kDiagonal = kError;

// The room for one level: `Count` levels lie together, field by field, and this is number `index`.
template <int Count, typename Step>
struct Slot {
  Real* values;
  int index;
  Step step;

  template <int Width>
  PORTABLE_INLINE Real& value(Field field, int n) const {
    return values[(field * Count + index * kM * Width + n) * step];
  }
  template <int Width>
  PORTABLE_INLINE Entry<Width> get(Field field) const {
    return entry_of<Width>([&](int i, int j) { return value<Width>(field, i * Width + j); });
  }
  template <int Width>
  PORTABLE_INLINE void put(Field field, const Entry<Width>& entry) const {
#pragma unroll
    for (int n = 0; n < kM * Width; ++n) value<Width>(field, n) = entry.at[n / Width][n % Width];
  }

  PORTABLE_INLINE Vector side() const { return get<1>(kSide); }
  PORTABLE_INLINE void put_side(const Vector& side) const { put(kSide, side); }
  PORTABLE_INLINE Row row() const { return {get<kM>(kLower), get<kM>(kUpper), side(), {}}; }
  PORTABLE_INLINE void put_row(const Row& row) const {
    put(kLower, row.lower), put(kUpper, row.upper), put_side(row.side);
  }

  // Only rows that pass between threads need their errors kept.
  PORTABLE_INLINE void send(const Row& row) const { put_row(row), put(kError, row.error); }
  PORTABLE_INLINE Row receive() const {
    return {get<kM>(kLower), get<kM>(kUpper), side(), get<1>(kError)};
  }
};

// A column's rows in the scratch. It is column fastest in both layouts, so that it coalesces.
struct Scratch {
  Real* values;
  Index columns;

  PORTABLE_INLINE Slot<1, Index> operator[](int level) const {
    return {values + level * (2 * kM * kM + kM) * columns, 0, columns};
  }
};

// A column's rows in shared memory. Runs lie an odd distance apart, which avoids bank conflicts.
struct Tile {
  static constexpr int kPitch = kRun * (kDiagonal + (kStaged ? kM * kM : kM)) | 1;
  int column;  // within the block

  PORTABLE_INLINE Slot<kRun, int> at(int part, int j) const {
    return {portable::dynamic_shared<Real>() + (part * kColumns + column) * kPitch, j, 1};
  }
  PORTABLE_INLINE auto operator[](unsigned level) const { return at(level / kRun, level % kRun); }
  PORTABLE_INLINE auto joint(int part) const { return at(part, kRun - 1); }

  // As System::equation, for staged inputs.
  PORTABLE_INLINE Equation equation(int part, int j) const {
    const int level = part * kRun + j;
    const auto slot = at(part, j);
    return {level > 0 && level < kLevels ? slot.get<kM>(kLower) : Matrix{},
            level < kLevels ? slot.get<kM>(kDiagonal) : identity(),
            level < kLevels - 1 ? slot.get<kM>(kUpper) : Matrix{},
            level < kLevels ? slot.side() : Vector{},
            {}};
  }
};

// The block's columns. Those outside the range solve its nearest one again, and store nothing.
struct Columns {
  int first, start, end;

  PORTABLE_INLINE bool has(int i) const { return first + i >= start && first + i < end; }
  PORTABLE_INLINE int nearest(int i) const { return max(start, min(first + i, end - 1)); }
};

// A thread's share in moving the block's columns of an array between global and shared memory.
// Neighbouring threads take values that are neighbours in global memory.
template <int Width>
struct Share {
  static constexpr int kValues = kLevels * kM * Width, kInRun = kRun * kM * Width;
  static constexpr int kTurns = portable::ceil_div(kValues, kThreads);
  static constexpr int kCount = kLevelFastest ? kColumns * kTurns : kInRun;

  // Calls move(its number in the share, column in the block, number in the column, shared value).
  template <typename Move>
  static PORTABLE_INLINE void each(Field field, Move move) {
    // The remainders change nothing, but tell the compiler which values need no range check.
    const unsigned x = threadIdx.x % kColumns, y = threadIdx.y % kParts;
    const unsigned first = kLevelFastest ? y * kColumns + x : y * kInRun;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int column = kLevelFastest ? i / kTurns : x;
      const unsigned step = kLevelFastest ? i % kTurns * kThreads : i, n = first + step;
      const int part = kLevelFastest ? n / kInRun : y;
      Real& shared = Tile{column}.at(part, 0).value<Width>(field, n - part * kInRun);
      if (n < kValues) move(i, column, Index(first) + step, shared);
    }
  }
};

template <int Width>
PORTABLE_INLINE void stage(const Array<const Real, Width>& array, Field field, Columns columns) {
  // All loads are issued before any is used: their number in flight is what fills the memory bus.
  Real held[Share<Width>::kCount];
  Share<Width>::each(field, [&](int i, int column, Index n, Real& shared) {
    if constexpr (kStaging == Staging::async) {
      async_copy::start(&shared, &array(columns.nearest(column), n));
    } else {
      held[i] = array(columns.nearest(column), n);
    }
  });
  if constexpr (kStaging == Staging::plain) {
    Share<Width>::each(field, [&](int i, int, Index, Real& shared) { shared = held[i]; });
  }
}

// Asks the L2 for the columns of a block that starts a little later, which then need not wait for
// the memory. Shared memory has room for too few blocks to hide that wait behind one another.
template <int Width>
PORTABLE_INLINE void announce(const Array<const Real, Width>& array, int first) {
  constexpr int kStep = 128 / sizeof(Real),
                kLines = portable::ceil_div(kLevels * kM * Width, kStep);
#pragma unroll 4
  for (unsigned i = threadIdx.y * kColumns + threadIdx.x; i < kLines * kColumns; i += kThreads) {
    prefetch::to_l2(&array(first + i / kLines, i % kLines * kStep));
  }
}

PORTABLE_INLINE void solve_thomas(const System& system, Array<Real, 1> x, const Scratch& rows) {
  Row row{};
#pragma unroll kUnroll
  for (int level = 0; level < kLevels; ++level) {
    row = without_above(normalised(system.equation(level)), row);
    rows[level].put(kUpper, row.upper);
    rows[level].put_side(row.side);
  }
  const bool safe = is_safe(row.error);
  if (!safe) solve_with_pivoting(system, rows);
  Vector below{};
#pragma unroll kUnroll
  for (int level = kLevels - 1; level >= 0; --level) {
    const Row own = rows[level].row();
    below = safe ? minus_product(own.side, own.upper, below) : own.side;
    for (int i = 0; i < kM; ++i) x(system.column, level * kM + i) = below.at[i][0];
  }
}

// The last unknown of each run is its joint. This leaves the run's first row in terms of its joint
// and the one above, the inner rows in terms of the next row and the joint above, and the joints
// as a small block-tridiagonal system of their own.
PORTABLE_INLINE void eliminate_run(const System& system, Tile tile, int part) {
  const auto equation = [&](int j) {
    return normalised(kStaged ? tile.equation(part, j) : system.equation(part * kRun + j));
  };
  Row row = as_row(equation(0));
  if constexpr (kRun > 1) {
    Row first = row;
#pragma unroll kUnroll
    for (int j = 1; j < kRun - 1; ++j) {
      row = without_above(equation(j), row);
      tile.at(part, j).put_row(row);
      first = without_next(first, row);
    }
    tile.at(part, 0).send(first);
    if (!is_safe(first.error)) row.error = first.error;  // the top run has no joint above it
    row = without_above(equation(kRun - 1), row);
    __syncthreads();
    row = as_row(without_below(row, part + 1 < kParts ? tile.at(part + 1, 0).receive() : Row{}));
  }
  tile.joint(part).send(row);
  __syncthreads();
}

// Each round drops every other joint, until one is left; the rounds in reverse then leave the
// solutions in their sides. A round's joints go to the first threads, so that whole warps can rest.
// Returns whether the column is safe.
PORTABLE_INLINE bool solve_joints(Tile tile, int thread) {
  int distance = 1;
#pragma unroll 1
  for (; 2 * distance <= kParts; distance *= 2) {
    if (const int part = 2 * distance * (thread + 1) - 1; part < kParts) {
      const Row below = part + distance < kParts ? tile.joint(part + distance).receive() : Row{};
      const Equation equation = without_below(tile.joint(part).receive(), below);
      tile.joint(part).send(without_above(equation, tile.joint(part - distance).receive()));
    }
    __syncthreads();
  }
  const bool safe = is_safe(tile.joint(distance - 1).get<1>(kError));
#pragma unroll 1
  for (distance /= 2; distance > 0; distance /= 2) {
    if (const int part = distance * (2 * thread + 1) - 1; part < kParts) {
      const Vector above = thread > 0 ? tile.joint(part - distance).side() : Vector{};
      const Vector below = part + distance < kParts ? tile.joint(part + distance).side() : Vector{};
      tile.joint(part).put_side(solution(tile.joint(part).row(), above, below));
    }
    __syncthreads();
  }
  return safe;
}

PORTABLE_INLINE void substitute_run(Tile tile, int part) {
  const Vector above = part > 0 ? tile.joint(part - 1).side() : Vector{};
  const Vector joint = tile.joint(part).side();
  Vector below = joint;
#pragma unroll kUnroll
  for (int j = kRun - 2; j >= 0; --j) {
    if (j == 0) below = joint;
    below = solution(tile.at(part, j).row(), above, below);
    tile.at(part, j).put_side(below);
  }
}

// Every value crosses the memory bus once. Rows stay in shared memory, since a run of 3 x 3 entries
// that is long enough to be worth its joint would overfill the registers.
PORTABLE_INLINE void solve_hybrid(const System& system, Array<Real, 1> x, Columns columns) {
  const Tile tile{int(threadIdx.x)};
  const int part = threadIdx.y % kParts;
  if constexpr (kStaged) {
    stage(system.a, kLower, columns);
    stage(system.b, kDiagonal, columns);
    stage(system.c, kUpper, columns);
    stage(system.d, kSide, columns);
  }
  if (kAhead && columns.has(kAhead + kColumns - 1) && columns.has(kAhead)) {
    announce(system.a, columns.first + kAhead);
    announce(system.b, columns.first + kAhead);
    announce(system.c, columns.first + kAhead);
    announce(system.d, columns.first + kAhead);
  }
  if constexpr (kStaging == Staging::async) async_copy::wait();
  if constexpr (kStaged && kLevelFastest) __syncthreads();  // else each thread staged its own run
  eliminate_run(system, tile, part);
  if (solve_joints(tile, part)) {
    substitute_run(tile, part);
  } else if (part == 0) {
    solve_with_pivoting(system, tile);
  }
  __syncthreads();
  Share<1>::each(kSide, [&](int, int column, Index n, Real shared) {
    if (columns.has(column)) x(columns.first + column, n) = shared;
  });
}

}  // namespace block_solver

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(block_solver::kThreads,
                                                  block_solver::kResidentBlocks)
    block_tridiagonal(const REAL* __restrict__ a, const REAL* __restrict__ b,
                      const REAL* __restrict__ c, const REAL* __restrict__ d, REAL* __restrict__ x,
                      REAL* __restrict__ scratch, portable::Index pitch,
                      portable::Index vector_pitch, int horizontal_start, int horizontal_end) {
  using namespace block_solver;
  const int own = threadIdx.x, start = horizontal_start, end = horizontal_end;
  const int first = kLevelFastest
                        ? start + blockIdx.x * kColumns
                        : column_tile::Tile<Real, kColumns, false>(start, end, pitch).column - own;
  const Columns columns{first, start, end};
  if constexpr (!kLevelFastest) vector_pitch = pitch;
  const System system{{a, pitch}, {b, pitch}, {c, pitch}, {d, vector_pitch}, columns.nearest(own)};
  if constexpr (kAlgorithm == Algorithm::hybrid) {
    solve_hybrid(system, {x, vector_pitch}, columns);
  } else if (columns.has(own)) {
    solve_thomas(system, {x, vector_pitch}, {scratch + (system.column - start), end - start});
  }
}
