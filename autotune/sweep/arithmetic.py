"""Verifying that only the declared parameters change the bits of a kernel's outputs."""

import warnings
from collections.abc import Sequence

from autotune.results.store import Measurement


def seen_arithmetic(
    declared: Sequence[str], measurements: Sequence[Measurement]
) -> tuple[str, ...]:
    """The declared parameters, and as many more as it takes to explain every difference."""
    measured = [m for m in measurements if m.notes.bits]

    def kinds(names: Sequence[str]) -> tuple[int, int]:
        """How many different outputs these leave unexplained, and their number of groups."""
        pairs = {(tuple(m.config[name] for name in names), m.notes.bits) for m in measured}
        groups = len({values for values, _ in pairs})
        return len(pairs) - groups, groups

    names = list(declared)
    while kinds(names)[0]:
        others = (name for name in measured[0].config if name not in names)
        names.append(min(others, key=lambda name: kinds([*names, name])))
    if more := names[len(declared) :]:
        warnings.warn(
            f"The outputs' bits also change with {', '.join(more)}. These results treat that as "
            "arithmetic, and so should the problem: add it to its 'arithmetic'.",
            stacklevel=2,
        )
    return tuple(names)
