"""Kernel Launcher's wisdom: the best few configurations for each device and problem size."""

from pathlib import Path
from typing import Any

import msgspec

from autotune.errors import AutotuneError
from autotune.results.kernel_tuner import CacheDocument, assemble

WISDOM_NOTE = "This is Kernel Launcher's wisdom, which keeps only the best few configurations."


class _Environment(msgspec.Struct):
    device_name: str = ""


class _Record(msgspec.Struct):
    config: list[Any]
    problem_size: list[int] | int = []
    environment: _Environment = msgspec.field(default_factory=_Environment)


class _Wisdom(msgspec.Struct):
    tunable_parameters: list[str]
    records: list[_Record] = []
    objective: str = "time"
    key: str = ""


def from_wisdom(content: dict[str, Any], path: Path) -> list[CacheDocument]:
    """A document for each device and size. ``content`` has the later lines as ``records``."""
    try:
        wisdom = msgspec.convert(content, _Wisdom, strict=False)
    except msgspec.ValidationError as error:
        raise AutotuneError(f"{path} is damaged wisdom: {error}.") from None
    names, objective = wisdom.tunable_parameters, wisdom.objective
    cases: dict[tuple[str, tuple[int, ...]], list[tuple[dict[str, Any], dict[str, Any]]]] = {}
    for place, record in enumerate(wisdom.records):
        if len(record.config) != len(names):
            raise AutotuneError(
                f"{path}: record {place + 1} of this wisdom has {len(record.config)} values for "
                f"{len(names)} parameters."
            )
        size = record.problem_size
        case = record.environment.device_name, tuple(size if isinstance(size, list) else [size])
        measured = {objective: content["records"][place].get(objective)}
        cases.setdefault(case, []).append((dict(zip(names, record.config, strict=True)), measured))
    if not cases:
        raise AutotuneError(f"{path} is Kernel Launcher's wisdom, with no records.")
    documents = []
    for (device, extents), rows in cases.items():
        header = {"kernel_name": wisdom.key, "device_name": device, "problem_size": [*extents]}
        documents.append(assemble({**header, "objective": objective, "wisdom": True}, rows, path))
    return documents


def only_case(cases: list[CacheDocument], path: Path) -> CacheDocument:
    if len(cases) > 1:
        raise AutotuneError(
            f"{path} is Kernel Launcher's wisdom for {len(cases)} devices or sizes, and only one "
            "can be taken here.",
            "top and analyze take them all, from a file whose name ends in .wisdom.",
        )
    return cases[0]
