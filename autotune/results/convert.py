"""Writing results in Kernel Tuner's format, as T4 and as CSV."""

import csv
import gzip
import io
import json
import math
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError
from autotune.results.kernel_tuner import ERROR_WORDS, Cache
from autotune.results.naming import printable
from autotune.results.store import document_lines
from autotune.results.t4 import to_t4
from autotune.results.table import Results


def kernel_tuner_text(cache: Cache, results: Results) -> str:
    """A cache that Kernel Tuner 1.5 replays, whatever the age or the format of the source."""
    return "".join(document_lines(_completed(cache, results)))


def t4_text(cache: Cache, results: Results) -> str:
    return json.dumps(to_t4(_completed(cache, results), results), indent=1) + "\n"


def results_csv(results: Results) -> str:
    frame = results.to_pandas()
    return csv_text(list(frame.columns), frame.itertuples(index=False, name=None))


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which no text can act as a spreadsheet's formula, and NaN is an empty cell."""

    def cell(value: object) -> object:
        if isinstance(value, str):
            text = printable(value)
            return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text
        return "" if isinstance(value, float) and math.isnan(value) else value

    out = io.StringIO()
    csv.writer(out, lineterminator="\n").writerows(map(cell, row) for row in (header, *rows))
    return out.getvalue()


def write_file(path: Path, data: bytes) -> None:
    """Write all or nothing, making folders on the way. A name ending in .gz is gzipped."""
    if path.suffix.lower() == ".gz":
        data = gzip.compress(data, mtime=0)
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)  # A device or a pipe is written to, never replaced.
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        target = path.resolve()
        draft = target.with_name(f".{os.getpid()}.draft")
        try:
            draft.write_bytes(data)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise AutotuneError(f"Cannot write {path}: {error.strerror}.") from None


def _completed(cache: Cache, results: Results) -> dict[str, Any]:
    """The document with every field that Kernel Tuner needs and older files lack."""
    entries = {}
    for row, (key, stored) in enumerate(cache.document["cache"].items()):
        entry = entries[key] = dict(stored)
        if failure := results.failures.get(row):
            word = failure.kind if failure.kind in ERROR_WORDS else "RuntimeFailedConfig"
            entry.setdefault("__error__", word)
        elif math.isfinite(results.time_ms[row]):
            entry.setdefault("time", float(results.time_ms[row]))
    return {
        **cache.document,
        "device_name": results.device,
        "kernel_name": results.problem,
        "problem_size": list(results.size),
        "tune_params_keys": list(results.parameters),
        "tune_params": {name: list(values) for name, values in results.parameters.items()},
        "objective": results.objective.name,
        "objective_higher_is_better": results.objective.direction == "max",
        "cache": entries,
    }
