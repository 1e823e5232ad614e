"""T4, the results format that auto-tuners share, to and from Kernel Tuner's."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from autotune.errors import AutotuneError, unknown
from autotune.results.kernel_tuner import CacheDocument, assemble, failed_entry, is_number
from autotune.results.table import Results

_MS_PER_UNIT = {
    **dict.fromkeys(("nanoseconds", "nanosecond", "nsec", "ns"), 1e-6),
    **dict.fromkeys(("microseconds", "microsecond", "usec", "us", "µs".casefold()), 1e-3),
    **dict.fromkeys(("milliseconds", "millisecond", "miliseconds", "msec", "ms"), 1.0),
    **dict.fromkeys(("seconds", "second", "sec", "s"), 1e3),
}
_TIME_NAMES = ("time", "TotalDuration", "Duration")  # The last two are KTT's.
_COSTS = {
    "compilation": "compile_time",
    "benchmark": "benchmark_time",
    "framework": "framework_time",
    "search_algorithm": "strategy_time",
    "validation": "verification_time",
}
_KERNEL_TUNER_WORDS = {"compile": "CompilationFailedConfig", "constraints": "InvalidConfig"}
_INVALIDITIES = {
    "compile": "compile CompilationFailedConfig CompilationFailed compile_error compiler_crash",
    "constraints": "constraints InvalidConfig does_not_fit",
    "correctness": "correctness ValidationFailed wrong_answer nan out_of_bounds input_modified",
    "timeout": "timeout",
}
# T4 has no place for these. We keep them in its metadata, so that converting loses nothing.
_HEADER_KEYS = (
    "kernel_name",
    "problem_size",
    "tune_params",
    "objective_higher_is_better",
    "autotune",
)


class _Measurement(msgspec.Struct):
    name: str
    value: Any = None
    unit: str | None = None


class _T4Result(msgspec.Struct):
    configuration: dict[str, Any]
    invalidity: str = "correct"
    correctness: float | bool = 1
    times: dict[str, Any] = {}
    measurements: list[_Measurement] = []
    objectives: list[str] = []
    timestamp: str | None = None
    autotune: dict[str, Any] | None = None


class _T4File(msgspec.Struct):
    results: list[_T4Result]
    metadata: dict[str, Any] = {}


@dataclass(frozen=True)
class _Clock:
    """The name of the time's measurement, the metadata's unit, and the first unit on a time."""

    name: str
    file_unit: object
    first_unit: str
    path: Path


def _factor(unit: object) -> float | None:
    return _MS_PER_UNIT.get(str(unit).strip().casefold())


def ms_per(unit: object, path: Path) -> float:
    if (factor := _factor(unit)) is None:
        error = unknown("time unit", unit, _MS_PER_UNIT)
        raise AutotuneError(f"{path}: {error.cause}", error.remedy)
    return factor


def from_t4(content: dict[str, Any], path: Path) -> CacheDocument:
    file = msgspec.convert(content, _T4File)
    objectives = next((r.objectives for r in file.results if r.objectives), ["time"])
    measured = [measurement for result in file.results for measurement in result.measurements]
    timed = _time_name(measured, objectives[0])
    unit = next((m.unit for m in measured if m.name == timed and m.unit), None)
    clock = _Clock(timed, file.metadata.get("timeunit"), unit or "ms", path)
    header = {key: file.metadata[key] for key in _HEADER_KEYS if key in file.metadata}
    header["device_name"] = file.metadata.get("device", "")
    header["objective"] = ["time" if name == timed else name for name in objectives]
    spelt = file.metadata.get("autotuner") == "KTT"
    rows = [
        (_numbers_in(r.configuration) if spelt else r.configuration, _entry(r, clock))
        for r in file.results
    ]
    cache = assemble(header, rows, path)
    notes = list(cache.notes)
    if not (clock.file_unit or unit):
        notes.append("It names no time unit; milliseconds are assumed.")
    if odd := {r.invalidity for r in file.results} - {"correct", "runtime", *_INVALIDITIES}:
        words = ", ".join(map(repr, sorted(odd)[:3]))
        notes.append(f"T4 has no invalidity {words}; such results count as failures.")
    return replace(cache, notes=tuple(notes))


def _time_name(measured: list[_Measurement], objective: str) -> str:
    """Which measurement is the kernel's time: ``time``, else an objective that is a duration."""
    names = {m.name for m in measured}
    lasts = objective in _TIME_NAMES or any(
        m.name == objective and _factor(m.unit) for m in measured
    )
    candidates = ("time", *[objective] * lasts, *_TIME_NAMES)
    return next((name for name in candidates if name in names), "time")


