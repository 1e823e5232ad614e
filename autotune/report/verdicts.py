"""Sentences on what limits a configuration's speed."""

from autotune.report.number_format import percent
from autotune.results.bounds import BOUND_SHARE, IMPLAUSIBLE_SHARE, Bound, Floors

_COUNTS = {"memory": "bytes_moved", "arithmetic": "flops"}


def verdict(bound: Bound) -> str:
    """A phrase that follows 'bound by', with the evidence."""
    known = (f"{name} {percent(s)}" for name, s in bound.shares.items() if s is not None)
    evidence = f"(floor over time: {', '.join(known)})"
    if bound.by == "none":
        return f"none: it is far below every ceiling {evidence}"
    if bound.by == "unknown":
        return f"unknown: {doubt(bound)} {evidence}"
    return f"{bound.by} {evidence}"


def doubt(bound: Bound) -> str:
    """Why a bound is unknown."""
    for name, share in bound.shares.items():
        if name in _COUNTS and (share or 0) > IMPLAUSIBLE_SHARE:
            return f"it beats the {name} floor, so the problem's {_COUNTS[name]} may be too high"
    missing = " or ".join(name for name, share in bound.shares.items() if share is None)
    return f"it is far below the known ceilings, and there is no floor for {missing}"


def reading(
    bound: Bound | None, time_ms: float, memory_bytes: float | None, floors: Floors
) -> str | None:
    """What measured traffic says of a configuration that the floors do not explain."""
    if not (memory_bytes and floors.copy_gb_per_s) or (
        bound and bound.by not in ("none", "unknown")
    ):
        return None
    share = memory_bytes / time_ms / 1e6 / floors.copy_gb_per_s
    if share >= BOUND_SHARE:
        return f"that traffic runs at {percent(share)} of the copy rate: to gain, move fewer bytes"
    return (
        f"that traffic runs at only {percent(share)} of the copy rate: see below for a busy cache, "
        "busy compute units or low occupancy"
    )
