"""A sweep's progress on standard error: a bar on a terminal, plain lines in a batch log."""

import sys
import time
from datetime import timedelta
from typing import Self

from rich import progress as bars
from rich.console import Console

from autotune.cli.output import say
from autotune.problem.config import describe
from autotune.report.number_format import duration
from autotune.sweep.outcome import Progress

LINE_INTERVAL_S = 10.0


class Display:
    def __init__(self, problem: str) -> None:
        self._problem = problem
        self._last: Progress | None = None
        self._last_line = time.monotonic()
        self._bar = bars.Progress(
            bars.BarColumn(bar_width=24),
            bars.TextColumn("{task.description}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._live = sys.stderr.isatty() and not self._bar.console.is_dumb_terminal

    def __call__(self, progress: Progress) -> None:
        if self._last is None or _model(self._last) != _model(progress):
            say(_heading(self._problem, progress))
            if self._live:
                self._bar.start()
        ended = progress.done == progress.total and not (
            self._last and self._last.done == progress.done
        )
        self._last = progress
        if self._live:
            self._bar.update(
                self._task,
                completed=progress.done,
                total=progress.total,
                description=_status(progress),
            )
        elif ended or time.monotonic() - self._last_line >= LINE_INTERVAL_S:
            self._last_line = time.monotonic()
            say(_status(progress))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()


def _model(progress: Progress) -> tuple[str, str]:
    return progress.device.name, progress.device.target


def _heading(problem: str, progress: Progress) -> str:
    case = progress.case
    details = "; ".join(
        filter(None, [case.precision, case.layout and f"{case.layout} layout", describe(case.size)])
    )
    return f"Tuning {problem} ({details}) on {progress.device.name}"


def _status(progress: Progress) -> str:
    parts = [f"{progress.done}/{progress.total}"]
    if progress.failed:
        parts.append(f"{progress.failed} failed")
    if progress.best_ms is not None:
        parts.append(f"best {duration(progress.best_ms)}")
    if progress.done == progress.total:
        parts.append("timing the finalists")
    elif progress.left_s is not None:
        parts.append(f"{timedelta(seconds=round(progress.left_s))} left")
    return ", ".join(parts)
