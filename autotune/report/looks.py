"""How a device appears, in the figures and in the report: its name, colour and marker."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from autotune.landscape.space import MeasuredSpace
from autotune.landscape.study import Study
from autotune.results.naming import EMULATION, printable

# Okabe and Ito's colours, which colour-blind readers can tell apart; their yellow is darkened
# for white paper. Markers differ too, so that no reader depends on colour alone.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777", "#b5a900")
MARKERS = "osD^vPX<>"


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str


Looks: TypeAlias = Mapping[str, Look]


def looks_of(study: Study, colours: Sequence[str] = COLOURS) -> Looks:
    """A plot style for each device label, whatever the order of the files.

    Where colours must repeat, they go to devices that share no figure, if there are any.
    """
    spaces = sorted(study.spaces, key=lambda s: (not s.results.vendor, s.results.vendor, s.label))
    panels = [{space.label for space in group.spaces} for group in study.groups]
    looks: dict[str, Look] = {}
    for place, label in enumerate(dict.fromkeys(space.label for space in spaces)):
        beside = {other for panel in panels if label in panel for other in panel}
        near = [look.colour for other, look in looks.items() if other in beside]
        used = [look.colour for look in looks.values()]
        _, _, first = min((near.count(c), used.count(c), i) for i, c in enumerate(colours))
        looks[label] = Look(colours[first], MARKERS[place % len(MARKERS)])
    return looks


def fitted(text: object, width: int, lines: int = 3) -> str:
    """Text wrapped to a width. What is too long loses its middle: names differ at the end."""
    plain = whole = printable(text)
    room = width * lines + 1
    while len(wrapped := textwrap.wrap(plain, width)) > lines:
        room -= 2
        plain = f"{whole[: room // 2]}…{whole[len(whole) - room // 2 :]}"
    return "\n".join(wrapped)


def caption(space: MeasuredSpace, width: int = 24, lines: int = 2) -> str:
    """A device's label, and whether its sweep can be compared with others."""
    name = fitted(space.label, width, lines)
    if space.results.emulated and EMULATION not in name.replace("\n", " "):
        name += f"\n({EMULATION})"
    return f"{name} (partial)" if space.partial else name
