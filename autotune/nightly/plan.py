"""Reading a plan, and finding its mistakes before anything runs."""

import glob
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import Meta, Struct

from autotune.errors import AutotuneError, unknown
from autotune.files.text import decode
from autotune.nightly.change import THRESHOLD_PERCENT
from autotune.nightly.record import WORKING_TREE

FORMAT_VERSION = 1

T = TypeVar("T")
Count: TypeAlias = Annotated[int, Meta(ge=1, le=1_000_000)]
Seconds: TypeAlias = Annotated[float, Meta(gt=0, le=1e7)]
Text: TypeAlias = Annotated[str, Meta(min_length=1, pattern=r"\A[^\x00-\x1f]*\Z")]
Some: TypeAlias = Annotated[tuple[T, ...], Meta(min_length=1)]

_MOST_BYTES = 2**20
_TOML_WORDS = {"object": "table", "array": "list", "str": "text", "int": "whole number"}


class Matrix(Struct, frozen=True, kw_only=True):
    """The keys that a [[matrix]] table may have. At the top of a plan they are its defaults."""

    problems: Some[Text] = ()
    sizes: Some[dict[str, int] | Text] = ()
    precisions: Some[Text] = ()
    layouts: Some[Text] = ()
    files: dict[str, Text] = {}
    flags: Some[tuple[Text, ...]] = ((),)
    revisions: Some[Text] = (WORKING_TREE,)
    devices: tuple[Text, ...] | None = None
    timings: Some[Literal["cold", "warm"]] = ("cold",)
    targets: tuple[Text, ...] = ()
    jobs: Some[Count] = ()
    binaries: Count = 32
    retune: bool = False


class RetuneOptions(Struct, frozen=True, kw_only=True):
    """How to retune: the options of ``tune`` with the same names."""

    strategy: Text | None = None
    budget: Count | None = None
    time_limit: Seconds | None = None
    seed: int = 0


class Settings(Struct, frozen=True, kw_only=True):
    format: Count = FORMAT_VERSION
    output: Text = "nightly"
    winners: Some[Text] = ()
    threshold_percent: Annotated[float, Meta(ge=0, le=1e6)] = THRESHOLD_PERCENT
    cell_timeout_s: Seconds = 3600.0
    search: RetuneOptions = RetuneOptions()


@dataclass(frozen=True)
class MatrixBlock:
    """A matrix, and for each key that its own table gave, that key's full name."""

    matrix: Matrix
    own_keys: Mapping[str, str]

    def key(self, name: str) -> str:
        return self.own_keys.get(name, name)


@dataclass(frozen=True)
class NightlyPlan:
    file: Path
    settings: Settings
    blocks: tuple[MatrixBlock, ...]

    def locate(self, path: str) -> Path:
        """Resolve a path written in the plan. A relative one starts at the plan's folder."""
        try:
            return self.file.absolute().parent / Path(path).expanduser()
        except RuntimeError:
            raise AutotuneError(f"There is no home folder for {path}.") from None

    @property
    def output(self) -> Path:
        return self.locate(self.settings.output)


@contextmanager
def blaming(file: Path, key: str) -> Iterator[None]:
    """Report what goes wrong inside as a mistake at one key of the plan."""
    try:
        yield
    except AutotuneError as error:
        raise AutotuneError(f"{file}, key {key}: {error.cause}", error.remedy) from None
    except OSError as error:
        raise AutotuneError(f"{file}, key {key}: {error.strerror}: {error.filename}.") from None


