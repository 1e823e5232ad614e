"""Problem: everything that the tuner knows about a kernel."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.errors import AutotuneError, unknown
from autotune.problem.arguments import Argument
from autotune.problem.case import PRECISIONS, Case, Dimension, Limits
from autotune.problem.config import Config, Value
from autotune.problem.launch import Launch

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
Parameters: TypeAlias = Mapping[str, Iterable[Value]]
Restriction: TypeAlias = str | Callable[..., object]
PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What can be tuned. docs/problems.md describes each field, with examples.

    Its functions run in the calling process only, so lambdas and closures are fine.
    """

    name: str
    source: PathLike | Callable[[Case, Config], str]
    parameters: Parameters | Callable[[Case], Parameters]
    arguments: Callable[[Case], Mapping[str, Argument]]
    launches: Callable[[Case, Config], Launch | Sequence[Launch]]
    reference: Callable[[Case, Arrays], Arrays]
    inputs: Callable[[Case, np.random.Generator], Arrays] | None = None
    size: Mapping[str, int | Dimension] = field(default_factory=dict)
    cpu_size: Mapping[str, int] = field(default_factory=dict)
    precisions: Sequence[str] = ("float64", "float32")
    layouts: Sequence[str] = ()
    files: Mapping[str, PathLike | None] = field(default_factory=dict)
    restrictions: Sequence[Restriction] = ()
    default: Config | Callable[[Case], Config] | None = None
    defines: Callable[[Case, Config], Mapping[str, Value]] | None = None
    flags: Sequence[str] | Callable[[Case, Config], Sequence[str]] = ()
    include_dirs: Sequence[PathLike] = ()
    bytes_moved: Callable[[Case], int] | None = None
    flops: Callable[[Case], int] | None = None
    description: str = ""
    folder: Path | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise AutotuneError(f"A problem's name must be text, not {self.name!r}.")
        counts = ("bytes_moved", "flops")
        for name in ("arguments", "launches", "reference", "inputs", "defines", *counts):
            value = getattr(self, name)
            if value is not None and not callable(value):
                raise AutotuneError(f"'{name}' of problem {self.name} must be a function.")
        for name in ("precisions", "layouts", "restrictions", "flags", "include_dirs"):
            value = getattr(self, name)
            if not (isinstance(value, list | tuple) or (callable(value) and name == "flags")):
                raise AutotuneError(f"'{name}' of problem {self.name} must be a list.")
        for name in ("size", "cpu_size", "files"):
            _check_dict(f"'{name}' of problem {self.name}", getattr(self, name))
        for precision in self.precisions or [""]:
            if precision not in PRECISIONS:
                raise unknown("precision", precision, PRECISIONS)

    @property
    def dimensions(self) -> dict[str, Dimension]:
        return {
            name: entry if isinstance(entry, Dimension) else Dimension(entry)
            for name, entry in self.size.items()
        }

    def locate(self, path: PathLike) -> Path:
        """A path written in the problem: relative ones start at its file's folder."""
        return (self.folder or Path()) / Path(path).expanduser()

    def case(
        self,
        *,
        size: Mapping[str, int] | None = None,
        precision: str | None = None,
        layout: str | None = None,
        files: Mapping[str, PathLike] | None = None,
        limits: Limits | None = None,
    ) -> Case:
        """Check a request, and fill in the defaults: the first precision and the first layout."""
        _check_dict("The size", size or {})
        _check_dict("The files", files or {})
        if precision is not None and precision not in self.precisions:
            raise unknown("precision", precision, self.precisions)
        if layout is not None and layout not in self.layouts:
            raise unknown("layout", layout, self.layouts)
        return Case(
            size=self._size(size or {}),
            precision=precision or self.precisions[0],
            layout=layout or next(iter(self.layouts), None),
            files=self._files(files or {}),
            limits=limits or Limits(),
        )

    def _size(self, wanted: Mapping[str, int]) -> dict[str, int]:
        dimensions = self.dimensions
        for name in wanted:
            if name not in dimensions:
                raise unknown("size", name, dimensions)
        size = {}
        for name, dimension in dimensions.items():
            value = wanted.get(name, dimension.default)
            whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
            if not whole or not dimension.minimum <= value <= dimension.maximum:
                raise AutotuneError(
                    f"{self.name} cannot take {name}={value!r}.",
                    f"Give a whole number from {dimension.minimum:,} to {dimension.maximum:,}.",
                )
            size[name] = int(value)
        return size

    def _files(self, wanted: Mapping[str, PathLike]) -> dict[str, Path]:
        files = {name: self.locate(path) for name, path in self.files.items() if path is not None}
        for name, path in wanted.items():
            if name not in self.files:
                raise unknown("input file", name, self.files)
            files[name] = Path(path).expanduser()
        for name, file in files.items():
            if not file.is_file():
                raise AutotuneError(f"The input file '{name}', {file}, does not exist.")
        return files


def _check_dict(what: str, value: object) -> None:
    if not isinstance(value, Mapping):
        raise AutotuneError(f"{what} must be a dict by name, not {value!r}.")
