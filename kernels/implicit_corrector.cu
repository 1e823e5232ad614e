// ICON's vertically implicit solver at the corrector step, with the arguments of ICON4Py's
// vertically_implicit_solver_at_corrector_step. implicit_step.cuh has the layout and the tunables.
//
// From start_cell_index_nudging up to end_cell_index_local it takes the step, and also updates
//   the two dynamical vertical fluxes  with lprep_adv: their means over the substeps, which begin
//                                      at 0 in the first
//   exner_dynamical_increment          at the last substep, from kstart_moist on: what the dynamics
//                                      have added to the Exner pressure that it holds

#include "implicit_step.cuh"

namespace step {

using LaterTendency = Stored<array::corrector_vertical_wind_advective_tendency>;

struct Corrector {
  const Tendency* earlier;
  const LaterTendency* later;
  Real *mass_flux, *volume_flux;
  Dynamics* increment;
  Real earlier_weight, later_weight, substep_share, substeps;
  bool wants_fluxes, first_substep, last_substep;
  int first_moist_level;

  PORTABLE_INLINE Real tendency(const Cell& cell, int k) const {
    return earlier_weight * cell(earlier, k) + later_weight * cell(later, k);
  }

  PORTABLE_INLINE void diagnose(const Fields& in, const Cell& cell, int k,
                                const Result& now) const {
    if (wants_fluxes) {
      const Real mass = first_substep ? 0 : cell(mass_flux, k);
      const Real volume = first_substep ? 0 : cell(volume_flux, k);
      const Real known = vertical_flux(in, cell, k);
      const Real flux =
          substep_share * (known + now.rho_top * in.implicit_weight[cell.i] * now.w_top);
      cell(mass_flux, k) = k > 0 ? mass + flux : mass;
      cell(volume_flux, k) = k > 0 ? volume + flux * reciprocal(now.rho_top) : volume;
    }
    if (last_substep && k >= first_moist_level) {
      cell(increment, k) =
          now.exner - (cell(increment, k) + substeps * in.dt * cell(in.physics, k));
    }
  }
};

}  // namespace step

template <step::Phase Now>
__global__ void PORTABLE_LAUNCH_BOUNDS(step::kThreads, step::kResidentBlocks) implicit_corrector(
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
    const step::Correction* __restrict__ contravariant_correction_at_cells_on_half_levels,
    const step::Buoyancy* __restrict__ nonhydro_buoy_at_cells_on_half_levels,
    const step::Physics* __restrict__ exner_tendency_due_to_slow_physics,
    const step::RhoIncrement* __restrict__ rho_iau_increment,
    const step::ExnerIncrement* __restrict__ exner_iau_increment,
    const step::InverseDz* __restrict__ inv_ddqz_z_full,
    const step::DzHalf* __restrict__ ddqz_z_half,
    const step::Reference* __restrict__ reference_exner_at_cells_on_model_levels,
    const step::Tendency* __restrict__ predictor_vertical_wind_advective_tendency,
    step::Dynamics* __restrict__ exner_dynamical_increment,
    const step::LaterTendency* __restrict__ corrector_vertical_wind_advective_tendency,
    REAL* __restrict__ dynamical_vertical_mass_flux_at_cells_on_half_levels,
    REAL* __restrict__ dynamical_vertical_volumetric_flux_at_cells_on_half_levels,
    REAL* __restrict__ scratch, int cells, portable::Index cell_pitch,
    portable::Index narrow_cell_pitch, portable::Index edge_pitch, REAL dtime, REAL iau_wgt_dyn,
    int is_iau_active, int rayleigh_type, int at_first_substep, int end_index_of_damping_layer,
    int kstart_moist, int start_cell_index_nudging, int end_cell_index_local,
    REAL advection_explicit_weight_parameter, REAL advection_implicit_weight_parameter,
    REAL r_nsubsteps, REAL ndyn_substeps_var, int lprep_adv, int at_last_substep) {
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
                  {edge_pitch, edge_pitch},
                  dtime,
                  iau_wgt_dyn,
                  is_iau_active != 0,
                  rayleigh_type == kKlemp ? end_index_of_damping_layer : 0};
  const Cell cell = Cell::of_thread<Now>(cells, {cell_pitch, narrow_cell_pitch}, scratch);
  const Corrector own{predictor_vertical_wind_advective_tendency,
                      corrector_vertical_wind_advective_tendency,
                      dynamical_vertical_mass_flux_at_cells_on_half_levels,
                      dynamical_vertical_volumetric_flux_at_cells_on_half_levels,
                      exner_dynamical_increment,
                      advection_explicit_weight_parameter,
                      advection_implicit_weight_parameter,
                      r_nsubsteps,
                      ndyn_substeps_var,
                      lprep_adv != 0,
                      at_first_substep != 0,
                      at_last_substep != 0,
                      kstart_moist};
  const bool active =
      cell.i >= start_cell_index_nudging && cell.i < min(end_cell_index_local, cells);
  advance<Now>(in, cell, active, own);
}