def _numbers_in(config: dict[str, Any]) -> dict[str, Any]:
    """Turn numeric text into numbers, since KTT writes every value as text."""

    def parsed(text: Any) -> Any:
        try:
            return msgspec.json.decode(text, type=int | float)
        except (msgspec.DecodeError, TypeError, UnicodeError):
            return text

    return {name: parsed(value) for name, value in config.items()}


def _entry(result: _T4Result, clock: _Clock) -> dict[str, Any]:
    """Convert one result. A measurement has its own unit; ``times`` have the file's."""

    def in_ms(value: Any, factor: float | None) -> Any:
        return value * factor if factor and is_number(value) else value

    time = next((m for m in result.measurements if m.name == clock.name), None)
    own_unit = time.unit if time else None
    scale = ms_per(clock.file_unit or own_unit or clock.first_unit, clock.path)
    time_scale = ms_per(own_unit, clock.path) if own_unit else scale
    entry = {m.name: in_ms(m.value, _factor(m.unit)) for m in result.measurements}
    if time:
        entry["time"] = entry[time.name] = in_ms(time.value, time_scale)
    if isinstance(runtimes := result.times.get("runtimes"), list) and runtimes:
        # Where the two units differ, samples that lie around the time share its unit.
        around = (
            time is not None
            and all(map(is_number, [time.value, *runtimes]))
            and 0.9 * min(runtimes) <= time.value <= 1.1 * max(runtimes)
        )
        entry["times"] = [in_ms(sample, time_scale if around else scale) for sample in runtimes]
    for key, ours in {"compilation_time": "compile_time", **_COSTS}.items():
        if key in result.times:
            entry[ours] = in_ms(result.times[key], scale)
    if result.timestamp:
        entry["timestamp"] = result.timestamp
    if result.invalidity != "correct" or not result.correctness:
        kind = "correctness" if result.invalidity == "correct" else result.invalidity
        entry |= failed_entry(_KERNEL_TUNER_WORDS.get(kind, "RuntimeFailedConfig"), kind)
    if result.autotune is not None:
        entry["autotune"] = result.autotune
    return entry


def to_t4(document: dict[str, Any], results: Results) -> dict[str, Any]:
    """The T4 form of a cache document and of the results that were read from it."""
    invalidities = {kind: word for word, kinds in _INVALIDITIES.items() for kind in kinds.split()}
    measured = {"time": results.time_ms, **results.metrics}
    items = []
    for row, entry in enumerate(document["cache"].values()):
        failure = results.failures.get(row)
        invalidity = invalidities.get(failure.kind, "runtime") if failure else "correct"
        costs = {key: entry[ours] for key, ours in _COSTS.items() if is_number(entry.get(ours))}
        items.append(
            {
                "configuration": results.config(row),
                "times": {**costs, "runtimes": results.samples_ms[row].tolist()},
                "invalidity": invalidity,
                "correctness": int(invalidity != "correctness"),
                "measurements": [
                    {"name": name, "value": value, "unit": "ms" if name == "time" else ""}
                    for name, column in measured.items()
                    if name not in _COSTS.values() and abs(value := float(column[row])) < 1e308
                ],
                "objectives": [results.objective.name],
                **{key: entry[key] for key in ("timestamp", "autotune") if key in entry},
            }
        )
    metadata = {key: document[key] for key in _HEADER_KEYS if key in document}
    return {
        "schema_version": "1.0.0",
        "metadata": {"timeunit": "milliseconds", "device": results.device, **metadata},
        "results": items,
    }
