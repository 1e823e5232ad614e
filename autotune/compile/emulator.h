// CUDA's execution model on one CPU thread: blocks run one after another, and each GPU thread is a
// fiber that yields at barriers and shuffles. PORTABLE_CPU_WARP_SIZE is 32 or 64.
//
// A warp runs as far as it can before the next one starts, and odd blocks run in reverse order, so
// that a missing barrier usually gives a wrong answer here too.

#pragma once

#include <stddef.h>
#include <stdio.h>

// C's header alone: libstdc++'s wrapper would double the time to compile a kernel.
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>
#undef _GLIBCXX_INCLUDE_NEXT_C_HEADERS

#include "fibers.h"
#include "intrinsics.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __shared__ thread_local
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))

struct dim3 {
  unsigned x, y, z;
};
static dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = PORTABLE_CPU_WARP_SIZE;

namespace autotune_emulator {

// The CPU device reads these numbers.
enum Status { kSuccess = 0, kDivergentBarrier = 1, kSharedOverrun = 2 };
constexpr int kSharedBytes = 64 << 10, kSharedGuardBytes = 4 << 10;

enum class State { fresh, ready, at_whole_warp, at_some_lanes, at_block, done };

struct Thread {
  State state;
  dim3 index;
  char* stack;
  void* resume;
  unsigned long long mailbox;
};

alignas(128) static unsigned char shared_with_guards[kSharedBytes + 2 * kSharedGuardBytes];
constexpr unsigned char* shared = shared_with_guards + kSharedGuardBytes;

static Thread threads[kMaxThreads];
static Stacks stacks;
static int current;
static void* scheduler;
static void (*body)(void**);
static void** arguments;

inline void yield(State state) {
  threads[current].state = state;
  autotune_switch_stack(&threads[current].resume, scheduler);
}

inline void enter() {
  body(arguments);
  yield(State::done);
}

inline void step(int number) {
  Thread& thread = threads[number];
  if (thread.state == State::fresh) {
    thread.stack = stacks.take();
    thread.resume = Stacks::prepare(thread.stack, number, enter);
  } else if (thread.state != State::ready) {
    return;
  }
  current = number;
  threadIdx = thread.index;
  autotune_switch_stack(&scheduler, thread.resume);
  if (thread.state == State::done) stacks.give_back(thread.stack);
}

inline int count(int first, int end, State state) {
  int found = 0;
  for (int i = first; i < end; ++i) found += threads[i].state == state;
  return found;
}

inline int release(int first, int end, State state) {
  const int waiting = count(first, end, state);
  for (int i = first; waiting && i < end; ++i) {
    if (threads[i].state == state) threads[i].state = State::ready;
  }
  return waiting;
}

// Runs a warp until each lane is done or at the block's barrier. False if its lanes are stuck.
inline bool run_warp(int first, int end, bool reversed) {
  while (true) {
    for (int i = first; i < end; ++i) step(reversed ? first + end - 1 - i : i);
    if (release(first, end, State::at_some_lanes)) continue;
    if (!release(first, end, State::at_whole_warp)) return true;
    if (count(first, end, State::at_block)) return false;
  }
}

inline bool run_block(int size, bool reversed) {
  for (int i = 0; i < size; ++i) threads[i].state = State::fresh;
  const int warps = (size + warpSize - 1) / warpSize;
  do {
    for (int w = 0; w < warps; ++w) {
      const int first = (reversed ? warps - 1 - w : w) * warpSize;
      const int end = first + warpSize < size ? first + warpSize : size;
      if (!run_warp(first, end, reversed)) return false;
    }
  } while (release(0, size, State::at_block));
  return true;
}

// `shape` is the grid, the block and the bytes of dynamic shared memory.
inline Status run_grid(const unsigned* shape) {
  gridDim = {shape[0], shape[1], shape[2]};
  blockDim = {shape[3], shape[4], shape[5]};
  const unsigned size = blockDim.x * blockDim.y * blockDim.z, shared_bytes = shape[6];
  for (unsigned i = 0; i < size; ++i) {
    threads[i].index = {i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y};
  }
  __builtin_memset(shared_with_guards, 0xff, sizeof shared_with_guards);
  bool reversed = false;
  for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z) {
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y) {
      for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x, reversed = !reversed) {
        __builtin_memset(shared, 0xff, shared_bytes);  // NaN, for a read before any write
        if (!run_block(size, reversed)) return kDivergentBarrier;
      }
    }
  }
  __builtin_memset(shared, 0xff, shared_bytes);
  const size_t rest = sizeof shared_with_guards - 1;
  const bool intact = !__builtin_memcmp(shared_with_guards, shared_with_guards + 1, rest);
  return intact ? kSuccess : kSharedOverrun;
}

