"""What tuning has made of a capture: the variants that are faster as production builds them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from autotune.frontends.gt4py.problem import as_production_builds, problem_of
from autotune.frontends.gt4py.records import CapturedKernel, read_capture
from autotune.problem.config import Config
from autotune.problem.definition import Problem
from autotune.problem.planner import Planner
from autotune.results.index import is_named_for
from autotune.results.load import load
from autotune.results.naming import usual_name
from autotune.results.step import KernelTime, Step
from autotune.results.table import Results

# The sweeps of the finalists. Commands that read a folder of results pass over this one.
PRODUCTION = ".production"
UNBUILT = "not timed as production builds them"
# Less does not last: where a model's arrays lie, or a smaller mesh, turns it into a loss.
LEAST_GAIN = 0.04
NEGLIGIBLE_SHARE = 0.02


@dataclass(frozen=True)
class KernelOutcome:
    """One kernel on one GPU. ``variants`` are those that may replace it, fastest first."""

    record: CapturedKernel
    variants: list[Config]
    time: KernelTime


def negligible(records: Mapping[Path, CapturedKernel]) -> set[Path]:
    """The smallest kernels, which together have too little of the step to be worth their sweeps."""
    files = sorted(records, key=lambda file: records[file].total_ms)
    sums = [*accumulate(records[file].total_ms for file in files)]
    return {f for f, total in zip(files, sums, strict=True) if total < NEGLIGIBLE_SHARE * sums[-1]}


def finalists(results: Results) -> list[Config]:
    """Of those that clearly beat the default: the two best, and the best for smaller meshes."""
    better = [results.config(row) for row in _faster(results)]
    few = ([c for c in better if int(c["levels_per_thread"]) <= most][:1] for most in (4, 1))
    return [*{str(c): c for some in (better[:2], *few) for c in some}.values()]


def outcomes(folder: Path) -> dict[str, list[KernelOutcome]]:
    """By GPU. Before any tuning, that of the capture has the times that the model took."""
    records = read_capture(folder)
    searched, built = _newest(folder, records), _newest(folder / PRODUCTION, records)
    gpus = sorted({gpu for _, gpu in searched}) or [next(iter(records.values())).gpu]
    small = negligible(records)
    found: dict[str, list[KernelOutcome]] = {gpu: [] for gpu in gpus}
    for file, record in records.items():
        for gpu in gpus:
            search, final = searched.get((file.stem, gpu)), built.get((file.stem, gpu))
            remark = record.reason or "too small to tune" * (file in small)
            if search is not None and not len(search):
                remark = "not tuned: no time was left for it"
            search = search and _if_current(search, problem_of(file))
            final = final and _if_current(final, as_production_builds(file, []))
            found[gpu].append(_outcome(file.stem, record, gpu, search, final, remark))
    return found


def steps_of(folder: Path) -> list[Step]:
    return [Step(gpu, [each.time for each in some]) for gpu, some in outcomes(folder).items()]


def _outcome(
    name: str,
    record: CapturedKernel,
    gpu: str,
    search: Results | None,
    final: Results | None,
    remark: str,
) -> KernelOutcome:
    time = KernelTime(
        program=record.program,
        kernel=record.kernel.name,
        problem=name,
        calls=record.calls,
        program_calls=record.program_calls,
        time_ms=record.time_ms if usual_name(gpu) == record.gpu else None,
        remark=remark or "not tuned",
    )
    if not (results := final or search):
        return KernelOutcome(record, [], time)
    rows, times = _faster(final) if final else [], results.settled_time_ms
    default, facts = _default_row(results), results.provenance
    assert facts and default is not None  # noqa: PT018
    if not final and _faster(results):
        remark = UNBUILT
    elif final and len(final.ranking()) == 1:
        remark = "its faster variants fail as production builds them"
    else:
        remark = f"nothing is {LEAST_GAIN:.0%} faster"
    rate = facts.copy_gb_per_s
    time = replace(
        time,
        time_ms=float(times[default]),
        tuned_ms=float(times[rows[0]]) if rows else None,
        floor_ms=facts.bytes_moved / rate / 1e6 if facts.bytes_moved and rate else None,
        noise=_noise(results, default),
        config=results.config(rows[0]) if rows else None,
        remark="" if rows else remark,
    )
    return KernelOutcome(record, [results.config(row) for row in rows], time)


def _default_row(results: Results) -> int | None:
    return next((int(row) for row in results.ranking() if results.config(row)["as_built"]), None)


def _noise(results: Results, row: int) -> float:
    """The interquartile range of a finalist's samples, over their median."""
    assert results.provenance
    finals = (
        f.samples_ms for f in results.provenance.finals if f.time_ms == results.final_time_ms[row]
    )
    low, middle, high = np.quantile(next(finals, results.samples_ms[row]), [0.25, 0.5, 0.75])
    return float((high - low) / middle)


def _faster(results: Results) -> list[int]:
    if (default := _default_row(results)) is None:
        return []
    times = results.settled_time_ms
    limit = times[default] * (1 - max(LEAST_GAIN, _noise(results, default)))
    return [
        int(row) for row in results.ranking() if times[row] < limit and row not in results.excluded
    ]


def _if_current(results: Results, problem: Problem) -> Results | None:
    """A sweep counts if it had its final, and its best are of today's variants."""
    if not (results.provenance and results.provenance.finals) or _default_row(results) is None:
        return None
    planner, rows = Planner(problem, problem.case()), map(int, results.ranking()[:2])
    same = (planner.plan(results.config(row)).digest == results.plans.get(row) for row in rows)
    return results if results.checked_against == "default" and all(same) else None


def _newest(folder: Path, kernels: Collection[Path]) -> dict[tuple[str, str], Results]:
    files = (f for f in folder.glob("*.json") if any(is_named_for(f, k.stem) for k in kernels))
    sweeps = map(load, sorted(files, key=lambda file: file.stat().st_mtime))
    return {(results.problem, results.device): results for results in sweeps}
