// As much of DaCe's runtime as GT4Py's kernels use, for compilers that cannot take <dace/dace.h>.
// A search compiles with this; its finalists are then built with DaCe's own headers.

#ifndef DACE_CUH
#define DACE_CUH

#include <cstdint>

#define DACE_DFI __device__ __forceinline__
#define DACE_ALIGN(bytes) __attribute__((aligned(bytes)))
#if !defined(__CUDA_ARCH__)
#define __maxnreg__(registers)
#endif

template <typename First, typename... Rest>
DACE_DFI First Min(First first, Rest... rest) {
  ((first = rest < first ? rest : first), ...);
  return first;
}
template <typename First, typename... Rest>
DACE_DFI First Max(First first, Rest... rest) {
  ((first = rest > first ? rest : first), ...);
  return first;
}
template <typename T>
DACE_DFI T Abs(T value) {
  return abs(value);
}
template <typename A, typename B>
DACE_DFI A int_ceil(A count, B group) {
  return (count + group - 1) / group;
}
template <typename A, typename B>
DACE_DFI A int_floor(A count, B group) {
  return count / group;
}
template <typename A, typename B>
DACE_DFI auto IfExpr(bool condition, A yes, B no) {
  return condition ? yes : no;
}

namespace dace {

using float64 = double;
using float32 = float;
using int32 = int;
using int64 = int64_t;
using uint = unsigned;
using bool_ = bool;

enum class ReductionType { Sum, Product, Min, Max, Logical_And, Logical_Or };

template <ReductionType Kind, typename T>
struct wcr_fixed {
  static DACE_DFI void reduce(T* total, const T& value) {
    if constexpr (Kind == ReductionType::Sum) *total = *total + value;
    if constexpr (Kind == ReductionType::Product) *total = *total * value;
    if constexpr (Kind == ReductionType::Min) *total = ::min(*total, value);
    if constexpr (Kind == ReductionType::Max) *total = ::max(*total, value);
    if constexpr (Kind == ReductionType::Logical_And) *total = *total && value;
    if constexpr (Kind == ReductionType::Logical_Or) *total = *total || value;
  }
};

// Copies `Count` values. One of the two strides, or neither, is known when it is compiled.
template <typename T, int Width, bool Aligned, int Count>
struct CopyND {
  struct Dynamic {
    static DACE_DFI void Copy(const T* from, T* to, int from_stride, int to_stride) {
      for (int i = 0; i < Count; ++i) to[i * to_stride] = from[i * from_stride];
    }
  };
  template <int Stride>
  struct ConstDst {
    static DACE_DFI void Copy(const T* from, T* to, int stride) {
      Dynamic::Copy(from, to, stride, Stride);
    }
  };
  template <int Stride>
  struct ConstSrc {
    static DACE_DFI void Copy(const T* from, T* to, int stride) {
      Dynamic::Copy(from, to, Stride, stride);
    }
  };
};

namespace math {

using ::cos, ::cosh, ::exp, ::log, ::sin, ::sinh, ::sqrt, ::tan, ::tanh;

// What stands for a skipped neighbour. It takes the type of the other branch.
struct Nan {
  DACE_DFI operator float() const { return __int_as_float(0x7fc00000); }
};
static __device__ const Nan nan{};

template <typename A, typename B>
DACE_DFI auto pow(const A& base, const B& exponent) {
  using Real = decltype(base * exponent);
  return ::pow(Real(base), Real(exponent));
}
template <typename T>
DACE_DFI T ipow(const T& base, unsigned exponent) {
  T power = base;
  for (unsigned i = 1; i < exponent; ++i) power *= base;
  return power;
}
template <typename T>
DACE_DFI int ifloor(const T& value) {
  return int(floor(double(value)));
}

}  // namespace math
}  // namespace dace

#endif  // DACE_CUH
