// What DaCe's generated files need to be built for the CPU emulator, as one translation unit.

#pragma once

#include <chrono>
#include <cstdint>

#include "../../../../deploy/cuda_runtime.h"
#include "dace.cuh"

#define DACE_EXPORTED extern "C"
#define DACE_GPU_CHECK(status) \
  if (status) abort()
#define DACE_KERNEL_LAUNCH_CHECK(status, ...) DACE_GPU_CHECK(status)
#define gpuGetErrorString cudaGetErrorString

using gpuError_t = cudaError_t;
using gpuStream_t = cudaStream_t;
constexpr int cudaSuccess = 0, cudaEventDisableTiming = 0, cudaMemcpyDeviceToDevice = 0;
constexpr cudaStream_t cudaStreamDefault = nullptr;

namespace dace::cuda {
struct Context {
  Context(int, int) {}
  gpuStream_t streams[1], internal_streams[1];
  cudaEvent_t events[1];
  gpuError_t lasterror = 0;
};
}  // namespace dace::cuda

inline int cudaGetDeviceCount(int* count) { return !(*count = 1); }
inline int cudaMallocAsync(void** memory, size_t bytes, void*) { return cudaMalloc(memory, bytes); }
inline int cudaFree(void* memory, void* = nullptr) { return free(memory), 0; }
inline int cudaMemcpyAsync(void* to, const void* from, size_t n, int, void*) {
  return cudaMemcpy(to, from, n, 0);
}
#define cudaFreeAsync cudaFree
#define cudaSetDevice(...) 0
#define cudaEventCreateWithFlags(...) 0
#define cudaEventDestroy(...) 0
#define cudaStreamDestroy(...) 0
#define cudaStreamSynchronize(...) 0
#define cudaDeviceGetDefaultMemPool(...) 0
#define cudaMemPoolSetAttribute(...) 0
using cudaMemPool_t = int;
