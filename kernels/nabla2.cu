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
  const Neighbours<3> cells(c2e2c, cell_pitch, work.entity);
  const Real own = weights[work.entity];
  Real weight[3];
  for (int s = 0; s < 3; ++s) {
    weight[s] = cells.weight(s, weights[(s + 1) * cell_pitch + work.entity]);
  }

  each_level(work, out, cell_pitch, [&](int k) {
    const Real* const row = field + k * cell_pitch;
    return own * row[work.entity] + cells.sum(weight, row);
  });
}
