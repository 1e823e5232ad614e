"""A sweep for each model of device that the options name, one after another."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace

from autotune.devices.device import DeviceInfo
from autotune.errors import AutotuneError
from autotune.measure.executor import Executor
from autotune.measure.gpu_executor import GpuExecutor
from autotune.problem.tunable import NamedTunable
from autotune.sweep.cluster.devices import open_transport, specs_of
from autotune.sweep.cluster.executor import cluster_executors
from autotune.sweep.options import TuneOptions
from autotune.sweep.outcome import Sweep
from autotune.sweep.run import run_sweep

_NO_GPU = (
    "No GPU was found, so kernels run under the CPU emulator, whose times say nothing of a GPU."
)


def sweep_models(
    tunable_on: Callable[[DeviceInfo], NamedTunable],
    options: TuneOptions,
    executors: Iterable[Executor] | None = None,
) -> Sweep:
    """The first model's sweep, which holds the others. One model's trouble stops no other.

    ``executors`` take the place of the options' devices.
    """
    started = time.monotonic()
    sweeps: list[Sweep] = []
    troubles: list[tuple[str, AutotuneError]] = []
    with closing(_executors_for(options)) as own:  # type: ignore[type-var]
        for executor in own if executors is None else executors:
            device = executor.device
            warn_if_emulated(device, options.device)
            try:
                sweeps.append(run_sweep(tunable_on(device), executor, options, started))
            except AutotuneError as error:
                troubles.append((device.name, error))
            started = time.monotonic()
    if troubles and len(sweeps) + len(troubles) > 1:
        causes = [f"On {name}: {error.cause}" for name, error in troubles]
        stored = [f"The sweep on {s.device.name} is complete, in {s.cache}." for s in sweeps]
        raise AutotuneError("\n".join(causes), "\n".join([troubles[0][1].remedy, *stored]).strip())
    if troubles:
        raise troubles[0][1]
    if not sweeps:
        raise AutotuneError("Every GPU was lost as the sweep began.", "Try again.")
    return replace(sweeps[0], others=tuple(sweeps[1:]))


def warn_if_emulated(device: DeviceInfo, spec: str) -> None:
    if device.emulated and spec == "auto":
        warnings.warn(_NO_GPU, stacklevel=3)


def _executors_for(options: TuneOptions) -> Iterator[Executor]:
    """A shard is calibrated like one of many GPUs, so that it can be merged with the others."""
    spec = options.device
    if options.ray is None and not (options.shard or "," in spec or spec.endswith(":all")):
        with GpuExecutor(spec, options.jobs) as executor:
            yield executor
        return
    specs = specs_of(spec, on_ray=options.ray is not None)
    with closing(open_transport(specs, options.ray, options.jobs)) as transport:
        yield from cluster_executors(transport, specs)
