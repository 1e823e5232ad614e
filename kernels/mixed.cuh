// Mixed precision: a kernel computes in REAL, and some of its arrays hold float.
//
// The kernel gives each array a bit of an enum. SINGLE_ARRAYS joins the names of those that hold
// float, as in a|b|c, and is none by default.

#ifndef MIXED_CUH
#define MIXED_CUH

#ifndef SINGLE_ARRAYS
#define SINGLE_ARRAYS 0
#endif

namespace mixed {

template <bool Single>
struct Storage {
  using Type = REAL;
};
template <>
struct Storage<true> {
  using Type = float;
};

template <unsigned SingleArrays, unsigned Array>
using Stored = typename Storage<(SingleArrays & Array) != 0>::Type;

}  // namespace mixed

#endif  // MIXED_CUH
