"""From a T1 file to a Problem. What the file asks for is done, refused, or named in a note."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from autotune.errors import AutotuneError
from autotune.frontends.formula import Condition
from autotune.frontends.t1.arguments import T1Arguments, arguments_of
from autotune.frontends.t1.document import Document, read_document
from autotune.frontends.t1.fill import Fill
from autotune.frontends.t1.kernel import KernelFile
from autotune.frontends.t1.launch import T1Shape, fixed_problem_size
from autotune.frontends.t1.search import T1Problem, search_defaults_of
from autotune.frontends.t1.space import default_of, parameters_of
from autotune.problem.case import Case, Dimension
from autotune.problem.config import Config
from autotune.problem.definition import Arrays, Problem
from autotune.problem.launch import Launch


def read_t1(file: Path) -> Problem:
    try:
        document, foreign_keys = read_document(file)
        _refuse_other_work(document)
        return _problem(document, file.resolve().parent, _unused(document, foreign_keys))
    except AutotuneError as error:
        raise AutotuneError(f"{file}: {error.cause}", error.remedy) from None


def _problem(document: Document, folder: Path, notes: list[str]) -> Problem:
    space, kernel = document.configuration_space, document.kernel_specification
    names = [parameter.name for parameter in space.tuning_parameters]
    constants: dict[str, Any] = {
        name: value
        for name, value in document.benchmark_config.items()
        if isinstance(value, int | float)
    }
    if size := fixed_problem_size(kernel, constants, names):
        constants["ProblemSize"] = size
    parameters = parameters_of(space, constants)
    source = KernelFile(kernel, folder, parameters)
    conditions = [Condition(each.expression, constants, parameters) for each in space.conditions]
    default = default_of(space, parameters, conditions, notes)
    shape = T1Shape(kernel, constants, parameters)
    notes += shape.notes(default or {name: values[0] for name, values in parameters.items()})
    arguments = arguments_of(kernel, constants | parameters, folder, notes)

    def launches(case: Case, config: Config) -> Launch:
        block = shape.block(config)
        return Launch(
            source.name,
            shape.grid(config, block),
            block,
            arguments=arguments.passed,
            shared_bytes=shape.shared_bytes(config),
        )

    def reference(case: Case, inputs: Arrays) -> Arrays:
        return _made(arguments.references, np.random.default_rng(0))

    return T1Problem(
        name=kernel.kernel_name,
        description=document.general.benchmark_name or kernel.benchmark_name,
        folder=folder,
        source=source.unrolled if source.unroll_factors or source.prefix else source.path,
        flags=source.flags,
        include_dirs=source.include_dirs,
        defines=(lambda _, config: source.macros(shape, config)) if kernel.problem_size else None,
        # Scalars and the kernel's own text repeat the size, so no option could change it soundly.
        size={
            f"problem_size_{axis}": Dimension(n, n, n) for axis, n in zip("xyz", size, strict=False)
        },
        precisions=[_precision(arguments)],
        parameters=parameters,
        restrictions=[condition.restriction for condition in conditions],
        default=default,
        arguments=lambda _: arguments.declared,
        inputs=lambda _, rng: _made(arguments.inputs, rng),
        reference=reference if arguments.references else None,
        launches=launches,
        notes=lambda _: notes,
        search_defaults=search_defaults_of(document),
    )


def _made(fills: Mapping[str, Fill], rng: np.random.Generator) -> Arrays:
    return {name: fill(rng) for name, fill in fills.items()}


def _precision(arguments: T1Arguments) -> str:
    double = any(argument.dtype == np.float64 for argument in arguments.declared.values())
    return "float64" if double else "float32"


def _refuse_other_work(document: Document) -> None:
    kernel, version = document.kernel_specification, str(document.general.format_version)
    if version.partition(".")[0] not in ("0", "1"):
        raise AutotuneError(f"Its FormatVersion is {version}, and only 1 is known.")
    for key, asked, instead in (
        ("SimulationInput", kernel.simulation_input, "'autotune replay' searches stored results."),
        ("Profiling", kernel.profiling, "'autotune profile' reads one configuration's counters."),
        ("Stream", kernel.stream, "Kernels run on the tuner's own stream."),
    ):
        if asked:
            raise AutotuneError(f"{key} is not supported.", f"Remove it. {instead}")


def _unused(document: Document, foreign_keys: list[str]) -> list[str]:
    """Notes on what changes no measurement."""
    general, notes = document.general, []
    asked = {
        "OutputFile": general.output_file,
        "OutputFormat": general.output_format.upper() != "JSON",
        "TimeUnit": general.time_unit not in ("", "Milliseconds"),
        "LoggingLevel": general.logging_level,
    }
    if keys := [key for key, value in asked.items() if value]:
        notes.append(
            f"Not applied from General: {', '.join(keys)}. Results go to --cache, as JSON in "
            "milliseconds, and 'autotune convert' gives other formats."
        )
    if foreign_keys:
        notes.append(f"Not part of T1, and not applied: {', '.join(map(repr, foreign_keys))}.")
    return notes
