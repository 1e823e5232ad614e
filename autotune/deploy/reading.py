"""Summarising files and folders of results. A folder's summaries are kept for the next time."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import msgspec

from autotune.deploy.summary import Entries, SweepSummary, summary_of
from autotune.deploy.winners import summaries_of_winners
from autotune.errors import AutotuneError
from autotune.files.atomic import replace_file
from autotune.paths import binaries_folder, bundled, results_folder
from autotune.problem.source import digest
from autotune.results.index import may_hold
from autotune.results.journal import journal_path
from autotune.results.json_file import NotResultsError, read_json
from autotune.results.load import Source, load, scan
from autotune.results.objective import Direction
from autotune.results.table import Results


def read_summaries(
    sources: Iterable[Source],
    notes: list[str],
    objective: str | None = None,
    direction: Direction | None = None,
) -> list[SweepSummary]:
    """Summarise files and folders. A bad file is an error if named, and a note in a folder."""
    found: list[SweepSummary] = []
    for source in sources:
        if isinstance(source, Results):
            found.append(summary_of(source))
        elif (path := Path(source)).is_dir():
            found += _of_folder(path, scan(path), notes, (objective, direction))
        else:
            found += _of_file(path, objective, direction)
    return found


def stored_summaries(problem: str, precision: str | None, notes: list[str]) -> list[SweepSummary]:
    """Summarise the user's own sweeps of a problem, and the shipped winners."""
    files = [file for file in scan(results_folder()) if may_hold(file, problem, precision)]
    found = _of_folder(results_folder(), files, notes, (None, None), problem, precision)
    found += _of_file(bundled("cache") / "winners.json", None, None)
    return [e for e in found if e.problem == problem and not e.foreign]


def _of_folder(
    folder: Path,
    files: Sequence[Path],
    notes: list[str],
    goal: tuple[str | None, Direction | None],
    *part: object,
) -> list[SweepSummary]:
    """Only files that have changed are read. Any trouble with the index costs no more than time."""
    installed = Path(__file__).stat().st_mtime_ns  # Another release may summarise otherwise.
    name = digest(str(folder.resolve()), goal, part, installed)
    index = binaries_folder() / f"{name[:40]}.index"
    try:
        known = msgspec.msgpack.decode(index.read_bytes(), type=dict[str, SweepSummary])
    except (OSError, msgspec.DecodeError):
        known = {}
    found, kept = [], {}
    for file in files:
        if (stamp := _stamp(file, folder)) in known:
            kept[stamp] = known[stamp]
            found.append(replace(kept[stamp], read=cache(partial(_entries, file, *goal))))
            continue
        try:
            found += (summaries := _of_file(file, *goal))
        except AutotuneError as error:
            notes.append(f"Passed over: {error.cause}")
        else:
            kept |= {stamp: replace(summaries[0], read=None)} if len(summaries) == 1 else {}
    if kept.keys() != known.keys():
        with suppress(OSError, OverflowError, UnicodeError):
            index.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            replace_file(index, [msgspec.msgpack.encode(kept)], sync=False)
    return found


def _stamp(file: Path, folder: Path) -> str:
    """Changes with a file's content, its journal, and its path, which may name its GPU."""
    states: list[object] = [str(file).removeprefix(str(folder))]
    for path in (file, journal_path(file)):
        with suppress(OSError):
            status = path.stat()
            states += [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return ascii(states)


def _entries(file: Path, objective: str | None, direction: Direction | None) -> Entries:
    return _of_file(file, objective, direction)[0].entries


def _of_file(file: Path, objective: str | None, direction: Direction | None) -> list[SweepSummary]:
    try:
        return [summary_of(load(file, objective=objective, direction=direction))]
    except NotResultsError:
        content = read_json(file).content
        if "winners" not in content:
            raise
    return summaries_of_winners(content, file)
