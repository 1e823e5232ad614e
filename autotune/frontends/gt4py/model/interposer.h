// Shows a program's allocations and launches to the recorder, and times the launches.

enum { kAutotuneAllocated, kAutotuneBefore, kAutotuneAfter };
typedef void (*AutotuneHook)(int event, void* data, const long long* numbers, float time_ms);
static AutotuneHook autotune_hook;

DACE_EXPORTED void autotune_attach(AutotuneHook hook) { autotune_hook = hook; }

DACE_EXPORTED int autotune_read(void* to, const void* from, size_t bytes) {
  return cudaMemcpy(to, from, bytes, cudaMemcpyDeviceToHost);
}

DACE_EXPORTED void autotune_name(char* name) {
  int device = 0;
  cudaDeviceProp properties;
  if (cudaGetDevice(&device) || cudaGetDeviceProperties(&properties, device)) return;
  snprintf(name, 256, "%s", properties.name);
}

DACE_EXPORTED void autotune_allocated(void* memory, long long bytes) {
  if (autotune_hook) autotune_hook(kAutotuneAllocated, memory, &bytes, 0);
}

static gpuError_t autotune_launch(int number, long long x, long long y, long long z,
                                  const void* kernel, dim3 grid, dim3 block, void** arguments,
                                  size_t shared_bytes, gpuStream_t stream) {
  const long long numbers[] = {number, x, y, z, grid.x, grid.y, grid.z};
  static cudaEvent_t start, stop;
  static gpuError_t made = cudaEventCreate(&start) ? cudaGetLastError() : cudaEventCreate(&stop);
  cudaFuncAttributes attributes;  // Asking for them loads the kernel, which must not be timed.
  gpuError_t error = made ? made : cudaFuncGetAttributes(&attributes, kernel);
  if (error || (error = cudaDeviceSynchronize())) return error;
  if (autotune_hook) autotune_hook(kAutotuneBefore, arguments, numbers, 0);

  float time_ms = 0;
  (void)((error = cudaEventRecord(start, stream)) ||
         (error = cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream)) ||
         (error = cudaEventRecord(stop, stream)) || (error = cudaDeviceSynchronize()) ||
         (error = cudaEventElapsedTime(&time_ms, start, stop)));
  if (!error && autotune_hook) autotune_hook(kAutotuneAfter, arguments, numbers, time_ms);
  return error;
}
