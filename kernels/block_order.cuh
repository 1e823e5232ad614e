// The order in which blocks take their columns, and where those lie, if the column is fastest.
//
// Blocks that run together read the same stretch of every level of every array. Where rows and
// arrays lie a multiple of 320 KiB apart, as on ICON's global grids, an H100 serves all those
// stretches up to 14% more slowly. So successive blocks are dealt out to distant parts of the row.

#ifndef BLOCK_ORDER_CUH
#define BLOCK_ORDER_CUH

#include "portable.cuh"

namespace block_order {

// A prime that is rare in the sizes of grids: the parts must not lie such a distance apart in turn.
constexpr unsigned kParts = 11;

// Takes the place of blockIdx.x. Blocks that are left over keep their own, so any grid will do.
PORTABLE_INLINE unsigned spread() {
  const unsigned block = blockIdx.x, length = gridDim.x / kParts;
  return block < length * kParts ? block % kParts * length + block / kParts : block;
}

// The columns in ICON's blocks ahead of the one with column i; 0 if there is only one block. In an
// array of (blocks, rows, pitch), that column then starts at i + (rows - 1) times as many.
PORTABLE_INLINE int columns_ahead(int i, portable::Index pitch) {
  return i < pitch ? 0 : i - unsigned(i) % unsigned(pitch);
}

}  // namespace block_order

#endif  // BLOCK_ORDER_CUH
