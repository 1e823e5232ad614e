"""From a configuration to a plan: what to compile, what to launch and what scratch to give it."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from autotune.errors import AutotuneError, unknown
from autotune.paths import bundled
from autotune.problem.arguments import Argument, Constant, Input, Output, Scratch, Shape
from autotune.problem.callbacks import call
from autotune.problem.case import Case
from autotune.problem.compiler_options import compiler_options
from autotune.problem.config import Config
from autotune.problem.definition import Problem
from autotune.problem.launch import Launch, ResolvedLaunch, checked
from autotune.problem.source import CompileUnit, Source, digest, read_source, snapshot

_SEARCH_PATH_FLAGS = ("-I", "--include-path", "-include", "--pre-include", "-isystem", "-iquote")


@dataclass(frozen=True)
class Plan:
    unit: CompileUnit
    steps: tuple[ResolvedLaunch, ...]
    scratch_bytes: Mapping[str, int]

    @cached_property
    def digest(self) -> str:
        """Changes with anything of this configuration's that could change its measurement."""
        steps = [
            (step.kernel, step.grid, step.block, step.shared_bytes, [*map(spelt, step.arguments)])
            for step in self.steps
        ]
        return digest(self.unit.digest, steps, dict(self.scratch_bytes))[:12]


def spelt(argument: str | np.generic) -> str:
    """An argument in a form that does not change with NumPy's version."""
    if isinstance(argument, str):
        return argument
    return f"{argument.dtype.str}:{argument.tobytes().hex()}"


