// Solves the same columns as 100 ranks would hold them, from one export, and compares their bits.
// Each has its own number of columns, pitch and range, and every third has blocks or elements.
//
//   ranks LAYOUT LEVELS MOST_COLUMNS

#ifdef __HIP__
#include <hip/hip_runtime.h>
#define cudaMalloc hipMalloc
#define cudaMemcpy hipMemcpy
#define cudaMemcpyHostToDevice hipMemcpyHostToDevice
#define cudaMemcpyDeviceToHost hipMemcpyDeviceToHost
#else
#include <cuda_runtime.h>
#endif

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <set>
#include <vector>

#include "tridiagonal_launch.h"

void check(int status) {
  if (status) std::puts(tridiagonal_explain(status)), std::exit(1);
}

double value(int field, long column, int level) {
  return ((column * 7919 + level * 104729 + field * 31) % 1009) / 1009.0 + 3 * (field == 1);
}

int main(int, char** argv) {
  const char* layout = argv[1];
  const bool level_fastest = !std::strcmp(layout, "level");
  const long levels = std::atol(argv[2]), most = std::atol(argv[3]);
  void* device[6];
  for (void*& array : device) check(cudaMalloc(&array, 8 * 20 * (most + 60) * levels));

  std::mt19937 random(0);
  std::set<const void*> entries;
  std::vector<double> whole(most * levels);
  for (int rank = 0; rank <= 100; ++rank) {
    const long columns = rank ? std::pow(most, random() / 0x1p32) : most;
    const long first = random() % (most - columns + 1), start = rank % 3;
    tridiagonal_size size = {columns, levels, 1};
    size.skip_first = rank ? random() % columns / 2 : 0;
    size.skip_last = rank ? random() % columns / 2 : 0;
    size.nproma = rank % 3 == 1 ? 1 + random() % 40 : 0;
    tridiagonal_call call;
    check(tridiagonal_prepare(&call, "float64", layout, size));
    entries.insert(call.entry);
    const long width = size.nproma ? size.nproma : columns;
    if (call.integers.stride != (level_fastest ? levels : width)) return 2;
    const long stride = call.integers.stride += rank % 2 * (random() % 17);
    const auto at = [&](long i, int k) {
      return level_fastest ? i * stride + k : (i / width * levels + k) * stride + i % width;
    };

    std::vector<double> host(at(columns - 1, levels - 1) + 1, NAN);
    check(cudaMemcpy(static_cast<double*>(device[4]) + start, host.data(), 8 * host.size(),
                     cudaMemcpyHostToDevice));
    const void** arrays[] = {&call.arrays.a, &call.arrays.b, &call.arrays.c, &call.arrays.d};
    for (int field = 0; field < 4; ++field) {
      for (long i = 0; i < columns; ++i) {
        for (int k = 0; k < levels; ++k) host[at(i, k)] = value(field, first + i, k);
      }
      double* place = static_cast<double*>(device[field]) + start;
      check(cudaMemcpy(place, host.data(), 8 * host.size(), cudaMemcpyHostToDevice));
      *arrays[field] = place;
    }
    call.arrays.x = static_cast<double*>(device[4]) + start;
    call.arrays.scratch = device[5];
    check(tridiagonal_launch(&call, nullptr));
    check(cudaMemcpy(host.data(), call.arrays.x, 8 * host.size(), cudaMemcpyDeviceToHost));

    for (long i = 0; i < columns; ++i) {
      const bool inside = i >= size.skip_first && i < columns - size.skip_last;
      for (int k = 0; k < levels; ++k) {
        const long column = first + i;
        double rest = value(1, column, k) * host[at(i, k)] - value(3, column, k);
        if (k > 0) rest += value(0, column, k) * host[at(i, k - 1)];
        if (k < levels - 1) rest += value(2, column, k) * host[at(i, k + 1)];
        if (!rank) whole[column * levels + k] = host[at(i, k)];
        const bool same = std::fabs(rest) < 1e-14 && whole[column * levels + k] == host[at(i, k)];
        if (inside ? !same : !std::isnan(host[at(i, k)])) {
          return std::printf("rank %d differs in column %ld\n", rank, column), 3;
        }
      }
    }
  }
  std::printf("the same bits from %zu entries\n", entries.size());
}
