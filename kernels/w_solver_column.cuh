// The physics of w_solver.cu: what one column reads, and how it writes its new state.
//
// Levels beneath the surface pad a column to a whole number of runs. They read as the lowest one,
// and are cut off by a gamma of 0. So no load needs a branch, and many can be in flight.

#ifndef W_SOLVER_COLUMN_CUH
#define W_SOLVER_COLUMN_CUH

#include "portable.cuh"

namespace implicit {

using portable::Index;
using Real = REAL;

constexpr int kLevels = LEVELS;
constexpr bool kFastDivision = fast_division;

PORTABLE_INLINE Real reciprocal(Real value) {
  return kFastDivision ? portable::fast_reciprocal(value) : Real(1) / value;
}

// What both the solve and the update need of a layer, and of an interface.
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

struct Inputs {
  const Real *rho, *exner, *theta_v, *rho_explicit, *exner_explicit, *exner_reference, *inv_dz;
  const Real *w_explicit, *rho_half, *theta_v_half, *dz_half, *damping_factor;
};
struct Outputs {
  Real *w, *rho, *exner, *theta_v;
};

struct Column {
  Inputs in;
  Outputs out;
  int index;
  Index pitch;
  Real weight, w_surface, dt, cpd, rd_over_cvd;
  int last_damped_level;

  PORTABLE_INLINE Index at(int level) const { return level * pitch + index; }

  template <bool LastUse = false>
  PORTABLE_INLINE Real read(const Real* field, int level, int last) const {
    const Real* const address = field + at(level < last ? level : last);
    return LastUse ? portable::load_once(address) : *address;
  }

  static PORTABLE_INLINE bool inner(int k) { return k > 0 && k < kLevels; }

  template <bool LastUse = false>
  PORTABLE_INLINE Layer layer(int k) const {
    const auto get = [&](const Real* field) { return read<LastUse>(field, k, kLevels - 1); };
    const Real inv_dz = get(in.inv_dz), exner = get(in.exner);
    const Real beta = rd_over_cvd * exner * inv_dz * reciprocal(get(in.rho) * get(in.theta_v));
    return {beta, get(in.exner_explicit), inv_dz, exner};
  }

  template <bool LastUse = false>
  PORTABLE_INLINE Face face(int k) const {
    const Real rho = read<LastUse>(in.rho_half, k, kLevels);
    const Real alpha = weight * dt * read<LastUse>(in.theta_v_half, k, kLevels) * rho;
    return {inner(k) ? alpha : 0, k > 0 ? rho : 0};
  }

  PORTABLE_INLINE Forcing forcing(int k) const {
    const auto get = [&](const Real* field) { return read(field, k, kLevels); };
    const Real gamma = weight * dt * cpd * get(in.theta_v_half) * reciprocal(get(in.dz_half));
    const Real w_explicit = get(in.w_explicit);
    return {inner(k) ? gamma : 0, inner(k) ? w_explicit : 0};
  }

  PORTABLE_INLINE Base base(int k) const {
    return {read(in.rho_explicit, k, kLevels - 1), read(in.exner_reference, k, kLevels - 1)};
  }

  // The final wind on interface k, from the solution there.
  PORTABLE_INLINE Real damped(int k, Real wind) const {
    const Real factor = inner(k) && k <= last_damped_level ? in.damping_factor[k] : 1;
    return inner(k) ? factor * wind : k > 0 ? w_surface : 0;
  }

  // Writes layer k and the interface on top of it.
  PORTABLE_INLINE void update(int k, const Layer& old, const Base& base, const Face& top,
                              Real w_top, const Face& bottom, Real w_bottom) const {
    const Real mass_flux = top.rho * w_top - bottom.rho * w_bottom;
    const Real heat_flux = top.alpha * w_top - bottom.alpha * w_bottom;
    const Real rho = base.rho_explicit - weight * dt * old.inv_dz * mass_flux;
    const Real exner = old.exner_explicit + base.exner_reference - old.beta * heat_flux;
    // The linearised equation of state. Through beta, the old rho and theta_v need not be kept.
    const Real theta_v =
        old.inv_dz * (exner + (rd_over_cvd - 1) * old.exner) * reciprocal(old.beta * rho);
    out.w[at(k)] = w_top;
    out.rho[at(k)] = rho;
    out.exner[at(k)] = exner;
    out.theta_v[at(k)] = theta_v;
  }
};

}  // namespace implicit

#endif  // W_SOLVER_COLUMN_CUH
