"""``autotune nightly``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from autotune.cli.compare import print_summary, verdict_document
from autotune.cli.interrupts import interruptible
from autotune.cli.output import ForceFlag, JsonFlag, note, print_json, problem_prints_aside, say
from autotune.errors import AutotuneError
from autotune.results.naming import printable

if TYPE_CHECKING:
    from autotune.nightly.history import Night, Series
    from autotune.nightly.matrix import Work
    from autotune.nightly.record import Entry


Scheduler = Literal["cron", "systemd", "slurm"]


def nightly(
    plan: Annotated[Path, Argument(metavar="PLAN.toml", help="See docs/nightly.md.")],
    retune: Annotated[
        bool, Option("--retune", help="Search again, instead of measuring the winners.")
    ] = False,
    check: Annotated[
        bool, Option("--check", help="Check the plan and list its cells; run nothing.")
    ] = False,
    schedule: Annotated[
        Scheduler | None, Option(help="Print what makes this scheduler run the plan; run nothing.")
    ] = None,
    at: Annotated[
        str | None, Option(metavar="HH:MM", help="The schedule's local time. Default: 02:00.")
    ] = None,
    as_json: JsonFlag = False,
    force: ForceFlag = False,
) -> None:
    """Measure a plan's matrix, compare with the run before, and write a page of trends."""
    from autotune.nightly.matrix import work_of
    from autotune.nightly.plan import read_plan

    if at is not None and not schedule:
        raise AutotuneError("--at is the time of a schedule.", "Give --schedule too.")
    with problem_prints_aside():
        work = work_of(read_plan(plan), retune)
    for text in work.notes:
        note(text)
    if schedule:
        _print_schedule(work, schedule, "02:00" if at is None else at, retune, as_json)
    elif check:
        _print_cells(work, as_json)
    else:
        _run(work, as_json, force)


def _print_schedule(work: Work, scheduler: str, at: str, retune: bool, as_json: bool) -> None:
    from autotune.nightly.schedule import SCHEDULERS, job_for

    job = job_for(work.plan.file, work.cells, at, ["--retune"] if retune else [])
    files = SCHEDULERS[scheduler](job)
    if as_json:
        print_json({"files": files})
    elif len(files) == 1:
        print(*files.values(), end="")
    else:
        print("\n".join(f"# {name}\n{text}" for name, text in files.items()), end="")


def _print_cells(work: Work, as_json: bool) -> None:
    from msgspec.structs import asdict

    if as_json:
        print_json({"cells": list(map(asdict, work.cells))})
    else:
        print("\n".join(printable(cell.title) for cell in work.cells))
    if work.notes:
        raise typer.Exit(1)


def _run(work: Work, as_json: bool, force: bool) -> None:
    from autotune.nightly.run import run_plan

    def report(number: int, entry: Entry) -> None:
        state = "failed" if entry.error else "done"
        say(printable(f"{number}/{len(work.cells)} {state}: {entry.cell.title}"))

    with interruptible("The cells that had ended are stored.", as_json):
        outcome = run_plan(work, report, force=force)
    night = outcome.night
    print_summary(outcome.summary, as_json)
    if as_json:
        print_json(
            {
                "folder": str(outcome.folder),
                "page": str(outcome.page),
                "regression": night.regression,
                "threshold_percent": night.record.threshold_percent,
                "cells": [_cell_document(night, series) for series in night.tonight],
            }
        )
    else:
        print(f"results  {outcome.folder}\ntrends   {outcome.page}")
    if night.regression:
        raise typer.Exit(1)


def _cell_document(night: Night, series: Series) -> dict[str, object]:
    from msgspec.structs import asdict

    entry, before = series.last.entry, series.before(series.last)
    comparison = series.compared(before, series.last)
    return {
        **asdict(entry.cell),
        **{name: getattr(entry, name) for name in ("commit", "file", "match", "notes")},
        "error": entry.error or None,
        "config": entry.reading and entry.reading.config,
        "time_ms": entry.reading and entry.reading.time_ms,
        "build": entry.build and asdict(entry.build),
        "previous": before and night.records[before.run].name,
        **(verdict_document(comparison) if comparison else {"interval": None, "warnings": []}),
        "verdict": series.verdict(series.last),
        "change": series.change(before),
    }
