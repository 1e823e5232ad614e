"""Handing one cell to a process of its own. Whatever goes wrong there becomes its entry."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from autotune.errors import AutotuneError
from autotune.nightly.matrix import Work
from autotune.nightly.plan import RetuneOptions
from autotune.nightly.record import RESULTS, WORKING_TREE, Cell, Entry
from autotune.nightly.revisions import Revision, check_out
from autotune.problem.source import digest
from autotune.process import Child, ChildDied

_MESSAGE_CHARACTERS = 2000


@dataclass(frozen=True, kw_only=True)
class CellTask:
    """A cell with its paths found. Its results go to ``subfolder`` of ``run_folder``."""

    cell: Cell
    problem_file: Path
    files: Mapping[str, Path]
    winners: tuple[Path, ...]
    search: RetuneOptions
    run_folder: Path
    subfolder: Path


class Runner:
    """Runs the cells of one night. Each commit is checked out once, into ``scratch``."""

    def __init__(self, work: Work, run_folder: Path, scratch: Path) -> None:
        self._work = work
        self._run_folder = run_folder
        self._scratch = scratch
        self._trees: dict[str, Path] = {}

    def run(self, cell: Cell) -> Entry:
        revision = self._work.revisions.get((cell.problem, cell.revision))
        timeout_s = self._work.plan.settings.cell_timeout_s
        try:
            entry = _in_a_process(self._task(cell, revision), timeout_s)
        except AutotuneError as error:
            entry = Entry(cell=cell, error=str(error))
        except TimeoutError:
            entry = Entry(cell=cell, error=f"Still running after cell_timeout_s, {timeout_s:g} s.")
        except ChildDied as death:
            entry = Entry(cell=cell, error=f"Its process died: {death}")
        return msgspec.structs.replace(
            entry,
            commit=revision.commit if revision else None,
            error=self._shareable(entry.error),
            notes=tuple(map(self._shareable, entry.notes)),
        )

    def _task(self, cell: Cell, revision: Revision | None) -> CellTask:
        plan, file = self._work.plan, self._work.problem_files[cell.problem]
        if revision:
            if revision.commit not in self._trees:
                check_out(revision, self._scratch / revision.commit)
                self._trees[revision.commit] = self._scratch / revision.commit
            file = self._trees[revision.commit] / revision.file
            if not file.is_file():
                raise AutotuneError(f"There is no {revision.file} at {cell.revision}.")
        return CellTask(
            cell=cell,
            problem_file=file,
            files={name: plan.locate(path) for name, path in cell.files.items()},
            winners=tuple(map(plan.locate, plan.settings.winners)),
            search=plan.settings.search,
            run_folder=self._run_folder,
            subfolder=subfolder_of(cell),
        )

    def _shareable(self, text: str) -> str:
        """Remove this machine's folders from a message, since records get published."""
        for folder in (*self._trees.values(), self._work.plan.locate("."), Path.home()):
            if folder != folder.parent:
                text = text.replace(f"{folder}/", "")
        return text.encode(errors="replace").decode()[:_MESSAGE_CHARACTERS]


def subfolder_of(cell: Cell) -> Path:
    """A cell's folder of results: the same every night, so that ``compare`` can pair files."""
    revision = "working_tree" if cell.revision == WORKING_TREE else _folder_name(cell.revision)
    flags = _folder_name(*cell.flags) if cell.flags else "no_flags"
    device = (cell.device or "").replace(":", "-") + ("-retuned" if cell.retune else "")
    return Path(RESULTS, revision, flags, device)


def _folder_name(*words: str) -> str:
    """A safe folder name. Plain names stay as they are; others get a digest."""
    text = " ".join(words)
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.-]{0,59}", text):
        return text
    plain = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")[:40]
    return f"{plain}_{digest(words)[:8]}"


def _in_a_process(task: CellTask, timeout_s: float) -> Entry:
    child = Child("autotune.nightly.cell_main")
    try:
        entry: Entry = child.call("run", task, timeout_s=timeout_s)
    finally:
        child.close()
    return entry
