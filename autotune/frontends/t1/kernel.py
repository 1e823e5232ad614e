"""A T1 file's kernel: its file, its flags, and what Kernel Tuner does to source."""

import os
import re
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.frontends import dialect
from autotune.frontends.t1.document import KernelSpecification
from autotune.frontends.t1.launch import T1Shape
from autotune.problem.case import Case
from autotune.problem.config import Config, Value
from autotune.problem.source import Source, read_text, snapshot

_SPLIT_MACRO = re.compile(r"(-[DU])[ =]\s*(.+)")


class KernelFile:
    """It is read when it is first needed, so that a space can be studied without it."""

    def __init__(
        self, kernel: KernelSpecification, folder: Path, parameters: Collection[str]
    ) -> None:
        if kernel.language.upper() not in ("CUDA", "HIP"):
            raise AutotuneError(
                f"The Language {kernel.language} is not supported.", "Kernels must be CUDA or HIP."
            )
        types = ", ".join(kernel.kernel_type_names)
        self.name = f"{kernel.kernel_name}<{types}>" if types else kernel.kernel_name
        self.path = _located(kernel.kernel_file, folder)
        self.flags, searched, self.prefix = _options(kernel.compiler_options)
        self.include_dirs = [self.path.parent] * self.path.parent.is_dir()
        self.include_dirs += [folder / name for name in searched]
        self.unroll_factors = dialect.unroll_factors(parameters)

    def unrolled(self, case: Case, config: Config) -> str:
        """The text with each factor written into its pragma. A factor of 0 removes the pragma."""
        factors = {name: config[name] for name in self.unroll_factors}
        return dialect.unrolled(self._text, factors, tidy=True)

    def macros(self, shape: T1Shape, config: Config) -> dict[str, Value]:
        """Those that Kernel Tuner gives every kernel, axis by axis, if this one uses them."""
        block = shape.block(config)
        offered = dialect.launch_macros(shape.grid(config, block), block)
        used = (name for name in offered if name not in config and self._source.mentions(name))
        return {name: offered[name] for name in sorted(used, key=lambda name: name[-1])}

    @cached_property
    def _text(self) -> str:
        return self.prefix + read_text(self.path)

    @cached_property
    def _source(self) -> Source:
        return snapshot(self._text, self.path.name, self.path.parent, self.include_dirs)


def _located(name: str, folder: Path) -> Path:
    """Beside the T1 file, or where else Kernel Tuner looks: a folder up, and the current one."""
    if not name or not name.isprintable() or len(name) > 1000:
        raise AutotuneError(f"KernelFile is {name!r:.80}, which is not the name of a file.")
    places = [place / name.replace("\\", "/") for place in (folder, folder.parent, Path.cwd())]
    return next(filter(os.path.isfile, places), places[0])


def _options(options: Sequence[str]) -> tuple[list[str], list[Path], str]:
    parts: list[str] = []
    for option in map(str.strip, options):
        # KTT joins options with spaces, so one entry may hold several. -X passes the next one on.
        for part in (
            [option] if option.startswith("-X") else re.split(r"\s+(?=--?[A-Za-z])", option)
        ):
            if not part.isprintable():
                raise AutotuneError(f"CompilerOptions has {part!r}, which is not an option.")
            parts += macro.groups() if (macro := _SPLIT_MACRO.fullmatch(part)) else [part]
    return dialect.read_options(parts)
