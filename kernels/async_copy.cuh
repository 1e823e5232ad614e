// Copies from global to shared memory that hold no register while they are in flight. NVIDIA has
// them from sm_80 on; elsewhere they are plain copies.

#ifndef ASYNC_COPY_CUH
#define ASYNC_COPY_CUH

#include "portable.cuh"

namespace async_copy {

#if defined(PORTABLE_CUDA) && __CUDA_ARCH__ >= 800

template <typename T>
PORTABLE_INLINE void start(T* shared, const T* global) {
  const unsigned to = __cvta_generic_to_shared(shared);
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to),
               "l"(__cvta_generic_to_global(global)), "n"(sizeof(T))
               : "memory");
}

// For this thread's copies. Other threads see them after a barrier.
PORTABLE_INLINE void wait() { asm volatile("cp.async.wait_all;" ::: "memory"); }

#else

template <typename T>
PORTABLE_INLINE void start(T* shared, const T* global) {
  *shared = *global;
}

PORTABLE_INLINE void wait() {}

#endif

}  // namespace async_copy

#endif  // ASYNC_COPY_CUH
