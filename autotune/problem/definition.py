"""Problem: everything that the tuner knows about a kernel."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.errors import AutotuneError, unknown
from autotune.problem.arguments import Argument, Scalar
from autotune.problem.callbacks import call
from autotune.problem.case import MIXED, PRECISIONS, Case, Dimension, Limits
from autotune.problem.config import Config, Value
from autotune.problem.inline import file_of_lines
from autotune.problem.launch import Launch
from autotune.problem.restrictions import Restriction
from autotune.problem.signature import Call, Signature
from autotune.problem.size import complete_size, read_size

Arrays: TypeAlias = Mapping[str, NDArray[Any]]
Parameters: TypeAlias = Mapping[str, Iterable[Value]]
Arguments: TypeAlias = Mapping[str, Argument | Scalar]
Launches: TypeAlias = Launch | Sequence[Launch]
PathLike: TypeAlias = str | os.PathLike[str]
Files: TypeAlias = Mapping[str, PathLike | list[str]]


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What can be tuned. docs/problems.md describes each field, with examples.

    Its functions run in the calling process only, so lambdas and closures are fine.
    """

    name: str
    source: PathLike | Callable[[Case, Config], str]
    parameters: Parameters | Callable[[Case], Parameters]
    arguments: Arguments | Callable[[Case], Arguments]
    launches: Launches | Callable[[Case, Config], Launches]
    reference: Callable[[Case, Arrays], Arrays] | None = None
    inputs: Callable[[Case, np.random.Generator], Arrays] | None = None
    size: Mapping[str, int | Dimension] = field(default_factory=dict)
    cpu_size: Mapping[str, int] = field(default_factory=dict)
    named_sizes: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    file_size: Callable[[Mapping[str, Path]], Mapping[str, int]] | None = None
    precisions: Sequence[str] = ("float64", "float32")
    mixed: Sequence[str] = ()
    layouts: Sequence[str] = ()
    files: Mapping[str, PathLike | None] = field(default_factory=dict)
    restrictions: Sequence[Restriction] = ()
    default: Config | Callable[[Case], Config] | None = None
    defines: Callable[[Case, Config], Mapping[str, Value]] | None = None
    flags: Sequence[str] | Callable[[Case, Config], Sequence[str]] = ()
    include_dirs: Sequence[PathLike] = ()
    bytes_moved: Callable[[Case], int] | None = None
    flops: Callable[[Case], int] | None = None
    notes: Callable[[Case], Sequence[str]] | None = None
    signature: Callable[[Call], Signature] | None = None
    arithmetic: Sequence[str] | None = None
    adapt: Callable[[Case, Config, Mapping[str, int]], Iterable[Config]] | None = None
    description: str = ""
    folder: Path | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise AutotuneError(f"A problem's name must be text, not {self.name!r}.")
        others = ("bytes_moved", "flops", "file_size", "notes", "signature", "adapt")
        for name, kinds, words in (
            ("arguments", Mapping, "a dict"),
            ("launches", Launch | list | tuple, "a Launch, a list of them"),
        ):
            if not (isinstance(getattr(self, name), kinds) or callable(getattr(self, name))):
                raise AutotuneError(
                    f"'{name}' of problem {self.name} must be {words} or a function."
                )
        for name in ("reference", "inputs", "defines", *others):
            value = getattr(self, name)
            if value is not None and not callable(value):
                raise AutotuneError(f"'{name}' of problem {self.name} must be a function.")
        for name in ("precisions", "mixed", "layouts", "restrictions", "flags", "include_dirs"):
            value = getattr(self, name)
            if not (isinstance(value, list | tuple) or (callable(value) and name == "flags")):
                raise AutotuneError(f"'{name}' of problem {self.name} must be a list.")
        if not isinstance(self.arithmetic, list | tuple | None):
            raise AutotuneError(f"'arithmetic' of problem {self.name} must be a list.")
        for name in ("size", "cpu_size", "named_sizes", "files"):
            _check_dict(f"'{name}' of problem {self.name}", getattr(self, name))
        for precision in self.precisions or [""]:
            if precision not in PRECISIONS:
                raise unknown("precision", precision, PRECISIONS)
        if self.mixed and "float64" not in self.precisions:
            raise AutotuneError(f"'mixed' of problem {self.name} needs the precision float64.")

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
        size: Mapping[str, int] | str | None = None,
        precision: str | None = None,
        layout: str | None = None,
        files: Files | None = None,
        limits: Limits | None = None,
        small: bool = False,
    ) -> Case:
        """Check a request, and fill in the defaults: the first precision and the first layout.

        ``size`` may be text, as --size takes it. With ``small``, ``cpu_size`` gives its defaults.
        """
        size = read_size(size, self.named_sizes) if isinstance(size, str) else size
        _check_dict("The size", size or {})
        _check_dict("The files", files or {})
        precision = self._precision(self.precisions[0] if precision is None else precision)
        if layout is not None and layout not in self.layouts:
            raise unknown("layout", layout, self.layouts)
        found = self._files(files or {})
        return Case(
            size=self._size(size or {}, found, small),
            precision=precision,
            layout=layout or next(iter(self.layouts), None),
            files=found,
            limits=limits or Limits(),
        )

    def _precision(self, wanted: str) -> str:
        """Its one spelling: a mixed one names its arrays in the order of ``mixed``."""
        if wanted in self.precisions:
            return self.precisions[self.precisions.index(wanted)]
        if self.mixed and wanted == "mixed":
            return MIXED + ",".join(self.mixed)
        if not (self.mixed and str(wanted).startswith(MIXED)):
            example = [MIXED + ",".join(self.mixed[:2])] if self.mixed else []
            raise unknown("precision", wanted, [*self.precisions, *example])
        names = [name.strip() for name in wanted.removeprefix(MIXED).split(",")]
        for name in names:
            if name not in self.mixed:
                raise unknown("array for mixed precision:", name, self.mixed)
        return MIXED + ",".join(name for name in self.mixed if name in names)

    def _size(
        self, wanted: Mapping[str, int], files: Mapping[str, Path], small: bool
    ) -> dict[str, int]:
        fixed = call("file_size()", self.file_size, files) if self.file_size else {}
        _check_dict("What file_size() returns", fixed)
        for name, value in fixed.items():
            if wanted.get(name, value) != value:
                raise AutotuneError(
                    f"The size has {name}={wanted[name]}, but the input file has {value}.",
                    f"Leave {name} out of the size.",
                )
        defaults = self.cpu_size if small else {}
        return complete_size(self.name, self.dimensions, {**defaults, **wanted, **fixed})

    def _files(self, wanted: Files) -> dict[str, Path]:
        files = {name: self.locate(path) for name, path in self.files.items() if path is not None}
        for name, path in wanted.items():
            if name not in self.files:
                raise unknown("input file", name, self.files)
            if isinstance(path, list | tuple):
                path = file_of_lines(name, path)
            files[name] = Path(path).expanduser()
        for name, file in files.items():
            if not file.is_file():
                raise AutotuneError(f"The input file '{name}', {file}, does not exist.")
        return files


def _check_dict(what: str, value: object) -> None:
    if not isinstance(value, Mapping):
        raise AutotuneError(f"{what} must be a dict by name, not {value!r}.")
