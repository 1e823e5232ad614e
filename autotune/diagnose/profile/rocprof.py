"""AMD's rocprofv3. It has no option that sets clocks."""

import csv
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from autotune.diagnose.profile.profiler import (
    Counters,
    find_tool,
    number,
    run_tool,
    scaled,
    tool_failed,
)
from autotune.errors import AutotuneError

# A run for each: not all fit the hardware at once, and one that a card lacks spoils its run.
_COUNTERS = ("FETCH_SIZE", "WRITE_SIZE", "VALUBusy", "OccupancyPercent")
_KIB = 1024
_RUNTIME_KERNELS = "__amd_rocclr_"


@dataclass(frozen=True)
class _Dispatch:
    name: str
    value: float | None
    time_ms: float | None


class Rocprof:
    name = "rocprofv3"

    def __init__(self) -> None:
        roots = filter(None, [os.environ.get("ROCM_PATH"), "/opt/rocm"])
        self._tool = find_tool(
            "rocprofv3",
            [Path(root, "bin") for root in roots],
            "Install rocprofiler-sdk, which comes with ROCm, or load its module.",
        )

    def watch(self, program: Sequence[str], folder: Path) -> list[Counters]:
        runs = {}
        for counter in _COUNTERS:
            options = ("--pmc", counter, "--output-format", "csv", "-d", counter, "-o", "run")
            status, log = run_tool([self._tool, *options, "--", *program], folder)
            if not status and (dispatches := _read(folder / counter, counter)):
                runs[counter] = dispatches
        if not runs:
            remedy = "Check that rocprofv3 --list-avail lists counters for this GPU."
            raise tool_failed(self.name, status, log, remedy)
        if len({tuple(dispatch.name for dispatch in run) for run in runs.values()}) > 1:
            raise AutotuneError("rocprofv3 saw different launches in each run of one program.")
        return [
            _counters(dict(zip(runs, launch, strict=True)))
            for launch in zip(*runs.values(), strict=True)
        ]


def _read(folder: Path, counter: str) -> list[_Dispatch]:
    """Releases differ in the subfolder that they write to, and in some of the columns."""
    found = {}
    for path in folder.rglob("*counter_collection.csv"):
        for row in csv.DictReader(path.read_text(errors="replace").splitlines()):
            name, place = row.get("Kernel_Name") or "", number(row.get("Dispatch_Id"))
            if row.get("Counter_Name") != counter or place is None or _RUNTIME_KERNELS in name:
                continue
            start, end = (row.get(f"{edge}_Timestamp") or "" for edge in ("Start", "End"))
            span_ns = int(end) - int(start) if start.isdecimal() and end.isdecimal() else 0
            time_ms = span_ns / 1e6 if span_ns > 0 else None
            found[place] = _Dispatch(name, number(row.get("Counter_Value")), time_ms)
    return [found[place] for place in sorted(found)]


def _counters(launch: dict[str, _Dispatch]) -> Counters:
    read, written, busy, occupancy = (
        launch[counter].value if counter in launch else None for counter in _COUNTERS
    )
    times_ms = [dispatch.time_ms for dispatch in launch.values() if dispatch.time_ms]
    # A counter that a card does not feed reads zero. No cold launch moves, or occupies, nothing.
    kib = None if read is None or written is None else read + written
    return Counters(
        name=next(iter(launch.values())).name,
        time_ms=median(times_ms) if times_ms else None,
        memory_bytes=scaled(kib or None, _KIB),
        compute_share=scaled(busy or None, 0.01),
        achieved_occupancy=scaled(occupancy or None, 0.01),
    )
