"""What a script says of its kernel, whatever the device."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError
from autotune.frontends.kernel_tuner.flags import Flags
from autotune.frontends.kernel_tuner.shape import ScriptShape
from autotune.problem.source import Source, read_text, snapshot


@dataclass(frozen=True, kw_only=True)
class ScriptKernel:
    name: str
    source: Any
    shape: ScriptShape
    defines: Mapping[str, Any] | None
    compiler_options: Sequence[str] | None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise AutotuneError(f"kernel_name must be text, not {self.name!r}.")
        if not isinstance(self.defines, Mapping | None):
            raise AutotuneError(f"defines must be a dict by name, not {self.defines!r}.")
        if not (callable(self.main) or isinstance(self.main, str | os.PathLike)):
            raise AutotuneError(
                f"kernel_source must be text, a file, a function or a list, not {self.source!r}."
            )
        for file in self.others:
            if not (_names_a_file(file) and Path(file).is_file()):
                raise AutotuneError(f"{file!r} in kernel_source is not a file.")

    @property
    def main(self) -> Any:
        return self.source[0] if isinstance(self.source, list) and self.source else self.source

    @property
    def others(self) -> list[Any]:
        return self.source[1:] if isinstance(self.source, list) else []

    def read(self, flags: Flags, text: str | None = None) -> Source:
        """The source with its headers. ``text`` is what a generator gave."""
        folders = [Path(), *(Path(file).parent for file in self.others), *flags.include_dirs]
        if text is None and _names_a_file(self.main):
            file = Path(self.main)
            return snapshot(flags.prefix + read_text(file), file.name, file.parent, folders)
        text = self.main if text is None else text
        return snapshot(flags.prefix + text, "kernel.cu", Path(), folders)


def _names_a_file(source: Any) -> bool:
    if isinstance(source, os.PathLike):
        return True
    return isinstance(source, str) and not re.search(r"[{;\n]|#include", source)
