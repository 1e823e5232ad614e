// c = a b^T for a of (m, k) and b of (n, k), in bfloat16 or float16, summed in float.
//
// Layout: each matrix is in C order, with its rows a pitch of its own apart.
//
// Fixed at compile time: BFLOAT (1 or 0), and HOPPER, which is 1 for the path of that name.
//
// Tunables.
//   path                  hopper: wgmma and the TMA, for sm_90a (gemm_hopper.cuh). Rows of a and b,
//                                 and of c if the TMA writes it, must start at multiples of 16
//                                 bytes
//                         tiled:  the vendor's small instruction, anywhere (gemm_tiled.cuh)
//   tile_m, tile_n        a block's part of c
//   tile_k                how much of k it takes in one step
//   stages                steps that shared memory holds
//   warps                 those that multiply; hopper has four more, for its producer
//   cluster_m, cluster_n  hopper's blocks that share their loads
//   band_rows             an argument: rows of tiles, or of clusters, that go across c together
//   epilogue              direct:   from registers to c
//                         tma:      hopper goes through shared memory
//                         deferred: the same, while its next task is being multiplied
//   split_k               parts of the sum. Several go to a scratch of (split_k, m, n) floats, and
//                         gemm_sum adds them, in order
//
// tuning_spaces/gemm.py has the launches and the tensor maps.

#if HOPPER

#include "gemm_hopper.cuh"

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(product::kThreads, 1)
    gemm(const __grid_constant__ hopper::TensorMap a, const __grid_constant__ hopper::TensorMap b,
         const __grid_constant__ hopper::TensorMap c_map, product::Bits* c, float* parts,
         portable::Index c_pitch, int m, int n, int k, int band_rows) {
  product::on_hopper(a, b, c_map, {c, parts, c_pitch, m, n}, k, band_rows);
}

#else

#include "gemm_tiled.cuh"

extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(product::kThreads, 0)
    gemm(const product::Bits* __restrict__ a, const product::Bits* __restrict__ b,
         portable::Index a_pitch, portable::Index b_pitch, product::Bits* __restrict__ c,
         float* __restrict__ parts, portable::Index c_pitch, int m, int n, int k, int band_rows) {
  product::in_tiles(a, a_pitch, b, b_pitch, {c, parts, c_pitch, m, n}, k, band_rows);
}

#endif

// A thread for each value of c.
extern "C" __global__ void gemm_sum(product::Bits* __restrict__ c, const float* __restrict__ parts,
                                    portable::Index c_pitch, int m, int n) {
  using namespace product;
  const Index at = Index(blockIdx.x) * blockDim.x + threadIdx.x, count = Index(m) * n;
  if (at >= count) return;
  float sum = 0;
  for (int part = 0; part < kSplit; ++part) sum += parts[part * count + at];
  c[at / n * c_pitch + at % n] = matrix::rounded_pair<kBfloat>(sum, sum);
}
