// ICON's vertically implicit solver at the predictor step, with the arguments of ICON4Py's
// vertically_implicit_solver_at_predictor_step. implicit_step.cuh has the layout and the tunables.
//
// From start_cell_index_lateral_lvl3 up to end_cell_index_halo_lvl1, it first interpolates the
// contravariant correction from edges to the interfaces flat_level_index_plus1 .. LEVELS. From
// start_cell_index_nudging up to end_cell_index_local, it then takes the step, and also writes
//   dwdz_at_cells_on_model_levels  if divdamp_type is 3 or more
//   exner_dynamical_increment      at the first substep, from kstart_moist on: current_exner
//
// wgtfacq_c has three rows, for the three lowest layers.

#include "implicit_step.cuh"

namespace step {

using EdgeCorrection = Stored<array::contravariant_correction_at_edges_on_model_levels>;
using Shear = Stored<array::dwdz_at_cells_on_model_levels>;

struct Interpolation {
  Edges edges;
  const EdgeCorrection* on_edges;
  const Stored<array::wgtfac_c>* inner_weight;
  const Stored<array::wgtfacq_c>* surface_weights;

  PORTABLE_INLINE void correct(const Cell& cell, Correction* correction, int first) const {
#pragma unroll 4
    for (int k = min(max(first, 1), kLevels) + threadIdx.y; k < kLevels; k += kParts) {
      const Real weight = cell(inner_weight, k);
      cell(correction, k) =
          weight * edges.sum(on_edges, k) + (1 - weight) * edges.sum(on_edges, k - 1);
    }
    if (threadIdx.y != kParts - 1 || first > kLevels) return;
    Real surface = 0;
#pragma unroll
    for (int j = 0; j < 3; ++j)
      surface += cell(surface_weights, j) * edges.sum(on_edges, kLevels - 3 + j);
    cell(correction, kLevels) = surface;
  }
};

struct Predictor {
  const Tendency* advection;
  Shear* dwdz;
  Dynamics* increment;
  bool wants_dwdz, first_substep;
  int first_moist_level;

  PORTABLE_INLINE Real tendency(const Cell& cell, int k) const { return cell(advection, k); }

  PORTABLE_INLINE void diagnose(const Fields& in, const Cell& cell, int k,
                                const Result& now) const {
    if (wants_dwdz) {
      const Real top = cell(in.correction, k), bottom = cell(in.correction, k + 1);
      cell(dwdz, k) = now.inv_dz * ((now.w_top - now.w_bottom) - (top - bottom));
    }
    if (first_substep && k >= first_moist_level) cell(increment, k) = now.old_exner;
  }
};

}  // namespace step

