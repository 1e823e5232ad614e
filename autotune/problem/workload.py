"""The arrays of a case: its inputs, and the reference that outputs are held against."""

import math
import zlib
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.errors import AutotuneError, unknown
from autotune.problem.arguments import Constant, InPlace, Input, Output, Unchecked
from autotune.problem.callbacks import call
from autotune.problem.definition import Arrays
from autotune.problem.plan import Planner, shape_of
from autotune.problem.source import digest
from autotune.problem.tolerance import Tolerance, default_rtol, default_tolerance

# How many arrays an argument takes on the host, and on the device.
_COPIES = {Input: (1, 1), Constant: (1, 1), Unchecked: (1, 2), Output: (1, 2), InPlace: (2, 3)}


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


def footprint(planner: Planner) -> tuple[int, int]:
    """The bytes that a case's arrays take on the host and on the device, scratch apart."""
    host = device = 0
    for name, argument in planner.arguments.items():
        if isinstance(argument, Input | Output):
            nbytes = math.prod(shape_of(name, argument.shape)) * planner.dtype(argument).itemsize
            copies = _COPIES[type(argument)]
            host += copies[0] * nbytes
            device += copies[1] * nbytes
    return host, device


def make_buffers(planner: Planner) -> list[Buffer]:
    """Draw the inputs, always from the same seed, and compute the reference.

    Where the problem has none, outputs expect zeros until :func:`with_answers` gives them more.
    """
    problem, case = planner.problem, planner.case
    read = {n: a for n, a in planner.arguments.items() if isinstance(a, Input | InPlace)}
    written = {n: a for n, a in planner.arguments.items() if isinstance(a, Output)}

    rng = np.random.default_rng(0)
    given = call("inputs()", problem.inputs, case, rng) if problem.inputs else {}
    _check_names("inputs()", given, read)
    inputs = {}
    for name, argument in read.items():
        shape, dtype = shape_of(name, argument.shape), planner.dtype(argument)
        if name not in given and dtype.kind != "f":
            raise AutotuneError(
                f"inputs() gives no '{name}'.", "Only floating-point inputs are drawn at random."
            )
        array = given[name] if name in given else rng.uniform(0.5, 1.5, shape)
        # Read-only, so that a reference that works in place cannot spoil the kernel's input.
        inputs[name] = _conformed(f"'{name}' from inputs()", array, shape, dtype).view()
        inputs[name].flags.writeable = False

    blanks = [
        Buffer(name, initial=inputs[name], unchecked=isinstance(argument, Unchecked))
        for name, argument in read.items()
        if name not in written
    ]
    for name, output in written.items():
        zeros = np.zeros(shape_of(name, output.shape), planner.dtype(output))
        blanks.append(Buffer(name, inputs.get(name), zeros))
    if problem.reference is None:
        return blanks
    answers = call("reference()", problem.reference, case, dict(inputs))
    return with_answers(planner, blanks, answers, "reference()")


def with_answers(
    planner: Planner, blanks: list[Buffer], answers: Arrays, origin: str
) -> list[Buffer]:
    """The buffers, with each output expecting its answer. ``origin`` names what gave those."""
    written = {n: a for n, a in planner.arguments.items() if isinstance(a, Output)}
    _check_names(origin, answers, written)
    buffers = [blank for blank in blanks if blank.name not in written]
    initial = {blank.name: blank.initial for blank in blanks}
    for name, output in written.items():
        if name not in answers:
            raise AutotuneError(f"{origin} gives no '{name}', so it could not be verified.")
        buffers.append(_output(planner, name, output, answers[name], initial, origin))
    if all(_passes_untouched(buffer) for buffer in buffers if buffer.name in written):
        raise AutotuneError(
            "A kernel that does nothing would pass: its arrays start within tolerance of what "
            f"{origin} gives.",
            "Give inputs that make the update visible, or a tighter rtol and atol.",
        )
    return buffers


