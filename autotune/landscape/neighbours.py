"""Which configurations are one move apart. Nothing here depends on a timing."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from autotune.errors import AutotuneError

Neighbours: TypeAlias = Literal["adjacent", "hamming"]
Pairs: TypeAlias = tuple[NDArray[np.int32], NDArray[np.int32]]
Sparse: TypeAlias = Any

MAX_PAIRS = 100_000_000

_BAND_NODES = 2**15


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
    """A sparse matrix with a one at each (row, column).

    As a list of coordinates it needs no sorting, and with rows this short it multiplies faster
    than CSR does.
    """
    return sparse.coo_array((np.ones(len(pairs[0])), pairs), shape=(count, count))


def symmetric_matrix(codes: NDArray[Any], shape: Sequence[int], neighbours: Neighbours) -> Sparse:
    """The adjacency matrix of the sorted ``codes``, in CSR form."""
    batches = pairs_among(codes, shape, neighbours)
    both_ways = joined([*batches, *((high, low) for low, high in batches)])
    return matrix_of(both_ways, len(codes)).tocsr()


class NeighbourMatrix:
    """The neighbour matrix of all nodes, kept as the Kronecker sum of two factors."""

    def __init__(self, outer: Sparse, inner: Sparse) -> None:
        self._outer, self._inner = outer, inner
        rows = max(1, _BAND_NODES // inner.shape[0])
        self._bands = [(top, outer[top : top + rows]) for top in range(0, outer.shape[0], rows)]

    @classmethod
    def of_product(cls, shape: Sequence[int], neighbours: Neighbours) -> Self:
        """Build the neighbour matrix of a whole Cartesian product.

        A move changes a parameter of either the first half or the second, so each half gives a
        factor. For millions of nodes, the factors have thousands of rows.
        """
        split = min(
            range(len(shape) + 1), key=lambda at: math.prod(shape[:at]) + math.prod(shape[at:])
        )
        outer, inner = (
            symmetric_matrix(np.arange(math.prod(half)), half, neighbours)
            for half in (shape[:split], shape[split:])
        )
        return cls(outer, inner)

    @classmethod
    def of_nodes(cls, codes: NDArray[Any], shape: Sequence[int], neighbours: Neighbours) -> Self:
        return cls(symmetric_matrix(codes, shape, neighbours), sparse.csr_array((1, 1)))

    def sums(self, vector: NDArray[np.float64]) -> Iterator[tuple[slice, NDArray[np.float64]]]:
        """The sum over each node's neighbours, in bands that stay in the processor's cache."""
        width = self._inner.shape[0]
        grid = vector.reshape(-1, width)
        for top, outer in self._bands:
            total = outer @ grid
            total += (self._inner @ grid[top : top + len(total)].T).T
            yield slice(top * width, top * width + total.size), total.ravel()

    def __matmul__(self, vector: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.concatenate([total for _, total in self.sums(vector)])

    def tocoo(self) -> Sparse:
        return sparse.kronsum(self._inner, self._outer, format="csr").tocoo()
