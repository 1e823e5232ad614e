// A load of a value that is read once, and that the kernel does not write. It takes no room in the
// L1, of which little is left beside much shared memory. Only NVIDIA has that form.

#ifndef UNCACHED_CUH
#define UNCACHED_CUH

#include "portable.cuh"

namespace uncached {

template <typename Value>
PORTABLE_INLINE Value load(const Value& place) {
#if defined(PORTABLE_CUDA)
  Value value;
  if constexpr (sizeof(Value) == 8) {
    asm("ld.global.nc.L1::no_allocate.f64 %0, [%1];" : "=d"(value) : "l"(&place));
  } else {
    asm("ld.global.nc.L1::no_allocate.f32 %0, [%1];" : "=f"(value) : "l"(&place));
  }
  return value;
#else
  return place;
#endif
}

}  // namespace uncached

#endif  // UNCACHED_CUH
