// Solves one block-tridiagonal system in one thread, with partial pivoting among the equations of
// two levels at a time. A singular system, or one with a coefficient that is not finite, gets NaN.
//
// A System has equation(level), whose corners are 0 and which is x = 0 past the last level. Each
// rows[level] has row(), put_row() and put_side(); the solution is left in the sides.

#ifndef BLOCK_PIVOTING_CUH
#define BLOCK_PIVOTING_CUH

#include "block_rows.cuh"
#include "pivoting.cuh"
#include "portable.cuh"

namespace block_solver {

// What is left of the equations so far, and below that those of the next level. Each has the
// coefficients of three levels' unknowns, and then the right-hand side.
template <typename Value>
struct Window {
  static constexpr int kSide = 3 * kM;
  Value at[2 * kM][kSide + 1] = {};

  template <int Width>
  PORTABLE_INLINE Entry<Width> part(int half, int level) const {
    return entry_of<Width>([&](int i, int j) { return at[half * kM + i][level * kM + j]; });
  }

  // Moves on by a level. `convert` makes a line of values out of each of the new equations.
  template <typename Convert>
  PORTABLE_INLINE void advance(const Equation& next, Convert convert) {
#pragma unroll
    for (int i = 0; i < kM; ++i) {
      Value(&line)[kSide + 1] = at[kM + i];
#pragma unroll
      for (int j = 0; j < kSide; ++j) at[i][j] = j < 2 * kM ? line[kM + j] : 0;
      at[i][kSide] = line[kSide];
      for (int j = 0; j < kM; ++j) {
        line[j] = next.lower.at[i][j];
        line[kM + j] = next.diagonal.at[i][j];
        line[2 * kM + j] = next.upper.at[i][j];
      }
      line[kSide] = next.side.at[i][0];
      convert(line);
    }
  }

