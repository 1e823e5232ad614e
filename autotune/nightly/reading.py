"""A reading: all that a comparison needs of one file of results.

Readings are stored in a run's record: add fields with defaults, and never rename or remove one.
"""

import math
from statistics import median
from typing import Annotated, TypeAlias

import msgspec
from msgspec import Meta, Struct

from autotune.errors import AutotuneError
from autotune.problem.config import Value, config_key, describe
from autotune.results.kernel_tuner import FAILED_VALUE, LEAST_VALUE
from autotune.results.naming import EMULATION
from autotune.results.table import Results

Time: TypeAlias = Annotated[float, Meta(gt=LEAST_VALUE, lt=FAILED_VALUE)]


class Subject(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What must be equal for two times to be compared. Other tools' files name little of it.

    ``files`` has the SHA-256 of each input file.
    """

    problem: str
    size: dict[str, Value]
    precision: str | None = None
    layout: str | None = None
    timing: str | None = None
    files: dict[str, str] = {}
    emulated: bool = False

    @property
    def key(self) -> bytes:
        return msgspec.json.encode(self, order="sorted")

    @property
    def title(self) -> str:
        # A size of zero is a feature that is off.
        size = describe({name: value for name, value in self.size.items() if value})
        files = describe({name: sha256[:8] for name, sha256 in self.files.items()})
        parts = (self.problem or "unnamed kernel", size, files, self.precision, self.layout)
        return ", ".join(filter(None, (*parts, self.timing)))


class Reading(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The winner of a file. ``time_ms`` is None where nothing is valid, and ``failure`` says why.

    ``setting`` has, by name, whatever beside the kernel could move a time.
    """

    subject: Subject
    device: str
    setting: dict[str, str] = {}
    config: dict[str, Value] = {}
    time_ms: Time | None = None
    samples_ms: tuple[Time, ...] = ()
    failure: str = ""
    unfinished: bool = False

    @property
    def device_label(self) -> str:
        return EMULATION if self.subject.emulated else self.device


def reading_of(results: Results) -> Reading:
    """Summarise a file by its winner, with the second measurement where there is one."""
    facts = results.provenance
    blank = Reading(subject=_subject(results), device=results.device, setting=_setting(results))
    row = next((int(row) for row in results.ranking() if row not in results.excluded), None)
    if row is None:
        failure = next(iter(results.failures.values()), None)
        words = ": ".join(filter(None, (failure.kind, failure.message))) if failure else ""
        return msgspec.structs.replace(blank, failure=words, unfinished=failure is None)
    config = results.config(row)
    finals = {final.key: final.samples_ms for final in facts.finals} if facts else {}
    final = finals.get(config_key(config.values()))
    samples = tuple(map(float, final or results.samples_ms[row]))
    time_ms = median(samples) if samples else float(results.settled_time_ms[row])
    if not math.isfinite(time_ms):
        raise AutotuneError(f"{results.path} holds no times, and only times are compared.")
    if not all(LEAST_VALUE < sample < FAILED_VALUE for sample in (time_ms, *samples)):
        raise AutotuneError(f"{results.path} has a winner whose times are not positive numbers.")
    return msgspec.structs.replace(
        blank,
        config=config,
        time_ms=time_ms,
        samples_ms=samples,
        unfinished=results.cut or (facts is not None and final is None),
    )


def _subject(results: Results) -> Subject:
    if facts := results.provenance:
        return Subject(
            problem=facts.problem,
            size=dict(facts.size),
            precision=facts.precision,
            layout=facts.layout,
            timing=facts.timing.mode,
            files={name: file.sha256 for name, file in facts.files.items()},
            emulated=results.emulated,
        )
    # Kernel Tuner pads a size with ones.
    extents = {"xyz"[i] if i < 3 else f"#{i + 1}": n for i, n in enumerate(results.size) if n != 1}
    return Subject(problem=results.problem, size=extents)


def _setting(results: Results) -> dict[str, str]:
    if (facts := results.provenance) is None:
        return {}
    return {
        "card": facts.device.uuid,
        "driver": facts.device.driver,
        "compiler": f"{facts.compiler.name} {facts.compiler.version}",
        "compiler flags": " ".join(facts.compiler.flags),
        "timing method": facts.timing.method,
    }