def inputs_digest(buffers: list[Buffer]) -> str:
    """Changes with what kernels are given, and so with what might change their speed."""
    shapes = [(buffer.name, buffer.model.shape, str(buffer.model.dtype)) for buffer in buffers]
    return digest(shapes, _checksums(buffer.initial for buffer in buffers))


def reference_digest(buffers: list[Buffer]) -> str:
    """Changes with what their answers are held against."""
    arrays = (array for buffer in buffers for array in (buffer.expected, buffer.untouched))
    tolerances = [(t.rtol, t.atol, *t.bands) for t in (buffer.tolerance for buffer in buffers)]
    return digest(tolerances, _checksums(arrays))[:8]


def _checksums(arrays: Iterable[NDArray[Any] | None]) -> list[int]:
    views = [array.reshape(-1).view(np.uint8).data for array in arrays if array is not None]
    with ThreadPoolExecutor() as threads:
        return list(threads.map(zlib.crc32, views))


def _passes_untouched(buffer: Buffer) -> bool:
    assert buffer.expected is not None
    if buffer.initial is None:
        return False
    if buffer.initial.dtype.kind not in "fc":
        return np.array_equal(buffer.initial, buffer.expected)
    # The first values nearly always settle it, with no pass over a large array.
    pair = buffer.initial.reshape(-1), buffer.expected.reshape(-1)
    return not any(buffer.tolerance.misses(pair[0][:n], pair[1][:n]).any() for n in (4096, None))


def _output(
    planner: Planner,
    name: str,
    output: Output,
    answer: NDArray[Any],
    initials: Mapping[str, NDArray[Any] | None],
    origin: str,
) -> Buffer:
    what = f"'{name}' from {origin}"
    dtype, initial = planner.dtype(output), initials[name]
    expected = _conformed(what, np.ma.getdata(answer), shape_of(name, output.shape), dtype)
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

    if dtype.kind not in "fc":
        if output.rtol or output.atol:
            raise AutotuneError(
                f"'{name}' holds {dtype}, which is compared exactly.", "Drop its tolerance."
            )
        return Buffer(name, initial, expected, untouched)
    if np.finfo(dtype).bits > 64:
        raise AutotuneError(f"'{name}' holds {dtype}, which no GPU has.")
    if np.any(np.isnan(expected), where=checked):
        raise AutotuneError(
            f"{what} holds NaN.", "Return a masked array where the kernel must write nothing."
        )
    inputs = [array for array in initials.values() if array is not None]
    rtol = default_rtol(dtype, expected.size, inputs) if output.rtol is None else float(output.rtol)
    if output.atol is None:
        tolerance = default_tolerance(expected, dtype, rtol, inputs)
    else:
        tolerance = Tolerance(rtol, float(output.atol))
    return Buffer(name, initial, expected, untouched, tolerance)


def _check_names(what: str, arrays: Arrays, wanted: Mapping[str, object]) -> None:
    if not isinstance(arrays, Mapping):
        raise AutotuneError(f"{what} returned {type(arrays).__name__}, not a dict of arrays.")
    for name in arrays:
        if name not in wanted:
            raise unknown(f"array from {what}:", name, wanted)


def _conformed(
    what: str, value: NDArray[Any], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any]:
    array = np.asarray(value)
    if array.shape != shape:
        raise AutotuneError(f"{what} has the shape {array.shape}, but {shape} was declared.")
    whole = array.dtype.kind in "iub" and dtype.kind in "iub"
    if not whole and not np.can_cast(array.dtype, dtype, "same_kind"):
        raise AutotuneError(f"{what} holds {array.dtype}, but {dtype} was declared.")
    converted = np.asarray(array, dtype, order="C")
    if whole and array.dtype != dtype and not np.array_equal(converted, array):
        raise AutotuneError(f"{what} has values that {dtype} cannot hold.")
    return converted
