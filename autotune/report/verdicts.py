"""What binds a configuration, in words."""

from autotune.results.bounds import IMPLAUSIBLE_SHARE, Bound

_CAUSES = {"memory": "bytes_moved", "arithmetic": "flops"}


def shares(bound: Bound) -> str:
    known = (f"{name} {share:.0%}" for name, share in bound.shares.items() if share is not None)
    return ", ".join(known)


def verdict(bound: Bound) -> str:
    """A phrase that follows 'bound by', with the evidence."""
    evidence = f"floors as shares of the time: {shares(bound)}"
    if bound.by == "none":
        return f"no ceiling: it is far below all three ({evidence})"
    if bound.by != "unknown":
        return f"{bound.by} ({evidence})"
    for name, share in bound.shares.items():
        if name in _CAUSES and (share or 0) > IMPLAUSIBLE_SHARE:
            return (
                f"something unknown: it beats the {name} floor, so the problem's "
                f"{_CAUSES[name]} may be too high ({evidence})"
            )
    missing = " or ".join(name for name, share in bound.shares.items() if share is None)
    return f"something unknown: there is no floor for {missing} ({evidence})"
