// The Laplacian at each cell, from the cell and its three neighbours:
//   out[k, cell] = weights[0, cell] field[k, cell]
//                + sum over s of weights[s + 1, cell] field[k, c2e2c[s, cell]]
//
// unstructured.cuh gives the layout, the tunables and the launch.

#include "unstructured.cuh"

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(unstructured::kMaxThreads,
                                                  unstructured::kResidentBlocks)
    nabla2(const REAL* __restrict__ field, const int* __restrict__ c2e2c,
           const REAL* __restrict__ weights, REAL* __restrict__ out, portable::Index cell_pitch,
           int horizontal_start, int horizontal_end, int vertical_start, int vertical_end) {
  using namespace unstructured;
  const Work work = work_of_thread(horizontal_start, horizontal_end, vertical_start, vertical_end);
  if (!work.exists) return;
  Stencil<1, 4> stencil{{field}, cell_pitch, out, cell_pitch};
  for (int s = 0; s < 4; ++s) {
    stencil.neighbours[s] = s ? c2e2c[(s - 1) * cell_pitch + work.entity] : work.entity;
    stencil.weights[0][s] = weights[s * cell_pitch + work.entity];
  }
  stencil.apply(work);
}
