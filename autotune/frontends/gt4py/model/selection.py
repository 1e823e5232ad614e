"""Putting the tuned variants into a model's programs, as GT4Py builds them."""

import hashlib
import math
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from .builds import intercept, wrong_version
from .kernels import CannotVary, Kernel, kernels_in, with_variant

# By GPU and program: each kernel's key, its columns and levels, and its variants, fastest first.
WINNERS: dict[str, dict[str, list[dict[str, Any]]]] = {}
RELEASE = ""

# These two hold for the programs that are compiled after you set them.
ENABLED = True
GPU: str | None = None  # A name from WINNERS; by default that of the current device.

# A smaller mesh gets a variant with fewer levels per thread, if it would have fewer threads.
_ENOUGH_THREADS = 400_000
# A kernel with this many times more or fewer points than any that was tuned is left as it is.
_FARTHEST = 64


@dataclass(frozen=True)
class _Tuning:
    program: str
    kernels: Sequence[Mapping[str, Any]]

    @property
    def key(self) -> str:
        return hashlib.sha256(repr((RELEASE, self.kernels)).encode()).hexdigest()

    def edit(self, sdfg: Any, host: str, device: str) -> tuple[str, str, list[str]]:
        changed = []
        for kernel, launch in list(kernels_in(device)):
            try:
                if config := self._choose(kernel, launch[3]):
                    device = with_variant(device, kernel, launch, config)
            except CannotVary:
                changed.append(kernel.name)
        return host, device, changed

    def loaded(self, program: Any, notes: list[str] | None) -> None:
        if notes:
            _tell(
                f"{self.program} has kernels that are not those that were tuned, and run as built"
            )

    def _choose(self, kernel: Kernel, grid: str) -> Mapping[str, int] | None:
        key = kernel.key
        if not (alike := [each for each in self.kernels if each["key"] == key]):
            raise CannotVary
        tuned, points = alike[0], alike[0]["columns"] * alike[0]["levels"]
        if re.fullmatch(r"\d+, \d+, \d+", grid):  # Else the range is known only at run time.
            x, y, z = (int(n) * size for n, size in zip(grid.split(","), kernel.block, strict=True))
            columns, levels, points = x * y if z > 1 else x, z if z > 1 else y, x * y * z
            tuned = min(
                alike,
                key=lambda e: _ratio(e["columns"], columns) * _ratio(e["levels"], levels) ** 2,
            )
        tuned_points = tuned["columns"] * tuned["levels"]
        if _ratio(points, tuned_points) > _FARTHEST:
            return None
        for config in tuned["variants"]:
            levels = config["levels_per_thread"]
            if tuned["axes"] != len(kernel.point()[1]):
                raise CannotVary
            if levels == 1 or points >= min(tuned_points, levels * _ENOUGH_THREADS):
                return dict(config)
        return None


def _ratio(one: int, other: int) -> float:
    return math.exp(abs(math.log(max(one, 1) / max(other, 1))))


@cache
def _tell(text: str) -> None:
    warnings.warn(f"{__name__}: {text}.", stacklevel=2)


def _current_gpu() -> str:
    import cupy

    return str(
        cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())["name"].decode()
    )


def _editor_for(program: str, other_backend: str | None) -> _Tuning | None:
    if not ENABLED or not any(program in programs for programs in WINNERS.values()):
        return None
    if other_backend:
        _tell(f"only DaCe's kernels for GPUs were tuned, so those of {other_backend} run as built")
    elif (gpu := GPU or _current_gpu()) not in WINNERS:
        _tell(f"nothing was tuned on {gpu}, so all kernels run as built")
    elif program in WINNERS[gpu]:
        return _Tuning(program, WINNERS[gpu][program])
    return None


def enable() -> None:
    if refusal := wrong_version():
        _tell(f"{refusal} All kernels run as built")
    elif "AUTOTUNE_CAPTURE" not in os.environ:  # A capture wants the kernels as GT4Py builds them.
        intercept(_editor_for)
