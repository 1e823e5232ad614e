"""The configurations that have given a wrong answer, at any size and on any device."""

from collections.abc import Sequence
from dataclasses import dataclass

from autotune.deploy.staleness import Staleness
from autotune.deploy.summary import SweepSummary
from autotune.problem.config import Config, describe
from autotune.results.naming import printable


@dataclass(frozen=True)
class WrongAnswer:
    """A configuration that failed its check. ``edited`` says that the code has changed since."""

    config: Config
    sweep: SweepSummary
    edited: bool

    def __str__(self) -> str:
        sweep = self.sweep
        at = f" at {describe(sweep.size)}" if sweep.size else ""
        text = f"({describe(self.config)}) gave a wrong answer{at} in {sweep.file}."
        return printable(text + " If an edit has mended that, tune that size again." * self.edited)


class WrongAnswers:
    def __init__(self, sweeps: Sequence[SweepSummary], staleness: Staleness) -> None:
        self._sweeps, self._staleness = sweeps, staleness
        self._with_wrong = [sweep for sweep in sweeps if sweep.wrong]

    def of(self, config: Config, precision: str | None, layout: str | None) -> WrongAnswer | None:
        """A configuration's wrong answer that still stands, preferably one of today's code."""
        found = []
        for sweep in self._with_wrong:
            alike = sweep.serves(precision, layout)
            # A parameter that was added since does not make it another configuration.
            point = tuple(config[name] for name in sweep.names if name in config)
            if alike and point in sweep.wrong and not self._staleness.restricted(sweep, config):
                edited = self._staleness.changed(sweep, point)
                if not (edited and self._mended(sweep, config)):
                    found.append(WrongAnswer(config, sweep, edited))
        return min(found, key=lambda wrong: (wrong.edited, wrong.sweep.file), default=None)

    def verified(self, sweep: SweepSummary, config: Config) -> bool:
        """Whether this sweep found the configuration right, with today's code."""
        point = sweep.point(config)
        return point in sweep.entries.efficiency and not self._staleness.changed(sweep, point)

    def _mended(self, old: SweepSummary, config: Config) -> bool:
        def case(sweep: SweepSummary) -> tuple[object, ...]:
            return sweep.size, sweep.precision, sweep.layout, sweep.files, sweep.warp_size

        return any(case(new) == case(old) and self.verified(new, config) for new in self._sweeps)
