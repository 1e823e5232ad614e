"""One night: every cell in turn, into a dated folder, and then the page of trends."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from autotune.errors import AutotuneError
from autotune.files.atomic import write_file
from autotune.files.output import OutputKind, check_output, write_output
from autotune.nightly.history import Night, night_of
from autotune.nightly.matrix import Work
from autotune.nightly.page import page_of
from autotune.nightly.record import (
    FORMAT_VERSION,
    RUN_NAME,
    Entry,
    Record,
    read_history,
    write_record,
)
from autotune.nightly.summary import Summary, night_summary
from autotune.nightly.task import Runner

PAGE = "index.html"
SUMMARY = "summary.md"
REMEMBERED_RUNS = 120


@dataclass(frozen=True)
class Outcome:
    folder: Path
    page: Path
    night: Night
    summary: Summary


def run_plan(
    work: Work, report: Callable[[int, Entry], None] = lambda *_: None, *, force: bool = False
) -> Outcome:
    """Run every cell, and ``report`` its number and entry. An interrupted run keeps its results."""
    output = work.plan.output
    check_output(output / PAGE, OutputKind.TRENDS, force=force)
    with _alone_in(output), tempfile.TemporaryDirectory(prefix="autotune-") as scratch:
        earlier, notes = read_history(output, REMEMBERED_RUNS - 1)
        record = Record(
            format=FORMAT_VERSION,
            started=_unused_second(output),
            finished=False,
            threshold_percent=work.plan.settings.threshold_percent,
            entries=(),
        )
        folder = output / record.name
        write_record(folder, record)
        runner = Runner(work, folder, Path(scratch))
        try:
            for number, cell in enumerate(work.cells, start=1):
                entries = (*record.entries, runner.run(cell))
                finished = number == len(work.cells)
                record = msgspec.structs.replace(record, entries=entries, finished=finished)
                write_record(folder, record)
                report(number, entries[-1])
        finally:
            night = night_of([*earlier, record], notes)
            summary = night_summary(night)
            write_file(folder / SUMMARY, summary.markdown().encode())
            page = page_of(night, work.plan.file.stem)
            write_output(output / PAGE, page.encode(), OutputKind.TRENDS, force=force)
    return Outcome(folder, output / PAGE, night, summary)


@contextmanager
def _alone_in(output: Path) -> Iterator[None]:
    """Lock a folder against other runs. The lock ends with the process, however that ends."""
    lock = FileLock(output / ".lock")
    try:
        output.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise AutotuneError(
            f"Another run is under way in {output}.",
            "Wait for it to end: two at once would spoil each other's times.",
        ) from None
    except OSError as error:
        raise AutotuneError(
            f"Cannot write to {output}: {error.strerror}.", "Change the plan's key output."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _unused_second(output: Path) -> datetime:
    while (output / (now := datetime.now(UTC)).strftime(RUN_NAME)).exists():
        time.sleep(0.1)
    return now.replace(microsecond=0)
