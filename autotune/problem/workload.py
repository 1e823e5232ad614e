"""The arrays that kernels run on: inputs, and the reference that outputs are held against."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.errors import AutotuneError, unknown
from autotune.problem.arguments import Output
from autotune.problem.definition import Arrays
from autotune.problem.plan import Plan
from autotune.problem.reals import BFLOAT16, finfo, is_inexact
from autotune.problem.source import digest
from autotune.problem.tolerance import Tolerance, default_rtol, default_tolerance


@dataclass(frozen=True)
class Buffer:
    """An input has ``initial``, an output ``expected``, an in-place argument both.

    ``untouched`` marks the values of an output that a kernel must not write. An
    ``unchecked`` array is restored like an in-place one, but may hold anything after a run.
    """

    name: str
    initial: NDArray[Any] | None = None
    expected: NDArray[Any] | None = None
    untouched: NDArray[np.bool_] | None = None
    tolerance: Tolerance = field(default_factory=Tolerance)
    unchecked: bool = False

    @property
    def model(self) -> NDArray[Any]:
        """An array of this buffer's shape and type."""
        array = self.expected if self.initial is None else self.initial
        assert array is not None
        return array


@dataclass(frozen=True)
class Workload:
    """All that goes to a device before anything is measured.

    ``scratch`` has the type of each scratch array, and ``variables`` the content of a binary's
    variables that are no input. ``check`` changes with what answers are held against.
    ``unanswered`` are the outputs that have no reference yet: their buffers expect zeros, and a
    sweep takes the default configuration's output for them. With ``answered_by``, each worker
    takes that plan's output itself, so that it never leaves the device; its checksum must be
    ``answer_bits``.
    """

    buffers: Sequence[Buffer]
    scratch: Mapping[str, np.dtype[Any]] = field(default_factory=dict)
    variables: Arrays = field(default_factory=dict)
    check: str = ""
    unanswered: Mapping[str, Output] = field(default_factory=dict)
    answered_by: Plan | None = None
    answer_bits: str = ""

    @property
    def answers_are_exact(self) -> bool:
        """Whether all that is unanswered is compared by its bits, and so needs no tolerance."""
        exact = {b.name for b in self.buffers if not is_inexact(b.model.dtype)}
        return all(n in exact and not (o.rtol or o.atol) for n, o in self.unanswered.items())

    def expecting(self, answers: Arrays, origin: str) -> "Workload":
        """The workload with these answers as its reference. ``origin`` names what gave them."""
        check_names(origin, answers, self.unanswered)
        blanks = {buffer.name: buffer for buffer in self.buffers}
        inputs = [buffer.initial for buffer in self.buffers if buffer.initial is not None]
        outputs = []
        for name, output in self.unanswered.items():
            if name not in answers:
                raise AutotuneError(f"{origin} gives no '{name}', so it could not be verified.")
            outputs.append(_output(blanks.pop(name), output, answers[name], inputs, origin))
        if all(map(_passes_untouched, outputs)):
            raise idle_kernel_passes(origin)
        buffers = [*blanks.values(), *outputs]
        arrays = (array for buffer in buffers for array in (buffer.expected, buffer.untouched))
        tolerances = [(t.rtol, t.atol, *t.bands) for t in (buffer.tolerance for buffer in buffers)]
        check = digest(tolerances, _checksums(arrays))[:8]
        return replace(self, buffers=buffers, check=check, unanswered={})

    def inputs_digest(self) -> str:
        """Changes with what kernels are given, and so with what might change their speed."""
        shapes = [(b.name, b.model.shape, str(b.model.dtype)) for b in self.buffers]
        return digest(shapes, _checksums(buffer.initial for buffer in self.buffers))


def idle_kernel_passes(origin: str) -> AutotuneError:
    return AutotuneError(
        "A kernel that does nothing would pass: its arrays start within tolerance of what "
        f"{origin} gives.",
        "Give inputs that make the update visible, or a tighter rtol and atol.",
    )


