// Solves one tridiagonal system in one thread, with partial pivoting and true division. It needs no
// memory but the solution's own. A singular system, or one with a coefficient that is not finite,
// gets NaN.
//
// A System has a type Real, a constant kLevels, equation(level), whose corners are 0, and x(level),
// a reference to that unknown.

#ifndef PIVOTING_CUH
#define PIVOTING_CUH

#include "portable.cuh"

namespace pivoting {

template <typename Real>
constexpr Real kEpsilon = sizeof(Real) == 4 ? 0x1p-23 : 0x1p-52;

// The coefficients of three successive unknowns, and the right-hand side.
template <typename Real>
struct Equation {
  Real first, second, third, side;
};

// Whole numbers below 2^53, held in doubles, modulo a prime below 2^26.
struct Modulus {
  double prime, inverse;

  PORTABLE_INLINE double reduce(double whole) const {
    return fma(-rint(whole * inverse), prime, whole);
  }

  // fraction * 2^(53 + shift), for a fraction as frexp gives it.
  PORTABLE_INLINE double residue(double fraction, int shift) const {
    double rest = reduce(fraction * 0x1p53);
#pragma unroll 1
    for (; shift > 0; shift -= 26) rest = reduce(rest * (1 << (shift < 26 ? shift : 26)));
    return rest;
  }
};

// Rounding hides a zero pivot, and can make one. But a power of two turns a row into whole numbers,
// and modulo a prime their determinant is exact.
template <typename System>
PORTABLE_INLINE bool determinant_is_multiple(const System& system, double prime) {
  const Modulus modulus{prime, 1 / prime};
  double minor = 1, coupled = 0;  // so far, and the minor before it times the last upper entry
#pragma unroll 1
  for (int level = 0; level < System::kLevels; ++level) {
    const auto row = system.equation(level);
    int i, j, k;
    const double a = frexp(double(row.first), &i), b = frexp(double(row.second), &j),
                 c = frexp(double(row.third), &k);
    if (!(fabs(a) + fabs(b) + fabs(c) < 3)) return true;  // not finite
    const int least = min(i, min(j, k));
    const double next =
        modulus.residue(b, j - least) * minor - modulus.residue(a, i - least) * coupled;
    coupled = modulus.reduce(modulus.residue(c, k - least) * minor);
    minor = modulus.reduce(next);
  }
  return minor == 0;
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

// Scaled exactly, so that its largest coefficient is about 1/4. Then steps stay within the range of
// the solution, and the units of a row do not decide whether it becomes the pivot.
template <typename System, typename Real = typename System::Real>
PORTABLE_INLINE Equation<Real> balanced(const System& system, int level) {
  if (level >= System::kLevels) return {};
  const Equation<Real> row = system.equation(level);
  int exponent;
  frexp(double(max(abs(row.first), max(abs(row.second), abs(row.third)))), &exponent);
  constexpr int kReach = sizeof(Real) == 4 ? 126 : 1022;  // of normal numbers
  const Real scale = ldexp(1.0, max(-kReach, min(kReach, -exponent - 2)));
  return {row.first * scale, row.second * scale, row.third * scale, row.side * scale};
}

// Removes the first unknown from one of two equations, leaves that one in `rest`, and returns the
// other. So `rest` never has a third coefficient. A small pivot stays if it at most doubles the
// next diagonal entry: then only the units of its unknown make it small.
template <typename Real>
PORTABLE_INLINE Equation<Real> eliminate(Equation<Real>& rest, const Equation<Real>& below) {
  const bool exchange = abs(below.first) > abs(rest.first) &&
                        !(abs(below.first / rest.first * rest.second) < abs(below.second));
  Equation<Real> pivot = exchange ? below : rest;
  const Equation<Real> other = exchange ? rest : below;
  if (pivot.first == 0) pivot.first = kEpsilon<Real> / 8;  // only rounding can have made it 0
  const Real factor = other.first / pivot.first;
  rest = {other.second - factor * pivot.second, other.third - factor * pivot.third, 0,
          other.side - factor * pivot.side};
  return pivot;
}

// There is no room for the triangular factor. On the way down, each group of three levels keeps the
// three numbers of `rest` in its part of x. On the way up it eliminates again from those. One
// loop goes both ways and none is unrolled, since every kernel pays for compiling this.
template <typename System>
PORTABLE_INLINE void solve(const System& system) {
  using Real = typename System::Real;
  constexpr int kLevels = System::kLevels, kLast = (kLevels - 1) / 3 * 3;
  if (is_singular(system)) {
#pragma unroll 1
    for (int level = 0; level < kLevels; ++level) system.x(level) = nanf("");
    return;
  }

  const Equation<Real> top = balanced(system, 0);
  Equation<Real> rest{top.second, top.third, 0, top.side};
  Real next = 0, after = 0;
#pragma unroll 1
  for (int ahead = kLast; ahead >= -kLast; ahead -= 3) {
    const int start = kLast - abs(ahead);
    if (ahead > 0) {
      system.x(start) = rest.first;
      system.x(start + 1) = rest.second;
      system.x(start + 2) = rest.side;
    } else if (ahead < 0) {
      rest = {system.x(start), system.x(start + 1), 0, system.x(start + 2)};
    }
    Equation<Real> oldest{}, middle{}, newest{};
#pragma unroll 1
    for (int level = start; level < start + 3; ++level) {
      oldest = middle, middle = newest;
      newest = eliminate(rest, balanced(system, level + 1));
    }
    if (ahead > 0) continue;
#pragma unroll 1
    for (int level = start + 2; level >= start; --level) {
      const Real value = (newest.side - newest.second * next - newest.third * after) / newest.first;
      newest = middle, middle = oldest;
      if (level >= kLevels) continue;
      after = next;
      system.x(level) = next = value;
    }
  }
}

}  // namespace pivoting

#endif  // PIVOTING_CUH
