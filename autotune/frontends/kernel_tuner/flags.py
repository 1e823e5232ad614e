"""A script's compiler_options, sorted into search paths, headers, a target and plain flags."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.compile.flags import without_own_architecture
from autotune.errors import AutotuneError
from autotune.frontends.dialect import read_options

# A vendor's headers include one another through macros, so they stay with the compiler.
_TOOLKIT_FILES = ("cuda_runtime.h", "cuda/std", "cub/cub.cuh", "hip/hip_runtime.h")


@dataclass(frozen=True)
class Flags:
    """``prefix`` is the text that goes ahead of the source."""

    flags: tuple[str, ...]
    include_dirs: tuple[Path, ...]
    prefix: str
    target: str


def read_flags(given: Sequence[str] | None, target: str) -> Flags:
    """``target`` is the device's."""
    if not isinstance(given, list | tuple | None) or not all(
        isinstance(flag, str) for flag in given or ()
    ):
        raise AutotuneError(f"compiler_options must be a list of strings, not {given!r}.")
    flags, folders, prefix = read_options(given or ())
    folders = [folder.expanduser().absolute() for folder in folders]
    toolkits = [f for f in folders if any((f / name).exists() for name in _TOOLKIT_FILES)]
    flags, variant = without_own_architecture([*(f"-I{f}" for f in toolkits), *flags], target)
    flags = _for_gxx(flags) if target.startswith("cpu") else flags
    return Flags(tuple(flags), tuple(f for f in folders if f not in toolkits), prefix, variant)


def _for_gxx(flags: Sequence[str]) -> list[str]:
    flags = [flag.replace("--std=", "-std=") for flag in flags]
    if unused := [flag for flag in flags if not flag.startswith(("-D", "-U", "-std="))]:
        message = f"The CPU device has no use for {' '.join(unused)} in compiler_options."
        warnings.warn(message, stacklevel=2)
    return list(flags)
