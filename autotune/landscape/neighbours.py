"""Which configurations are one move apart. Nothing here depends on a timing."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from autotune.errors import AutotuneError

Neighbours: TypeAlias = Literal["adjacent", "hamming"]
Pairs: TypeAlias = tuple[NDArray[np.int32], NDArray[np.int32]]
Sparse: TypeAlias = Any

MAX_PAIRS = 100_000_000


def check_size(count: int, shape: Sequence[int], neighbours: Neighbours) -> None:
    """Refuse, before any work, configurations with more neighbours than memory would hold."""
    pairs = count * sum(len(_steps(size, neighbours)) for size in shape)
    if neighbours == "hamming":
        pairs //= 2
    if pairs > MAX_PAIRS:
        raise AutotuneError(
            f"{count:,} configurations have up to {pairs:,} pairs of {neighbours} neighbours; "
            f"the limit is {MAX_PAIRS:,}.",
            "Use --neighbours adjacent." if neighbours == "hamming" else "Use a smaller space.",
        )


def codes_of(indices: NDArray[np.int32], shape: Sequence[int]) -> NDArray[Any]:
    """Each row's place in the Cartesian product, in which the last parameter runs fastest."""
    codes = np.zeros(len(indices), np.int64 if math.prod(shape) < 2**62 else object)
    for places, size in zip(indices.T, shape, strict=True):
        if size > 1:
            codes *= size
            codes += places.astype(codes.dtype)
    return codes


def pairs_among(codes: NDArray[Any], shape: Sequence[int], neighbours: Neighbours) -> list[Pairs]:
    """Each pair of neighbours once, as places in the sorted ``codes``; a batch for each move."""
    check_size(len(codes), shape, neighbours)
    return list(_pairs(codes, shape, neighbours))


def _pairs(codes: NDArray[Any], shape: Sequence[int], neighbours: Neighbours) -> Iterator[Pairs]:
    # Where the product is well filled, a table finds a code faster than a search does.
    table = None
    if (product := math.prod(shape)) <= 16 * len(codes):
        table = np.full(product, -1, np.int32)
        table[codes] = np.arange(len(codes), dtype=np.int32)
    for axis, size in enumerate(shape):
        stride = math.prod(shape[axis + 1 :])
        places = codes // stride % size if size > 1 else codes
        for step in _steps(size, neighbours):
            low = np.flatnonzero(places < size - step)
            wanted = codes[low] + step * stride
            if table is not None:
                high = table[wanted]
                there = high >= 0
            else:
                high = np.minimum(np.searchsorted(codes, wanted), len(codes) - 1).astype(np.int32)
                there = codes[high] == wanted
            yield low[there].astype(np.int32), high[there]


def _steps(size: int, neighbours: Neighbours) -> range:
    return range(1, size if neighbours == "hamming" else min(size, 2))


def joined(batches: Sequence[Pairs]) -> Pairs:
    none = np.empty(0, np.int32)
    return (
        np.concatenate([none, *(first for first, _ in batches)]),
        np.concatenate([none, *(second for _, second in batches)]),
    )


def matrix_of(pairs: Pairs, count: int) -> Sparse:
    """A one at each (row, column). Bytes stand in for the ones until the sorting is done."""
    marks = sparse.csr_array((np.ones(len(pairs[0]), np.int8), pairs), shape=(count, count))
    marks.data = marks.data.astype(float)
    return marks


def symmetric_matrix(batches: Sequence[Pairs], count: int) -> Sparse:
    return matrix_of(joined([*batches, *((high, low) for low, high in batches)]), count)


class ProductMatrix:
    """The neighbour matrix of a whole Cartesian product, kept as two small factors.

    A move changes a parameter of either the first half or the second, so the matrix is the
    Kronecker sum of the halves' matrices. For millions of nodes those have thousands of rows.
    """

    def __init__(self, shape: Sequence[int], neighbours: Neighbours) -> None:
        split = min(
            range(len(shape) + 1), key=lambda at: math.prod(shape[:at]) + math.prod(shape[at:])
        )
        self._outer, self._inner = (
            symmetric_matrix(pairs_among(np.arange(count), half, neighbours), count)
            for half in (shape[:split], shape[split:])
            for count in [math.prod(half)]
        )

    def __matmul__(self, vector: NDArray[np.float64]) -> NDArray[np.float64]:
        grid = vector.reshape(self._outer.shape[0], -1)
        total: NDArray[np.float64] = self._outer @ grid
        # A band of rows at a time, so that its transpose stays in the processor's cache.
        band = max(1, 2**16 // grid.shape[1])
        for start in range(0, len(grid), band):
            total[start : start + band] += (self._inner @ grid[start : start + band].T).T
        return total.ravel()

    def tocsr(self) -> Sparse:
        return sparse.kronsum(self._inner, self._outer, format="csr")
