"""A script's call as a tunable: from its source, macros and launch shape to plans."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

from autotune.devices.device import DeviceInfo
from autotune.errors import AutotuneError
from autotune.frontends import dialect
from autotune.frontends.kernel_tuner.answers import Answers
from autotune.frontends.kernel_tuner.flags import read_flags
from autotune.frontends.kernel_tuner.formulas import evaluate
from autotune.frontends.kernel_tuner.source import ScriptKernel
from autotune.problem.compiler_options import CompilerOptions
from autotune.problem.config import Config
from autotune.problem.launch import resolved
from autotune.problem.plan import Plan
from autotune.problem.source import Source, digest
from autotune.problem.space import Space
from autotune.problem.workload import Workload

_INCLUDED = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]?([^">\s]+)', re.MULTILINE)
_BUILT_INTO_NVRTC = "hip/hip_runtime|cuda|stdio|stdlib|stddef|string|assert"
_BUILT_INTO_OTHERS = "hip/hip_runtime|cuda|cuda_runtime|cuda_runtime_api|device_launch_parameters"


@dataclass(frozen=True)
class _ScriptPlan(Plan):
    """Scripts draw their data at random, so their digest has the sizes of the arguments alone."""

    arguments_digest: str
    code_digest: str

    @cached_property
    def digest(self) -> str:
        (step,) = self.steps
        shape = (step.grid, step.block, step.shared_bytes)
        return digest(self.code_digest, shape, self.arguments_digest)[:12]


class Script:
    """A script's kernel and arguments, bound to a device's compiler. Files are read once."""

    def __init__(
        self, kernel: ScriptKernel, answers: Answers, space: Space, device: DeviceInfo
    ) -> None:
        self.space, self.answers = space, answers
        self._kernel, self._target = kernel, device.target
        self._flags = read_flags(kernel.compiler_options, device.target)
        self._source = lru_cache(maxsize=256)(self._read)
        self._bare = lru_cache(maxsize=256)(self._without_built_ins)
        self._unrolled = lru_cache(maxsize=256)(_unrolled)

    def workload(self) -> Workload:
        return Workload(self.answers.buffers(), variables=self.answers.arguments.constants)

    def plan(self, config: Config) -> Plan:
        kernel, shape, given = self._kernel, self._kernel.shape, self.answers.at(config).arguments
        name, grid, block = (
            dialect.filled(kernel.name, config),
            shape.grid(config),
            shape.block(config),
        )
        step = resolved(name, grid, block, given.passed, shape.shared_bytes(config))

        text = None
        if callable(kernel.main):
            text = evaluate("kernel_source", kernel.main, config)
            if not isinstance(text, str):
                raise AutotuneError(f"kernel_source returned {type(text).__name__}, not text.")
        source, whole = self._source(text)
        macros = _macros(kernel, config, grid, block)
        if factors := tuple((key, macros[key]) for key in dialect.unroll_factors(macros)):
            source = self._unrolled(source, factors)
        if kernel.defines is None:
            # A macro that nothing mentions would only keep configurations from sharing a binary.
            words = set(
                dialect.WORD.findall(" ".join([*macros.values(), *self._flags.flags, name]))
            )
            words.update(() if whole else config.keys() - shape.names)
            macros = {k: text for k, text in macros.items() if source.mentions(k) or k in words}
        options = CompilerOptions(target=self._flags.target)
        unit, code = (
            each.unit(macros, [name], self._flags.flags, options, [*given.constants])
            for each in (source, self._bare(source))
        )
        return _ScriptPlan(unit, (step,), {}, given.digest, code.digest)

    def _read(self, text: str | None) -> tuple[Source, bool]:
        """The source, and whether it holds every header that it includes."""
        source = self._kernel.read(self._flags, text)
        bare = self._bare(source)
        headers = dict(bare.headers)
        included = _INCLUDED.findall("\n".join([bare.text, *headers.values()]))
        return source, all(name in headers for name in included)

    def _without_built_ins(self, source: Source) -> Source:
        """Including what the compiler declares anyway changes no code, and so no stored result."""
        names = _BUILT_INTO_NVRTC if self._target.startswith("sm_") else _BUILT_INTO_OTHERS
        drop = partial(re.sub, rf'(?m)^[ \t]*#[ \t]*include[ \t]*["<]({names})\.h[">]', "")
        return Source(drop(source.text), tuple((name, drop(text)) for name, text in source.headers))


def _macros(
    kernel: ScriptKernel, config: Config, grid: Sequence[int], block: Sequence[int]
) -> dict[str, str]:
    values: Mapping[str, Any] = dialect.launch_macros(grid, block, kernel.shape.names, config)
    if kernel.defines is not None:
        values = {
            name: evaluate(f"The define {name}", value, config) if callable(value) else value
            for name, value in kernel.defines.items()
        }
    return {
        name: dialect.filled(v, config).replace("\n", " ")
        if isinstance(v, str)
        else dialect.spelt(v)
        for name, v in values.items()
    }


def _unrolled(source: Source, factors: tuple[tuple[str, str], ...]) -> Source:
    headers = tuple((name, dialect.unrolled(text, dict(factors))) for name, text in source.headers)
    return Source(dialect.unrolled(source.text, dict(factors)), headers)