def nothing_written(origin: str, name: str) -> AutotuneError:
    return AutotuneError(
        f"{origin} writes nothing to '{name}', so nothing could be verified.",
        "Check the launch and the order of the arguments. An array that is only read is an Input.",
    )


def _checksums(arrays: Iterable[NDArray[Any] | None]) -> list[int]:
    views = [array.reshape(-1).view(np.uint8).data for array in arrays if array is not None]
    with ThreadPoolExecutor() as threads:
        return list(threads.map(zlib.crc32, views))


def _passes_untouched(buffer: Buffer) -> bool:
    assert buffer.expected is not None
    if buffer.initial is None:
        return False
    if not is_inexact(buffer.initial.dtype):
        return np.array_equal(buffer.initial, buffer.expected)
    # The first values nearly always settle it, with no pass over a large array.
    pair = buffer.initial.reshape(-1), buffer.expected.reshape(-1)
    return not any(buffer.tolerance.misses(pair[0][:n], pair[1][:n]).any() for n in (4096, None))


def _output(
    blank: Buffer, output: Output, answer: NDArray[Any], inputs: Sequence[NDArray[Any]], origin: str
) -> Buffer:
    name, initial, dtype = blank.name, blank.initial, blank.model.dtype
    what = f"'{name}' from {origin}"
    expected = conformed(what, np.ma.getdata(answer), blank.model.shape, dtype)
    untouched = (
        np.ascontiguousarray(np.ma.getmaskarray(answer)) if np.ma.is_masked(answer) else None
    )
    if untouched is not None:
        expected = np.where(
            untouched, np.zeros((), dtype) if initial is None else initial, expected
        )
    checked = True if untouched is None else ~untouched
    if not expected.size or not np.any(checked):
        raise AutotuneError(f"{what} has no values, so nothing could be verified.")
    if initial is not None:
        untouched = None  # What must stay is now part of what is expected.

    if not is_inexact(dtype):
        if output.rtol or output.atol:
            raise AutotuneError(
                f"'{name}' holds {dtype}, which is compared exactly.", "Drop its tolerance."
            )
        return Buffer(name, initial, expected, untouched)
    if finfo(dtype).bits > 64:
        raise AutotuneError(f"'{name}' holds {dtype}, which no GPU has.")
    if np.any(np.isnan(expected), where=checked):
        raise AutotuneError(
            f"{what} holds NaN.", "Return a masked array where the kernel must write nothing."
        )
    rtol = default_rtol(dtype, expected.size, inputs) if output.rtol is None else float(output.rtol)
    if output.atol is None:
        wide = np.dtype(np.float32) if dtype == BFLOAT16 else dtype
        tolerance = default_tolerance(expected, wide, rtol, inputs)
    else:
        tolerance = Tolerance(rtol, float(output.atol))
    return Buffer(name, initial, expected, untouched, tolerance)


def check_names(what: str, arrays: Arrays, wanted: Mapping[str, object]) -> None:
    if not isinstance(arrays, Mapping):
        raise AutotuneError(f"{what} returned {type(arrays).__name__}, not a dict of arrays.")
    for name in arrays:
        if name not in wanted:
            raise unknown(f"array from {what}:", name, wanted)


def conformed(
    what: str, value: NDArray[Any], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any]:
    array = np.asarray(value)
    if array.shape != shape:
        raise AutotuneError(f"{what} has the shape {array.shape}, but {shape} was declared.")
    whole = array.dtype.kind in "iub" and dtype.kind in "iub"
    given, wanted = (np.dtype("f4") if each == BFLOAT16 else each for each in (array.dtype, dtype))
    if not whole and not np.can_cast(given, wanted, "same_kind"):
        raise AutotuneError(f"{what} holds {array.dtype}, but {dtype} was declared.")
    converted = np.asarray(array, dtype, order="C")
    if whole and array.dtype != dtype and not np.array_equal(converted, array):
        raise AutotuneError(f"{what} has values that {dtype} cannot hold.")
    return converted