  // Brings the largest coefficient of unknown k to line k. Lines are exchanged by selection, since
  // a computed index would take the window out of registers.
  PORTABLE_INLINE void choose_pivot(int k) {
#pragma unroll
    for (int i = k + 1; i < 2 * kM; ++i) {
      const bool larger = abs(at[i][k]) > abs(at[k][k]);
#pragma unroll
      for (int j = k; j <= kSide; ++j) {
        const Value upper = at[k][j], lower = at[i][j];
        at[k][j] = larger ? lower : upper;
        at[i][j] = larger ? upper : lower;
      }
    }
  }
};

// Rounding hides a zero pivot, and can make one. But a power of two turns an equation into whole
// numbers, and modulo a prime their elimination is exact.
template <typename System>
PORTABLE_INLINE bool determinant_is_multiple(const System& system, double prime) {
  constexpr int kWidth = 3 * kM;
  const pivoting::Modulus modulus{prime, 1 / prime};
  Window<double> window;
  bool finite = true;
#pragma unroll 1
  for (int level = 0; level <= kLevels; ++level) {
    window.advance(system.equation(level), [&](double* line) {
      int exponents[kWidth], least = 0;
#pragma unroll
      for (int j = 0; j < kWidth; ++j) {
        line[j] = frexp(line[j], &exponents[j]);
        if (!(fabs(line[j]) < 1)) finite = false, exponents[j] = 0;
        least = min(least, exponents[j]);
      }
#pragma unroll
      for (int j = 0; j < kWidth; ++j) line[j] = modulus.residue(line[j], exponents[j] - least);
    });
    if (level == 0) continue;
#pragma unroll
    for (int k = 0; k < kM; ++k) {
      window.choose_pivot(k);
      const double* pivot = window.at[k];
      if (pivot[k] == 0 || !finite) return true;
#pragma unroll
      for (int i = k + 1; i < 2 * kM; ++i) {
        double* line = window.at[i];
#pragma unroll
        for (int j = k + 1; j < kWidth; ++j) {
          line[j] = modulus.reduce(line[j] * pivot[k] - line[k] * pivot[j]);
        }
      }
    }
  }
  return false;
}

// One determinant in 10^23 is a multiple of all three primes without being 0.
template <typename System>
PORTABLE_INLINE bool is_singular(const System& system) {
#pragma unroll 1
  for (int i = 0; i < 3; ++i) {
    const double prime = i == 0 ? 41237003 : i == 1 ? 52918319 : 63584701;
    if (!determinant_is_multiple(system, prime)) return false;
  }
  return true;
}

// Scales exactly, so that the largest coefficient is about 1/16. Then steps stay within the range
// of the solution, and the units of an equation do not decide whether it becomes the pivot. One
// factor alone would not reach from the subnormal numbers.
PORTABLE_INLINE void balance(Real* line) {
  Real largest = 0;
#pragma unroll
  for (int j = 0; j < 3 * kM; ++j) largest = max(largest, abs(line[j]));
  const Real first = unit_scale(largest / 2) / 32, second = unit_scale(largest * first) / 16;
#pragma unroll
  for (int j = 0; j <= 3 * kM; ++j) line[j] = line[j] * first * second;
}

// Leaves a triangle in the window's upper half, and the first level's unknowns out of its lower.
PORTABLE_INLINE void eliminate(Window<Real>& window, bool exchange) {
#pragma unroll
  for (int k = 0; k < kM; ++k) {
    if (exchange) window.choose_pivot(k);
    Real* pivot = window.at[k];
    if (pivot[k] == 0) pivot[k] = pivoting::kEpsilon<Real> / 32;  // the system is not singular
#pragma unroll
    for (int i = k + 1; i < 2 * kM; ++i) {
      Real* line = window.at[i];
      const Real factor = line[k] / pivot[k];
#pragma unroll
      for (int j = k + 1; j <= 3 * kM; ++j) line[j] = minus_product(line[j], factor, pivot[j]);
    }
  }
}

// The triangular factor does not fit a Row, but what is left over at each level does. The way down
// keeps that, and the way up eliminates again from it. One loop goes both ways, since every kernel
// pays for compiling this.
template <typename System, typename Rows>
PORTABLE_INLINE void solve_banded(const System& system, const Rows& rows, bool exchange) {
  Vector next{}, after{};
#pragma unroll 1
  for (int ahead = kLevels; ahead > -kLevels; --ahead) {
    const int level = kLevels - 1 - abs(ahead);
    Window<Real> window;
    if (level >= 0) {
      const Row rest = rows[level].row();
      window.advance({{}, rest.lower, rest.upper, rest.side, {}}, [](Real*) {});
    }
    window.advance(system.equation(level + 1), [](Real* line) { balance(line); });
    if (level >= 0) eliminate(window, exchange);
    if (ahead > 0) {
      rows[level + 1].put_row(
          {window.part<kM>(1, 1), window.part<kM>(1, 2), window.part<1>(1, 3), {}});
      continue;
    }
    Vector x = minus_product(window.part<1>(0, 3), window.part<kM>(0, 2), after);
    x = minus_product(x, window.part<kM>(0, 1), next);
#pragma unroll
    for (int k = kM - 1; k >= 0; --k) {
      x.at[k][0] /= window.at[k][k];
      for (int i = 0; i < k; ++i) {
        x.at[i][0] = minus_product(x.at[i][0], window.at[i][k], x.at[k][0]);
      }
    }
    rows[level].put_side(x);
    after = next, next = x;
  }
}

// Whether every equation holds to within the rounding of its own terms, whatever their units.
template <typename System, typename Rows>
PORTABLE_INLINE bool is_solved(const System& system, const Rows& rows) {
  bool solved = true;
#pragma unroll 1
  for (int level = 0; solved && level < kLevels; ++level) {
    const Vector x[] = {rows[max(level - 1, 0)].side(), rows[level].side(),
                        rows[min(level + 1, kLevels - 1)].side()};
    Window<Real>().advance(system.equation(level), [&](Real* line) {
      balance(line);
      Real residual = line[3 * kM], size = 0;
#pragma unroll
      for (int j = 0; j < 3 * kM; ++j) {
        residual = minus_product(residual, line[j], x[j / kM].at[j % kM][0]);
        size = minus_product(size, -abs(line[j]), abs(x[j / kM].at[j % kM][0]));
      }
      solved &= size <= kLargest && abs(residual) <= 16 * pivoting::kEpsilon<Real> * size;
    });
  }
  return solved;
}

// The equations' own order comes first. Where only the units of the unknowns made it look unsafe,
// exchanges would follow those units, and lose the small unknowns.
template <typename System, typename Rows>
PORTABLE_INLINE void solve_with_pivoting(const System& system, const Rows& rows) {
  if (is_singular(system)) {
#pragma unroll 1
    for (int level = 0; level < kLevels; ++level) {
      rows[level].put_side(entry_of<1>([](int, int) { return nanf(""); }));
    }
    return;
  }
#pragma unroll 1
  for (bool exchange = false;; exchange = true) {
    solve_banded(system, rows, exchange);
    if (exchange || is_solved(system, rows)) return;
  }
}

}  // namespace block_solver

#endif  // BLOCK_PIVOTING_CUH
