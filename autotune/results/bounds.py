"""What binds a configuration: its time against the floors that the device's ceilings set."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from autotune.results.records import Ceilings
from autotune.results.table import Results

Limit: TypeAlias = Literal["memory", "arithmetic", "launch", "none", "unknown"]

# A configuration is bound by a ceiling if its floor explains this much of its time.
BOUND_SHARE = 0.6
# Reads alone can pass the copy rate by a tenth. Past this, the floor itself must be wrong.
IMPLAUSIBLE_SHARE = 1.25


@dataclass(frozen=True, kw_only=True)
class Bound:
    """What limits a configuration. Each share is a floor over the time, or None if unknown.

    ``by`` is ``none`` far below every ceiling. It is ``unknown`` far below the known ones while
    another is missing, and far above one, which no kernel can be.
    """

    by: Limit
    memory_share: float | None
    arithmetic_share: float | None
    launch_share: float | None

    @property
    def shares(self) -> dict[Limit, float | None]:
        return {
            "memory": self.memory_share,
            "arithmetic": self.arithmetic_share,
            "launch": self.launch_share,
        }


@dataclass(frozen=True, kw_only=True)
class Floors:
    """The least work of one case, and what one device can do."""

    bytes_moved: int | None
    flops: int | None
    copy_gb_per_s: float | None
    ceilings: Ceilings | None

    @property
    def memory_ms(self) -> float | None:
        if self.bytes_moved is None or (self.bytes_moved and not self.copy_gb_per_s):
            return None
        floor_ms = self.bytes_moved / (self.copy_gb_per_s or 1) / 1e6
        if self.ceilings and self.ceilings.warm_copy_ms:
            # Timed warm, the data may come from a cache, which is faster than memory.
            return min(floor_ms, max(0.0, self.ceilings.warm_copy_ms - self.ceilings.launch_ms))
        return floor_ms

    @property
    def arithmetic_ms(self) -> float | None:
        if self.flops is None or not self.ceilings:
            return None
        return self.flops / self.ceilings.gflop_per_s / 1e6

    def launch_ms(self, launches: int) -> float | None:
        if not self.ceilings:
            return None
        return self.ceilings.launch_ms + max(0, launches - 1) * self.ceilings.next_launch_ms

    def each_ms(self, launches: int = 1) -> tuple[float | None, float | None, float | None]:
        """The floors of memory, arithmetic and launching."""
        return self.memory_ms, self.arithmetic_ms, self.launch_ms(launches)

    def bound(self, time_ms: float, launches: int) -> Bound | None:
        """What limits a configuration of this time; None where no floor is known."""
        floors_ms = self.each_ms(launches)
        if all(floor_ms is None for floor_ms in floors_ms):
            return None
        memory, arithmetic, launch = (None if ms is None else ms / time_ms for ms in floors_ms)
        work = max(memory or 0, arithmetic or 0)
        by: Limit
        if work > IMPLAUSIBLE_SHARE:
            by = "unknown"
        elif work + (launch or 0) < BOUND_SHARE:  # Memory and arithmetic overlap; a launch adds.
            by = "unknown" if None in floors_ms else "none"
        elif (launch or 0) > work:
            by = "launch"
        else:
            by = "memory" if work == memory else "arithmetic"
        return Bound(by=by, memory_share=memory, arithmetic_share=arithmetic, launch_share=launch)


def floors_of(results: Results) -> Floors | None:
    """A sweep's lower bounds on time; None for another tool's file and for the CPU device."""
    facts = results.provenance
    if facts is None or results.emulated:
        return None
    return Floors(
        bytes_moved=facts.bytes_moved,
        flops=facts.flops,
        copy_gb_per_s=facts.copy_gb_per_s,
        ceilings=facts.ceilings,
    )


def bound_of(results: Results, row: int) -> Bound | None:
    """What limits a row, by its second measurement where it has one. None for a failure."""
    floors, final_ms = floors_of(results), results.final_time_ms[row]
    time_ms = float(final_ms if final_ms > 0 else results.time_ms[row])
    if floors is None or not time_ms > 0:
        return None
    return floors.bound(time_ms, len(results.resources.get(row, ())))