template <auto Kernel>
struct Entry;

template <typename... Parameters, void (*Kernel)(Parameters...)>
struct Entry<Kernel> {
  static constexpr int parameter_bytes[] = {sizeof(Parameters)..., 0};

  // Braces, unlike a call, evaluate from left to right.
  Entry(Parameters... values) { Kernel(values...); }
  static void call([[maybe_unused]] void** next) { Entry{*static_cast<Parameters*>(*next++)...}; }

  static int launch(const unsigned* shape, void** values) {
    body = call;
    arguments = values;
    return run_grid(shape);
  }
};

struct Export {
  int (*launch)(const unsigned*, void**);
  const int* parameter_bytes;
};

template <auto Kernel>
constexpr Export exported{Entry<Kernel>::launch, Entry<Kernel>::parameter_bytes};

inline int lane() { return current % warpSize; }

inline void sync_lanes(unsigned mask) {
  yield(mask == ~0u ? State::at_whole_warp : State::at_some_lanes);
}

template <typename T>
T from_lane(unsigned mask, T value, int source) {
  static_assert(sizeof(T) <= sizeof(Thread::mailbox), "a shuffle moves at most 8 bytes");
  __builtin_memcpy(&threads[current].mailbox, &value, sizeof value);
  sync_lanes(mask);
  __builtin_memcpy(&value, &threads[current - lane() + source].mailbox, sizeof value);
  sync_lanes(mask);
  return value;
}

}  // namespace autotune_emulator

#define AUTOTUNE_EXPORT(symbol, ...)                                                         \
  extern "C" __attribute__((visibility("default"))) const autotune_emulator::Export symbol = \
      autotune_emulator::exported<&__VA_ARGS__>;

inline void __syncthreads() { autotune_emulator::yield(autotune_emulator::State::at_block); }
inline void __syncwarp(unsigned mask = ~0u) { autotune_emulator::sync_lanes(mask); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}

template <typename T>
T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  const int lane = autotune_emulator::lane();
  return autotune_emulator::from_lane(mask, value, lane / width * width + (source & (width - 1)));
}
template <typename T>
T __shfl_up_sync(unsigned mask, T value, int distance, int width = warpSize) {
  const int lane = autotune_emulator::lane();
  const bool inside = lane % width >= distance;
  return autotune_emulator::from_lane(mask, value, inside ? lane - distance : lane);
}
template <typename T>
T __shfl_down_sync(unsigned mask, T value, int distance, int width = warpSize) {
  const int lane = autotune_emulator::lane();
  const bool inside = lane % width + distance < width;
  return autotune_emulator::from_lane(mask, value, inside ? lane + distance : lane);
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  const int lane = autotune_emulator::lane();
  const bool inside = (lane ^ bits) / width <= lane / width;
  return autotune_emulator::from_lane(mask, value, inside ? lane ^ bits : lane);
}

template <typename T>
T __ldg(const T* address) {
  return *address;
}
template <typename A, typename B>
constexpr auto min(A a, B b) {
  return b < a ? b : a;
}
template <typename A, typename B>
constexpr auto max(A a, B b) {
  return a < b ? b : a;
}
template <typename T>
constexpr T abs(T value) {
  return value < 0 ? -value : value;
}
inline float rsqrtf(float value) { return 1 / sqrtf(value); }
inline double rsqrt(double value) { return 1 / sqrt(value); }

// Fibers are never pre-empted, so plain updates are atomic.
#define AUTOTUNE_ATOMIC(name, update) \
  template <typename T, typename U>   \
  T name(T* address, U operand) {     \
    const T old = *address;           \
    const T value = operand;          \
    *address = update;                \
    return old;                       \
  }
AUTOTUNE_ATOMIC(atomicAdd, old + value)
AUTOTUNE_ATOMIC(atomicSub, old - value)
AUTOTUNE_ATOMIC(atomicMin, min(old, value))
AUTOTUNE_ATOMIC(atomicMax, max(old, value))
AUTOTUNE_ATOMIC(atomicOr, old | value)
AUTOTUNE_ATOMIC(atomicAnd, (old & value))
AUTOTUNE_ATOMIC(atomicXor, old ^ value)
AUTOTUNE_ATOMIC(atomicExch, value)

template <typename T, typename U, typename V>
T atomicCAS(T* address, U expected, V value) {
  const T old = *address;
  if (old == T(expected)) *address = value;
  return old;
}

#define AUTOTUNE_VECTORS(name, T)                            \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };         \
  struct alignas(16) name##4 { T x, y, z, w; };              \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
AUTOTUNE_VECTORS(int, int)
AUTOTUNE_VECTORS(uint, unsigned)
AUTOTUNE_VECTORS(float, float)
AUTOTUNE_VECTORS(double, double)
