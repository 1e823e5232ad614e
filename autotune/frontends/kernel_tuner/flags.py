"""A script's compiler_options, sorted into search paths, a target and plain flags."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.compile.architectures import base_of
from autotune.errors import AutotuneError
from autotune.frontends.dialect import read_options

_ARCHITECTURE = re.compile(r"--?(?:arch|gpu-architecture|offload-arch)(?:[= ](.*))?")
_PRE_INCLUDE = ("-include", "--pre-include")
# A vendor's headers include one another through macros, so they stay with the compiler.
_TOOLKIT_FILES = ("cuda_runtime.h", "cuda/std", "cub/cub.cuh", "hip/hip_runtime.h")


@dataclass(frozen=True)
class Flags:
    flags: tuple[str, ...]
    include_dirs: tuple[Path, ...]
    target: str


def read_flags(given: Sequence[str] | None, target: str) -> Flags:
    """``target`` is the device's."""
    if not isinstance(given, list | tuple | None) or not all(
        isinstance(flag, str) for flag in given or ()
    ):
        raise AutotuneError(f"compiler_options must be a list of strings, not {given!r}.")
    flags, folders, variant, emulated = [], [], "", target.startswith("cpu")
    rest = read_options(given or ())
    for flag in rest:
        if isinstance(flag, Path):
            folder = flag.expanduser().absolute()
            if any((folder / name).exists() for name in _TOOLKIT_FILES):
                flags.append(f"-I{folder}")
            else:
                folders.append(folder)
        elif flag.startswith(_PRE_INCLUDE):
            raise AutotuneError(
                f"{flag} in compiler_options is not supported: the cache must see every header.",
                "#include the file in the kernel's source.",
            )
        elif (asked := _ARCHITECTURE.fullmatch(flag)) and not emulated:
            variant = str(asked[1] or next(rest, "")).strip().replace("compute_", "sm_")
            if base_of(variant) != base_of(target):
                raise AutotuneError(
                    f"{flag} in compiler_options asks for {variant}, but the device is {target}.",
                    "Leave it out: kernels are compiled for the device.",
                )
        else:
            flags.append(flag)
    return Flags(tuple(_for_gxx(flags) if emulated else flags), tuple(folders), variant)


def _for_gxx(flags: Sequence[str]) -> list[str]:
    flags = [flag.replace("--std=", "-std=") for flag in flags]
    if unused := [flag for flag in flags if not flag.startswith(("-D", "-U", "-std="))]:
        message = f"The CPU device has no use for {' '.join(unused)} in compiler_options."
        warnings.warn(message, stacklevel=2)
    return list(flags)
