"""An auto-tuner for GPU kernels that must be fast on NVIDIA and AMD alike.

Names load on first use, so that the command line and the worker processes start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autotune.errors import AutotuneError as AutotuneError
    from autotune.results.load import load as load
    from autotune.results.table import Results as Results

_HOMES = {
    "AutotuneError": "autotune.errors",
    "Results": "autotune.results.table",
    "load": "autotune.results.load",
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
