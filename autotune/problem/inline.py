"""An input file that a script gives as a list of lines."""

import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.problem.source import digest


def file_of_lines(name: str, lines: Sequence[str]) -> Path:
    """A file that lasts as long as this process. Equal lines give the same one."""
    if not all(isinstance(line, str) for line in lines):
        raise AutotuneError(f"The input file '{name}' must be a path, or a list of lines of text.")
    file = Path(_folder().name) / f"list-{digest(lines)[:8]}"
    if not file.exists():
        file.write_text("".join(f"{line}\n" for line in lines), "utf-8", errors="replace")
    return file


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="autotune-")
