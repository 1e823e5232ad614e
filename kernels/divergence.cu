// The divergence at each cell of a flux through its three edges:
//   out[k, cell] = sum over s of weights[s, cell] flux[k, c2e[s, cell]]
//
// A weight is the edge's length over the cell's area, negative where its normal points inward.
// unstructured.cuh gives the layout, the tunables and the launch.

#include "unstructured.cuh"

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(unstructured::kMaxThreads,
                                                  unstructured::kResidentBlocks)
    divergence(const REAL* __restrict__ flux, const int* __restrict__ c2e,
               const REAL* __restrict__ weights, REAL* __restrict__ out, portable::Index cell_pitch,
               portable::Index edge_pitch, int horizontal_start, int horizontal_end,
               int vertical_start, int vertical_end) {
  using namespace unstructured;
  const Work work = work_of_thread(horizontal_start, horizontal_end, vertical_start, vertical_end);
  if (!work.exists) return;
  Stencil<1, 3> stencil{{flux}, edge_pitch, out, cell_pitch};
  for (int s = 0; s < 3; ++s) {
    stencil.neighbours[s] = c2e[s * cell_pitch + work.entity];
    stencil.weights[0][s] = weights[s * cell_pitch + work.entity];
  }
  stencil.apply(work);
}
