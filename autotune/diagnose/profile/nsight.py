"""NVIDIA's Nsight Compute."""

import csv
import os
from collections.abc import Sequence
from itertools import dropwhile
from pathlib import Path

from autotune.diagnose.profile.profiler import (
    Counters,
    find_tool,
    number,
    run_tool,
    scaled,
    tool_failed,
)
from autotune.errors import AutotuneError

_TIME = "gpu__time_duration.sum"
_BYTES = ("dram__bytes_read.sum", "dram__bytes_write.sum")
_PERCENTAGES = {
    "memory_share": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "memory_system_share": "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "compute_share": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "achieved_occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
}
_UNITS = {_TIME: ("ns", "nsecond"), **dict.fromkeys(_BYTES, ("byte",))}
_REPORT = "ncu.csv"
_REMEDIES = {
    "ERR_NVGPUCTRPERM": "Only administrators may read this GPU's counters. Ask yours to load the "
    "driver with NVreg_RestrictProfilingToAdminUsers=0.",
    "resource was unavailable": "Another tool holds the counters, often DCGM. Ask for a job "
    "without it, or for `dcgmi profile --pause`.",
}
_OTHERWISE = "Check that this ncu suits the driver, and that it can profile another CUDA program."


class Nsight:
    name = "Nsight Compute"

    def __init__(self) -> None:
        roots = [*filter(None, map(os.environ.get, ("CUDA_HOME", "CUDA_PATH"))), "/usr/local/cuda"]
        releases = sorted(Path("/opt/nvidia/nsight-compute").glob("*"), reverse=True)
        self._tool = find_tool(
            "ncu",
            [*(Path(root, "bin") for root in roots), *releases],
            "Install Nsight Compute, which comes with the CUDA toolkit, or load its module.",
        )

    def watch(self, program: Sequence[str], folder: Path) -> list[Counters]:
        command = [
            self._tool,
            *("--clock-control", "none", "--cache-control", "all"),
            *("--csv", "--page", "raw", "--print-units", "base", "--log-file", _REPORT),
            *("--metrics", ",".join([_TIME, *_BYTES, *_PERCENTAGES.values()])),
            *program,
        ]
        status, log = run_tool(command, folder)
        report = folder / _REPORT
        text = report.read_text(errors="replace") if report.exists() else ""
        if not status and (launches := read_report(text)):
            return launches
        said = "\n".join([*(line for line in text.splitlines() if line[:1] != '"'), log])
        remedy = next((words for sign, words in _REMEDIES.items() if sign in said), _OTHERWISE)
        raise tool_failed(self.name, status, said, remedy)


def read_report(text: str) -> list[Counters]:
    """The raw page: ncu's remarks, a header, a row of units, and a row for each launch."""
    lines = dropwhile(lambda line: not line.startswith('"ID",'), text.splitlines())
    rows = list(csv.DictReader(line for line in lines if line.startswith('"')))
    if len(rows) < 2:
        return []
    for metric, allowed in _UNITS.items():
        if (unit := rows[0].get(metric)) and unit not in allowed:
            raise AutotuneError(f"Nsight Compute gave {metric} in {unit}, not in {allowed[0]}.")
    return [_counters(row) for row in rows[1:]]


def _counters(row: dict[str, str]) -> Counters:
    read, written = (number(row.get(metric)) for metric in _BYTES)
    return Counters(
        name=row.get("Kernel Name") or "",
        time_ms=scaled(number(row.get(_TIME)), 1e-6),
        memory_bytes=None if read is None or written is None else read + written,
        **{field: scaled(number(row.get(metric)), 0.01) for field, metric in _PERCENTAGES.items()},
    )
