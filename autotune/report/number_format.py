"""Formatting numbers for sentences, tables and figures."""

from collections.abc import Sequence

from autotune.results.table import Results


def percent(share: float, decimals: int = 0) -> str:
    """Format a share as a percentage, never rounding up to 100%."""
    text = f"{share:.{decimals}%}"
    if share < 1 - 1e-12 and text.startswith("100"):
        return f"{min(share, 0.999):.1%}"
    return text


def factor(ratio: float) -> str:
    return f"{ratio:.2f}×" if ratio < 10 else f"{ratio:,.1f}×"


def proportion(share: float) -> str:
    return f"{share:.3f}" if share >= 0.01 else f"{share:.2g}"


def amount(expected: float) -> str:
    return f"{expected:.1f}" if expected < 10 else f"{expected:,.0f}"


def quantity(value: float, results: Results) -> str:
    """A value of the objective, with its unit where that is known."""
    if results.objective.name != "time":
        return f"{value:.5g}"
    return duration(value)


def duration(time_ms: float) -> str:
    if time_ms < 1:
        return f"{time_ms * 1000:.4g} µs"
    return f"{time_ms:.4g} ms" if time_ms < 1e4 else f"{time_ms:,.0f} ms"


def seconds(time_s: float) -> str:
    return f"{time_s:,.2f} s"


def rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
