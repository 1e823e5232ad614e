// The only file that knows a vendor. A kernel that includes it compiles under nvcc, NVRTC, hipcc,
// hiprtc and the tuner's CPU emulator, as C++17 and with no standard header.
//
// Every stored sweep of a kernel that includes this file goes stale when it changes.

#ifndef PORTABLE_CUH
#define PORTABLE_CUH

#if defined(PORTABLE_CPU_WARP_SIZE)
#define PORTABLE_CPU 1
#elif defined(__HIP__) || defined(__HIPCC_RTC__)
#define PORTABLE_HIP 1
#else
#define PORTABLE_CUDA 1
#endif

#if defined(PORTABLE_HIP) && !defined(__HIPCC_RTC__)
#include <hip/hip_runtime.h>
#endif

#define PORTABLE_INLINE __device__ __forceinline__

// At most `threads` a block, with registers capped so that `blocks` fit a multiprocessor (0: no
// cap). HIP's second argument counts waves for each of a compute unit's four SIMDs instead.
#if defined(PORTABLE_HIP)
#define PORTABLE_LAUNCH_BOUNDS(threads, blocks) \
  __launch_bounds__(threads, portable::waves_per_simd(threads, blocks))
#else
#define PORTABLE_LAUNCH_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
#endif

namespace portable {

// A grid of a million columns has more values in a few fields than an int can count.
using Index = long long;

#if defined(PORTABLE_CPU)
constexpr int kWarpSize = PORTABLE_CPU_WARP_SIZE;
#elif defined(PORTABLE_HIP) && (defined(__GFX8__) || defined(__GFX9__))
constexpr int kWarpSize = 64;
#else
constexpr int kWarpSize = 32;
#endif

__host__ __device__ constexpr int ceil_div(int count, int group) {
  return (count + group - 1) / group;
}

__host__ __device__ constexpr int waves_per_simd(int threads, int blocks) {
  const int waves = ceil_div(blocks * ceil_div(threads, kWarpSize), 4);
  return waves < 1 ? 1 : waves > 8 ? 8 : waves;
}

// `Width` values that move in one access. Their address must be a multiple of their size.
template <typename T, int Width>
struct alignas(sizeof(T) * Width) Vector {
  T item[Width];
};

// The block's dynamic shared memory, aligned for any Vector of up to 16 bytes.
template <typename T>
PORTABLE_INLINE T* dynamic_shared() {
  extern __shared__ Vector<unsigned char, 16> portable_shared_memory[];
  return reinterpret_cast<T*>(portable_shared_memory);
}

// Every thread of a warp must reach the warp functions below. `width` is a power of two that
// splits the warp into groups; a thread whose source lies outside its group gets its own value.
#if defined(PORTABLE_HIP)

PORTABLE_INLINE void sync_warp() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}
template <typename T>
PORTABLE_INLINE T shuffle(T value, int lane, int width = kWarpSize) {
  return __shfl(value, lane, width);
}
template <typename T>
PORTABLE_INLINE T shuffle_up(T value, int distance, int width = kWarpSize) {
  return __shfl_up(value, distance, width);
}
template <typename T>
PORTABLE_INLINE T shuffle_down(T value, int distance, int width = kWarpSize) {
  return __shfl_down(value, distance, width);
}
template <typename T>
PORTABLE_INLINE T shuffle_xor(T value, int mask, int width = kWarpSize) {
  return __shfl_xor(value, mask, width);
}

#else

constexpr unsigned kAllLanes = ~0u;

PORTABLE_INLINE void sync_warp() { __syncwarp(kAllLanes); }
template <typename T>
PORTABLE_INLINE T shuffle(T value, int lane, int width = kWarpSize) {
  return __shfl_sync(kAllLanes, value, lane, width);
}
template <typename T>
PORTABLE_INLINE T shuffle_up(T value, int distance, int width = kWarpSize) {
  return __shfl_up_sync(kAllLanes, value, distance, width);
}
template <typename T>
PORTABLE_INLINE T shuffle_down(T value, int distance, int width = kWarpSize) {
  return __shfl_down_sync(kAllLanes, value, distance, width);
}
template <typename T>
PORTABLE_INLINE T shuffle_xor(T value, int mask, int width = kWarpSize) {
  return __shfl_xor_sync(kAllLanes, value, mask, width);
}

#endif

// About twenty bits of 1 / x from the hardware's table.
#if defined(PORTABLE_CUDA)

PORTABLE_INLINE float rough_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
PORTABLE_INLINE double rough_reciprocal(double x) {
  asm("rcp.approx.ftz.f64 %0, %0;" : "+d"(x));
  return x;
}

#elif defined(PORTABLE_HIP)

PORTABLE_INLINE float rough_reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
PORTABLE_INLINE double rough_reciprocal(double x) { return __builtin_amdgcn_rcp(x); }

#else

// As rough as a GPU's, so that the emulator notices a missing refinement.
template <typename T>
PORTABLE_INLINE T rough_reciprocal(T x) {
  return T(1 + 0x1p-20) / x;
}

#endif

// 1 / x to within an ulp or two. Division has a slow path that costs registers and keeps loads
// from moving across it; this has no branch. Both x and 1 / x must be normal numbers.
template <typename T>
PORTABLE_INLINE T fast_reciprocal(T x) {
  T inverse = rough_reciprocal(x);
  inverse += inverse * (T(1) - x * inverse);
  if constexpr (sizeof(T) > 4) inverse += inverse * (T(1) - x * inverse);
  return inverse;
}

// Accesses to a float or double that no thread will touch again, so that caches need not keep it.
template <typename T>
PORTABLE_INLINE T load_once(const T* address) {
#if defined(PORTABLE_CUDA)
  return __ldcs(address);
#elif defined(PORTABLE_HIP)
  return __builtin_nontemporal_load(address);
#else
  return *address;
#endif
}

template <typename T>
PORTABLE_INLINE void store_once(T* address, T value) {
#if defined(PORTABLE_CUDA)
  __stcs(address, value);
#elif defined(PORTABLE_HIP)
  __builtin_nontemporal_store(value, address);
#else
  *address = value;
#endif
}

}  // namespace portable

#endif  // PORTABLE_CUH