template <step::Phase Now>
__global__ void PORTABLE_LAUNCH_BOUNDS(step::kThreads, step::kResidentBlocks) implicit_predictor(
    REAL* __restrict__ next_w, REAL* __restrict__ next_rho, REAL* __restrict__ next_exner,
    REAL* __restrict__ next_theta_v, const int* __restrict__ c2e,
    const REAL* __restrict__ geofac_div,
    const REAL* __restrict__ mass_flux_at_edges_on_model_levels,
    const REAL* __restrict__ theta_v_flux_at_edges_on_model_levels,
    const REAL* __restrict__ current_rho, const REAL* __restrict__ current_exner,
    const REAL* __restrict__ current_theta_v, const REAL* __restrict__ current_w,
    const REAL* __restrict__ perturbed_exner_at_cells_on_model_levels,
    const REAL* __restrict__ rho_at_cells_on_half_levels,
    const REAL* __restrict__ theta_v_at_cells_on_half_levels,
    const REAL* __restrict__ exner_w_explicit_weight_parameter,
    const REAL* __restrict__ exner_w_implicit_weight_parameter,
    const REAL* __restrict__ rayleigh_damping_factor,
    step::Correction* __restrict__ contravariant_correction_at_cells_on_half_levels,
    const step::Buoyancy* __restrict__ nonhydro_buoy_at_cells_on_half_levels,
    const step::Physics* __restrict__ exner_tendency_due_to_slow_physics,
    const step::RhoIncrement* __restrict__ rho_iau_increment,
    const step::ExnerIncrement* __restrict__ exner_iau_increment,
    const step::InverseDz* __restrict__ inv_ddqz_z_full,
    const step::DzHalf* __restrict__ ddqz_z_half,
    const step::Reference* __restrict__ reference_exner_at_cells_on_model_levels,
    const step::Tendency* __restrict__ predictor_vertical_wind_advective_tendency,
    step::Dynamics* __restrict__ exner_dynamical_increment,
    step::Shear* __restrict__ dwdz_at_cells_on_model_levels,
    const step::EdgeCorrection* __restrict__ contravariant_correction_at_edges_on_model_levels,
    const REAL* __restrict__ e_bln_c_s,
    const step::Stored<step::array::wgtfac_c>* __restrict__ wgtfac_c,
    const step::Stored<step::array::wgtfacq_c>* __restrict__ wgtfacq_c, REAL* __restrict__ scratch,
    int cells, portable::Index cell_pitch, portable::Index narrow_cell_pitch,
    portable::Index edge_pitch, portable::Index narrow_edge_pitch, REAL dtime, REAL iau_wgt_dyn,
    int is_iau_active, int rayleigh_type, int at_first_substep, int end_index_of_damping_layer,
    int kstart_moist, int start_cell_index_nudging, int end_cell_index_local, int divdamp_type,
    int flat_level_index_plus1, int start_cell_index_lateral_lvl3, int end_cell_index_halo_lvl1) {
  using namespace step;
  const Fields in{next_w,
                  next_rho,
                  next_exner,
                  next_theta_v,
                  c2e,
                  geofac_div,
                  mass_flux_at_edges_on_model_levels,
                  theta_v_flux_at_edges_on_model_levels,
                  current_rho,
                  current_exner,
                  current_theta_v,
                  current_w,
                  perturbed_exner_at_cells_on_model_levels,
                  rho_at_cells_on_half_levels,
                  theta_v_at_cells_on_half_levels,
                  exner_w_explicit_weight_parameter,
                  exner_w_implicit_weight_parameter,
                  rayleigh_damping_factor,
                  contravariant_correction_at_cells_on_half_levels,
                  nonhydro_buoy_at_cells_on_half_levels,
                  exner_tendency_due_to_slow_physics,
                  rho_iau_increment,
                  exner_iau_increment,
                  inv_ddqz_z_full,
                  ddqz_z_half,
                  reference_exner_at_cells_on_model_levels,
                  {edge_pitch, narrow_edge_pitch},
                  dtime,
                  iau_wgt_dyn,
                  is_iau_active != 0,
                  rayleigh_type == kKlemp ? end_index_of_damping_layer : 0};
  const Cell cell = Cell::of_thread<Now>(cells, {cell_pitch, narrow_cell_pitch}, scratch);
  const auto within = [&](int start, int end) {
    return cell.i >= start && cell.i < min(end, cells);
  };
  if ((kFused || Now == Phase::correct) &&
      within(start_cell_index_lateral_lvl3, end_cell_index_halo_lvl1)) {
    const Interpolation interpolation{{cell, c2e, e_bln_c_s, in.edge_pitches},
                                      contravariant_correction_at_edges_on_model_levels,
                                      wgtfac_c,
                                      wgtfacq_c};
    interpolation.correct(cell, contravariant_correction_at_cells_on_half_levels,
                          flat_level_index_plus1);
  }
  if constexpr (kFused) __syncthreads();
  const Predictor own{predictor_vertical_wind_advective_tendency,
                      dwdz_at_cells_on_model_levels,
                      exner_dynamical_increment,
                      divdamp_type >= 3,
                      at_first_substep != 0,
                      kstart_moist};
  advance<Now>(in, cell, within(start_cell_index_nudging, end_cell_index_local), own);
}