def read_plan(file: Path) -> NightlyPlan:
    document = _parse(file)
    if isinstance(version := document.get("format"), int) and version > FORMAT_VERSION:
        raise AutotuneError(f"{file}, key format: format {version} needs a later release.")
    _check_keys(file, "", document, (*_keys(Settings), *_keys(Matrix), "matrix"))
    if isinstance(search := document.get("search"), dict):
        _check_keys(file, "search.", search, _keys(RetuneOptions))
    settings = _converted(file, "", document, Settings)
    settings = msgspec.structs.replace(
        settings, winners=_expanded(file, "winners", settings.winners)
    )
    defaults = _converted(file, "", document, Matrix)

    tables = document.get("matrix", [{}])
    if not (isinstance(tables, list) and tables and all(isinstance(t, dict) for t in tables)):
        raise AutotuneError(
            f"{file}, key matrix: it must be a list of tables.", "Head each with [[matrix]]."
        )
    blocks = []
    for place, table in enumerate(tables):
        prefix = f"matrix[{place}]." if "matrix" in document else ""
        _check_keys(file, prefix, table, _keys(Matrix))
        own = _converted(file, prefix, table, Matrix)
        matrix = msgspec.structs.replace(defaults, **{key: getattr(own, key) for key in table})
        problems = _expanded(file, prefix * ("problems" in table) + "problems", matrix.problems)
        matrix = msgspec.structs.replace(matrix, problems=problems)
        given = (key for key in _keys(Matrix) if key in table or key not in document)
        blocks.append(MatrixBlock(matrix, {key: prefix + key for key in given}))
    return NightlyPlan(file, settings, tuple(blocks))


def _expanded(file: Path, key: str, paths: Sequence[str]) -> tuple[str, ...]:
    """Paths with each glob replaced by what it matches. A file of that very name comes first."""
    folder, found = file.absolute().parent, []
    for path in paths:
        if glob.escape(path) == path or os.path.exists(folder / path):  # noqa: PTH110
            found.append(path)
        elif matches := glob.glob(os.path.expanduser(path), root_dir=folder, recursive=True):  # noqa: PTH111, PTH207
            found += sorted(matches)
        else:
            raise AutotuneError(f"{file}, key {key}: nothing matches {path!r}.")
    return tuple(found)


def _parse(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            data = stream.read(_MOST_BYTES + 1)
    except OSError as error:
        raise AutotuneError(f"Cannot read the plan {file}: {error.strerror}.") from None
    if len(data) > _MOST_BYTES:
        raise AutotuneError(f"{file} is too large for a plan: it has over 1 MiB.")
    text = re.sub(r"\r\n?", "\n", decode(data, file))
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        found = re.search(r"at line (\d+)", str(error))
        lines = text.split("\n")
        quoted = f"That line is: {lines[int(found[1]) - 1].strip()[:200]!r}" if found else ""
        raise AutotuneError(f"{file} is not valid TOML: {error}.", quoted) from None


def _keys(kind: type[Struct]) -> tuple[str, ...]:
    return kind.__struct_fields__


def _check_keys(file: Path, prefix: str, table: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            with blaming(file, prefix + key):
                if prefix and key in (*_keys(Settings), *_keys(Matrix)):
                    raise AutotuneError(
                        "It does not belong in this table.", "Move it above the first [table]."
                    )
                raise unknown("key", key, known)


def _converted(file: Path, prefix: str, table: Mapping[str, Any], kind: type[T]) -> T:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).rpartition(" - at `$.")
    key = path.rstrip("`").replace("[...]", "")
    remedy = "docs/nightly.md lists the keys."
    if key.startswith("flags"):
        remedy = 'Give a list of lists, such as [[], ["--use_fast_math", "-DN=2"]].'
    elif key.startswith("timings"):
        remedy = 'Give a list of "cold" and "warm".'
    elif key.startswith("sizes"):
        remedy = "Give a list of names or tables, such as [{ columns = 44528, levels = 80 }]."
    if "regex" in cause:
        cause = "It holds a line break or another control character"
    cause = re.sub(r" \| null", "", cause)
    cause = re.sub(r"`([\w |]+)`", lambda kinds: _in_toml_words(kinds[1]), cause)
    raise AutotuneError(f"{file}, key {prefix}{key}: {cause}.", remedy)


def _in_toml_words(kinds: str) -> str:
    return " or ".join(_TOML_WORDS.get(kind, kind) for kind in kinds.split(" | "))
