"""cuSPARSE's batched solvers on the tuner's own test systems."""

from typing import Any

import cupy
import numpy as np
from cupy_backends.cuda.libs import cusparse

from autotune.measure.workspace import DeviceWorkspace
from autotune.problem.planner import Planner

THOMAS = 0  # the fastest of gtsvInterleavedBatch's algorithms; it does not pivot


def _allocated_like(array: Any, margin_bytes: int) -> Any:
    """Straight from cudaMalloc, not from CuPy's pool."""
    memory = cupy.cuda.Memory(array.nbytes + 2 * margin_bytes)
    return cupy.ndarray(array.shape, array.dtype, cupy.cuda.MemoryPointer(memory, margin_bytes))


class Cusparse:
    """It gets dense copies with zeros in the corners, as it requires, and may overwrite them.

    Those have ``margin_bytes`` on each side, since where arrays lie can change a solver's speed.
    """

    def __init__(self, planner: Planner, workspace: DeviceWorkspace, margin_bytes: int) -> None:
        case = planner.case
        self._case, self._stride = case, int(planner.arguments["stride"])
        columns, levels = case.size["columns"], case.size["levels"]
        self._pristine = [
            cupy.nan_to_num(self._dense(workspace.memory.live[n].address)) for n in "abcd"
        ]
        self._expected = self._dense(workspace.memory.expected["x"].address)
        self._arrays = [_allocated_like(array, margin_bytes) for array in self._pristine]
        pointers = [array.data.ptr for array in self._arrays]
        self._handle = cupy.cuda.device.get_cusparse_handle()
        if case.layout == "column":
            name, self._arguments = "gtsvInterleavedBatch", (THOMAS, levels, *pointers, columns)
        else:
            name, self._arguments = "gtsv2StridedBatch", (levels, *pointers, columns, levels)
        name = {"float32": "s", "float64": "d"}[case.precision] + name
        self._solver = getattr(cusparse, name)
        nbytes = getattr(cusparse, f"{name}_bufferSizeExt")(self._handle, *self._arguments)
        self._workspace = cupy.empty(nbytes, np.uint8)

    def restore(self) -> None:
        for array, pristine in zip(self._arrays, self._pristine, strict=True):
            cupy.copyto(array, pristine)

    def solve(self) -> None:
        self._solver(self._handle, *self._arguments, self._workspace.data.ptr)

    def error(self) -> float:
        """The largest distance from the reference, after one solve."""
        self.restore()
        self.solve()
        return float(abs(self._arrays[3] - self._expected).max())

    def _dense(self, address: int) -> Any:
        columns, levels = self._case.size["columns"], self._case.size["levels"]
        rows, width = (levels, columns) if self._case.layout == "column" else (columns, levels)
        nbytes = rows * self._stride * self._case.dtype.itemsize
        memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(address, nbytes, None), 0)
        return cupy.ndarray((rows, self._stride), self._case.dtype, memory)[:, :width].copy()
