// The Exner pressure from the equation of state: exner = (rd rho theta_v / p0) ^ (rd / cvd).
//
// pointwise.cuh gives the layout, the launch and all tunables but one:
//   use_pow  1: call pow; 0: exp of a multiple of log, as ICON does

#include "pointwise.cuh"

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(pointwise::kMaxThreads, 0)
    exner(const REAL* __restrict__ rho, const REAL* __restrict__ theta_v, REAL* __restrict__ exner,
          REAL rd_over_p0, REAL rd_over_cvd, portable::Index pitch, int horizontal_start,
          int horizontal_end, int vertical_start, int vertical_end) {
  using namespace pointwise;
  const auto state = [=](Real* pressure, Real density, Real theta) {
    const Real base = rd_over_p0 * density * theta;
    *pressure = use_pow ? pow(base, rd_over_cvd) : exp(rd_over_cvd * log(base));
  };
  map({horizontal_start, horizontal_end, vertical_start, vertical_end}, {Output{exner, pitch}},
      state, Input{rho, pitch}, Input{theta_v, pitch});
}
