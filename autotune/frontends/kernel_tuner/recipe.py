"""From a script's source, macros and launch shape to the plan of one configuration."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from autotune.errors import AutotuneError
from autotune.frontends.kernel_tuner.flags import Flags
from autotune.frontends.kernel_tuner.formulas import evaluate, plain
from autotune.frontends.kernel_tuner.headers import without_host_headers
from autotune.frontends.kernel_tuner.shape import Shape
from autotune.problem.compiler_options import CompilerOptions
from autotune.problem.config import Config
from autotune.problem.launch import Launch, checked
from autotune.problem.plan import Plan
from autotune.problem.source import Source, read_source, snapshot

_WORD = re.compile(r"\w+", re.ASCII)
_UNROLL = re.compile(r"^([ \t]*#[ \t]*pragma[ \t]+unroll\b)(.*loop_unroll_factor.*)$", re.MULTILINE)
_INCLUDED = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]?([^">\s]+)', re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """What a script says of its kernel, whatever the device."""

    name: str
    source: Any
    shape: Shape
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

    def read(self, folders: Sequence[Path] = (), text: str | None = None) -> Source:
        """The source with its headers. ``text`` is what a generator gave."""
        folders = [Path(), *(Path(file).parent for file in self.others), *folders]
        if text is None and _names_a_file(self.main):
            return read_source(Path(self.main), folders)
        return snapshot(self.main if text is None else text, "kernel.cu", Path(), folders)


class Recipe:
    """A kernel bound to a device's compiler. Files are read once."""

    def __init__(
        self,
        kernel: Kernel,
        flags: Flags,
        target: str,
        arguments: Sequence[str | np.generic],
        variables: Sequence[str],
    ) -> None:
        self._kernel = kernel
        self._flags = flags
        self._arguments = tuple(arguments)
        self._variables = variables
        self._target = target
        self._read = lru_cache(maxsize=256)(self._read_once)
        self._unrolled = lru_cache(maxsize=256)(_unrolled)

    def plan(self, config: Config) -> Plan:
        kernel, shape = self._kernel, self._kernel.shape
        grid, block = shape.grid(config), shape.block(config)
        name = _filled(kernel.name, config)
        launch = Launch(name, grid, block, shared_bytes=shape.shared_bytes(config))
        step = checked(launch, self._arguments)

        text = None
        if callable(kernel.main):
            text = evaluate("kernel_source", kernel.main, config)
            if not isinstance(text, str):
                raise AutotuneError(f"kernel_source returned {type(text).__name__}, not text.")
        source, whole = self._read(text)
        if kernel.defines is None:
            macros = {
                **{f"grid_size_{axis}": blocks for axis, blocks in zip("xyz", grid, strict=True)},
                **dict(zip(shape.names, block, strict=True)),
                **config,
                "kernel_tuner": 1,
            }
        else:
            macros = {
                name: evaluate(f"The define {name}", value, config) if callable(value) else value
                for name, value in kernel.defines.items()
            }
        spelt = {name: _macro_text(value, config) for name, value in macros.items()}
        factors = tuple(item for item in spelt.items() if "loop_unroll_factor" in str(item[0]))
        source = self._unrolled(source, factors) if factors else source
        if kernel.defines is None:
            # A macro that nothing mentions would only keep configurations from sharing a binary.
            words = set(_WORD.findall(" ".join([*spelt.values(), *self._flags.flags, name])))
            words.update(() if whole else config.keys() - shape.names)
            spelt = {k: text for k, text in spelt.items() if source.mentions(k) or k in words}
        options = CompilerOptions(target=self._flags.target)
        unit = source.unit(spelt, [name], self._flags.flags, options, self._variables)
        return Plan(unit, (step,), {})

    def _read_once(self, text: str | None) -> tuple[Source, bool]:
        """The source, and whether it holds every header that it includes."""
        source = self._kernel.read(self._flags.include_dirs, text)
        source = without_host_headers(source, self._target)
        headers = dict(source.headers)
        included = _INCLUDED.findall("\n".join([source.text, *headers.values()]))
        return source, all(name in headers for name in included)


def _names_a_file(source: Any) -> bool:
    if isinstance(source, os.PathLike):
        return True
    return isinstance(source, str) and not re.search(r"[{;\n]|#include", source)


def _filled(text: str, config: Config) -> str:
    """The text with each parameter's value in place of its name."""
    return _WORD.sub(lambda word: _spelt(config.get(word[0], word[0])), text)


def _spelt(value: Any) -> str:
    return str(int(value) if isinstance(plain(value), bool) else value)


def _macro_text(value: Any, config: Config) -> str:
    return _filled(value, config).replace("\n", " ") if isinstance(value, str) else _spelt(value)


def _unrolled(source: Source, factors: tuple[tuple[str, str], ...]) -> Source:
    """Not every compiler expands macros in a pragma. A factor of 0 leaves the loop to it."""

    def pragma(line: re.Match[str]) -> str:
        count = _filled(line[2], dict(factors))
        return "" if re.match(r"[\s(]*0[\s)]*($|/[/*])", count) else line[1] + count

    headers = tuple((name, _UNROLL.sub(pragma, text)) for name, text in source.headers)
    return Source(_UNROLL.sub(pragma, source.text), headers)
