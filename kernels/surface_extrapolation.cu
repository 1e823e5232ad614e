// Extrapolates a field to the surface from its lowest three levels:
//   surface = weights[0] field[levels - 1] + weights[1] field[levels - 2]
//           + weights[2] field[levels - 3]
//
// The weights are three rows of the field's pitch. pointwise.cuh gives the layout, the tunables
// and the launch, which is that of a single level.

#include "pointwise.cuh"

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(pointwise::kMaxThreads, 0)
    surface_extrapolation(const REAL* __restrict__ field, const REAL* __restrict__ weights,
                          REAL* __restrict__ surface, int levels, portable::Index pitch,
                          int horizontal_start, int horizontal_end) {
  using namespace pointwise;
  const auto row = [=](const Real* array, int level) { return Input{array + level * pitch, 0}; };
  const auto extrapolate = [](Real* sum, Real w0, Real w1, Real w2, Real f0, Real f1, Real f2) {
    *sum = w0 * f0 + w1 * f1 + w2 * f2;
  };
  map({horizontal_start, horizontal_end, 0, 1}, {Output{surface, 0}}, extrapolate, row(weights, 0),
      row(weights, 1), row(weights, 2), row(field, levels - 1), row(field, levels - 2),
      row(field, levels - 3));
}
