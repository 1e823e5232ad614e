"""What an analysis found, in plain sentences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from autotune.landscape.portability import TARGET, Portability
from autotune.landscape.search import MARGIN
from autotune.landscape.space import MeasuredSpace
from autotune.landscape.study import Group
from autotune.problem.config import describe
from autotune.report.number_format import amount, factor, listed, percent
from autotune.report.tables import AT_MARGIN, NOTABLE_SHARE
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
        ("Caution", [*filter(None, [group.suspicion]), *_cautions(group.spaces)]),
        ("Gain", _gain(group.spaces)),
        ("Bound", _bounds(group.spaces)),
        ("Difficulty", _difficulty([space for space in group.spaces if not space.partial])),
        ("Portability", _portability(group)),
        ("Parameters", [*_parameters(group.spaces), *_failures(group.spaces)]),
        ("Noise", _noise(group.spaces)),
    ]
    return [Conclusion(topic, printable(" ".join(parts))) for topic, parts in found if parts]


def headline_of(space: MeasuredSpace) -> tuple[float, str]:
    """What tuning gains, and over what: the default where it was measured, or else the median."""
    gain = space.gain_over_default
    return (gain, "the default") if gain else (space.max_over_median, "the median")


def extremes_of(groups: list[Group]) -> list[Conclusion]:
    """Name the problems that gain most, are hardest and are least portable, of whole sweeps."""
    whole = [(g.title, space) for g in groups for space in g.spaces if not space.partial]
    if len({title for title, _ in whole}) < 2:
        return []
    comparable = [pair for pair in whole if pair[1].gain_over_default] or whole
    title, space = max(comparable, key=lambda pair: headline_of(pair[1])[0])
    gain, over = headline_of(space)
    found = {
        "Gain": f"Tuning gains most for “{title}”: on {space.label} the best configuration "
        f"performs {factor(gain)} as well as {over}."
    }
    title, space = max(whole, key=lambda pair: pair[1].effort.least)
    found["Difficulty"] = (
        f"Search takes longest for “{title}”: to come within {MARGIN:.0%} of the best, "
        f"{_cost(space)}."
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
    def sentence(gains: dict[str, float], over: str) -> str:
        most, least = max(gains, key=gains.__getitem__), min(gains, key=gains.__getitem__)
        text = f"The best configuration performs {factor(gains[most])} as well as the {over} on"
        if factor(gains[least]) != factor(gains[most]):
            return f"{text} {most}, down to {factor(gains[least])} on {least}."
        return f"{text} {'every device' if len(gains) == len(spaces) > 1 else listed([*gains])}."

    defaults = {s.label: gain for s in spaces if (gain := s.gain_over_default)}
    parts = [sentence(defaults, "default")] if defaults else []
    parts.append(sentence({s.label: s.max_over_median for s in spaces}, "median"))
    if defaults:
        parts[1] = parts[1].replace("The best configuration", "It", 1)
    return parts


def _bounds(spaces: Sequence[MeasuredSpace]) -> list[str]:
    places: dict[str, list[str]] = {}
    doubts, far = [], []
    for space in spaces:
        if (bound := space.bound) is None:
            continue
        if bound.by == "unknown":
            doubts.append(f"What limits the winner on {space.label} is unknown: {doubt(bound)}.")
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


def _cost(space: MeasuredSpace) -> str:
    """A clause that leads with the cheaper search."""
    effort = space.effort
    (cheap, first), (dear, second) = sorted([(effort.random, "random"), (effort.local, "local")])
    return (
        f"{first} search needs about {amount(cheap)} evaluations on {space.label} "
        f"({second} search: {amount(dear)})"
    )


def _difficulty(spaces: Sequence[MeasuredSpace]) -> list[str]:
    if not spaces:
        return []
    easiest, *_, hardest = sorted([*spaces, spaces[0]], key=lambda space: space.effort.least)
    text = f"To come within {MARGIN:.0%} of the best, {_cost(hardest)}"
    if easiest is not hardest:
        text += f". At the easiest, {_cost(easiest)}"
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
    if pair := min(group.correlations, key=lambda pair: pair.spearman, default=None):
        extent = " agree least: they" * (len(group.correlations) > 1)
        parts.append(
            f"{listed(pair.devices)}{extent} have a rank correlation of {pair.spearman:.2f}."
        )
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
        if space.effects and (share := space.effects[0].variance_share) >= NOTABLE_SHARE:
            place = f"{space.label} ({percent(share)})"
            leaders.setdefault(space.effects[0].parameter, []).append(place)
    clauses = [f"{name} on {listed(places)}" for name, places in leaders.items()]
    parts = [f"The parameter that explains the most variance is {'; '.join(clauses)}."]
    pairs = [(space.interactions[0], space.label) for space in spaces if space.interactions]
    if pairs and (top := max(pairs, key=lambda pair: pair[0].share))[0].share >= NOTABLE_SHARE:
        parts.append(
            f"The strongest interaction is {' with '.join(top[0].parameters)}, on {top[1]}: "
            f"{percent(top[0].share)} of the variance."
        )
    return parts if clauses else parts[1:]


def _failures(spaces: Sequence[MeasuredSpace]) -> list[str]:
    failing = [(space.failures, space) for space in spaces if space.failures]
    if not failing:
        return []
    failures, space = max(failing, key=lambda pair: pair[0].count)
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in failures.kinds.items())
    return [
        f"On {space.label}, {failures.count:,} of {len(space.results):,} configurations fail "
        f"({kinds}); {failures.regions[0].failed:,} of those have "
        f"{describe(failures.regions[0].values)}.",
        *[f"There are failures on {len(failing)} devices."] * (len(failing) > 1),
    ]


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
