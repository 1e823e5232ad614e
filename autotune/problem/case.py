"""A case: one problem at one size, precision and layout, on one kind of device."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from autotune.problem.expression import parse
from autotune.problem.reals import BFLOAT16

PRECISIONS = {
    "float32": "float",
    "float64": "double",
    "float16": "__half",
    "bfloat16": "__nv_bfloat16",
}
# "mixed:a,b" computes in float64, and keeps the arrays a and b in float32.
MIXED = "mixed:"


def computed_in(precision: str) -> str:
    """The type of a precision's arithmetic."""
    return "float64" if precision.startswith(MIXED) else precision


@dataclass(frozen=True)
class Dimension:
    """One entry of a problem's size, with the range that the problem supports.

    Each of the three is a number, or an expression of earlier entries, such as ``"columns - 1"``.
    A ``structural`` entry shapes the kernel and is the same on all ranks, as ``levels`` always is.
    """

    default: int | str
    minimum: int | str = 1
    maximum: int | str = 2**31 - 1
    _: KW_ONLY
    structural: bool = False


@dataclass(frozen=True)
class Limits:
    """What a device allows one launch. The defaults hold on every supported GPU."""

    warp_size: int = 32
    max_threads: int = 1024
    max_shared_bytes: int = 48 * 1024
    max_block: tuple[int, int, int] = (1024, 1024, 64)
    max_grid: tuple[int, int, int] = (2**31 - 1, 65535, 65535)
    architecture: str = ""

    @property
    def has_clusters(self) -> bool:
        """And tensor maps: both came with sm_90."""
        return self.architecture.startswith("sm_") and int(self.architecture[3:]) >= 90


@dataclass(frozen=True, kw_only=True)
class Case:
    """What a problem's functions are told. ``layout`` is None for a problem that has only one."""

    size: Mapping[str, int]
    precision: str
    layout: str | None
    files: Mapping[str, Path]
    limits: Limits

    @property
    def dtype(self) -> np.dtype[Any]:
        return BFLOAT16 if self.precision == "bfloat16" else np.dtype(computed_in(self.precision))

    @property
    def ctype(self) -> str:
        """The precision as a kernel spells it."""
        return PRECISIONS[self.dtype.name]

    @property
    def single(self) -> list[str]:
        """The arrays that a mixed precision keeps in float32."""
        return self.precision[len(MIXED) :].split(",") if self.precision.startswith(MIXED) else []

    def dtype_of(self, array: str) -> np.dtype[Any]:
        return np.dtype(np.float32) if array in self.single else self.dtype

    def ctype_of(self, array: str) -> str:
        return PRECISIONS[self.dtype_of(array).name]

    def evaluate(self, formula: str) -> Any:
        """The value of a formula of the size and the facts, such as an array's extent."""
        # Only the entries of the size that it names are read, which an export can tell.
        facts = ChainMap(self.size, replace(self, size={}).facts())  # type: ignore[arg-type]
        return parse(formula, facts, "formula").evaluate(facts)

    def facts(self) -> dict[str, Any]:
        """The names that a restriction may use beside the parameters."""
        return {
            "precision": self.dtype.name,
            "layout": self.layout,
            "itemsize": self.dtype.itemsize,
            "architecture": self.limits.architecture,
            "warp_size": self.limits.warp_size,
            "max_threads": self.limits.max_threads,
            "max_shared_bytes": self.limits.max_shared_bytes,
            **self.size,
        }
