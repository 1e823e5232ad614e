// What the generated kernels of fused_map build on. Each runs a group of pointwise assignments on
// one index space, loading every field once and keeping what follows from it in registers:
//
//   extern "C" __global__ void fused_map_0(const REAL* p_a, REAL* p_b, REAL* p_c, ...) {
//     const auto formula = [=](Real* results, Real v_a) {
//       Real v_b = exp(v_a);
//       Real v_c = (v_a * v_b);
//       results[0] = v_b;
//       results[1] = v_c;
//     };
//     const Output outputs[] = {Output{p_b, pitch}, Output{p_c, pitch}};
//     map(fused::full(range), outputs, formula, Input{p_a, pitch});
//   }
//
// pointwise.cuh gives the layout, the launch of each kernel, and all tunables but two:
//   assignments_per_kernel  the most that a group has; 0 for no limit
//   grouping                in_order:      a group takes the earliest assignments that are ready
//                           shared_fields: it takes those that share the most fields with it

#include "pointwise.cuh"

namespace fused {

using pointwise::Range;
using pointwise::Real;

// The points of each index space, from the range of the full levels.
PORTABLE_INLINE Range full(Range range) { return range; }
PORTABLE_INLINE Range half(Range range) {
  return {range.horizontal_start, range.horizontal_end, range.vertical_start,
          range.vertical_end + 1};
}
PORTABLE_INLINE Range surface(Range range) {
  return {range.horizontal_start, range.horizontal_end, 0, 1};
}

PORTABLE_INLINE Real square(Real value) { return value * value; }

}  // namespace fused
