"""A problem at one size, precision and layout: its space, and the plan of each configuration."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from autotune.errors import AutotuneError, unknown
from autotune.paths import bundled
from autotune.problem.arguments import Argument, Constant, Input, Output, Scalar, Scratch
from autotune.problem.callbacks import call
from autotune.problem.case import Case
from autotune.problem.compiler_options import compiler_options
from autotune.problem.config import Config, describe
from autotune.problem.definition import Problem
from autotune.problem.expression import parse
from autotune.problem.launch import Launch, Passed, ResolvedLaunch, resolved
from autotune.problem.parameters import checked_parameters
from autotune.problem.plan import Plan
from autotune.problem.reals import finfo, is_inexact
from autotune.problem.restrictions import DeviceLimit
from autotune.problem.source import Source, read_source, snapshot
from autotune.problem.space import Space
from autotune.problem.tensor_map import ResolvedTensorMap, TensorMap

_SEARCH_PATH_FLAGS = ("-I", "--include-path", "-include", "--pre-include", "-isystem", "-iquote")
_parsed = lru_cache(maxsize=1024)(parse)


class Planner:
    """A problem bound to a case. Source files are read once, here, unless ``source`` has them.

    ``arguments`` are the ``declared`` ones with their formulas evaluated. A scalar that depends on
    the configuration is not among them: it appears in each plan.
    """

    def __init__(self, problem: Problem, case: Case, source: Source | None = None) -> None:
        self.problem = problem
        self.case = case
        self._facts = case.facts()
        self.declared = self._declared()
        self.arguments = self._fixed_arguments()
        self._include_dirs = [problem.locate(folder) for folder in problem.include_dirs]
        for folder in self._include_dirs:
            if not folder.is_dir():
                raise AutotuneError(f"The include folder {folder} does not exist.")
        self._headers: dict[Path, str] = {}
        self._from_text = lru_cache(maxsize=256)(self._snapshot)
        generated = callable(problem.source)
        self.fixed_source = source or (None if generated else self._read(str(problem.source)))

    @cached_property
    def space(self) -> Space:
        """The configurations that pass the restrictions and fit the device."""
        default = _given("default", self.problem.default, self.case)
        if not isinstance(default, Mapping | None):
            raise AutotuneError(
                f"The default configuration must be a dict by name, not {default!r}."
            )
        fits = DeviceLimit(self._exceeded_limit, self._parameters)
        return Space(self._parameters, [*self.problem.restrictions, fits], self._facts, default)

    @cached_property
    def strides(self) -> list[str]:
        """The arguments that a caller may raise above their ``dense`` value."""
        fixed = {n: self.declared[n] for n in self.arguments if n not in self._names}
        return [name for name, each in fixed.items() if isinstance(each, Scalar) and each.dense]

    def source(self, config: Config) -> Source:
        if self.fixed_source:
            return self.fixed_source
        assert callable(self.problem.source)
        text = call("source()", self.problem.source, self.case, config)
        if not isinstance(text, str):
            raise AutotuneError(f"source() returned {type(text).__name__}, not the kernel's text.")
        return self._from_text(text)

    def launches(self, config: Config) -> Sequence[Launch]:
        """As the problem gives them, with their formulas."""
        launches = _given("launches", self.problem.launches, self.case, config)
        launches = launches if isinstance(launches, Sequence) else [launches]
        if not launches or not all(isinstance(launch, Launch) for launch in launches):
            raise AutotuneError("launches() must return a Launch, or a list of them.")
        return launches

    def steps(
        self, config: Config, given: Mapping[str, Any] | None = None
    ) -> tuple[ResolvedLaunch, ...]:
        """The configuration's launches. Grids and tensor maps may name the ``given`` strides."""
        values: Mapping[str, Any] = given or self.arguments
        strides = {name: int(values[name]) for name in self.strides}
        return tuple(
            resolved(
                launch.kernel,
                self._counts(launch.grid, config, **strides),
                self._counts(launch.block, config),
                (self._value_of(item, config, strides) for item in self._passed(launch, config)),
                self._counts(launch.shared_bytes, config),
                self._counts(launch.cluster, config),
                self._counts(launch.blocks_per_multiprocessor, config),
            )
            for launch in self.launches(config)
        )

    def steps_by_name(self, config: Config, given: Mapping[str, Any]) -> list[ResolvedLaunch]:
        """As ``steps``, but with the scalars of ``arguments`` still by their names."""
        steps = []
        for step, launch in zip(self.steps(config, given), self.launches(config), strict=True):
            pairs = zip(self._passed(launch, config), step.arguments, strict=True)
            names = tuple(item if isinstance(item, str) else value for item, value in pairs)
            steps.append(replace(step, arguments=names))
        return steps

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
                count = math.prod(shape_of(name, self._counts(shape, config)))
                sizes[name] = count * self.dtype(argument).itemsize
        return sizes

    def dtype(self, argument: Input | Output | Scratch | Scalar) -> np.dtype[Any]:
        if argument.dtype is None:
            return self.case.dtype
        dtype: np.dtype[Any] = call("An argument's dtype", np.dtype, argument.dtype)
        if dtype.hasobject or not dtype.isnative or not dtype.itemsize:
            raise AutotuneError(f"A kernel cannot take an array of {dtype}.")
        return dtype

    @cached_property
    def _parameters(self) -> dict[str, tuple[Any, ...]]:
        declared = _given("parameters", self.problem.parameters, self.case)
        parameters = checked_parameters(declared, self.case.size)
        for name in self.problem.arithmetic or ():
            if name not in parameters:
                raise unknown("parameter in arithmetic:", name, parameters)
        return parameters

    @cached_property
    def _names(self) -> tuple[str, ...]:
        return (*self._parameters, *self._facts)

    def _declared(self) -> dict[str, Any]:
        given = _given("arguments", self.problem.arguments, self.case)
        if not isinstance(given, Mapping):
            raise AutotuneError(f"arguments() returned {type(given).__name__}, not a dict.")
        declared = dict(given)
        for name in self.case.single:
            if name not in declared:
                raise unknown("argument in mixed:", name, declared)
            if isinstance(declared[name], Input | Output | Scratch):
                declared[name] = replace(declared[name], dtype=np.float32)
        return declared

    def _fixed_arguments(self) -> dict[str, Argument]:
        fixed: dict[str, Argument] = {}
        for name, argument in self.declared.items():
            if isinstance(argument, Input | Output):
                if used := self._parameters_in(argument.shape):
                    raise AutotuneError(
                        f"The shape of '{name}' uses the parameter '{min(used)}', but all "
                        "configurations run on the same arrays.",
                        "Give a formula of the size. Only a Scratch may depend on parameters.",
                    )
                fixed[name] = replace(argument, shape=self._counts(argument.shape, {}))
            elif isinstance(argument, Scratch):
                fixed[name] = argument
            elif not (isinstance(argument, Scalar) and self._parameters_in(argument.formula)):
                fixed[name] = self._scalar(f"The argument '{name}'", argument, {})
        if not any(isinstance(argument, Output) for argument in fixed.values()):
            raise AutotuneError(
                "arguments() has no Output or InPlace, so nothing could be verified."
            )
        return fixed

    def _parameters_in(self, formulas: Any) -> set[str]:
        if isinstance(formulas, list | tuple):
            return {name for formula in formulas for name in self._parameters_in(formula)}
        if not isinstance(formulas, str):
            return set()
        return self._parameters.keys() & _parsed(formulas, self._names, "formula").names

    def _exceeded_limit(self, config: Config) -> str | None:
        limits = self.case.limits
        return next(filter(None, (step.exceeds(limits) for step in self.steps(config))), None)

    def _passed(self, launch: Launch, config: Config) -> list[str | np.generic | TensorMap]:
        passed: list[str | np.generic | TensorMap] = []
        for item in self.declared if launch.arguments is None else launch.arguments:
            if isinstance(item, TensorMap):
                passed.append(item)
            elif not isinstance(item, str):
                passed.append(self._scalar(f"An argument of {launch.kernel}", item, config))
            elif item in self.arguments:
                passed.append(item)
            elif item in self.declared:
                passed.append(self._scalar(f"The argument '{item}'", self.declared[item], config))
            else:
                raise unknown(f"argument of {launch.kernel}:", item, self.declared)
        return passed

    def _value_of(
        self, item: str | np.generic | TensorMap, config: Config, strides: Mapping[str, int]
    ) -> Passed:
        if isinstance(item, TensorMap):
            return self._tensor_map(item, config, strides)
        argument = self.arguments[item] if isinstance(item, str) else item
        return argument if isinstance(argument, np.generic) else item

    def _tensor_map(
        self, given: TensorMap, config: Config, strides: Mapping[str, int]
    ) -> ResolvedTensorMap:
        arrays = {
            n: a for n, a in self.arguments.items() if isinstance(a, Input | Output | Scratch)
        }
        if given.array not in arrays:
            raise unknown("array of a tensor map:", given.array, arrays)
        dtype, parts = self.dtype(arrays[given.array]), (given.shape, given.all_strides, given.box)
        shape, steps, box = (
            shape_of(given.array, self._counts(c, config, **strides)) for c in parts
        )
        swizzle = self._counts(given.swizzle, config)
        return ResolvedTensorMap(
            given.array, dtype.name, dtype.itemsize, shape, steps, box, swizzle
        )

    def _scalar(self, what: str, value: object, config: Config) -> np.generic:
        if isinstance(value, Scalar):
            dtype = self.dtype(value)
            number = self._evaluate(str(value.formula), config, dtype.kind in "iub")
            low, high = _range_of(what, dtype)
            if not low <= number <= high:
                raise AutotuneError(
                    f"{what}, {value.formula!r}, is {number}, which {dtype} cannot hold.",
                    "Give it a wider type, here and in the kernel.",
                )
            scalar: np.generic = dtype.type(number)
            return scalar
        if not isinstance(value, np.generic):
            raise AutotuneError(
                f"{what} is of type {type(value).__name__}, whose size in a kernel is not known.",
                "Give Input, Output, InPlace, Scratch or Scalar, or a NumPy scalar such as "
                "np.int32(n).",
            )
        return value

    def _counts(self, counts: Any, config: Config, /, **strides: int) -> Any:
        """A count or a sequence of them, with numbers in the place of formulas."""
        if isinstance(counts, str):
            return self._evaluate(counts, config, True, **strides)
        if isinstance(counts, list | tuple):
            return tuple(self._counts(count, config, **strides) for count in counts)
        return counts

    def _evaluate(self, formula: str, config: Config, whole: bool, /, **strides: int) -> Any:
        expr = _parsed(formula, self._names + tuple(strides), "formula")
        facts = self._facts | strides if strides else self._facts
        scope = {n: config[n] if n in self._parameters else facts[n] for n in expr.names}
        try:
            value = expr.evaluate(scope)
            if not isinstance(value, int | float) or (whole and value != int(value)):
                raise ValueError(f"{value!r} is not a {'whole ' * whole}number")
        except (ArithmeticError, TypeError, ValueError) as error:
            used = describe({name: scope[name] for name in sorted(expr.names)})
            where = f" at {used}" if used else ""
            raise AutotuneError(f"The formula {formula!r} fails{where}: {error}.") from None
        return int(value) if whole else value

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


def shape_of(name: str, shape: Any) -> tuple[int, ...]:
    extents = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not all(isinstance(extent, int | np.integer) and extent >= 0 for extent in extents):
        raise AutotuneError(f"The shape of '{name}' is {shape!r}.", "Give whole numbers.")
    return tuple(map(int, extents))


def _range_of(what: str, dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    if is_inexact(dtype):
        return float(finfo(dtype).min), float(finfo(dtype).max)
    if dtype.kind == "b":
        return 0, 1
    raise AutotuneError(f"{what} is a formula, which gives a number and not {dtype}.")


def _given(field: str, value: Any, *arguments: object) -> Any:
    """A field of the problem that is a value, or a function that gives one."""
    return call(f"{field}()", value, *arguments) if callable(value) else value
