"""``autotune show``: one configuration on every device."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli import reading
from autotune.cli.output import JsonFlag, note, print_json, print_table
from autotune.errors import AutotuneError
from autotune.problem.config import Config, describe
from autotune.results.naming import printable

if TYPE_CHECKING:
    from autotune.landscape.lookup import Sighting, Standing
    from autotune.landscape.space import MeasuredSpace
    from autotune.landscape.study import Group

_MOST_SAMPLES = 8


def show(
    files: reading.Files,
    config: Annotated[
        str | None,
        typer.Option(help="Such as a=1,b=2; the others keep their defaults. Default: the winner."),
    ] = None,
    where: reading.WhereOption = None,
    neighbours: reading.NeighboursOption = "adjacent",
    label: reading.Labels = None,
    objective: reading.ObjectiveOption = None,
    direction: reading.DirectionOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show one configuration's rank, samples and neighbours on every device."""
    from autotune.landscape.lookup import config_in, look_up

    study = reading.read_study(
        files, where, neighbours, label=label, objective=objective, direction=direction
    )
    found, refusals = [], []
    for group in study.groups:
        try:
            chosen = config_in(group, config)
        except AutotuneError as error:
            refusals.append(AutotuneError(f"{group.title}: {error.cause}", error.remedy))
        else:
            found.append((group, chosen, [look_up(space, chosen) for space in group.spaces]))
    if refusals and not found:
        raise refusals[0]
    for refusal in refusals:
        note(f"Passed over: {refusal.cause}")
    if as_json:
        print_json({"devices": [entry for each in found for entry in _entries(*each)]})
    else:
        for number, each in enumerate(found):
            print("\n" * bool(number), end="")
            _print(*each)
    if not any(any(sightings) for _, _, sightings in found):
        raise typer.Exit(1)


def _entries(
    group: Group, config: Config, sightings: list[Sighting | None]
) -> list[dict[str, object]]:
    return [
        {
            "file": str(space.results.path),
            "problem": group.title,
            "device": space.label,
            "emulated": space.results.emulated,
            "config": config,
            "objective": space.results.objective.name,
            "valid_configurations": space.valid,
            "measured": sighting is not None,
            **(asdict(sighting) if sighting else {}),
        }
        for space, sighting in zip(group.spaces, sightings, strict=True)
    ]


def _print(group: Group, config: Config, sightings: list[Sighting | None]) -> None:
    from autotune.report.number_format import percent, quantity
    from autotune.report.tables import device_name

    def share(standing: Standing) -> str:
        return printable(standing.failure or percent(standing.efficiency or 0, 1))

    def row(name: str, space: MeasuredSpace, seen: Sighting | None) -> list[str]:
        if seen is None or seen.value is None:
            why = ": ".join(filter(None, [seen.failure, seen.message[:200]])) if seen else ""
            return [name, printable(why) or "not measured", "", "", "", ""]
        samples = " ".join(f"{ms:.4g}" for ms in seen.samples_ms[:_MOST_SAMPLES])
        more = f" ... ({len(seen.samples_ms)})" * (len(seen.samples_ms) > _MOST_SAMPLES)
        rank, value = f"{seen.rank:,} of {space.valid:,}", quantity(seen.value, space.results)
        minimum = "yes" if seen.local_minimum else "no"
        return [name, rank, value, share(seen), minimum, samples + more]

    names = [printable(device_name(space)) for space in group.spaces]
    print(printable(group.title), printable(describe(config)), "", sep="\n")
    objective = printable(group.spaces[0].results.objective.name)
    print_table(
        ["device", "rank", objective, "of the best", "local minimum", "samples, ms"],
        map(row, names, group.spaces, sightings),
    )
    moves: dict[str, list[str]] = {}
    for column, seen in enumerate(sightings):
        for near in seen.neighbours if seen else ():
            move = printable(f"{near.parameter}={near.to}")
            moves.setdefault(move, ["–"] * len(names))[column] = share(near)
    if moves:
        print()
        print_table(["neighbour", *names], ([move, *cells] for move, cells in moves.items()))
