"""The overview of several problems at the head of the report."""

from autotune.landscape.search import MARGIN
from autotune.landscape.study import Group, Study
from autotune.report.conclusions import Conclusion, worst_move
from autotune.report.number_format import amount, factor
from autotune.results.naming import printable


def measured_groups(study: Study) -> list[Group]:
    """The groups to set side by side: none unless there are several that were not emulated."""
    groups = [group for group in study.groups if not group.spaces[0].results.emulated]
    return groups if len(groups) > 1 else []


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
                f"The least portable problem is “{title}”: {worst_move(portability)}."
            )
    return [Conclusion(topic, printable(text)) for topic, text in found.items()]
