"""Callers' arrays and streams, whichever library they come from."""

import math
import sys
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from autotune.errors import AutotuneError

_LEGACY_STREAM = 1


class View(NamedTuple):
    """An array's place and layout.

    ``strides`` are in bytes; ``gpu`` and ``stream`` may be unknown.
    """

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    writable: bool
    on_host: bool
    gpu: int | None = None
    stream: int | None = None


def places(views: Mapping[str, View]) -> dict[str, int]:
    """A number for each array, which those share that are the very same values in memory."""
    seen: dict[object, int] = {}
    return {name: seen.setdefault(view[:4], len(seen)) for name, view in views.items()}


def alignment_of(view: View) -> int:
    """As ``Call.alignment`` gives it."""
    outer = zip(view.strides[:-1], view.shape, strict=False)
    return 16 if view.on_host else math.gcd(16, view.address, *(step for step, n in outer if n > 1))


def is_from(library: str, value: object) -> bool:
    """Whether a value is a CuPy array or a PyTorch tensor. Neither library is imported for this."""
    kind = getattr(sys.modules.get(library), {"cupy": "ndarray", "torch": "Tensor"}[library], None)
    return kind is not None and isinstance(value, kind)


def number_of(value: object) -> float | None:
    """A Python or NumPy number, also as the array of no dimensions that a .npz file gives."""
    if isinstance(value, np.ndarray | np.generic) and not value.ndim:
        value = value.item()
    return value if isinstance(value, Real) else None  # type: ignore[return-value]


def view_of(name: str, value: Any) -> View:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise AutotuneError(f"'{name}' has masked values, which a kernel cannot see.", "Fill them.")
    if isinstance(value, np.ndarray):
        address, writable = value.ctypes.data, value.flags.writeable
        return View(address, value.shape, value.strides, value.dtype, writable, True)
    if is_from("cupy", value):
        stream = sys.modules["cupy"].cuda.get_current_stream(value.device.id).ptr
        shape, strides = value.shape, value.strides
        return View(
            value.data.ptr, shape, strides, value.dtype, True, False, value.device.id, stream
        )
    try:
        interface = value.__cuda_array_interface__
    except (AttributeError, RuntimeError) as error:
        reason = f": {error}" if isinstance(error, RuntimeError) else ""
        raise AutotuneError(
            f"'{name}' is a {type(value).__name__}, which a kernel cannot take{reason}.",
            "Give a number, a NumPy array, or a device array with __cuda_array_interface__.",
        ) from None
    if interface.get("mask") is not None:
        raise AutotuneError(f"'{name}' has a mask, which a kernel cannot see.")
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    strides = tuple(interface.get("strides") or (n * dtype.itemsize for n in contiguous(shape)))
    index, stream = None, interface.get("stream")
    if is_from("torch", value):
        index, dtype = value.device.index, np.dtype(str(value.dtype).removeprefix("torch."))
        stream = sys.modules["torch"].cuda.current_stream(index).cuda_stream
    address, read_only = interface["data"]
    stream = None if stream is None else stream_handle(stream)
    return View(address, shape, strides, dtype, not read_only, False, index, stream)


def contiguous(shape: Sequence[int]) -> tuple[int, ...]:
    """The strides of C order, in values."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def stream_handle(stream: Any) -> int:
    if hasattr(stream, "ptr") or hasattr(stream, "cuda_stream"):
        stream = stream.ptr if hasattr(stream, "ptr") else stream.cuda_stream
    elif hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    if not isinstance(stream, Integral) or isinstance(stream, bool) or int(stream) < 0:
        raise AutotuneError(f"{stream!r} is not a stream.", "Give a library's, or its handle.")
    return 0 if stream == _LEGACY_STREAM else int(stream)


def zeros_like(model: Any, view: View, stream: int) -> Any:
    """A device array of ``view``'s layout, ready for ``stream``: PyTorch's if ``model`` is."""
    strides = [stride // view.dtype.itemsize for stride in view.strides]
    count = span_bytes(view) // view.dtype.itemsize
    if is_from("torch", model):
        torch = sys.modules["torch"]
        flat = model.new_zeros(count, dtype=getattr(torch, view.dtype.name))
        array, filling = (
            flat.as_strided(view.shape, strides),
            torch.cuda.current_stream(flat.device),
        )
    else:
        try:
            import cupy
        except ImportError:
            raise AutotuneError(
                "Outputs on the device can only be made with CuPy or PyTorch.", "Pass them in."
            ) from None
        array = cupy.ndarray(
            view.shape, view.dtype, cupy.zeros(count, view.dtype).data, view.strides
        )
        filling = cupy.cuda.get_current_stream()
    if stream_handle(filling) != stream:
        filling.synchronize()
    return array


def check_apart(views: Mapping[str, View], written: Sequence[str]) -> None:
    """Refuse an output that overlaps another argument. Interleaved views are fine."""
    ends = {name: view.address + span_bytes(view) for name, view in views.items()}
    starts = {name: view.address + span_bytes(view, backward=True) for name, view in views.items()}
    for name in written:
        for other in views:
            near = other != name and starts[name] < ends[other] and starts[other] < ends[name]
            if near and np.shares_memory(_ghost(views[name]), _ghost(views[other])):
                raise AutotuneError(
                    f"The output '{name}' overlaps '{other}'.", "Give it memory of its own."
                )


def span_bytes(view: View, backward: bool = False) -> int:
    """The offset from an array's address to its end in memory, or ``backward`` to its start."""
    if 0 in view.shape:
        return 0
    steps = [(n - 1) * stride for n, stride in zip(view.shape, view.strides, strict=True)]
    if backward:
        return sum(step for step in steps if step < 0)
    return sum(step for step in steps if step > 0) + view.dtype.itemsize


def _ghost(view: View) -> np.ndarray[Any, Any]:
    """A NumPy array at the same address, for arithmetic on addresses alone."""
    interface = {"version": 3, "data": (view.address, True), "typestr": view.dtype.str}
    interface |= {"shape": view.shape, "strides": view.strides}
    return np.asarray(SimpleNamespace(__array_interface__=interface))
