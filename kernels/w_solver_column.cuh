// The physics of w_solver.cu: what one column reads, and how it writes its new state.
//
// Levels beneath the surface pad a column to a whole number of runs. They read as the lowest one,
// and are cut off by a gamma of 0. So no load needs a branch, and many can be in flight.

#ifndef W_SOLVER_COLUMN_CUH
#define W_SOLVER_COLUMN_CUH

#include "column_tile.cuh"
#include "mixed.cuh"
#include "portable.cuh"

namespace implicit {

using portable::Index;
using Real = REAL;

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

constexpr Algorithm kAlgorithm = Algorithm::algorithm;
constexpr int kLevels = LEVELS;
constexpr int kColumns = block_size_x;
constexpr bool kFastDivision = fast_division;

using Tile = column_tile::Tile<Real, kColumns, kAlgorithm == Algorithm::hybrid>;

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

struct Column {
  Inputs in;
  Outputs out;
  Index top_layer, top_face, pitch;
  Real weight, w_surface, dt, cpd, rd_over_cvd;
  int last_damped_level;
  Tile tile;

  PORTABLE_INLINE Index layer_at(int k) const { return min(k, kLevels - 1) * pitch + top_layer; }
  PORTABLE_INLINE Index face_at(int k) const { return min(k, kLevels) * pitch + top_face; }

  template <bool LastUse = false, typename Value>
  static PORTABLE_INLINE Real read(const Value* address) {
    return LastUse ? portable::load_once(address) : *address;
  }

  static PORTABLE_INLINE bool inner(int k) { return k > 0 && k < kLevels; }

  template <bool LastUse = false>
  PORTABLE_INLINE Layer layer(int k) const {
    const Index at = layer_at(k);
    const Real inv_dz = read<LastUse>(in.inv_dz + at), exner = read<LastUse>(in.exner + at);
    const Real rho_theta = read<LastUse>(in.rho + at) * read<LastUse>(in.theta_v + at);
    const Real beta = rd_over_cvd * exner * inv_dz * reciprocal(rho_theta);
    return {beta, read<LastUse>(in.exner_explicit + at), inv_dz, exner};
  }

  template <bool LastUse = false>
  PORTABLE_INLINE Face face(int k) const {
    const Real rho = read<LastUse>(in.rho_half + face_at(k));
    const Real alpha = weight * dt * read<LastUse>(in.theta_v_half + face_at(k)) * rho;
    return {inner(k) ? alpha : 0, k > 0 ? rho : 0};
  }

  PORTABLE_INLINE Forcing forcing(int k) const {
    const Index at = face_at(k);
    const Real gamma =
        weight * dt * cpd * read(in.theta_v_half + at) * reciprocal(read(in.dz_half + at));
    const Real w_explicit = read(in.w_explicit + at);
    return {inner(k) ? gamma : 0, inner(k) ? w_explicit : 0};
  }

  PORTABLE_INLINE Base base(int k) const {
    return {read(in.rho_explicit + layer_at(k)), read(in.exner_reference + layer_at(k))};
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
    tile.store(out.w + face_at(k), w_top);
    tile.store(out.rho + layer_at(k), rho);
    tile.store(out.exner + layer_at(k), exner);
    tile.store(out.theta_v + layer_at(k), theta_v);
  }
};

}  // namespace implicit

#endif  // W_SOLVER_COLUMN_CUH
