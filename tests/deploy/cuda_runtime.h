// As much of CUDA's and HIP's runtimes as an exported launcher and the examples use, on the CPU
// emulator. The environment describes the device: FAKE_NAME, and FAKE_ARCH such as sm_75 or gfx90a.

#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef PORTABLE_CPU_WARP_SIZE
#include "emulator.h"
#else
#define __global__
struct dim3 {
  unsigned x, y, z;
};
struct double2 {
  double x, y;
};
[[maybe_unused]] static dim3 threadIdx, blockIdx, blockDim, gridDim;
#endif

typedef int cudaError_t, cudaEvent_t;
typedef struct Stream* cudaStream_t;
enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaStreamNonBlocking };
enum { cudaFuncAttributeMaxDynamicSharedMemorySize };
struct cudaFuncAttributes {
  int maxDynamicSharedSizeBytes;
};
struct cudaDeviceProp {
  char name[256], gcnArchName[256];
  int major, minor, l2CacheSize, multiProcessorCount;
};

#define FAKE extern "C" __attribute__((used)) inline

inline int shared_limit = 48 << 10;

FAKE int cudaGetDevice(int* device) { return *device = 0; }
FAKE int cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  snprintf(properties->name, 256, "%s", getenv("FAKE_NAME"));
  snprintf(properties->gcnArchName, 256, "%s:sramecc+:xnack-", getenv("FAKE_ARCH"));
  const int number = atoi(getenv("FAKE_ARCH") + 3);
  properties->major = number / 10;
  properties->minor = number % 10;
  properties->l2CacheSize = 1024;
  properties->multiProcessorCount = 1;
  return 0;
}
FAKE int cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  attributes->maxDynamicSharedSizeBytes = shared_limit;
  return 0;
}
FAKE int cudaFuncSetAttribute(const void*, int, int bytes) {
  return bytes > 64 << 10 ? 1 : (shared_limit = bytes, 0);  // The emulator has no more.
}
FAKE const char* cudaGetErrorString(int) { return "the runtime's own words"; }
FAKE int cudaGetLastError() { return 0; }
FAKE int cudaDeviceSynchronize() { return 0; }
FAKE int cudaMalloc(void** memory, size_t bytes) { return posix_memalign(memory, 256, bytes); }
FAKE int cudaMallocManaged(void** memory, size_t bytes, int) { return cudaMalloc(memory, bytes); }
FAKE int cudaMemcpy(void* to, const void* from, size_t n, int) { return !memcpy(to, from, n); }
FAKE int cudaStreamCreateWithFlags(cudaStream_t* stream, int) { return *stream = nullptr, 0; }
FAKE int cudaEventCreate(cudaEvent_t*) { return 0; }
FAKE int cudaEventRecord(cudaEvent_t, cudaStream_t) { return 0; }
FAKE int cudaEventElapsedTime(float* time_ms, cudaEvent_t, cudaEvent_t) { return *time_ms = 1, 0; }

#ifdef PORTABLE_CPU_WARP_SIZE
FAKE int cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                          unsigned shared_bytes, cudaStream_t) {
#ifndef __HIP__
  if (shared_bytes > unsigned(shared_limit)) return 1;
#endif
  const unsigned shape[] = {grid.x, grid.y, grid.z, block.x, block.y, block.z, shared_bytes};
  return static_cast<const autotune_emulator::Export*>(kernel)->launch(shape, arguments);
}
#endif

#define hipDeviceProp_t cudaDeviceProp
#define hipError_t cudaError_t
#define hipFuncAttributes cudaFuncAttributes
#define hipFuncGetAttributes cudaFuncGetAttributes
#define hipGetDevice cudaGetDevice
#define hipGetDeviceProperties cudaGetDeviceProperties
#define hipGetErrorString cudaGetErrorString
#define hipLaunchKernel cudaLaunchKernel
#define hipStream_t cudaStream_t
