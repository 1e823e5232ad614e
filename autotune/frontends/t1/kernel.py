"""A T1 file's kernel: its file, its flags, and what Kernel Tuner does to source."""

import os
import re
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.frontends.t1.document import Kernel
from autotune.frontends.t1.launch import Shape
from autotune.problem.case import Case
from autotune.problem.config import Config, Value
from autotune.problem.source import Source, read_source, read_text

_SPLIT_OPTION = re.compile(r"(-[DUI]|--include-path)(?:[ =]\s*|$)")
_UNROLL = re.compile(
    r"^[ \t]*#[ \t]*pragma[ \t]+unroll[ \t(]+(\w+)[ \t)]*(?=$|/[/*])", re.MULTILINE
)


class KernelFile:
    """It is read when it is first needed, so that a space can be studied without it."""

    def __init__(self, kernel: Kernel, folder: Path, parameters: Collection[str]) -> None:
        if kernel.language.upper() not in ("CUDA", "HIP"):
            raise AutotuneError(
                f"The Language {kernel.language} is not supported.", "Kernels must be CUDA or HIP."
            )
        types = ", ".join(kernel.kernel_type_names)
        self.name = f"{kernel.kernel_name}<{types}>" if types else kernel.kernel_name
        self.path = _located(kernel.kernel_file, folder)
        self.flags, searched = _options(kernel.compiler_options)
        self.include_dirs = [self.path.parent] * self.path.parent.is_dir()
        self.include_dirs += [folder / name for name in searched]
        self.unroll_factors = [name for name in parameters if "loop_unroll_factor" in name]

    def unrolled(self, case: Case, config: Config) -> str:
        """The text with each factor written into its pragma. A factor of 0 removes the pragma."""

        def pragma(match: re.Match[str]) -> str:
            if match[1] not in self.unroll_factors or not isinstance(config[match[1]], int):
                return match[0]
            return f"#pragma unroll {config[match[1]]:d} " if config[match[1]] else ""

        return _UNROLL.sub(pragma, self._text)

    def macros(self, shape: Shape, config: Config) -> dict[str, Value]:
        """Those that Kernel Tuner gives every kernel, as far as this one uses them."""
        block = shape.block(config)
        offered: dict[str, Value] = {"kernel_tuner": 1}
        for axis, blocks, threads in zip("xyz", shape.grid(config, block), block, strict=True):
            offered |= {f"grid_size_{axis}": blocks, f"block_size_{axis}": threads}
        return {k: v for k, v in offered.items() if k not in config and self._source.mentions(k)}

    @cached_property
    def _text(self) -> str:
        return read_text(self.path)

    @cached_property
    def _source(self) -> Source:
        return read_source(self.path, self.include_dirs)


def _located(name: str, folder: Path) -> Path:
    """Beside the T1 file, or where else Kernel Tuner looks: a folder up, and the current one."""
    if not name or not name.isprintable() or len(name) > 1000:
        raise AutotuneError(f"KernelFile is {name!r:.80}, which is not the name of a file.")
    places = [place / name.replace("\\", "/") for place in (folder, folder.parent, Path.cwd())]
    return next(filter(os.path.isfile, places), places[0])


def _parts(option: str) -> list[str]:
    """KTT joins options with spaces, so one entry may hold several. -X passes the next one on."""
    return [option] if option.startswith("-X") else re.split(r"\s+(?=--?[A-Za-z])", option)


def _options(options: Sequence[str]) -> tuple[list[str], list[str]]:
    """The flags, and apart from them the folders of headers, which the cache must see."""
    flags, folders = [], []
    rest = filter(None, (part for option in options for part in _parts(option.strip())))
    for option in rest:
        if not option.isprintable():
            raise AutotuneError(f"CompilerOptions has {option!r}, which is not an option.")
        if split := _SPLIT_OPTION.match(option):
            start = "-I" if split[1] == "--include-path" else split[1]
            option = start + (option[split.end() :] or next(rest, ""))
        if option.startswith("-I"):
            folders.append(option[2:])
        else:
            flags.append(option)
    return flags, folders
