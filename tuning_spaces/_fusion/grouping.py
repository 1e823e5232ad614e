"""Which assignments share a kernel, and why the others cannot."""

from dataclasses import dataclass
from functools import lru_cache

from _fusion.formula import Variable
from _fusion.program import READABLE, Assignment, Program, read_first, temporary
from autotune import AutotuneError


@dataclass(frozen=True)
class Group:
    """One kernel's assignments, and the fields that it loads and stores."""

    assignments: list[Assignment]
    loads: list[str]
    stores: list[str]

    @property
    def space(self) -> str:
        return self.assignments[0].space


@lru_cache(maxsize=128)
def groups(
    program: Program, most_fields: int, most: int = 0, by_shared_fields: bool = False
) -> list[Group]:
    """Kernels in launch order, of up to ``most`` assignments each; 0 sets no limit."""
    if wide := next((a for a in program.assignments if len(a.room) > most_fields), None):
        raise AutotuneError(
            f"The assignment on {wide} has more than {most_fields} fields, the most that a kernel "
            "takes of such arrays.",
            "Split it up.",
        )
    waiting, lists = list(program.assignments), []
    while waiting:
        offers = {
            s: _grown(program, waiting, s, most_fields, most, by_shared_fields) for s in READABLE
        }
        # Surfaces go first, since others read them; then a space that can be finished at once.
        finished = (
            offer
            for space, offer in offers.items()
            if offer and len(offer) == sum(a.space == space for a in waiting)
        )
        lists.append(offers["surface"] or next(finished, offers[waiting[0].space]))
        waiting = [a for a in waiting if a not in lists[-1]]

    found = []
    for place, own in enumerate(lists):
        needed = {name for later in lists[place + 1 :] for name in read_first(later)}
        targets = dict.fromkeys(a.target for a in own)
        stores = [name for name in targets if not temporary(name) or name in needed]
        found.append(Group(own, read_first(own), stores))
    return found


def reasons(program: Program, most_fields: int) -> list[str]:
    """A sentence for each kernel, after the first, that even the fullest fusion needs."""
    kernels, found = groups(program, most_fields), []
    for place, group in enumerate(kernels[1:], start=1):
        first = group.assignments[0]
        earlier = [other for other in kernels[:place] if other.space == group.space]
        if not earlier:
            partner = kernels[0].assignments[0]
            why = f"it is on the {group.space} space, and that one on the {partner.space} space"
        else:
            partner = earlier[-1].assignments[0]
            between = kernels[kernels.index(earlier[-1]) + 1 : place]
            needs = _needs(program)[first]
            blocker = next((a for other in between for a in other.assignments if a in needs), None)
            if rival := next((a for a in earlier[-1].assignments if _race(a, first)), None):
                partner, why = rival, "one writes a field that the other reads on another level"
            elif blocker:
                where = f"on the {blocker.space} space"
                why = f"it must follow {blocker}, which is {where} and comes later"
            else:
                why = f"a kernel's parameters have room for only {most_fields} fields"
        found.append(f"The assignment on {first} is not fused with {partner}: {why}.")
    return found


@lru_cache(maxsize=32)
def _needs(program: Program) -> dict[Assignment, set[Assignment]]:
    """For each assignment, the earlier ones that write what it touches, or read what it writes."""
    return {
        own: {
            other
            for other in program.assignments[:place]
            if other.target in own.touches or own.target in other.touches
        }
        for place, own in enumerate(program.assignments)
    }


def _race(one: Assignment, other: Assignment) -> bool:
    """Whether in one kernel, a thread would read what another writes."""
    return one.reads_neighbour_of(other.target) or other.reads_neighbour_of(one.target)


def _grown(
    program: Program,
    waiting: list[Assignment],
    space: str,
    most_fields: int,
    most: int,
    by_shared_fields: bool,
) -> list[Assignment]:
    """The kernel that could come next on this space."""
    needs, left = _needs(program), set(waiting)
    group: list[Assignment] = []
    touched: set[Variable] = set()
    while not most or len(group) < most:
        ready = [
            a
            for a in waiting
            if a.space == space and a in left and needs[a].isdisjoint(left)
            if len(touched) + len(a.room - touched) <= most_fields
        ]
        if not ready:
            break
        chosen = max(ready, key=lambda a: len(a.room & touched) * by_shared_fields)
        group.append(chosen)
        touched |= chosen.room
        waiting = [a for a in waiting if not _race(a, chosen)]
        left.remove(chosen)
    return group
