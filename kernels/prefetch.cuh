// A hint that a value will soon be read. Unlike an early load it holds no register. Only NVIDIA has
// the instruction; elsewhere this does nothing.

#ifndef PREFETCH_CUH
#define PREFETCH_CUH

#include "portable.cuh"

namespace prefetch {

PORTABLE_INLINE void to_l2([[maybe_unused]] const void* address) {
#if defined(PORTABLE_CUDA)
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
#endif
}

}  // namespace prefetch

#endif  // PREFETCH_CUH
