// The steps of block elimination without pivoting, for block_tridiagonal.cu, and the check that
// they are safe.
//
// Each row carries a bound on its own rounding error. A row that is not safe gets NaN there, which
// passes to every row that it is substituted into, and so to the last one of its column.

#ifndef BLOCK_ROWS_CUH
#define BLOCK_ROWS_CUH

#include "pivoting.cuh"
#include "portable.cuh"

namespace block_solver {

using Real = REAL;

constexpr int kM = ENTRY_SIZE;
constexpr int kLevels = LEVELS;

// The limit on an equation's other coefficients, added up, over its pivot. A diagonally dominant
// system stays within 1.
constexpr Real kMaxGrowth = 3;
// In epsilons. Beyond it a pivot may be nothing but rounding, and the system singular.
constexpr Real kMaxError = 1 / (32 * pivoting::kEpsilon<Real>);
// Leaves room for kMaxError, and for rounding, between a value and the end of the range.
constexpr Real kLargest = sizeof(Real) == 4 ? 0x1p100 : 0x1p960;

template <int Width>
struct Entry {
  Real at[kM][Width];
};
using Matrix = Entry<kM>;
using Vector = Entry<1>;

// The kM equations of one level. `error` is that of each one's coefficients, in epsilons.
struct Equation {
  Matrix lower, diagonal, upper;
  Vector side, error;
};

// The same, with the identity on the diagonal.
struct Row {
  Matrix lower, upper;
  Vector side, error;
};

// Fused by name, so that the bits do not depend on how a variant is unrolled.
PORTABLE_INLINE float minus_product(float x, float y, float z) { return fmaf(-y, z, x); }
PORTABLE_INLINE double minus_product(double x, double y, double z) { return fma(-y, z, x); }

template <int Width, typename Function>
PORTABLE_INLINE Entry<Width> entry_of(Function value) {
  Entry<Width> entry;
#pragma unroll
  for (int n = 0; n < kM * Width; ++n) entry.at[n / Width][n % Width] = value(n / Width, n % Width);
  return entry;
}

PORTABLE_INLINE Matrix identity() {
  return entry_of<kM>([](int i, int j) { return Real(i == j); });
}

template <int Width>
PORTABLE_INLINE Entry<Width> minus_product(Entry<Width> x, const Matrix& y, const Entry<Width>& z) {
  return entry_of<Width>([&](int i, int j) {
    Real sum = x.at[i][j];
    for (int k = 0; k < kM; ++k) sum = minus_product(sum, y.at[i][k], z.at[k][j]);
    return sum;
  });
}

// The bound x + |y| z.
PORTABLE_INLINE Vector plus_error(Vector x, const Matrix& y, const Vector& z) {
  return minus_product(x, entry_of<kM>([&](int i, int j) { return -abs(y.at[i][j]); }), z);
}

PORTABLE_INLINE Real row_size(const Matrix& x, const Matrix& y, int i) {
  Real sum = abs(x.at[i][0]) + abs(y.at[i][0]);
  for (int j = 1; j < kM; ++j) sum += abs(x.at[i][j]) + abs(y.at[i][j]);
  return sum;
}

// The power of two that takes a normal `size` to between 1 and 2. From the largest power of two on
// it is 0 or infinite, which makes a row unsafe.
PORTABLE_INLINE float unit_scale(float size) {
  return __int_as_float(0x7f000000 - (__float_as_int(size) & 0x7f800000));
}
PORTABLE_INLINE double unit_scale(double size) {
  return __longlong_as_double((0x7feLL << 52) - (__double_as_longlong(size) & 0x7ffLL << 52));
}

PORTABLE_INLINE void scale(Equation& equation, int i, Real factor) {
  for (int j = 0; j < kM; ++j) {
    equation.lower.at[i][j] *= factor;
    equation.diagonal.at[i][j] *= factor;
    equation.upper.at[i][j] *= factor;
  }
  equation.side.at[i][0] *= factor;
}

// Scaled exactly to a size of about 1. Then a step's rounding is about an epsilon, and its products
// are as large as the solution, even where the right-hand side is subnormal.
PORTABLE_INLINE Equation normalised(Equation equation) {
  for (int i = 0; i < kM; ++i) {
    scale(equation, i, unit_scale(row_size(equation.lower, equation.diagonal, i)));
  }
  return equation;
}

// A diagonal entry as L U, with a unit diagonal in U, and the reciprocals of L's in its place.
// Multiplying by its inverse instead would leave large residuals where it is ill conditioned.
struct Factors {
  Matrix lu;
  bool safe = true;

