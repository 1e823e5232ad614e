"""GT4Py's fields as the arrays that hold their values. GT4Py is not imported for this."""

import sys
import weakref
from collections.abc import Mapping
from typing import Any

from autotune.deploy.launch.cache import put_bounded
from autotune.errors import AutotuneError
from autotune.problem.signature import Form


def is_field(value: object) -> bool:
    return "gt4py.next" in sys.modules and hasattr(value, "domain") and hasattr(value, "ndarray")


class FieldViews:
    """A field gets the same view for life, so that its calls are found in the launch cache."""

    def __init__(self, transposed: bool) -> None:
        self._transposed = transposed
        self._views: dict[object, tuple[Any, object]] = {}

    def of(self, name: str, field: Any) -> Any:
        views, key = self._views, id(field)
        if (known := views.get(key)) is None:
            axes = field.domain.dims
            if len(axes) > 2 or any(axis.kind.name == "VERTICAL" for axis in axes[:-1]):
                raise AutotuneError(
                    f"'{name}' is a field over ({', '.join(axis.value for axis in axes)}), whose "
                    "levels a kernel would take for columns.",
                    "Give a field such as (Cell, K), or its ndarray with the kernel's axes.",
                )
            view = field.ndarray.T if self._transposed else field.ndarray
            known = view, weakref.ref(field, lambda _: views.pop(key, None))
            put_bounded(views, key, known)
        return known[0]


def check_origins(fields: Mapping[str, Any], forms: Mapping[str, Form]) -> None:
    """An array counts from its first value, and a field from 0, wherever its domain begins."""
    for name in fields.keys() & forms.keys():
        for axis, span in zip(fields[name].domain.dims, fields[name].domain.ranges, strict=True):
            wanted = forms[name].origin if axis.kind.name == "VERTICAL" else 0
            if span.start != wanted:
                raise AutotuneError(
                    f"The domain of '{name}' begins at {axis.value} = {span.start}, not {wanted}.",
                    "Give the whole field, and narrow the work with the range's arguments.",
                )
