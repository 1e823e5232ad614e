"""Which assignments share a kernel, and why the others cannot."""

from dataclasses import dataclass
from functools import lru_cache

from _fusion.program import MOST_FIELDS, READABLE, Assignment, Program, read_first, temporary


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
def groups(program: Program, most: int = 0, by_shared_fields: bool = False) -> list[Group]:
    """Kernels in launch order, of up to ``most`` assignments each; 0 sets no limit."""
    waiting, lists = list(program.assignments), []
    while waiting:
        offers = {s: _grown(program, waiting, s, most, by_shared_fields) for s in READABLE}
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


def reasons(program: Program) -> list[str]:
    """A sentence for each kernel, after the first, that even the fullest fusion needs."""
    kernels, found = groups(program), []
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
            why = (
                f"it must follow {blocker}, which is on the {blocker.space} space and comes later"
                if blocker
                else f"a kernel's parameters have room for only {MOST_FIELDS} fields"
            )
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


def _grown(
    program: Program, waiting: list[Assignment], space: str, most: int, by_shared_fields: bool
) -> list[Assignment]:
    """The kernel that could come next on this space."""
    needs, left = _needs(program), set(waiting)
    group: list[Assignment] = []
    touched: set[str] = set()
    while not most or len(group) < most:
        ready = [
            a
            for a in waiting
            if a.space == space and a in left and needs[a].isdisjoint(left)
            if len(touched) + len(a.touches - touched) <= MOST_FIELDS
        ]
        if not ready:
            break
        chosen = max(ready, key=lambda a: len(a.touches & touched) * by_shared_fields)
        group.append(chosen)
        touched |= chosen.touches
        left.remove(chosen)
    return group