  // A pivot that is too small for fast_reciprocal is far too small for kMaxError.
  PORTABLE_INLINE explicit Factors(const Matrix& diagonal) : lu(diagonal) {
#pragma unroll
    for (int k = 0; k < kM; ++k) {
      lu.at[k][k] = portable::fast_reciprocal(lu.at[k][k]);
      Real growth = 0;
      for (int j = k + 1; j < kM; ++j) {
        growth += abs(lu.at[k][j] *= lu.at[k][k]);
        for (int i = k + 1; i < kM; ++i) {
          lu.at[i][j] = minus_product(lu.at[i][j], lu.at[i][k], lu.at[k][j]);
        }
      }
      safe &= growth <= kMaxGrowth;
    }
  }

  template <int Width>
  PORTABLE_INLINE Entry<Width> solve(Entry<Width> x) const {
#pragma unroll
    for (int j = 0; j < Width; ++j) {
      for (int i = 0; i < kM; ++i) {
        for (int k = 0; k < i; ++k) x.at[i][j] = minus_product(x.at[i][j], lu.at[i][k], x.at[k][j]);
        x.at[i][j] *= lu.at[i][i];
      }
      for (int k = kM - 1; k > 0; --k) {
        for (int i = 0; i < k; ++i) x.at[i][j] = minus_product(x.at[i][j], lu.at[i][k], x.at[k][j]);
      }
    }
    return x;
  }

  // A bound on what solve() makes of an error, and of its own rounding.
  PORTABLE_INLINE Vector magnified(const Vector& error) const {
    Factors worst = *this;
    worst.lu = entry_of<kM>([&](int i, int j) { return (i == j ? 1 : -1) * abs(lu.at[i][j]); });
    return worst.solve(entry_of<1>([&](int i, int) { return 1 + error.at[i][0]; }));
  }

  PORTABLE_INLINE Row solve(const Equation& equation) const {
    return {solve(equation.lower), solve(equation.upper), solve(equation.side),
            magnified(equation.error)};
  }
};

PORTABLE_INLINE bool is_safe(const Vector& error) {
  bool safe = true;
  for (int i = 0; i < kM; ++i) safe &= error.at[i][0] <= kMaxError;
  return safe;
}

PORTABLE_INLINE Row checked(Row row, bool safe = true) {
  Real most = 1;
  for (int i = 0; i < kM; ++i) {
    const Real growth = row_size(row.lower, row.upper, i);
    safe &= (growth <= kMaxGrowth) & (abs(row.side.at[i][0]) <= kLargest);
    most = growth > most ? growth : most;
  }
  for (int i = 0; i < kM; ++i) row.error.at[i][0] *= most;
  if (!(safe & is_safe(row.error))) row.error.at[0][0] = nanf("");
  return row;
}

PORTABLE_INLINE Row as_row(const Equation& equation) {
  const Factors factors(equation.diagonal);
  return checked(factors.solve(equation), factors.safe);
}

// Substitutes the row above: `lower` then refers to whatever that row's did.
PORTABLE_INLINE Row without_above(Equation equation, const Row& above) {
  const Matrix lower = equation.lower;
  const Factors factors(minus_product(equation.diagonal, lower, above.upper));
  equation.lower = minus_product({}, lower, above.lower);
  equation.side = minus_product(equation.side, lower, above.side);
  Row row = factors.solve(equation);
  // magnified() would do, but it overestimates, and from level to level that would compound.
  row.error = plus_error(row.error, factors.solve(lower), above.error);
  return checked(row, factors.safe);
}

PORTABLE_INLINE Equation without_below(const Row& row, const Row& below) {
  return {row.lower, minus_product(identity(), row.upper, below.lower),
          minus_product({}, row.upper, below.upper), minus_product(row.side, row.upper, below.side),
          plus_error(row.error, row.upper, below.error)};
}

// Substitutes the next row, where the `lower` of both refers to the same unknown.
PORTABLE_INLINE Row without_next(const Row& row, const Row& next) {
  return checked({minus_product(row.lower, row.upper, next.lower),
                  minus_product({}, row.upper, next.upper),
                  minus_product(row.side, row.upper, next.side),
                  plus_error(row.error, row.upper, next.error)});
}

// The row's unknown, given those that it refers to.
PORTABLE_INLINE Vector solution(const Row& row, const Vector& above, const Vector& below) {
  return minus_product(minus_product(row.side, row.lower, above), row.upper, below);
}

}  // namespace block_solver

#endif  // BLOCK_ROWS_CUH
