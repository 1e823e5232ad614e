"""Holding a run against a script's ``answer`` or its ``verify`` function.

The device settles the usual case, a right answer. What it cannot pass goes to the host, where
``numpy.allclose`` has the last word if the script gives ``atol``, as in Kernel Tuner. If it gives
none, the tolerance follows the answer, and integers must be equal.
"""

import inspect
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from kernel_tuner.accuracy import Tunable
from numpy.typing import NDArray

from autotune.errors import AutotuneError
from autotune.frontends.kernel_tuner.arrays import Arguments, answer_at, on_host
from autotune.problem.callbacks import call
from autotune.problem.config import Config
from autotune.problem.tolerance import Tolerance, default_rtol, default_tolerance
from autotune.problem.workload import Buffer
from autotune.results.records import WRONG_ANSWERS, Failure

RTOL = 1e-5  # numpy.allclose's
_BFLOAT16, _BFLOAT16_RTOL = "bfloat16", 4 * 2**-7  # four epsilons, as for float16


class _NotGiven(float):
    """Kernel Tuner's default, told apart from a script that gives the same number."""


DEFAULT_ATOL = _NotGiven(1e-6)


class Answers:
    def __init__(
        self,
        arguments: Arguments,
        answer: Sequence[Any] | None = None,
        atol: Any = DEFAULT_ATOL,
        verify: Callable[..., Any] | None = None,
    ) -> None:
        if not (verify is None or callable(verify)):
            raise AutotuneError(f"verify must be a function, not {verify!r}.")
        if verify is None:
            atol = DEFAULT_ATOL if atol is None else atol
            self._least_atol = _least_of(atol)
        self.arguments, self.given = arguments, answer
        self.observed = False  # An observer of the output stands in for the comparison.
        self._atol_given = not isinstance(atol, _NotGiven)
        self._atol, self._verify = atol, verify
        self._defaults: dict[int, Tolerance] = {}
        self._compared: dict[int, NDArray[Any]] = {}
        self._on_device: set[int] = set()
        entries = answer if isinstance(answer, list | tuple) else [answer]
        self._varies = any(isinstance(each, Tunable) for each in [*arguments.values, *entries])
        self._variants: dict[tuple[object, ...], Answers] = {}
        self._is_variant = False
        if self._varies:
            return
        if not isinstance(answer, list | tuple | None) or (
            answer and len(answer) != len(arguments.values)
        ):
            raise AutotuneError(
                f"answer must be a list of {len(arguments.values)} entries, one for each argument.",
                "Give None for those that are not to be checked.",
            )
        self.answer = [a if a is None else np.asarray(on_host(a)) for a in answer or ()] or None
        self.given = self.answer
        # What a verify function or an observer is shown.
        self.shown = [i for i in arguments.arrays if not self.answer or self.answer[i] is not None]

    def at(self, config: Config) -> "Answers":
        """With what this configuration takes of each ``Tunable``."""
        if not self._varies:
            return self
        arguments, answer = self.arguments.at(config), answer_at(self.given, config)
        key = (*arguments.names, *map(id, answer if isinstance(answer, list) else ()))
        if key not in self._variants:
            self._variants[key] = Answers(arguments, answer, self._atol, self._verify)
            self._variants[key]._is_variant = True
        return self._variants[key]

    def prepared(self, config: Config) -> "Answers":
        """As ``at``, and ready to judge. The device has no variant's answer, so the host does."""
        own = self.at(config)
        if own._is_variant and not (own._compared or self.observed):
            own._prepare()
        return own

    def _prepare(self) -> None:
        compared = {} if self.observed or self._verify else self._comparable()
        for place in () if self._atol_given else compared:
            if _is_real(self.arguments.arrays[place].dtype):
                self._defaults[place] = self._default(place, compared[place])
        self._compared = compared

    def buffers(self) -> list[Buffer]:
        """Every array starts each run as the script gave it."""
        if self._varies:
            return [Buffer(*pair, unchecked=True) for pair in self.arguments.every_array()]
        self._prepare()
        buffers = []
        for place, array in self.arguments.arrays.items():
            name, initial = self.arguments.names[place], self.arguments.as_stored(place, array)
            if place in self._compared and self._suits_device(place):
                expected = self.arguments.as_stored(place, self._compared[place])
                # Complex numbers are compared part by part there.
                share = math.sqrt(0.5) if array.dtype.kind == "c" else 1.0
                given = Tolerance(share * RTOL, share * self._least_atol)
                tolerance = self._defaults.get(place, given)
                expected = expected.astype(array.dtype, copy=False)
                buffers.append(Buffer(name, initial, expected, tolerance=tolerance))
                self._on_device.add(place)
            else:
                buffers.append(Buffer(name, initial, unchecked=True))
        if self._compared and all(map(self._starts_right, self._compared)):
            message = "The arguments equal the answer already: a kernel that does nothing passes."
            warnings.warn(message, stacklevel=2)
        return buffers

    def wanted(self, failure: Failure | None) -> list[int]:
        """The arrays that the host must see, after the device's verdict."""
        if failure:
            return list(self._compared) if failure.kind in WRONG_ANSWERS else []
        if self._verify:
            return self.shown
        return [place for place in self._compared if place not in self._on_device]

    def judge(self, outputs: Mapping[int, NDArray[Any]]) -> Failure | None:
        if self._verify:
            takes_atol = "atol" in inspect.signature(self._verify).parameters
            verify = partial(self._verify, atol=self._atol) if takes_atol else self._verify
            answer = self.answer and [None if a is None else a.copy() for a in self.answer]
            results = [outputs.get(place) for place in range(len(self.arguments.values))]
            if call("verify", lambda: bool(verify(answer, results))):
                return None
            return Failure("wrong_answer", "verify refused the output")
        for place, output in outputs.items():
            wanted, got = self._compared[place].reshape(-1), output.reshape(-1)
            if len(wrong := np.flatnonzero(~self._close(place, wanted, got))):
                index = ", ".join(map(str, np.unravel_index(wrong[0], output.shape or (1,))))
                limit = self._limit(place, wanted[wrong[:1]])
                return Failure(
                    "wrong_answer",
                    f"{len(wrong):,} values of {self.arguments.names[place]} are wrong; at "
                    f"[{index}] it has {got[wrong[0]]}, not {wanted[wrong[0]]} ({limit})",
                )
        return None

    def _comparable(self) -> dict[int, NDArray[Any]]:
        found = {}
        for place, entry in enumerate(self.answer or ()):
            if entry is None:
                continue
            if (array := self.arguments.arrays.get(place)) is None:
                raise AutotuneError(
                    f"answer[{place}] is for a scalar, which a kernel cannot change.", "Give None."
                )
            if entry.size != array.size:
                raise AutotuneError(
                    f"answer[{place}] has {entry.size:,} values, but its argument {array.size:,}."
                )
            if np.size(self._atol) not in (1, array.size):
                raise AutotuneError(
                    f"atol has {np.size(self._atol):,} values, but answer[{place}] {array.size:,}."
                )
            any_precision = self._is_variant and _is_real(array.dtype) and _is_real(entry.dtype)
            if entry.dtype.kind in "OSU" or not (
                any_precision or np.can_cast(array.dtype, entry.dtype)
            ):
                raise AutotuneError(
                    f"answer[{place}] holds {entry.dtype}, and its argument {array.dtype}.",
                    "Give the answer the argument's type, or a wider one.",
                )
            found[place] = entry
        return found

    def _default(self, place: int, wanted: NDArray[Any]) -> Tolerance:
        """Scripts were written for Kernel Tuner's rtol, so theirs is never tighter."""
        arrays = self.arguments.arrays
        inputs = [array for other, array in arrays.items() if other != place]
        dtypes = [d for d in (arrays[place].dtype, wanted.dtype) if _is_real(d)]
        if any(d.name == _BFLOAT16 for d in dtypes):
            return default_tolerance(_widened(wanted), np.dtype("f"), _BFLOAT16_RTOL, inputs)
        dtype = min(dtypes, key=lambda d: d.itemsize)
        rtol = max(RTOL, default_rtol(dtype, wanted.size, inputs))
        return default_tolerance(wanted, dtype, rtol, inputs)

    def _suits_device(self, place: int) -> bool:
        """Whether all that the device would pass, the host would pass too."""
        dtype, wanted = self.arguments.arrays[place].dtype, self._compared[place]
        if dtype.kind in "iub":
            return bool(np.array_equal(wanted, wanted.astype(dtype, copy=False)))
        if dtype == np.float32 and wanted.dtype == np.float64:
            return bool(np.abs(wanted).max(initial=0) <= np.finfo(np.float32).max)
        return bool(dtype == wanted.dtype and dtype.char in "efdFD")

    def _starts_right(self, place: int) -> bool:
        wanted, start = self._compared[place].reshape(-1), self.arguments.arrays[place].reshape(-1)
        # A sample nearly always settles it, with no pass over a large array.
        steps = (1 + len(start) // 4096, 1)
        return all(self._close(place, wanted[::step], start[::step]).all() for step in steps)

    def _exact(self, place: int) -> bool:
        dtype = self.arguments.arrays[place].dtype
        return (dtype.kind == "V" and not _is_real(dtype)) or (
            dtype.kind in "iub" and not self._atol_given
        )

    def _limit(self, place: int, wanted: NDArray[Any]) -> str:
        if default := self._defaults.get(place):
            return f"rtol {default.rtol:.2g}, atol {default.atol_at(_widened(wanted))[0]:.2g}"
        return "compared exactly" if self._exact(place) else f"atol {self._least_atol:g}"

    def _close(self, place: int, wanted: NDArray[Any], got: NDArray[Any]) -> NDArray[np.bool_]:
        if self._exact(place):
            return np.asarray(wanted == got)
        wanted, got = _widened(wanted), _widened(got)
        if default := self._defaults.get(place):
            return ~default.misses(got, wanted)
        atol = np.ravel(self._atol) if np.size(self._atol) == wanted.size else self._least_atol
        return np.asarray(np.isclose(wanted, got, RTOL, atol, equal_nan=True))


def _is_real(dtype: np.dtype[Any]) -> bool:
    return dtype.char in "efdFD" or dtype.name == _BFLOAT16


def _widened(array: NDArray[Any]) -> NDArray[Any]:
    """NumPy itself cannot calculate with bfloat16."""
    return array.astype(np.float32) if array.dtype.name == _BFLOAT16 else array


def _least_of(atol: Any) -> float:
    """An ``atol`` is a number, or an array with one for each value of the answer."""
    with suppress(ValueError):
        if (array := np.asarray(atol)).dtype.kind in "fiu" and 0 <= array.min() < math.inf:
            return float(array.min())
    raise AutotuneError(f"atol must be a finite number from 0 up, or an array, not {atol!r}.")
