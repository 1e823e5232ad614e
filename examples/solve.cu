// Solves a tridiagonal system in every column, from an export alone; then checks and times it.
//
//   autotune export --problem tridiagonal --format c -o tuned --device H100
//       --precision float64 --layout column --levels 65,80,90
//   nvcc -std=c++17 -O2 -arch=sm_90 -Ituned solve.cu tuned/*.cu -o solve
//   ./solve 327680 80

#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "tridiagonal_launch.h"

namespace {

using Field = std::vector<double>;

constexpr double kTolerance = 1e-12;
constexpr int kWarmUps = 10;
constexpr int kSamples = 33;

// The launcher's own errors are negative, and the runtime's positive.
void check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "error: %s\n", tridiagonal_explain(status));
  std::exit(2);
}

Field random_field(size_t count, double middle) {
  static unsigned long long state = 1;
  Field field(count);
  for (double& value : field) {
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    value = middle + double(state >> 11) * 0x1p-52 - 1;
  }
  return field;
}

void* allocate(size_t bytes) {
  void* memory = nullptr;
  if (bytes) check(cudaMalloc(&memory, bytes));
  return memory;
}

void* upload(const Field& field) {
  void* memory = allocate(field.size() * sizeof(double));
  check(cudaMemcpy(memory, field.data(), field.size() * sizeof(double), cudaMemcpyHostToDevice));
  return memory;
}

// Pushes everything else out of the L2 cache. The store only keeps the loads alive.
__global__ void flush(double2* values, size_t count) {
  const size_t step = size_t(gridDim.x) * blockDim.x;
  double sum = 0;
  for (size_t i = size_t(blockIdx.x) * blockDim.x + threadIdx.x; i < count; i += step) {
    const double2 pair = values[i];
    sum += pair.x + pair.y;
  }
  if (sum < 0) values[0].x = sum;
}

// As the tuner's cold timing: the median of single runs, each after reading 4 x the L2 size. The
// warm-ups let the host run ahead of the GPU, so that no sample waits for a launch.
float median_ms(const tridiagonal_call& call) {
  int device = 0;
  cudaDeviceProp properties;
  check(cudaGetDevice(&device));
  check(cudaGetDeviceProperties(&properties, device));
  const size_t count = size_t(4) * properties.l2CacheSize / sizeof(double2);
  auto* noise = static_cast<double2*>(upload(random_field(2 * count, 2)));

  std::vector<cudaEvent_t> starts(kWarmUps + kSamples), stops(starts.size());
  for (auto& event : starts) check(cudaEventCreate(&event));
  for (auto& event : stops) check(cudaEventCreate(&event));
  cudaStream_t stream;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaDeviceSynchronize());
  for (size_t i = 0; i < starts.size(); ++i) {
    flush<<<8 * properties.multiProcessorCount, 256, 0, stream>>>(noise, count);
    check(cudaEventRecord(starts[i], stream));
    check(tridiagonal_launch(&call, stream));
    check(cudaEventRecord(stops[i], stream));
  }
  check(cudaDeviceSynchronize());
  check(cudaGetLastError());

  std::vector<float> times(kSamples);
  for (int i = 0; i < kSamples; ++i) {
    check(cudaEventElapsedTime(&times[i], starts[kWarmUps + i], stops[kWarmUps + i]));
  }
  std::sort(times.begin(), times.end());
  return times[kSamples / 2];
}

}  // namespace

int main(int argc, char** argv) {
  tridiagonal_size size{};
  size.columns = argc > 1 ? std::atoll(argv[1]) : 327680;
  size.levels = argc > 2 ? std::atoll(argv[2]) : 80;
  size.rhs = 1;
  tridiagonal_call call;
  check(tridiagonal_prepare(&call, "float64", "column", size));

  // Level k of column i lies at k * stride + i. The right-hand side is made from a known solution.
  const size_t stride = call.integers.stride, count = call.bytes.a / sizeof(double);
  const Field a = random_field(count, 0), b = random_field(count, 4), c = random_field(count, 0);
  const Field solution = random_field(count, 0);
  Field d(count), x(count, NAN);
  for (size_t at = 0; at < count; ++at) {
    d[at] = b[at] * solution[at];
    if (at >= stride) d[at] += a[at] * solution[at - stride];
    if (at + stride < count) d[at] += c[at] * solution[at + stride];
  }

  call.arrays.a = upload(a);
  call.arrays.b = upload(b);
  call.arrays.c = upload(c);
  call.arrays.d = upload(d);
  call.arrays.x = upload(x);
  call.arrays.scratch = allocate(call.bytes.scratch);
  check(tridiagonal_launch(&call, nullptr));
  check(cudaMemcpy(x.data(), call.arrays.x, call.bytes.x, cudaMemcpyDeviceToHost));

  double error = 0;
  for (size_t at = 0; at < count; at += stride) {
    for (size_t i = at; i < at + size.columns; ++i) {
      error = std::max(error, std::isnan(x[i]) ? HUGE_VAL : std::fabs(x[i] - solution[i]));
    }
  }
  std::printf("match: %s\n", call.entry->match);
  std::printf("algorithm: %s\n", call.entry->config.algorithm);
  std::printf("largest_error: %.3g\n", error);
  if (error > kTolerance) return 1;
  std::printf("time_ms: %.6f\n", median_ms(call));
}
