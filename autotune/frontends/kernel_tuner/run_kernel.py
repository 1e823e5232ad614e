"""Kernel Tuner's ``run_kernel``, on this engine."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import kernel_tuner

from autotune.errors import AutotuneError, KernelFailed
from autotune.frontends.kernel_tuner import dispatch
from autotune.frontends.kernel_tuner.answers import Answers
from autotune.frontends.kernel_tuner.arrays import Arguments
from autotune.frontends.kernel_tuner.script import Script
from autotune.measure.gpu_executor import GpuExecutor
from autotune.measure.method import Method, Task
from autotune.measure.stopping import Turns
from autotune.problem.space import Space
from autotune.sweep.default_output import KeepOutputs
from autotune.sweep.models import warn_if_emulated


def run_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: None = None,
    compiler: str | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    log: int | None = None,
) -> list[Any]:
    """Run one configuration once, and give every argument as the kernel left it.

    The arguments are those of Kernel Tuner 1.5. ``params`` may be a result of ``tune_kernel``.
    A language other than CUDA and HIP is passed to Kernel Tuner.
    """
    call = dict(locals())
    if not isinstance(params, Mapping):
        raise AutotuneError(f"params must be a dict with a value for each name, not {params!r}.")
    if not (ours := dispatch.kernel_of(call, params)):
        return list(kernel_tuner.run_kernel(**call))
    kernel, language = ours
    dispatch.start_log(kernel_name, log)
    given = Arguments(arguments, cmem_args).at(params)
    dispatch.check_call(kernel, given.values, params, texmem_args)
    spec = dispatch.device_spec(language, device)
    # As macros, a result's measurements would replace the kernel's own names, such as `time`.
    config = dict(params)
    if "timestamp" in params:
        measured = ("time", "times", "timestamp")
        config = {k: v for k, v in params.items() if k.isidentifier() and k not in measured}
    keep = KeepOutputs([given.names[place] for place in given.arrays])
    method = Method(stopping=Turns(0), timeout_s=math.inf, observer=keep)
    with GpuExecutor(spec) as executor:
        warn_if_emulated(executor.device, spec)
        if not quiet:
            print(f"Using: {executor.device.name}")
        script = Script(kernel, Answers(given), Space({}), executor.device)
        task = Task(config, script.plan(config), method)
        executor.prefetch([task.plan])
        executor.load(script.workload())
        (run,) = executor.compare([task], math.inf)
    if failure := run.notes.failure:
        raise KernelFailed(f"{kernel_name} failed with {failure.kind}: {failure.message}")
    return [
        given.as_given(place, run.observed[given.names[place]]) if place in given.arrays else value
        for place, value in enumerate(given.values)
    ]
