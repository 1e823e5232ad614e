"""Two readings of one case, side by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from autotune.nightly.change import FEWEST_SAMPLES, UNSAMPLED_ERROR, Change, Verdict, change_between
from autotune.nightly.reading import Reading
from autotune.problem.config import describe

Outcome: TypeAlias = Verdict | Literal["failed", "changed"]


@dataclass(frozen=True)
class Comparison:
    """Two readings compared. The verdict is ``failed`` where only the old one is valid."""

    old: Reading
    new: Reading
    verdict: Outcome
    change: Change | None
    warnings: tuple[str, ...]

    @property
    def regression(self) -> bool:
        return self.verdict in ("slower", "failed")

    @property
    def estimate(self) -> float | None:
        """The change of the time; None where a run has no time."""
        old_ms, new_ms = self.old.time_ms, self.new.time_ms
        return new_ms / old_ms - 1 if old_ms and new_ms else None


def compare_readings(old: Reading, new: Reading, threshold_percent: float) -> Comparison:
    """Compare an old and a new reading. A time stored without samples counts as one sample."""
    change = None
    if old.time_ms and new.time_ms:
        change = change_between(old.samples_ms or [old.time_ms], new.samples_ms or [new.time_ms])
    verdict: Outcome = change.verdict(threshold_percent) if change else "ambiguous"
    if old.time_ms and new.failure:
        verdict = "failed"
    return Comparison(old, new, verdict, change, tuple(_warnings(old, new)))


def _warnings(old: Reading, new: Reading) -> Iterator[str]:
    if old.device != new.device:
        yield f"Another card: {old.device}, then {new.device}."
    for name, before in old.setting.items():
        after = new.setting.get(name, before)
        if before != after and (name != "card" or old.device == new.device):
            other = "Other" if name.endswith("s") else "Another"
            yield f"{other} {name}: {before or 'none'}, then {after or 'none'}."
    if not (old.setting and new.setting):
        yield "Another tool's file does not say which card, driver and compiler it had."
    if old.time_ms and new.time_ms and old.config != new.config:
        before, after = (
            describe({k: v for k, v in one.config.items() if other.config.get(k) != v}) or "none"
            for one, other in ((old, new), (new, old))
        )
        yield f"Another configuration: {before}, then {after}."
    for age, reading in (("old", old), ("new", new)):
        if reading.failure:
            yield f"The {age} run has no valid configuration ({reading.failure.splitlines()[0]})."
        elif reading.unfinished:
            yield f"The {age} sweep did not finish."
        if reading.time_ms and len(reading.samples_ms) < FEWEST_SAMPLES:
            yield (
                f"The {age} time has under {FEWEST_SAMPLES} samples, "
                f"so it is trusted only to {UNSAMPLED_ERROR:.0%}."
            )
