"""Reading a list of winners, such as the shipped cache/winners.json."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from autotune.deploy.summary import Entries, SweepSummary, checked_size
from autotune.deploy.targets import identify
from autotune.errors import AutotuneError
from autotune.problem.config import Value

FORMAT = 1


class _RunnerUp(msgspec.Struct, array_like=True):
    """``values`` are in the order of the winner's parameters."""

    values: tuple[Value, ...]
    efficiency: Annotated[float, msgspec.Meta(gt=0, le=1)]
    plan: str


class _Winner(msgspec.Struct):
    problem: str
    device: str
    architecture: str
    precision: str
    layout: str | None
    size: dict[str, int]
    timing: str
    config: dict[str, Value]
    time_ms: Annotated[float, msgspec.Meta(gt=0)]
    configurations_measured: int
    space_size: int
    source_hash: str
    plan: str = ""
    checked_against: str | None = None
    runners_up: tuple[_RunnerUp, ...] = ()


class _Winners(msgspec.Struct):
    format: int
    winners: list[_Winner]


def summaries_of_winners(content: Any, file: Path) -> list[SweepSummary]:
    try:
        listed = msgspec.convert(content, _Winners)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise AutotuneError(f"{file} is a damaged list of winners: {error}.") from None
    if listed.format > FORMAT:
        raise AutotuneError(
            f"{file} has format version {listed.format}; this release reads {FORMAT}.",
            "Upgrade portable-autotune.",
        )
    return [_of_winner(winner, file) for winner in listed.winners]


def _of_winner(winner: _Winner, file: Path) -> SweepSummary:
    listed = [_RunnerUp(tuple(winner.config.values()), 1.0, winner.plan), *winner.runners_up]
    if any(len(each.values) != len(winner.config) for each in listed):
        raise AutotuneError(f"{file} is a damaged list of winners: a runner-up lacks values.")
    entries = Entries(
        efficiency={each.values: each.efficiency for each in listed},
        plans={each.values: each.plan for each in listed if each.plan},
    )
    return SweepSummary(
        file=file.name,
        problem=winner.problem,
        device=identify(winner.device, winner.architecture),
        size=checked_size(winner.size, file),
        names=tuple(winner.config),
        winner=listed[0].values,
        fitness=winner.time_ms,
        time_ms=winner.time_ms,
        measured=winner.configurations_measured,
        precision=winner.precision,
        layout=winner.layout,
        timing=winner.timing,
        source_hash=winner.source_hash,
        space_size=winner.space_size,
        checked_against=winner.checked_against,
        unplanned=not winner.plan,
        read=lambda: entries,
    )
