"""What a T1 file may hold: version 1.0.0 of its schema, and the keys that real files add."""

import json
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from autotune.errors import AutotuneError
from autotune.files.text import decode
from autotune.problem.config import Value

MAX_FILE_BYTES = 4 * 2**20

Term: TypeAlias = int | float | str  # a number, or a formula that gives one

_REMARKS = frozenset({"description", "comment", "schema", "id"})


class _Record(msgspec.Struct, frozen=True, kw_only=True, rename="pascal"):
    pass


class Parameter(_Record, frozen=True, kw_only=True):
    name: str
    type: str
    values: str | list[Value]
    default: Value | list[Value] | None = None


class ConditionEntry(_Record, frozen=True, kw_only=True):
    expression: str
    parameters: list[str] = []


class ConfigurationSpace(_Record, frozen=True, kw_only=True):
    tuning_parameters: list[Parameter]
    conditions: list[ConditionEntry] = []


class Extent(_Record, frozen=True, kw_only=True):
    x: Term
    y: Term = 1
    z: Term = 1


class Filled(_Record, frozen=True, kw_only=True):
    name: str = ""
    fill_type: str | None = None
    fill_value: Term | bool | list[Term] | None = None
    data_source: str | None = None
    random_seed: int | None = None


class Argument(Filled, frozen=True, kw_only=True):
    type: str
    memory_type: str
    size: Term | None = None
    type_size: int | None = None
    access_type: str | None = None
    mem_type: str | None = None
    output: int | bool = False


class Reference(Filled, frozen=True, kw_only=True):
    target_name: str
    validation_method: str | None = None
    validation_threshold: float | None = None


class DeviceRequest(_Record, frozen=True, kw_only=True):
    name: str = ""
    platform_id: int = 0
    device_id: int = 0


class KernelSpecification(_Record, frozen=True, kw_only=True):
    language: str
    kernel_name: str
    kernel_file: str
    kernel_type_names: list[str] = []
    compiler_options: list[str] = []
    local_size: Extent
    global_size: Extent | None = None
    global_size_type: str = "CUDA"
    problem_size: Term | list[Term] = []
    grid_div_x: Term | list[Term] = []
    grid_div_y: Term | list[Term] = []
    grid_div_z: Term | list[Term] = []
    shared_memory: Term = 0
    arguments: list[Argument] = []
    reference_arguments: list[Reference] = []
    device: DeviceRequest = DeviceRequest()
    benchmark_name: str = ""
    profiling: bool = False
    simulation_input: str = ""
    stream: Any = None


class Attribute(_Record, frozen=True, kw_only=True):
    name: str
    value: Any


class Search(_Record, frozen=True, kw_only=True):
    name: str
    attributes: list[Attribute] = []


class Budget(_Record, frozen=True, kw_only=True):
    type: str
    budget_value: float


class General(_Record, frozen=True, kw_only=True):
    format_version: int | str = 1
    benchmark_name: str = ""
    logging_level: str = ""
    time_unit: str = ""
    output_file: str = ""
    output_format: str = "JSON"


class Document(_Record, frozen=True, kw_only=True):
    configuration_space: ConfigurationSpace
    kernel_specification: KernelSpecification
    general: General = General()
    search: Search | None = None
    budget: list[Budget] | Budget = []
    benchmark_config: dict[str, Any] = {}


def read_document(file: Path) -> tuple[Document, list[str]]:
    """The file's content, and the keys in it that T1 does not have."""
    content = _parsed(file)
    if not isinstance(content, dict) or not {"ConfigurationSpace", "KernelSpecification"} & {
        *content
    }:
        raise AutotuneError(
            "It is not a T1 file: it has no ConfigurationSpace and no KernelSpecification.",
            "For a file of results, use top, analyze or replay.",
        )
    try:
        document = msgspec.convert(content, Document, strict=False)
    except msgspec.ValidationError as error:
        raise AutotuneError(f"{str(error).replace('`$.', '`')}.") from None
    return document, list(_foreign_keys(content, document, ""))


def listed(terms: Term | list[Term]) -> list[Term]:
    return terms if isinstance(terms, list) else [terms]


def _parsed(file: Path) -> object:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise AutotuneError(f"Cannot read it: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise AutotuneError(f"It is larger than {MAX_FILE_BYTES >> 20} MiB, a T1 file's limit.")
    text = decode(data, "It")
    try:
        return json.loads(text.rstrip("\0\x1a"), object_pairs_hook=_members)
    except json.JSONDecodeError as error:
        raise AutotuneError(
            f"It is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg}."
        ) from None
    except (RecursionError, ValueError):
        raise AutotuneError("It nests too deeply, or has an endless number.") from None


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A null counts as a key left out. Of a key given twice, JSON would drop one in silence."""
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members and members[key] != value:
            raise AutotuneError(f"One object gives {key!r} twice.", "Remove one of them.")
        members[key] = value
    return {key: value for key, value in members.items() if value is not None}


def _foreign_keys(content: Any, record: object, path: str) -> Iterator[str]:
    """A key that is nearly one of T1's is refused: without it, another problem would be tuned."""
    if isinstance(record, list):
        for index, pair in enumerate(zip(content, record, strict=True)):
            yield from _foreign_keys(*pair, f"{path}[{index}]")
    elif isinstance(record, _Record):
        names = dict(zip(record.__struct_encode_fields__, record.__struct_fields__, strict=True))
        absent = {key.lower(): key for key in names if key not in content}
        for key, value in content.items():
            place = f"{path}.{key}".lstrip(".")
            if key in names:
                yield from _foreign_keys(value, getattr(record, names[key]), place)
            elif near := get_close_matches(key.lower()[:100], absent, n=1, cutoff=0.85):
                raise AutotuneError(f"T1 has no {place!r}.", f"Did you mean {absent[near[0]]!r}?")
            elif key.lstrip("$_").lower() not in _REMARKS:
                yield place
