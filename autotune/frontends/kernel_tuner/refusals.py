"""The options of Kernel Tuner that have no counterpart here, and the choice of a device."""

import warnings
from collections.abc import Iterable
from numbers import Integral
from typing import Any

from kernel_tuner import util

from autotune.devices import discovery, host
from autotune.errors import AutotuneError
from autotune.frontends.kernel_tuner.arrays import Arguments
from autotune.frontends.kernel_tuner.source import ScriptKernel

_LANGUAGES = ("CUDA", "CUPY", "NVCUDA", "PYCUDA", "HIP")
_REMEDIES = {
    "texmem_args": "Pass the array as an argument, and read it with __ldg.",
    "compiler": "Leave it out: NVRTC, hiprtc or g++ follows from the device.",
    "platform": "Leave it out: it is for OpenCL.",
    "log": "Leave it out. verbose=True says why a configuration fails.",
    "parallel": "Leave it out: all cores compile. For several GPUs, use autotune.tune.",
}
_DEVICE_SETTINGS = (
    *("nvml_pwr_limit", "nvml_gr_clock", "nvml_mem_clock"),
    *("tegra_gr_clock", "cuda_sm_percentage"),
)


def refuse(**options: Any) -> None:
    for name, value in options.items():
        if value:
            raise AutotuneError(f"The option {name} is not supported.", _REMEDIES[name])


def check_kernel(
    kernel: ScriptKernel, lang: Any, arguments: Arguments, names: Iterable[str]
) -> str:
    """The language, once it is clear that a device can run this. ``names`` are the parameters'."""
    for name in names:
        if name in _DEVICE_SETTINGS:
            raise AutotuneError(
                f"The parameter {name} is not supported: the tuner never changes a GPU's settings.",
                "Make the setting outside the script, and tune once for each value.",
            )
    text = None
    if not callable(kernel.main):
        source = kernel.read()
        text = "\n".join([source.text, *(header for _, header in source.headers)])
    language = str(lang or ("CUDA" if text is None else util.detect_language(text)))
    if language.upper() not in _LANGUAGES:
        how = f"lang={lang!r}" if lang else f"The source has no __global__, and {language}"
        raise AutotuneError(f"{how} is not supported.", "Only CUDA and HIP kernels can be tuned.")
    if text and kernel.name.isidentifier():
        util.check_argument_list(kernel.name, text, arguments.values)  # It only warns.
    return language.upper()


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
