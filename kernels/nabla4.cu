// ICON's fourth-order diffusion term at each edge, from the diamond of vertices around it:
//   p[s]         = normal_u[s, edge] u[k, v] + normal_v[s, edge] v[k, v], v = e2c2v[s, edge]
//   out[k, edge] = 4 ((p[0] + p[1] - 2 nabla2[k, edge]) inv_edge_length[edge]^2
//                   + (p[2] + p[3] - 2 nabla2[k, edge]) inv_vertex_distance[edge]^2)
//
// Slots 0 and 1 are the edge's ends, and 2 and 3 the opposite vertices. unstructured.cuh gives the
// layout, the tunables and the launch. There is one more tunable:
//   staged  1: a block loads each of its vertices once. staged_stencil.cuh gives its launch, and
//           STAGED_THREADS, which may be 1 without it

#include "staged_stencil.cuh"

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(unstructured::kMaxThreads,
                                                  unstructured::kResidentBlocks)
    nabla4(const REAL* __restrict__ u, const REAL* __restrict__ v, const REAL* __restrict__ nabla2,
           const int* __restrict__ e2c2v, const REAL* __restrict__ normal_u,
           const REAL* __restrict__ normal_v, const REAL* __restrict__ inv_edge_length,
           const REAL* __restrict__ inv_vertex_distance, REAL* __restrict__ out,
           portable::Index edge_pitch, portable::Index vertex_pitch, int horizontal_start,
           int horizontal_end, int vertical_start, int vertical_end) {
  using namespace unstructured;
  Work work = work_of_thread(horizontal_start, horizontal_end, vertical_start, vertical_end);
  if (staged ? horizontal_start >= horizontal_end || work.first >= work.end : !work.exists) return;
  const int edge = work.entity = min(work.entity, horizontal_end - 1);
  Stencil<2, 4, true> stencil{{u, v}, vertex_pitch, out, edge_pitch, nabla2};
  const Real along = 4 * inv_edge_length[edge] * inv_edge_length[edge];
  const Real across = 4 * inv_vertex_distance[edge] * inv_vertex_distance[edge];
  for (int s = 0; s < 4; ++s) {
    stencil.neighbours[s] = e2c2v[s * edge_pitch + edge];
    stencil.weights[0][s] = normal_u[s * edge_pitch + edge] * (s < 2 ? along : across);
    stencil.weights[1][s] = normal_v[s * edge_pitch + edge] * (s < 2 ? along : across);
  }
  stencil.own_weight = -2 * (along + across);
  if constexpr (staged) {
    if (apply_staged(stencil, work) || !work.exists) return;
  }
  stencil.apply(work);
}
