"""What a run stores, in run.json, as docs/nightly.md lists it.

Users keep these for years: add fields with defaults, and never rename or remove one.
"""

import re
from datetime import datetime
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from autotune.errors import AutotuneError
from autotune.files.atomic import write_file
from autotune.nightly.outputs import OutputMeans
from autotune.nightly.reading import Reading
from autotune.problem.config import describe

FORMAT_VERSION = 1
RECORD = "run.json"
RESULTS = "results"
WORKING_TREE = "working tree"
RUN_NAME = "%Y-%m-%dT%H%M%SZ"

_RUN_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d{6}Z")


class Cell(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One point of a plan's matrix, in the plan's own words.

    It measures on a ``device``, or times the build of ``binaries`` for a ``target``.
    """

    problem: str
    size: dict[str, int] | str | None = None
    precision: str | None = None
    layout: str | None = None
    files: dict[str, str] = {}
    flags: tuple[str, ...] = ()
    revision: str = WORKING_TREE
    device: str | None = None
    timing: str | None = None
    retune: bool = False
    target: str | None = None
    jobs: int | None = None
    binaries: int | None = None

    @property
    def key(self) -> bytes:
        return msgspec.json.encode(self, order="sorted")

    @property
    def case(self) -> str:
        size = describe(self.size) if isinstance(self.size, dict) else self.size
        parts = (self.problem, size, *self.files.values(), self.precision, self.layout, self.timing)
        return ", ".join(filter(None, parts))

    @property
    def variant(self) -> str:
        revision = "" if self.revision == WORKING_TREE else f"at {self.revision}"
        parts = (revision, " ".join(self.flags), "retuned" if self.retune else "")
        return ", ".join(filter(None, parts))

    @property
    def title(self) -> str:
        where = f"on {self.device}" if self.device else f"for {self.target}, jobs={self.jobs}"
        return ", ".join(filter(None, (self.case, self.variant, where)))


class Build(Struct, frozen=True, kw_only=True):
    """A timed build. ``wall_s`` includes starting compilers; ``compile_s`` sums their own times."""

    compiler: str
    binaries: Annotated[int, Meta(ge=1)]
    failed: int
    wall_s: Annotated[float, Meta(gt=0)]
    compile_s: float
    cores: int


class Entry(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What became of a cell. ``file`` starts at the run's folder.

    ``match`` says where the measured configuration came from, in the words of ``best``.
    ``outputs`` are stored where the problem has no reference.
    """

    cell: Cell
    commit: str | None = None
    error: str = ""
    notes: tuple[str, ...] = ()
    reading: Reading | None = None
    file: str | None = None
    match: str | None = None
    build: Build | None = None
    outputs: dict[str, OutputMeans] = {}


class Record(Struct, frozen=True, kw_only=True):
    format: int
    started: datetime
    finished: bool
    threshold_percent: Annotated[float, Meta(ge=0)]
    entries: tuple[Entry, ...]

    @property
    def name(self) -> str:
        """The name of the run's folder."""
        return self.started.strftime(RUN_NAME)


class _Version(Struct):
    format: int


def write_record(folder: Path, record: Record) -> None:
    write_file(folder / RECORD, msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n")


def read_record(folder: Path) -> Record:
    file = folder / RECORD
    try:
        data = file.read_bytes()
        if (version := msgspec.json.decode(data, type=_Version).format) > FORMAT_VERSION:
            raise AutotuneError(f"{file} has format {version}, which needs a later release.")
        return msgspec.json.decode(data, type=Record)
    except OSError as error:
        raise AutotuneError(f"Cannot read {file}: {error.strerror}.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise AutotuneError(f"{file} is damaged: {error}.") from None


def read_history(output: Path, most: int) -> tuple[list[Record], list[str]]:
    """The last runs in a folder, oldest first, and why any was passed over."""
    records, notes = [], []
    folders = sorted(path for path in output.iterdir() if _RUN_NAME.fullmatch(path.name))
    for folder in folders[-most:]:
        try:
            records.append(read_record(folder))
        except AutotuneError as error:
            notes.append(f"Passed over: {error.cause}")
    return records, notes
