"""The JSON output of KTT, the Kernel Tuning Toolkit, as a Kernel Tuner document."""

from pathlib import Path
from typing import Any

import msgspec

from autotune.errors import AutotuneError
from autotune.results.kernel_tuner import CacheDocument, assemble, failed_entry
from autotune.results.t4 import ms_per


class _Pair(msgspec.Struct, rename="pascal"):
    name: str
    value: Any


class _KttResult(msgspec.Struct, rename="pascal"):
    configuration: list[_Pair]
    status: str
    total_duration: float
    kernel_name: str = ""


class _Metadata(msgspec.Struct, rename="pascal"):
    time_unit: str
    device: str = ""


class _KttFile(msgspec.Struct, rename="pascal"):
    metadata: _Metadata
    results: list[_KttResult]


def from_ktt(content: dict[str, Any], path: Path) -> CacheDocument:
    file = msgspec.convert(content, _KttFile)
    scale = ms_per(file.metadata.time_unit, path)
    kernels = list(dict.fromkeys(r.kernel_name for r in file.results if r.kernel_name))
    if len(kernels) > 1:
        raise AutotuneError(
            f"{path} mixes the kernels {', '.join(map(repr, kernels))}.",
            "Save the results of each kernel to a file of its own.",
        )
    rows = []
    for result in file.results:
        word = "Compilation" if result.status == "CompilationFailed" else "Runtime"
        measured = (
            {"time": result.total_duration * scale}
            if result.status == "Ok"
            else failed_entry(f"{word}FailedConfig", result.status)
        )
        rows.append(({pair.name: pair.value for pair in result.configuration}, measured))
    header = {"device_name": file.metadata.device, "kernel_name": "".join(kernels)}
    return assemble(header, rows, path)
