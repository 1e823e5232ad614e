// C = A B^T on Hopper's tensor cores. A is (rows, 128) and B (32, 128), both float16 and row major;
// C is (rows, 32) in float32. A block of 128 threads, one warpgroup, computes 64 rows.
//
// Tunables
//   inlined  0: the wgmma sits in a function that is called, so the compiler must finish each one
//               before the next begins, and says so with C7510
//            1: the mended kernel

constexpr int kRows = 64, kWidth = 32, kDepth = 128, kThreads = 128;
constexpr int kChunks = kDepth / 8;  // 16-byte pieces of a row
constexpr int kSums = kRows * kWidth / kThreads;

#if inlined
#define LINKAGE __forceinline__
#else
#define LINKAGE __noinline__
#endif

// wgmma reads a matrix as cores of 8 rows by 16 bytes, each contiguous.
template <int Rows>
__device__ void load_cores(uint4* cores, const uint4* matrix) {
  for (int i = threadIdx.x; i < Rows * kChunks; i += kThreads) {
    const int row = i / kChunks, chunk = i % kChunks;
    cores[(row / 8 * kChunks + chunk) * 8 + row % 8] = matrix[i];
  }
}

// The address, then the distances between cores along a row and down a column, in 16 bytes.
__device__ unsigned long long descriptor(const uint4* cores) {
  const unsigned long long address = __cvta_generic_to_shared(cores) % (1 << 18) / 16;
  return address | 8ull << 16 | 8ull * kChunks << 32;
}

__device__ LINKAGE void multiply_add(float* s, unsigned long long a, unsigned long long b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n32k16.f32.f16.f16 "
      "{%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, "
      "%16, %17, 1, 1, 1, 0, 0;"
      : "+f"(s[0]), "+f"(s[1]), "+f"(s[2]), "+f"(s[3]), "+f"(s[4]), "+f"(s[5]), "+f"(s[6]),
        "+f"(s[7]), "+f"(s[8]), "+f"(s[9]), "+f"(s[10]), "+f"(s[11]), "+f"(s[12]), "+f"(s[13]),
        "+f"(s[14]), "+f"(s[15])
      : "l"(a), "l"(b));
}

// Keeps the compiler from moving a use of the sums across the instructions that guard them.
__device__ __forceinline__ void pin(float* sums) {
#pragma unroll
  for (int i = 0; i < kSums; ++i) asm volatile("" : "+f"(sums[i])::"memory");
}

extern "C" __global__ void __launch_bounds__(kThreads)
    product(const uint4* a, const uint4* b, float* c) {
  __shared__ alignas(128) uint4 a_cores[kRows * kChunks], b_cores[kWidth * kChunks];
  load_cores<kRows>(a_cores, a + size_t(blockIdx.x) * kRows * kChunks);
  load_cores<kWidth>(b_cores, b);
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();

  float sums[kSums] = {};
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int chunk = 0; chunk < kChunks; chunk += 2) {
    multiply_add(sums, descriptor(a_cores + 8 * chunk), descriptor(b_cores + 8 * chunk));
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sums);

  // A warp holds 16 rows, and each thread a pair of columns in every 8 by 8 tile of them.
  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
#pragma unroll
  for (int i = 0; i < kSums; i += 2) {
    const size_t row = size_t(blockIdx.x) * kRows + 16 * warp + lane / 4 + i / 2 % 2 * 8;
    const int column = i / 4 * 8 + lane % 4 * 2;
    *reinterpret_cast<float2*>(c + row * kWidth + column) = {sums[i], sums[i + 1]};
  }
}
