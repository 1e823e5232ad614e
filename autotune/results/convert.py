"""Writing results in Kernel Tuner's format, as T4 and as CSV."""

import csv
import gzip
import io
import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError
from autotune.files.output import OTHER_NAME, OutputKind, write_output
from autotune.results.kernel_tuner import ERROR_WORDS, CacheDocument
from autotune.results.load import load, nothing_valid
from autotune.results.naming import printable
from autotune.results.store import document_lines
from autotune.results.t4 import to_t4
from autotune.results.table import Results


def kernel_tuner_text(cache: CacheDocument, results: Results) -> str:
    """A cache that Kernel Tuner 1.5 replays, whatever the age or the format of the source."""
    return "".join(document_lines(_completed(cache, results)))


def t4_text(cache: CacheDocument, results: Results) -> str:
    return json.dumps(to_t4(_completed(cache, results), results), indent=1) + "\n"


def cache_of_slice(cache: CacheDocument, whole: Results, part: Results) -> CacheDocument:
    """The document of ``whole``, with only the entries that its slice ``part`` has."""
    if not len(part):
        raise AutotuneError(nothing_valid(part))
    kept = {tuple(part.config(row).values()) for row in range(len(part))}
    rows = enumerate(cache.document["cache"].items())
    entries = {
        key: entry for row, (key, entry) in rows if tuple(whole.config(row).values()) in kept
    }
    return replace(cache, document={**cache.document, "cache": entries})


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


def write_converted(
    path: Path, text: str, kind: OutputKind, results: Results, *, force: bool = False
) -> None:
    """Write converted results. Earlier output that holds data is replaced only if none is lost."""
    if not force and kind.made(path):
        if kind is OutputKind.CSV and not _continues_csv(text, path):
            raise AutotuneError(
                f"{path} was edited, or is not of the sweep in {results.path}. "
                "Nothing was written.",
                OTHER_NAME,
            )
        loadable = kind in (OutputKind.CACHE, OutputKind.T4)
        if loadable and not _measurements(load(path)) <= _measurements(results):
            raise AutotuneError(
                f"{path} holds measurements that {results.path} lacks. Nothing was written.",
                OTHER_NAME,
            )
    write_output(path, text.encode(), kind, force=force)


def _continues_csv(text: str, path: Path) -> bool:
    """Whether a CSV text opens with the rows of a file, as that of a resumed sweep does.

    Each final measures its finalists again, so the numbers in that column may differ.
    """
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            old = list(csv.reader(map(bytes.decode, file)))
    except (UnicodeError, csv.Error, OSError, EOFError):
        return False
    new = list(islice(csv.reader(io.StringIO(text)), len(old)))
    final = max(i for i, name in enumerate(new[0]) if name.rstrip("_") == "final_time_ms")
    for row in (*old, *new):
        if final < len(row) and re.fullmatch(r"[\d.e+-]+", row[final]):
            row[final] = ""
    return old == new


def _measurements(results: Results) -> set[tuple[object, ...]]:
    case = (results.problem, results.size, results.device)
    columns = {"time": results.time_ms, **results.metrics}
    found: set[tuple[object, ...]] = set()
    for row in range(len(results)):
        point = (case, *results.config(row).items())
        found.add(point)
        found.update((point, name, c[row]) for name, c in columns.items() if math.isfinite(c[row]))
    return found


def _completed(cache: CacheDocument, results: Results) -> dict[str, Any]:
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
