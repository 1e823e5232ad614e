"""What an analysis found, in plain sentences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.landscape.portability import TARGET, Portability
from autotune.landscape.search import MARGIN
from autotune.landscape.space import MeasuredSpace
from autotune.landscape.study import Group
from autotune.report.number_format import amount, counted, factor, listed, percent
from autotune.report.tables import AT_MARGIN
from autotune.report.verdicts import doubt
from autotune.results.naming import printable

# An interval on centrality whose ends are this far apart does not support a ranking of devices.
_UNSURE_RATIO = 2
_CEILINGS = {
    "memory": "of the copy rate",
    "arithmetic": "of the multiply-add rate",
    "launch": "of its time",
}


@dataclass(frozen=True)
class Conclusion:
    topic: str
    text: str


def conclusions_of(group: Group) -> list[Conclusion]:
    found = [
        ("Caution", _cautions(group.spaces)),
        ("Gain", _gain(group.spaces)),
        ("Bound", _bounds(group.spaces)),
        ("Difficulty", _difficulty([space for space in group.spaces if not space.partial])),
        ("Portability", _portability(group)),
        ("Parameters", _parameters(group.spaces)),
        ("Noise", _noise(group.spaces)),
    ]
    return [Conclusion(topic, printable(" ".join(parts))) for topic, parts in found if parts]


def extremes_of(groups: list[Group]) -> list[Conclusion]:
    """Name the problems that gain most, are hardest and are least portable, of whole sweeps."""
    whole = [(g.title, space) for g in groups for space in g.spaces if not space.partial]
    if len({title for title, _ in whole}) < 2:
        return []
    title, space = max(whole, key=lambda pair: pair[1].max_over_median)
    found = {
        "Gain": f"Tuning gains most for “{title}”: on {space.label} the best configuration "
        f"performs {factor(space.max_over_median)} as well as the median."
    }
    title, space = max(whole, key=lambda pair: pair[1].effort.local)
    found["Difficulty"] = (
        f"Local search takes longest for “{title}”: on {space.label} it needs about "
        f"{amount(space.effort.local)} evaluations to come within {MARGIN:.0%} of the best."
    )
    compared = [
        (group.title, group.portability)
        for group in groups
        if group.portability and not any(space.partial for space in group.spaces)
    ]
    if len(compared) > 1:
        title, portability = min(compared, key=lambda pair: pair[1].worst_move[2])
        if portability.worst_move[2] < 1:
            found["Portability"] = (
                f"The least portable problem is “{title}”: {_worst_move(portability)}."
            )
    return [Conclusion(topic, printable(text)) for topic, text in found.items()]


def _cautions(spaces: Sequence[MeasuredSpace]) -> list[str]:
    parts = []
    if spaces[0].results.emulated:
        parts.append("The kernel was emulated on the CPU, so these timings say nothing of a GPU.")
    if unproven := [space.label for space in spaces if space.results.checked_against == "default"]:
        parts.append(
            f"On {listed(unproven)}, answers were checked only against the default "
            "configuration's output, since there is no reference."
        )
    if unchecked := [space.label for space in spaces if space.results.checked_against == "nothing"]:
        parts.append(f"Unverified: on {listed(unchecked)}, no answer was checked.")
    if partial := [space.label for space in spaces if space.partial]:
        sure = all(space.results.provenance for space in spaces if space.partial)
        parts.append(
            f"Only part of the space {'was' if sure else 'seems to have been'} measured on "
            f"{listed(partial)}: a better configuration may exist, and the difficulty of tuning "
            "there cannot be judged."
        )
    return parts


def _gain(spaces: Sequence[MeasuredSpace]) -> list[str]:
    least, *_, most = sorted([*spaces, spaces[0]], key=lambda space: space.max_over_median)
    text = f"The best configuration performs {factor(most.max_over_median)} as well as the median"
    if len(spaces) == 1:
        parts = [f"{text} on {most.label}, among {counted(most.valid, 'valid configuration')}."]
    elif least is most or factor(least.max_over_median) == factor(most.max_over_median):
        parts = [f"{text} on every device."]
    else:
        parts = [
            f"{text} on {most.label}, down to {factor(least.max_over_median)} on {least.label}."
        ]
    if gains := [f"{factor(g)} on {s.label}" for s in spaces if (g := s.gain_over_default)]:
        parts.append(f"Over the default configuration, tuning gains {listed(gains)}.")
    return parts


def _bounds(spaces: Sequence[MeasuredSpace]) -> list[str]:
    places: dict[str, list[str]] = {}
    doubts, far = [], []
    for space in spaces:
        if (bound := space.bound) is None:
            continue
        if bound.by == "unknown":
            doubts.append(f"What binds the winner on {space.label} is unknown: {doubt(bound)}.")
        elif bound.by == "none":
            places.setdefault("far below every ceiling", []).append(space.label)
        else:
            place = f"{space.label} ({percent(bound.shares[bound.by] or 0)} {_CEILINGS[bound.by]})"
            places.setdefault(f"bound by {bound.by}", []).append(place)
        # With a floor missing these count as unknown, and to omit them would flatter a device.
        count = space.bound_counts.get("none", 0)
        if None in bound.shares.values() and bound.by != "unknown":
            count = space.bound_counts.get("unknown", 0)
        if count:
            far.append(f"{percent(count / space.valid)} on {space.label}")
    clauses = [f"{state} on {listed(labels)}" for state, labels in places.items()]
    parts = [f"The winner is {'; '.join(clauses)}."] * bool(clauses) + doubts
    if far:
        parts.append(f"Of all configurations, {listed(far)} are far below every measured ceiling.")
    return parts


def _difficulty(spaces: Sequence[MeasuredSpace]) -> list[str]:
    if not spaces:
        return []
    easiest, *_, hardest = sorted([*spaces, spaces[0]], key=lambda space: space.effort.local)

    def cost(space: MeasuredSpace) -> str:
        return f"on {space.label} (random search: {amount(space.effort.random)})"

    text = (
        f"To come within {MARGIN:.0%} of the best, local search needs about "
        f"{amount(hardest.effort.local)} evaluations {cost(hardest)}"
    )
    if easiest is not hardest:
        text += f", down to {amount(easiest.effort.local)} {cost(easiest)}"
    unsure = [
        space.label
        for space in spaces
        if (band := space.centrality_interval)
        and band.high[AT_MARGIN] > _UNSURE_RATIO * band.low[AT_MARGIN]
    ]
    caveat = f"Timing noise moves the centrality more than twofold on {listed(unsure)}."
    return [text + ".", caveat] if unsure else [text + "."]


def _worst_move(portability: Portability) -> str:
    """A clause on the winner that does worst on another device."""
    source, target, share = portability.worst_move
    return (
        f"{source}'s best configuration reaches {'only ' if share < TARGET else ''}"
        f"{percent(share)} of the best on {target}"
    )


def _portability(group: Group) -> list[str]:
    parts = []
    if portability := group.portability:
        everywhere = np.array(portability.choices[-1].efficiency)
        if everywhere.min() == 1:
            return ["The same configuration is the best on every device."]
        parts += [
            f"At worst, {_worst_move(portability)}.",
            f"The most portable configuration reaches {percent(everywhere.min())} on its worst "
            f"device, {portability.columns[everywhere.argmin()]}.",
        ]
        if portability.matrix.diagonal().min() < 1:
            parts.append("These count only configurations that are valid on every device.")
    elif len(group.spaces) > 1:
        parts.append("No configuration is valid on all devices.")
    if len(group.cover) > 1:
        parts.append(
            f"It takes {len(group.cover)} configurations to give every device {TARGET:.0%}."
        )
    elif group.cover:
        parts.append(f"One configuration is enough to give every device {TARGET:.0%}.")
    return parts


def _parameters(spaces: Sequence[MeasuredSpace]) -> list[str]:
    leaders: dict[str, list[str]] = {}
    for space in spaces:
        if space.effects and (share := space.effects[0].variance_share) >= 0.01:
            place = f"{space.label} ({percent(share)})"
            leaders.setdefault(space.effects[0].parameter, []).append(place)
    clauses = [f"{name} on {listed(places)}" for name, places in leaders.items()]
    return [f"The parameter that explains the most variance is {'; '.join(clauses)}."] * bool(
        clauses
    )


def _noise(spaces: Sequence[MeasuredSpace]) -> list[str]:
    by_vendor: dict[str, list[str]] = {}
    for space in spaces:
        if space.noise:
            figure = f"{percent(space.noise.median, 2)} on {space.label}"
            by_vendor.setdefault(space.results.vendor, []).append(figure)
    clauses = [
        listed(figures) + (f" ({vendor})" if vendor and len(by_vendor) > 1 else "")
        for vendor, figures in by_vendor.items()
    ]
    return [f"From launch to launch, a typical time varies by {'; '.join(clauses)}."] * bool(
        clauses
    )
