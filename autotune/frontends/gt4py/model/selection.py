"""Putting the tuned variants into a model's programs, as GT4Py builds them."""

import hashlib
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from .builds import intercept, wrong_version
from .kernels import CannotVary, Kernel, kernels_in, literal, with_variant

# By GPU and program: each kernel, with its variants, fastest first. Run-time levels are None.
WINNERS: dict[str, dict[str, list[dict[str, Any]]]] = {}
RELEASE = ""

# These two hold for the programs that are compiled after you set them.
ENABLED = True
GPU: str | None = None  # A name from WINNERS; by default that of the current device.

# A smaller mesh gets a variant with fewer levels per thread, if it would have fewer threads.
_ENOUGH_THREADS = 300_000
# A kernel with this many times more or fewer points than any that was tuned is left as it is.
_FARTHEST = 10
_UNKNOWN = "were not captured or have changed since"


class _NotTuned(Exception):
    """The message says why, of several kernels."""


@dataclass(frozen=True)
class _Tuning:
    program: str
    kernels: Sequence[Mapping[str, Any]]

    @property
    def key(self) -> str:
        return hashlib.sha256(repr((RELEASE, self.kernels)).encode()).hexdigest()

    def edit(self, sdfg: Any, host: str, device: str) -> tuple[str, str, list[str]]:
        reasons = set()
        for kernel, launch in list(kernels_in(device)):
            try:
                if config := self._choose(kernel):
                    device = with_variant(device, kernel, launch, config)
            except _NotTuned as error:
                reasons.add(str(error))
            except CannotVary:
                reasons.add(_UNKNOWN)
        return host, device, sorted(reasons)

    def loaded(self, program: Any, notes: list[str] | None) -> None:
        for reason in notes or ():
            _tell(f"{self.program} has kernels that {reason}, and run as built")

    def _choose(self, kernel: Kernel) -> Mapping[str, int] | None:
        key = kernel.key
        if not (alike := [each for each in self.kernels if each["key"] == key]):
            raise _NotTuned(_UNKNOWN)
        if not any(each["variants"] for each in alike):
            return None
        extents = [*map(literal, kernel.point[1])]
        if len(extents) != alike[0]["axes"]:
            raise _NotTuned(_UNKNOWN)
        levels = extents[-1] if extents[1:] else 1
        # One formula may have several kernels. Their levels tell them apart, or else their names.
        level = [each for each in alike if each["levels"] == levels] or alike
        if kernel.name not in (names := {each["name"] for each in level}) and len(names) > 1:
            return None
        name = kernel.name if kernel.name in names else names.pop()
        own = [each for each in alike if each["name"] == name]
        known = [extent for extent in extents if extent is not None]
        points = math.prod(known) if known == extents else max(each["points"] for each in own)
        own.sort(key=lambda each: _ratio(points, each["points"]))
        near = [each for each in own if _ratio(points, each["points"]) <= _FARTHEST]
        tuned = min(near or own, key=lambda each: each["levels"] != levels)
        if tuned["variants"] and not near:
            raise _NotTuned(
                f"are over {_FARTHEST} times larger or smaller than when they were tuned"
            )
        for config in tuned["variants"]:
            run = config["levels_per_thread"]
            enough = points >= min(tuned["points"], run * _ENOUGH_THREADS)
            # Over other levels, a compiler may round a thread's loop in another way.
            if run == 1 or (enough and levels == tuned["levels"]):
                return dict(config)
        return None


def _ratio(one: int, other: int) -> float:
    return math.exp(abs(math.log(max(one, 1) / max(other, 1))))


@cache
def _tell(text: str) -> None:
    warnings.warn(f"{__name__}: {text}.", stacklevel=2)


def _current_gpu() -> str:
    import cupy

    facts = cupy.cuda.runtime.getDeviceProperties(cupy.cuda.runtime.getDevice())
    if (name := facts["name"].decode()) in ("", "AMD Radeon Graphics"):  # HIP does not know it.
        name = f"AMD {facts['gcnArchName'].decode().partition(':')[0]}"
    return str(name)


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
