"""Made-up records of runs."""

from datetime import UTC, datetime, timedelta

from autotune.nightly.reading import Reading, Subject
from autotune.nightly.record import Build, Cell, Entry, Record


def timed(time_ms, *, on="Made-up GPU", columns=64, **cell):
    """A time of None is a cell that failed before it measured."""
    cell = Cell(**{"problem": "solver", "device": "cuda", "timing": "cold", **cell})
    if time_ms is None:
        return Entry(cell=cell, error="It broke.")
    subject = Subject(problem="solver", size={"columns": columns}, precision="float64")
    reading = Reading(
        subject=subject,
        device=on,
        setting={"driver": "1"},
        config={"block": 32},
        time_ms=time_ms,
        samples_ms=(time_ms,) * 9,
    )
    return Entry(cell=cell, reading=reading, match="device")


def built(wall_s, jobs, compiler="nvrtc 1"):
    build = Build(compiler=compiler, binaries=8, failed=0, wall_s=wall_s, compile_s=4, cores=4)
    return Entry(cell=Cell(problem="solver", target="sm_90", jobs=jobs, binaries=8), build=build)


def records(*nights):
    start = datetime(2030, 1, 1, 2, tzinfo=UTC)
    return [
        Record(
            format=1,
            started=start + timedelta(days=day),
            finished=True,
            threshold_percent=2,
            entries=tuple(entries),
        )
        for day, entries in enumerate(nights)
    ]
