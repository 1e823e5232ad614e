// The steps of elimination without pivoting, for tridiagonal.cu, and the check that they are safe.
//
// Each row carries a bound on its own rounding error. A row that is not safe gets NaN there, which
// passes to every row that it is substituted into, and so to the last one of its column.

#ifndef TRIDIAGONAL_ROWS_CUH
#define TRIDIAGONAL_ROWS_CUH

#include "pivoting.cuh"
#include "portable.cuh"

namespace solver {

using Real = REAL;

constexpr int kSides = RIGHT_HAND_SIDES;
constexpr bool kFastDivision = fast_division;

// The limit on |lower| + |upper| of a scaled row. A diagonally dominant system stays within 1.
constexpr Real kMaxGrowth = 2;
// In epsilons. Beyond it a pivot may be nothing but rounding, and the system singular.
constexpr Real kMaxError = 1 / (8 * pivoting::kEpsilon<Real>);
// Leaves room for kMaxError, and for rounding, between a value and either end of the range.
constexpr Real kLargest = sizeof(Real) == 4 ? 0x1p100 : 0x1p960;

// One equation. The default, x = 0, pads a column to a whole number of runs.
struct Equation {
  Real lower = 0, diagonal = 1, upper = 0, side[kSides] = {};
  Real error = 0;  // of the coefficients, in epsilons
};

// An equation scaled to a diagonal of 1.
struct Row {
  Real lower, upper, side[kSides], error;
};

PORTABLE_INLINE Row checked(Row row, bool safe = true) {
  const Real growth = abs(row.lower) + abs(row.upper);
  row.error *= growth > 1 ? growth : 1;
  safe &= (growth <= kMaxGrowth) & (row.error <= kMaxError);
  for (int r = 0; r < kSides; ++r) safe &= abs(row.side[r]) <= kLargest;
  if (!safe) row.error = nanf("");
  return row;
}

PORTABLE_INLINE bool is_safe(const Row& row) { return row.error <= kMaxError; }

PORTABLE_INLINE bool in_range(Real pivot) {
  return (abs(pivot) <= kLargest) & (abs(pivot) >= 1 / kLargest);
}

PORTABLE_INLINE Row divided(const Equation& equation) {
  const Real pivot = equation.diagonal;
  const Real inverse = kFastDivision ? portable::fast_reciprocal(pivot) : 1 / pivot;
  Row row{equation.lower * inverse, equation.upper * inverse, {}, 0};
  for (int r = 0; r < kSides; ++r) row.side[r] = equation.side[r] * inverse;
  row.error = 1 + equation.error * abs(inverse);
  return row;
}

PORTABLE_INLINE Row scaled(const Equation& equation) {
  return checked(divided(equation), in_range(equation.diagonal));
}

PORTABLE_INLINE Equation as_equation(const Row& row) {
  Equation equation{row.lower, 1, row.upper, {}, row.error};
  for (int r = 0; r < kSides; ++r) equation.side[r] = row.side[r];
  return equation;
}

// Substitutes the row above: `lower` then refers to whatever that row's did. Dividing first keeps
// the products as large as the solution, where the right-hand side may be subnormal.
PORTABLE_INLINE Row without_above(Equation equation, const Row& above) {
  equation.diagonal -= equation.lower * above.upper;
  Row row = divided(equation);
  for (int r = 0; r < kSides; ++r) row.side[r] -= row.lower * above.side[r];
  row.error += abs(row.lower) * above.error;
  row.lower *= -above.lower;
  return checked(row, in_range(equation.diagonal));
}

PORTABLE_INLINE Equation without_below(Equation equation, const Row& below) {
  equation.diagonal -= equation.upper * below.lower;
  for (int r = 0; r < kSides; ++r) equation.side[r] -= equation.upper * below.side[r];
  equation.error += abs(equation.upper) * below.error;
  equation.upper *= -below.upper;
  return equation;
}

// Substitutes the next row, where the `lower` of both refers to the same unknown.
PORTABLE_INLINE Row without_next(Row row, const Row& next) {
  row.lower -= row.upper * next.lower;
  for (int r = 0; r < kSides; ++r) row.side[r] -= row.upper * next.side[r];
  row.error += abs(row.upper) * next.error;
  row.upper *= -next.upper;
  return checked(row);
}

// Leaves the row's solution in `side`, given the solved rows that it refers to.
PORTABLE_INLINE void substitute(Row& row, const Row& above, const Row& below) {
  for (int r = 0; r < kSides; ++r) {
    row.side[r] -= row.lower * above.side[r] + row.upper * below.side[r];
  }
}

}  // namespace solver

#endif  // TRIDIAGONAL_ROWS_CUH
