"""An auto-tuner for GPU kernels that must be fast on NVIDIA and AMD alike.

Names load on first use, so that the command line and the worker processes start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autotune.deploy.best import best as best
    from autotune.deploy.launch.kernel import kernel as kernel
    from autotune.errors import AutotuneError as AutotuneError
    from autotune.frontends.catalog import load_problem as load_problem
    from autotune.frontends.catalog import problems as problems
    from autotune.frontends.kernel_tuner.run_kernel import run_kernel as run_kernel
    from autotune.frontends.kernel_tuner.tune_kernel import tune_kernel as tune_kernel
    from autotune.frontends.tune import tune as tune
    from autotune.landscape.study import analyze as analyze
    from autotune.measure.worker import list_devices as list_devices
    from autotune.problem.arguments import InPlace as InPlace
    from autotune.problem.arguments import Input as Input
    from autotune.problem.arguments import Output as Output
    from autotune.problem.arguments import Scratch as Scratch
    from autotune.problem.case import Case as Case
    from autotune.problem.case import Dimension as Dimension
    from autotune.problem.definition import Problem as Problem
    from autotune.problem.launch import Launch as Launch
    from autotune.problem.signature import Call as Call
    from autotune.problem.signature import Form as Form
    from autotune.problem.signature import Signature as Signature
    from autotune.report.figures import plot as plot
    from autotune.results.load import load as load
    from autotune.results.table import Results as Results
    from autotune.search.replay import replay as replay
    from autotune.sweep.outcome import Sweep as Sweep

_HOMES = {
    "Case": "autotune.problem.case",
    "Dimension": "autotune.problem.case",
    "InPlace": "autotune.problem.arguments",
    "Input": "autotune.problem.arguments",
    "Output": "autotune.problem.arguments",
    "Scratch": "autotune.problem.arguments",
    "Launch": "autotune.problem.launch",
    "Call": "autotune.problem.signature",
    "Form": "autotune.problem.signature",
    "Signature": "autotune.problem.signature",
    "Problem": "autotune.problem.definition",
    "load_problem": "autotune.frontends.catalog",
    "problems": "autotune.frontends.catalog",
    "kernel": "autotune.deploy.launch.kernel",
    "tune": "autotune.frontends.tune",
    "replay": "autotune.search.replay",
    "tune_kernel": "autotune.frontends.kernel_tuner.tune_kernel",
    "run_kernel": "autotune.frontends.kernel_tuner.run_kernel",
    "Sweep": "autotune.sweep.outcome",
    "list_devices": "autotune.measure.worker",
    "AutotuneError": "autotune.errors",
    "Results": "autotune.results.table",
    "load": "autotune.results.load",
    "analyze": "autotune.landscape.study",
    "plot": "autotune.report.figures",
    "best": "autotune.deploy.best",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("portable-autotune")
    if name not in _HOMES:
        raise AttributeError(f"module 'autotune' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
