// Multiplies whole numbers with an exported gemm, at the m, n, k and padding that are given, and
// checks every value. It prints the path that was taken.

#include <cuda_runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <vector>

#include "gemm_launch.h"

// Numbers of at most eight bits are exact in bfloat16.
static unsigned short bits_of(float value) {
  unsigned bits;
  memcpy(&bits, &value, 4);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static int value_at(int row, int column, int prime) {
  return (row * prime + column * column) % 7 - 3;
}

static void* on_device(int rows, int columns, int pitch, int prime) {
  std::vector<unsigned short> values(size_t(rows) * pitch, 0x7fff);
  for (int i = 0; i < rows; ++i) {
    for (int j = 0; j < columns; ++j)
      values[size_t(i) * pitch + j] = bits_of(value_at(i, j, prime));
  }
  void* memory;
  cudaMalloc(&memory, 2 * values.size());
  cudaMemcpy(memory, values.data(), 2 * values.size(), cudaMemcpyHostToDevice);
  return memory;
}

int main(int, char** words) {
  const int m = atoi(words[1]), n = atoi(words[2]), k = atoi(words[3]), more = atoi(words[4]);
  gemm_call call;
  int status = gemm_prepare(&call, "bfloat16", "", {m, n, k, 0, -1});
  if (status) return puts(gemm_explain(status)), 1;
  call.arrays.a = on_device(m, k, call.integers.a_pitch += more, 3);
  call.arrays.b = on_device(n, k, call.integers.b_pitch += 2 * more, 5);
  call.arrays.c = on_device(m, 0, call.integers.c_pitch += more, 0);
  if (call.bytes.parts) call.arrays.parts = on_device(1, 0, call.bytes.parts / 2, 0);
  if ((status = gemm_launch(&call, nullptr))) return puts(gemm_explain(status)), 1;

  std::vector<unsigned short> c(size_t(m) * (n + more));
  cudaMemcpy(c.data(), call.arrays.c, 2 * c.size(), cudaMemcpyDeviceToHost);
  int sums[7][7] = {};
  for (int i = 0; i < 49 * k; ++i) {
    sums[i % 7][i / 7 % 7] += value_at(i % 7, i / 49, 3) * value_at(i / 7 % 7, i / 49, 5);
  }
  for (size_t at = 0; at < c.size(); ++at) {
    const int i = at / (n + more), j = at % (n + more);
    if (c[at] != (j < n ? bits_of(sums[i % 7][j % 7]) : 0x7fff))
      return printf("c[%d, %d] is wrong\n", i, j), 1;
  }
  printf("right, by %s\n", call.entry->config.path);
}