class Planner:
    """A problem bound to a case. Source files are read once, here."""

    def __init__(self, problem: Problem, case: Case) -> None:
        self.problem = problem
        self.case = case
        self.arguments = _checked_arguments(call("arguments()", problem.arguments, case))
        self._include_dirs = [problem.locate(folder) for folder in problem.include_dirs]
        for folder in self._include_dirs:
            if not folder.is_dir():
                raise AutotuneError(f"The include folder {folder} does not exist.")
        self._headers: dict[Path, str] = {}
        self._from_text = lru_cache(maxsize=256)(self._snapshot)
        self.fixed_source = None if callable(problem.source) else self._read(str(problem.source))

    def source(self, config: Config) -> Source:
        if self.fixed_source:
            return self.fixed_source
        assert callable(self.problem.source)
        text = call("source()", self.problem.source, self.case, config)
        if not isinstance(text, str):
            raise AutotuneError(f"source() returned {type(text).__name__}, not the kernel's text.")
        return self._from_text(text)

    def _launches(self, config: Config) -> Sequence[Launch]:
        launches = call("launches()", self.problem.launches, self.case, config)
        launches = launches if isinstance(launches, Sequence) else [launches]
        if not launches or not all(isinstance(launch, Launch) for launch in launches):
            raise AutotuneError("launches() must return a Launch, or a list of them.")
        return launches

    def steps(self, config: Config) -> tuple[ResolvedLaunch, ...]:
        return tuple(checked(launch, self._resolved(launch)) for launch in self._launches(config))

    def argument_names(self, config: Config) -> list[Sequence[str | np.generic]]:
        """Each launch's arguments. A step has its scalars' values; here they keep their names."""
        return [
            [*self.arguments] if launch.arguments is None else launch.arguments
            for launch in self._launches(config)
        ]

    def plan(self, config: Config) -> Plan:
        steps, source = self.steps(config), self.source(config)
        extra = self.problem.defines
        given = call("defines()", extra, self.case, config) if extra else {}
        if not isinstance(given, Mapping):
            raise AutotuneError(f"defines() returned {type(given).__name__}, not a dict.")
        flags = self.flags(config)
        # A parameter that shapes the launch alone gets no macro, and so costs no compilation.
        spliced = set(re.findall(r"\w+", " ".join([*map(str, given.values()), *flags])))
        spliced.update(word for step in steps for word in re.findall(r"\w+", step.kernel))
        spliced.update(word for value in config.values() for word in re.findall(r"\w+", str(value)))
        defines = {k: v for k, v in config.items() if source.mentions(k) or k in spliced}
        kernels = [step.kernel for step in steps]
        variables = [name for name, a in self.arguments.items() if isinstance(a, Constant)]
        unit = source.unit(
            {**defines, **given}, kernels, flags, compiler_options(config), variables
        )
        return Plan(unit, steps, self.scratch_bytes(config))

    def flags(self, config: Config) -> tuple[str, ...]:
        flags = self.problem.flags
        chosen = call("flags()", flags, self.case, config) if callable(flags) else flags
        if not isinstance(chosen, list | tuple) or not all(isinstance(f, str) for f in chosen):
            raise AutotuneError(f"Compiler flags must be a list of strings, not {chosen!r}.")
        check_flags(chosen)
        return tuple(chosen)

    def scratch_dtypes(self) -> dict[str, np.dtype[Any]]:
        return {n: self.dtype(a) for n, a in self.arguments.items() if isinstance(a, Scratch)}

    def scratch_bytes(self, config: Config) -> dict[str, int]:
        sizes = {}
        for name, argument in self.arguments.items():
            if isinstance(argument, Scratch):
                shape = argument.shape
                if callable(shape):
                    shape = call(f"The shape of '{name}'", shape, config)
                sizes[name] = math.prod(shape_of(name, shape)) * self.dtype(argument).itemsize
        return sizes

    def dtype(self, argument: Input | Output | Scratch) -> np.dtype[Any]:
        if argument.dtype is None:
            return self.case.dtype
        dtype: np.dtype[Any] = call("An argument's dtype", np.dtype, argument.dtype)
        if dtype.hasobject or not dtype.isnative or not dtype.itemsize:
            raise AutotuneError(f"A kernel cannot take an array of {dtype}.")
        return dtype

    def _resolved(self, launch: Launch) -> tuple[str | np.generic, ...]:
        resolved: list[str | np.generic] = []
        for item in self.arguments if launch.arguments is None else launch.arguments:
            if not isinstance(item, str):
                resolved.append(_scalar(f"An argument of {launch.kernel}", item))
            elif item not in self.arguments:
                raise unknown(f"argument of {launch.kernel}:", item, self.arguments)
            else:
                argument = self.arguments[item]
                resolved.append(argument if isinstance(argument, np.generic) else item)
        return tuple(resolved)

    def _snapshot(self, text: str) -> Source:
        name, folder = f"{self.problem.name}.cu", self.problem.locate("")
        return snapshot(text, name, folder, self._include_dirs, self._headers)

    def _read(self, source: str) -> Source:
        if isinstance(self.problem.source, str) and ("{" in source or "\n" in source):
            return self._snapshot(source)
        places = [self.problem.locate(source), bundled("kernels") / Path(source)]
        return read_source(next(filter(Path.exists, places), places[0]), self._include_dirs)


def check_flags(flags: Sequence[str]) -> None:
    for flag in flags:
        if flag.startswith(_SEARCH_PATH_FLAGS):
            raise AutotuneError(
                f"The flag {flag} would hide headers from the cache, which must see them.",
                "List the folder in the problem's include_dirs, and #include the file.",
            )


def shape_of(name: str, shape: Shape) -> tuple[int, ...]:
    extents = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not all(isinstance(extent, int | np.integer) and extent >= 0 for extent in extents):
        raise AutotuneError(f"The shape of '{name}' is {shape!r}.", "Give whole numbers.")
    return tuple(map(int, extents))


def _scalar(what: str, value: object) -> np.generic:
    if not isinstance(value, np.generic):
        raise AutotuneError(
            f"{what} is of type {type(value).__name__}, whose size in a kernel is not known.",
            "Give Input, Output, InPlace or Scratch, or a NumPy scalar such as np.int32(n).",
        )
    return value


def _checked_arguments(arguments: Mapping[str, Argument]) -> Mapping[str, Argument]:
    if not isinstance(arguments, Mapping):
        raise AutotuneError(f"arguments() returned {type(arguments).__name__}, not a dict.")
    for name, argument in arguments.items():
        if not isinstance(argument, Input | Output | Scratch):
            _scalar(f"The argument '{name}'", argument)
    if not any(isinstance(argument, Output) for argument in arguments.values()):
        raise AutotuneError("arguments() has no Output or InPlace, so nothing could be verified.")
    return arguments
