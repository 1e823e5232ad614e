"""An auto-tuner for GPU kernels that must be fast on NVIDIA and AMD alike.

Names load on first use, so that the command line and the worker processes start quickly.
"""

from importlib import import_module
from typing import Any

import lazy_loader

_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("portable-autotune")
    return _public(name)
