// Damps the vertical wind in place: w[k] *= damping_factor[k], on the levels of the range.
//
// pointwise.cuh gives the layout, the tunables and the launch.

#include "pointwise.cuh"

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(pointwise::kMaxThreads, 0)
    rayleigh_damping(REAL* __restrict__ w, const REAL* __restrict__ damping_factor,
                     portable::Index pitch, int horizontal_start, int horizontal_end,
                     int vertical_start, int vertical_end) {
  using namespace pointwise;
  const auto damp = [](Real* damped, Real wind, Real factor) { *damped = wind * factor; };
  map({horizontal_start, horizontal_end, vertical_start, vertical_end}, {Output{w, pitch}}, damp,
      Input{w, pitch}, Profile{damping_factor});
}
