// The columns that a block takes, if the column is fastest, chosen so that it writes whole sectors.
//
// Memory is written in sectors of 32 bytes, and one that two blocks share may have to be read
// first. So tiles begin at a multiple of their width, wherever the range does. If the pitch is no
// whole number of sectors, each row's sectors begin at other columns. Tiles of a cache line or more
// can then overlap by a sector less one value, and each writes the sectors that begin ahead of
// that.
//
// Both take a few more blocks. A grid of only ceil(columns in the range / width) does without.

#ifndef COLUMN_TILE_CUH
#define COLUMN_TILE_CUH

#include "block_order.cuh"
#include "portable.cuh"

namespace column_tile {

using portable::Index;

// Around a branch the compiler would put off every load that only this store needs.
template <typename Value>
PORTABLE_INLINE void store_if(bool wanted, Value* address, Value value) {
#if defined(PORTABLE_CUDA)
  if constexpr (sizeof(Value) == 8) {
    asm volatile("{.reg .pred p; setp.ne.s32 p, %0, 0; @p st.global.f64 [%1], %2;}" ::"r"(+wanted),
                 "l"(address), "d"(value));
  } else {
    asm volatile("{.reg .pred p; setp.ne.s32 p, %0, 0; @p st.global.f32 [%1], %2;}" ::"r"(+wanted),
                 "l"(address), "f"(value));
  }
#else
  if (wanted) *address = value;
#endif
}

// With MayOverlap, two blocks may compute one column, so it must keep no state in its outputs.
template <typename Real, int Width, bool MayOverlap>
struct Tile {
  static constexpr int kSector = 32 / sizeof(Real), kLine = 4 * kSector;
  static constexpr int kOverlap = MayOverlap && Width >= kLine ? kSector - 1 : 0;

  int column;  // this thread's, which may lie before or after the range
  unsigned overlap;

  PORTABLE_INLINE Tile(int start, int end, Index pitch) {
    const Index blocks = gridDim.x, count = end - start;
    overlap = pitch % kSector && blocks * (Width - kOverlap) >= count + kOverlap ? kOverlap : 0;
    const int ahead = start % Width, lead = blocks * Width >= count + ahead ? ahead : 0;
    // Neighbours that share cache lines had better run together.
    const unsigned block = pitch % kLine ? blockIdx.x : block_order::spread();
    column = start - (overlap ? overlap : lead) + block * (Width - overlap) + threadIdx.x;
  }

  template <typename Value>
  PORTABLE_INLINE void store(Value* address, Real value) const {
    if constexpr (kOverlap == 0) {
      *address = value;
    } else {
      const unsigned within = reinterpret_cast<Index>(address) / sizeof(Value) & overlap;
      store_if(threadIdx.x - within < Width - overlap, address, Value(value));
    }
  }
};

}  // namespace column_tile

#endif  // COLUMN_TILE_CUH
