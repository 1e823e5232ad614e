// Further inputs for the generated kernels of fused_map: masks, neighbouring levels, and arrays
// with any strides. Each can stand wherever pointwise::map takes an Input.

#ifndef FUSED_INPUTS_CUH
#define FUSED_INPUTS_CUH

#include "pointwise.cuh"

namespace fused {

using pointwise::Point;
using pointwise::Real;
using pointwise::Vector;
using portable::Index;

// NVRTC and hiprtc have no INFINITY.
PORTABLE_INLINE Real infinity() { return Real(__longlong_as_double(0x7ff0000000000000)); }

// A vector that is read value by value, and so needs no alignment.
template <typename Source>
PORTABLE_INLINE Vector gather(const Source& source, Point first) {
  Vector values;
#pragma unroll
  for (int lane = 0; lane < pointwise::kWidth; ++lane) {
    values.item[lane] = source[{first.column + lane, first.level}];
  }
  return values;
}

// An array whose columns lie in blocks or elements of `Nproma`, or all in one if that is 0.
template <typename T, int Nproma = 0>
struct Strided {
  T* data;
  Index level_stride, column_stride, block_stride;

  PORTABLE_INLINE T& operator[](Point p) const {
    unsigned block = 0;
    if constexpr (Nproma > 0) block = unsigned(p.column) / Nproma;
    const unsigned column = p.column - block * Nproma;
    return data[block * block_stride + column * column_stride + p.level * level_stride];
  }
  PORTABLE_INLINE Vector vector(Point p) const { return gather(*this, p); }
  PORTABLE_INLINE bool aligned(int) const { return true; }
};

// One byte a point, read as 1 where it is not zero and as 0 elsewhere.
template <int Nproma = 0>
struct Mask {
  Strided<const unsigned char, Nproma> bytes;

  PORTABLE_INLINE Real operator[](Point p) const { return bytes[p] ? 1 : 0; }
  PORTABLE_INLINE Vector vector(Point p) const { return gather(*this, p); }
  PORTABLE_INLINE bool aligned(int) const { return true; }
};

// Level k + Offset of a source that has `Levels`, or its nearest level if there is no such.
// The kernel must not write the source, since other threads take those levels.
template <int Offset, int Levels, typename Source>
struct Shifted {
  Source source;

  PORTABLE_INLINE Point moved(Point p) const {
    const int level = p.level + Offset;
    return {p.column, level < 0 ? 0 : level < Levels ? level : Levels - 1};
  }
  PORTABLE_INLINE Real operator[](Point p) const { return source[moved(p)]; }
  PORTABLE_INLINE Vector vector(Point p) const { return source.vector(moved(p)); }
  PORTABLE_INLINE bool aligned(int column) const { return source.aligned(column); }
};

// 1 on that level, and 0 on the others.
template <int Level>
struct OnLevel {
  PORTABLE_INLINE Real operator[](Point p) const { return p.level == Level ? 1 : 0; }
  PORTABLE_INLINE Vector vector(Point p) const { return gather(*this, p); }
  PORTABLE_INLINE bool aligned(int) const { return true; }
};

}  // namespace fused

#endif  // FUSED_INPUTS_CUH
