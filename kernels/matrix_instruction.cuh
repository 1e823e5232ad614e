// Each vendor's small matrix instruction behind one interface: a warp multiplies two squares of
// 16 x 16 values of 16 bits, and adds in float. It stands beside portable.cuh, and not in it, so
// that a change here leaves other kernels' sweeps alone.
//
//   NVIDIA from sm_80   two of mma.sync.m16n8k16
//   gfx90a, gfx94x      one of v_mfma_f32_16x16x16
//   anything else       shuffles, on NVIDIA's layout of registers with 32 lanes and AMD's with 64.
//                       So the CPU device checks both layouts.

#ifndef MATRIX_INSTRUCTION_CUH
#define MATRIX_INSTRUCTION_CUH

#include "portable.cuh"

#if defined(PORTABLE_CUDA) && __CUDA_ARCH__ >= 800
#define MATRIX_MMA 1
#elif defined(__gfx90a__) || defined(__gfx940__) || defined(__gfx941__) || defined(__gfx942__) || \
    defined(__gfx950__)
#define MATRIX_MFMA 1
#endif

namespace matrix {

// A value's bits. The template argument Bfloat says whether they are bfloat16 or float16.
using Bits = unsigned short;

constexpr int kSide = 16;
constexpr int kEach = kSide * kSide / portable::kWarpSize;  // values of a square in one lane
constexpr bool kWide = portable::kWarpSize == 64;

template <bool Bfloat>
PORTABLE_INLINE float widened(Bits bits) {
  if constexpr (Bfloat) return __uint_as_float(unsigned(bits) << 16);
  const unsigned shifted = (bits & 0x8000u) << 16 | (bits & 0x7fffu) << 13;
  const bool finite = (bits & 0x7c00) != 0x7c00;
  return finite ? __uint_as_float(shifted) * 0x1p112f : __uint_as_float(shifted | 0x7f800000u);
}

// To the nearest, and to the even one of two.
template <bool Bfloat>
PORTABLE_INLINE Bits rounded(float value) {
  const unsigned bits = __float_as_uint(value), sign = bits >> 16 & 0x8000, size = bits << 1 >> 1;
  if (size > 0x7f800000) return 0x7fff;
  if constexpr (Bfloat) return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  // Adding a half leaves a subnormal's bits, rounded, at the end of the sum's.
  if (size < 0x38800000) return sign | (__float_as_uint(__uint_as_float(size) + 0.5f) & 0x7ff);
  return sign | min((size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13, 0x7c00u);
}

// Both in one word, the first in its low half.
template <bool Bfloat>
PORTABLE_INLINE unsigned rounded_pair(float first, float second) {
#if defined(MATRIX_MMA)
  unsigned pair;
  if constexpr (Bfloat) {
    asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(pair) : "f"(first), "f"(second));
  }
  return pair;
#else
  return rounded<Bfloat>(first) | unsigned(rounded<Bfloat>(second)) << 16;
#endif
}

struct Place {
  int row, column;
};

// Where value i of a lane lies in an operand, whose columns are what is summed over.
PORTABLE_INLINE Place in_operand(int lane, int i) {
  if constexpr (kWide) return {lane % 16, lane / 16 * 4 + i};
  return {lane / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane % 4 * 2 + i % 2};
}

// The same for the sums of a b^T, whose rows are a's and whose columns are b's rows.
PORTABLE_INLINE Place in_sums(int lane, int i) {
  if constexpr (kWide) return {lane / 16 * 4 + i, lane % 16};
  return in_operand(lane, i);
}

struct Operand {
  unsigned pairs[kEach / 2];
};
struct Sums {
  float values[kEach];
};

// From shared memory, where each row starts at a multiple of 16 bytes.
PORTABLE_INLINE Operand load(const Bits* square, int pitch, int lane) {
  Operand operand;
#if defined(MATRIX_MMA)
  const unsigned from = __cvta_generic_to_shared(square + lane % 16 * pitch + lane / 16 * 8);
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(operand.pairs[0]), "=r"(operand.pairs[1]), "=r"(operand.pairs[2]),
                 "=r"(operand.pairs[3])
               : "r"(from)
               : "memory");
#else
#pragma unroll
  for (int i = 0; i < kEach; i += 2) {
    const Place at = in_operand(lane, i);
    const auto pair =
        *reinterpret_cast<const portable::Vector<Bits, 2>*>(square + at.row * pitch + at.column);
    operand.pairs[i / 2] = pair.item[0] | unsigned(pair.item[1]) << 16;
  }
#endif
  return operand;
}

// sums += a b^T. Every lane of the warp must call it.
#if defined(MATRIX_MMA)

#define MATRIX_HALF_SQUARE(type)                                                                \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                                    \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                    \
      : "+f"(own[0]), "+f"(own[1]), "+f"(own[2]), "+f"(own[3])                                  \
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "r"(b.pairs[half]), \
        "r"(b.pairs[half + 2]))

template <bool Bfloat>
PORTABLE_INLINE void multiply(Sums& sums, const Operand& a, const Operand& b, int) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    float* const own = sums.values + 4 * half;
    if constexpr (Bfloat) {
      MATRIX_HALF_SQUARE("bf16");
    } else {
      MATRIX_HALF_SQUARE("f16");
    }
  }
}

#elif defined(MATRIX_MFMA)

template <typename Value>
using Four = Value __attribute__((ext_vector_type(4)));

template <bool Bfloat>
PORTABLE_INLINE void multiply(Sums& sums, const Operand& a, const Operand& b, int) {
  Four<float> own = __builtin_bit_cast(Four<float>, sums);
  if constexpr (Bfloat) {
    own = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(
        __builtin_bit_cast(Four<short>, a), __builtin_bit_cast(Four<short>, b), own, 0, 0, 0);
  } else {
    own = __builtin_amdgcn_mfma_f32_16x16x16f16(
        __builtin_bit_cast(Four<_Float16>, a), __builtin_bit_cast(Four<_Float16>, b), own, 0, 0, 0);
  }
  sums = __builtin_bit_cast(Sums, own);
}

#else

// Columns 2 * pair and the next of a row, from the lane that holds them.
PORTABLE_INLINE unsigned fetched(const Operand& operand, int row, int pair, bool lower_half) {
  if constexpr (kWide) return portable::shuffle(operand.pairs[pair % 2], pair / 2 * 16 + row);
  return portable::shuffle(operand.pairs[pair / 4 * 2 + lower_half], row % 8 * 4 + pair % 4);
}

template <bool Bfloat>
PORTABLE_INLINE void multiply(Sums& sums, const Operand& a, const Operand& b, int lane) {
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const Place at = in_sums(lane, i), in_lane_0 = in_sums(0, i);
#pragma unroll 1
    for (int pair = 0; pair < kSide / 2; ++pair) {
      const unsigned x = fetched(a, at.row, pair, in_lane_0.row >= 8);
      const unsigned y = fetched(b, at.column, pair, in_lane_0.column >= 8);
      sums.values[i] += widened<Bfloat>(x) * widened<Bfloat>(y);
      sums.values[i] += widened<Bfloat>(x >> 16) * widened<Bfloat>(y >> 16);
    }
  }
}

#endif

}  // namespace matrix

#endif  // MATRIX_INSTRUCTION_CUH
