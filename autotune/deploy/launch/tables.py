"""Checking the indices of neighbour tables that lie on a GPU, once for each table."""

import weakref
from typing import Any

import numpy as np

from autotune.deploy.launch import arrays, checks
from autotune.deploy.launch.arrays import View
from autotune.deploy.launch.cache import put_bounded
from autotune.deploy.launch.loaded import LoadedKernels
from autotune.errors import AutotuneError
from autotune.problem.signature import Form


class CheckedTables:
    """Remembers a table for as long as its memory's owner lives: the address may then be reused."""

    def __init__(self) -> None:
        self._checked: dict[object, object] = {}
        self._held: dict[str, tuple[object, object]] = {}

    def check(
        self, loaded: LoadedKernels, name: str, table: Any, view: View, form: Form, stream: int
    ) -> None:
        """Read a table that is new, after the work that is queued on ``stream``."""
        if (form.at_least is None and form.below is None) or 0 in view.shape:
            return
        owner, edits = _owner(table)
        place = (view.address, view.shape, view.strides, view.dtype)
        key = (id(owner), edits, place, form.at_least, form.below)
        if key in self._checked or self._held.get(name, (None,))[0] == key:
            return
        if not loaded.device.wait_for(stream):
            raise AutotuneError(
                f"The indices in '{name}' cannot be checked while a graph is being captured.",
                "Call the kernel once with this table before the capture.",
            )
        memory = loaded.read(view.address, arrays.span_bytes(view))
        values = np.ndarray(view.shape, view.dtype, memory, strides=view.strides)
        checks.check_values(name, values, form, view.dtype)
        checked = self._checked
        try:
            put_bounded(checked, key, weakref.ref(owner, lambda _: checked.pop(key, None)))
        except TypeError:  # Its end cannot be watched, so the latest is kept from ending.
            self._held[name] = (key, owner)


def _owner(table: Any) -> tuple[object, int]:
    """The object that all views of a table share, and its count of edits where one is kept."""
    if arrays.is_from("torch", table):
        return table.untyped_storage(), 0 if table.is_inference() else table._version
    if arrays.is_from("cupy", table) and table.base is not None:
        return table.base, 0
    return table, 0
