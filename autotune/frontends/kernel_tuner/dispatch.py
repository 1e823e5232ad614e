"""Where a script's call runs: here or in Kernel Tuner, and on which devices."""

import logging
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from numbers import Integral
from typing import Any

from kernel_tuner import util

from autotune.devices import discovery, host
from autotune.errors import AutotuneError
from autotune.frontends.kernel_tuner.flags import read_flags
from autotune.frontends.kernel_tuner.shape import ScriptShape, block_names
from autotune.frontends.kernel_tuner.source import ScriptKernel
from autotune.measure.worker import list_devices

_LANGUAGES = ("CUDA", "CUPY", "NVCUDA", "PYCUDA", "HIP")
_DEVICE_SETTINGS = (
    *("nvml_pwr_limit", "nvml_gr_clock", "nvml_mem_clock"),
    *("tegra_gr_clock", "cuda_sm_percentage"),
)


def kernel_of(call: Mapping[str, Any], parameters: Any) -> tuple[ScriptKernel, str] | None:
    """The kernel of a call and its language, or None if the call is for Kernel Tuner itself."""
    if (language := str(call["lang"] or "").upper()) not in ("", *_LANGUAGES):
        return None
    divisors = call["grid_div_x"], call["grid_div_y"], call["grid_div_z"]
    names = block_names(call["block_size_names"], parameters)
    kernel = ScriptKernel(
        name=call["kernel_name"],
        source=call["kernel_source"],
        shape=ScriptShape(call["problem_size"], divisors, names, call["smem_args"]),
        defines=call["defines"],
        compiler_options=call["compiler_options"],
    )
    language = language or util.detect_language(_text_of(kernel) or "__global__").upper()
    return (kernel, language) if language in _LANGUAGES else None


def check_call(
    kernel: ScriptKernel, values: Sequence[Any], names: Iterable[str], texmem_args: Any
) -> None:
    """Refuse what changes a GPU's settings, or what CUDA has removed. ``names`` are parameters."""
    if texmem_args:
        raise AutotuneError(
            "The option texmem_args is not supported: CUDA 12 removed texture references.",
            "Pass the array as an argument, and read it with __ldg.",
        )
    for name in names:
        if name in _DEVICE_SETTINGS:
            raise AutotuneError(
                f"The parameter {name} is not supported: the tuner never changes a GPU's settings.",
                "Make the setting outside the script, and tune once for each value.",
            )
    if kernel.name.isidentifier():
        util.check_argument_list(kernel.name, _text_of(kernel), values)  # It only warns.


def start_log(kernel_name: str, level: Any) -> None:
    """Into a file in the current folder, unless the script has set up logging itself."""
    if level:
        name = re.sub(r"[^\w.-]", "_", str(kernel_name))[:100]
        try:
            logging.basicConfig(filename=f"{name}{datetime.now():%Y%m%d-%H:%M:%S}.log", level=level)
        except (OSError, TypeError, ValueError) as error:
            raise AutotuneError(f"Cannot start the log: {error}.") from None


def _text_of(kernel: ScriptKernel) -> str:
    """With its headers. A generator has none yet."""
    if callable(kernel.main):
        return ""
    source = kernel.read(read_flags(kernel.compiler_options, target=""))
    return "\n".join([source.text, *(header for _, header in source.headers)])


def parallel_specs(spec: str, parallel: Any) -> list[str]:
    """This machine's GPUs of one model: all for True, or up to that number."""
    parallel = bool(os.environ.get("KERNEL_TUNER_PARALLEL")) if parallel is None else parallel
    if not (isinstance(parallel, Integral) and int(parallel) >= 0):
        raise AutotuneError(f"parallel must be True or a number of workers, not {parallel!r}.")
    if not parallel:
        return [spec]
    if os.environ.get("RAY_ADDRESS"):
        message = "parallel uses this machine's GPUs. 'autotune tune --ray' uses a cluster's."
        warnings.warn(message, stacklevel=3)
    if spec.startswith("cpu"):
        return [spec] * int(parallel)
    kinds = ("cuda", "hip") if spec == "auto" else spec
    gpus = [info for info in list_devices() if info.spec.startswith(kinds)] * (":" not in spec)
    alike = [info.spec for info in gpus if info.name == gpus[0].name]
    return alike[: None if parallel is True else parallel] or [spec]


def device_spec(language: str, device: Any) -> str:
    """AUTOTUNE_DEVICE chooses the kind of device, and ``device`` the card."""
    if not (isinstance(device, Integral) and int(device) >= 0):
        raise AutotuneError(
            f"device must be the number of a GPU, not {device!r}.",
            "Set AUTOTUNE_DEVICE to choose cuda, hip or cpu.",
        )
    spec = host.default_device()
    discovery.check_spec(spec)
    if spec == "auto" and language == "HIP" and discovery.AMD_DRIVER.exists():
        spec = "hip"
    kind, _, number = spec.partition(":")
    if kind == "cpu" or number.isdigit():
        if device and number != str(device):
            warnings.warn(f"AUTOTUNE_DEVICE={spec} overrides device={device}.", stacklevel=3)
        return spec
    return f"{kind}:{device}" if device else kind
