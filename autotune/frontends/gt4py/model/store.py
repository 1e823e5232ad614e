"""The capture's folder, as the model's process writes it."""

import json
import shutil
import statistics
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .kernels import CannotVary

FORMAT = 1
_SAMPLES = 21
_SPARE_BYTES = 2**28
# A kernel's file opens with these, at a fixed width, so that each launch can overwrite them.
_COUNTS = '{{"calls": {:12}, "program_calls": {:12}, "time_ms": {:14.6f},'


class Store:
    """However the model ends, each file is whole and has counted every launch.

    A process goes on from what earlier ones have stored.
    """

    def __init__(self, folder: Path, dry_run: bool) -> None:
        self._folder, self._dry_run = folder, dry_run
        self._unwritten: dict[str, Mapping[str, Any]] = {}
        self._samples: dict[str, list[float]] = {}
        self._sizes = {file.stem: file.stat().st_size for file in folder.glob("arrays/*.bin")}
        self._calls: dict[str, int] = {}
        self.program_calls: Counter[str] = Counter()
        for file in folder.glob("kernels/*.kernel"):
            record = json.loads(file.read_bytes())
            self._calls[file.stem] = record["calls"]
            self._samples[file.stem] = [record["time_ms"]] * min(record["calls"], _SAMPLES)
            self.program_calls |= Counter({record["program"]: record["program_calls"]})

    def __contains__(self, name: str) -> bool:
        return name in self._calls

    def keep(self, title: str, arrays: Mapping[str, Any]) -> None:
        new = {name: array for name, array in arrays.items() if name not in self._sizes}
        nbytes = sum(array.nbytes for array in new.values())
        total = nbytes + sum(self._sizes.values())
        sizes = f"{nbytes / 1e6:,.0f} MB more on disk, {total / 1e6:,.0f} MB in all"
        print(f"autotune: {title} takes {sizes}", file=sys.stderr, flush=True)
        if not self._dry_run and nbytes + _SPARE_BYTES > shutil.disk_usage(self._folder).free:
            raise CannotVary("the disk had no room for its arguments")
        for name, array in new.items():
            if not self._dry_run:
                self._write(self._folder / f"arrays/{name}.bin", array.data)
            self._sizes[name] = array.nbytes

    def add(self, name: str, record: Mapping[str, Any]) -> None:
        """Its file is written once it has been counted."""
        self._calls[name], self._unwritten[name] = 0, {"format": FORMAT, **record}

    def count(self, name: str, program: str, time_ms: float) -> None:
        self._calls[name] += 1
        samples = self._samples.setdefault(name, [])
        samples += [time_ms] * (len(samples) < _SAMPLES)
        figures = self._calls[name], self.program_calls[program], statistics.median_low(samples)
        file, counts = self._folder / f"kernels/{name}.kernel", _COUNTS.format(*figures)
        if record := self._unwritten.get(name):
            self._write(file, (counts + json.dumps(record, indent=1).removeprefix("{")).encode())
            del self._unwritten[name]
        else:
            with file.open("r+") as opened:
                opened.write(counts)

    def _write(self, file: Path, data: Any) -> None:
        file.parent.mkdir(exist_ok=True)
        part = file.with_name(f".{file.name}.part")
        try:
            part.write_bytes(data)
            part.replace(file)
        finally:
            part.unlink(missing_ok=True)
