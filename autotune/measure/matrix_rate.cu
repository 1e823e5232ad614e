// Nothing but a GPU's fastest matrix instruction, on operands that stay where they are.
// ceiling.py knows how much work makes a round.
//
// Fixed at compile time: BFLOAT, and HOPPER for sm_90a.

#include "matrix_instruction.cuh"
#if HOPPER
#include "hopper.cuh"
#endif

constexpr int kThreads = 256, kValues = (64 + 256) * 64;

// Values of either sign and of about 1 fill the operands, since zeros take less power. The sums
// only keep the work alive.
extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(kThreads, 1)
    matrix_rate(float* kept, int rounds) {
  alignas(1024) __shared__ matrix::Bits values[kValues];
  for (unsigned i = threadIdx.x; i < kValues; i += kThreads) {
    values[i] = matrix::rounded<BFLOAT>(int(i * i * 0x9e3779b9u) * 0x1p-30f);
  }
#if HOPPER
  hopper::publish_writes();
#endif
  __syncthreads();
  float total = 0;

#if HOPPER
  const auto a = hopper::operand(hopper::shared_address(values));
  const auto b = hopper::operand(hopper::shared_address(values + 64 * 64));
  float sums[128];
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
    hopper::begin_products();
#pragma unroll
    for (int i = 0; i < 8; i += 2) hopper::multiply<BFLOAT>(sums, a + i, b + i, round + i > 0);
    hopper::commit_products();
    hopper::await_products<1>();
  }
  hopper::await_products<0>();
  hopper::pin(sums);
  for (const float sum : sums) total += sum;
#else
  const int lane = threadIdx.x % portable::kWarpSize;
  matrix::Operand operands[8];
  for (int i = 0; i < 8; ++i) operands[i] = matrix::load(values + i * 256, 16, lane);
  matrix::Sums sums[16] = {};
#pragma unroll 1
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      matrix::multiply<BFLOAT>(sums[i], operands[i % 4], operands[4 + i / 4], lane);
    }
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) total += sums[i].values[0] + sums[i].values[matrix::kEach - 1];
#endif
  kept[blockIdx.x * kThreads + threadIdx.x] = total;
}
