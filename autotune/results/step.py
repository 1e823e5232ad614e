"""A model's time step, kernel by kernel: from a capture, or from a profiler's summary."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.files.text import decode
from autotune.problem.config import Value

MOST_BYTES = 64 * 2**20
# Nsight Systems' columns, and rocprofv3's, in lower case.
_CALLS = ("instances", "calls")
_UNITS_MS = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1e3}
_TOTALS = {"totaldurationns": 1e-6, **{f"total time ({u})": ms for u, ms in _UNITS_MS.items()}}


@dataclass(frozen=True, kw_only=True)
class KernelTime:
    """Times are of one call. ``tuned_ms`` is None where the kernel stays, and ``remark`` says why.

    ``noise`` is the spread of the untuned times, over their middle. ``problem`` names its results.
    """

    program: str
    kernel: str
    calls: int
    program_calls: int = 0
    time_ms: float | None
    tuned_ms: float | None = None
    floor_ms: float | None = None
    noise: float | None = None
    config: Mapping[str, Value] | None = None
    problem: str = ""
    remark: str = ""

    @property
    def total_ms(self) -> float:
        return self.calls * (self.time_ms or 0)

    @property
    def saved_ms(self) -> float:
        return self.total_ms - self.calls * self.tuned_ms if self.tuned_ms else 0


@dataclass(frozen=True)
class Step:
    """The kernels on one GPU. Copies, the host's time and gaps between launches are not in it."""

    label: str
    kernels: Sequence[KernelTime]

    @property
    def untimed(self) -> int:
        """How many kernels have no time on this GPU, and so are in none of its figures."""
        return sum(kernel.time_ms is None for kernel in self.kernels)

    @property
    def total_ms(self) -> float:
        return sum(kernel.total_ms for kernel in self.kernels)

    @property
    def saved_ms(self) -> float:
        return sum(kernel.saved_ms for kernel in self.kernels)

    @property
    def gain(self) -> float:
        return self.total_ms / (self.total_ms - self.saved_ms) if self.saved_ms else 1.0


def read_summary(file: Path) -> Step:
    """The CSV of ``nsys stats --report cuda_gpu_kern_sum``, or rocprofv3's kernel statistics."""
    try:
        if file.stat().st_size > MOST_BYTES:
            raise AutotuneError(f"{file} is over {MOST_BYTES >> 20} MiB, so it is no summary.")
        text = decode(file.read_bytes(), file)
        for delimiter in ",\t;":
            rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
            # nsys prints a few lines of its own ahead of the table.
            for header in ([cell.strip().lower() for cell in row] for row in rows):
                if "name" in header and {*_CALLS} & {*header} and _TOTALS.keys() & header:
                    if kernels := [_kernel(header, row) for row in rows if "".join(row).strip()]:
                        return Step(file.stem, kernels)
                    raise AutotuneError(f"{file} lists no kernel.")
    except OSError as error:
        raise AutotuneError(f"Cannot read {file}: {error.strerror}.") from None
    except (csv.Error, ValueError) as error:
        raise AutotuneError(f"{file}, line {rows.line_num}, is damaged: {error}.") from None
    raise AutotuneError(
        f"{file} is neither a capture nor a summary of kernels.",
        "Give the CSV of 'nsys stats --report cuda_gpu_kern_sum --format csv', or the "
        "kernel_stats.csv of 'rocprofv3 --kernel-trace --stats --output-format csv'.",
    )


def _kernel(header: Sequence[str], cells: Sequence[str]) -> KernelTime:
    if len(cells) < len(header):
        raise ValueError(f"it has {len(cells)} cells, and the header {len(header)}")
    row = dict(zip(header, cells, strict=False))
    count, total = (next(name for name in names if name in row) for names in (_CALLS, _TOTALS))
    calls, total_ms = _number(row[count]), _number(row[total]) * _TOTALS[total]
    if not (calls >= 1 and calls.is_integer()):
        raise ValueError(f"under '{count}', {row[count]!r} is no number of calls")
    if not 0 <= total_ms < math.inf:
        raise ValueError(f"under '{total}', {row[total]!r} is no time")
    spread, mean = (
        _number(next((text for name, text in row.items() if name.startswith(starts)), ""))
        for starts in ("stddev", ("avg", "average"))
    )
    noise = spread / mean if 0 < mean < math.inf and 0 <= spread < math.inf else None
    return KernelTime(
        program="",
        kernel=row["name"].strip(),
        calls=int(calls),
        time_ms=total_ms / calls,
        noise=noise,
    )


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
