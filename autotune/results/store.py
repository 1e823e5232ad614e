"""Writing a sweep's cache file so that no interruption can damage it."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from autotune.errors import AutotuneError
from autotune.files.atomic import replace_file, writing
from autotune.problem.config import Config, Value, config_key
from autotune.results.journal import append_to_journal, journal_path, set_aside_foreign_journal
from autotune.results.kernel_tuner import failure_of, notes_of, provenance_of, read_document
from autotune.results.records import EntryMetadata, Provenance

_KERNEL_TUNER_ERRORS = {
    "compile_error": "CompilationFailedConfig",
    "compiler_crash": "CompilationFailedConfig",
    "does_not_fit": "InvalidConfig",
}


@dataclass(frozen=True)
class Measurement:
    """One configuration's entry, with what measuring it cost and what an observer found."""

    config: Config
    notes: EntryMetadata
    time_ms: float | None = None
    samples_ms: tuple[float, ...] = ()
    compile_ms: float = 0.0
    verify_ms: float = 0.0
    benchmark_ms: float = 0.0
    observed: Mapping[str, Any] = field(default_factory=dict)


def rounded(samples_ms: Sequence[float]) -> tuple[float, ...]:
    """Six digits are more than any timer resolves, and keep files small."""
    return tuple(float(f"{sample:.6g}") for sample in samples_ms)


def _is_blank(path: Path) -> bool:
    """Missing, or as mktemp, touch or echo leaves it."""
    with suppress(OSError):
        return path.stat().st_size <= 2 and not path.read_bytes().strip()
    return not path.exists()


class Store:
    """The one writer of a cache file. Get one from :func:`locked_store`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._has_written = False
        self.is_new = _is_blank(path)
        self._document = {"cache": {}} if self.is_new else read_document(path)
        self.provenance = provenance_of(self._document, path)
        try:
            names = self._document.get("tune_params_keys", [])
            self.measurements = {
                key: _decode(entry, names) for key, entry in self._document["cache"].items()
            }
        except (KeyError, TypeError, AttributeError, msgspec.ValidationError) as error:
            raise AutotuneError(
                f"{path} has a damaged entry ({type(error).__name__}: {error}).",
                "Mend the file or move it away; it has not been changed.",
            ) from None

    def begin(
        self,
        provenance: Provenance,
        parameters: Mapping[str, Sequence[Value]],
        excluded: Collection[str] = (),
    ) -> None:
        """Write the header for a sweep, keeping every stored entry and the stored final.

        ``excluded`` are the keys of the entries that its space leaves out.
        """
        if self.provenance:
            same_bytes = self.provenance.bytes_moved == provenance.bytes_moved  # for the warm copy
            provenance = msgspec.structs.replace(
                provenance,
                finals=self.provenance.finals,
                calibration=self.provenance.calibration,
                copy_gb_per_s=self.provenance.copy_gb_per_s,
                ceilings=self.provenance.ceilings if same_bytes else None,
            )
        self.provenance = provenance
        stored = [measurement.config for measurement in self.measurements.values()]
        self._document.update(
            device_name=provenance.device.name,
            kernel_name=provenance.problem,
            problem_size=list(provenance.size.values())[:3] or [1],
            tune_params_keys=list(parameters),
            tune_params={
                name: widened(values, [config[name] for config in stored])
                for name, values in parameters.items()
            },
            objective="time",
        )
        for key, entry in self._document["cache"].items():
            entry.setdefault("autotune", {"foreign": True}).pop("excluded", None)
            if key in excluded:
                entry["autotune"]["excluded"] = True
        self.save()

    def add(self, measurement: Measurement) -> None:
        key = config_key(measurement.config.values())
        self.put(key, _encode(measurement))
        self.measurements[key] = measurement

    def mark_checked(self, key: str, check: str) -> None:
        """Note that an entry has passed under this reference. All else in it stays."""
        measurement, entry = self.measurements[key], self._document["cache"][key]
        if measurement.notes.check != check:
            self.put(key, {**entry, "autotune": {**entry["autotune"], "check": check}})
            notes = msgspec.structs.replace(measurement.notes, check=check)
            self.measurements[key] = replace(measurement, notes=notes)

    @property
    def document(self) -> dict[str, Any]:
        """The file's content, for a writer that keeps a header and entries of its own."""
        return self._document

    def put(self, key: str, entry: dict[str, Any]) -> None:
        with self._writing():
            append_to_journal(self.path, self._document, key, entry)
        self._document["cache"][key] = entry

    @property
    def header(self) -> Provenance:
        """The provenance, once ``begin`` has given one."""
        assert self.provenance is not None
        return self.provenance

    def amend(self, **facts: object) -> None:
        """Change fields of the provenance. They are written with the next ``save``."""
        self.provenance = msgspec.structs.replace(self.header, **facts)

    def save(self) -> None:
        """Replace the JSON file atomically, and only then let go of the journal."""
        if self.provenance:
            self._document["autotune"] = msgspec.to_builtins(self.provenance)
        with self._writing():
            replace_file(self.path, map(str.encode, document_lines(self._document)))
            journal_path(self.path).unlink(missing_ok=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with writing(
            self.path, "Earlier results are safe. Make room, and the same command resumes."
        ):
            if not self._has_written:
                set_aside_foreign_journal(self.path)
                self._has_written = True
            yield


@contextmanager
def locked_store(path: Path) -> Iterator[Store]:
    """Open a cache file for writing."""
    with locked(path):
        yield Store(path)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only writer of a cache file. The lock dies with the process, however that ends."""
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise AutotuneError(
            f"Another sweep is writing {path}.",
            "Wait for it to end, or choose another folder with --cache.",
        ) from None
    except OSError as error:
        raise AutotuneError(
            f"Cannot write to {path.parent}: {error.strerror}.",
            "Choose another folder with --cache or AUTOTUNE_CACHE.",
        ) from None
    try:
        yield
    finally:
        lock.release()


def widened(current: Sequence[Value], stored: Sequence[Value]) -> list[Value]:
    """Today's values and those of stored entries. Numbers stay in order: neighbours matter."""
    values = list(dict.fromkeys([*current, *stored]))
    if len(values) > len(current):
        with suppress(TypeError):
            if list(current) == sorted(current):
                values = sorted(values)
    return values


def document_lines(document: dict[str, Any]) -> Iterator[str]:
    """The layout that Kernel Tuner can reopen: ``cache`` last, an entry a line, no final break."""
    yield "{\n"
    for key, value in document.items():
        if key != "cache":
            yield f"{json.dumps(key)}: {json.dumps(value)},\n"
    yield '"cache": {'
    for row, (key, entry) in enumerate(document["cache"].items()):
        yield f"{',' if row else ''}\n{json.dumps(key)}: {json.dumps(entry)}"
    yield "}\n}"


def _encode(measurement: Measurement) -> dict[str, Any]:
    entry = dict(measurement.config)
    if failure := measurement.notes.failure:
        entry["__error__"] = _KERNEL_TUNER_ERRORS.get(failure.kind, "RuntimeFailedConfig")
    else:
        entry["time"] = measurement.time_ms
    if measurement.samples_ms:
        entry["times"] = list(measurement.samples_ms)
    entry.update(
        compile_time=round(measurement.compile_ms, 2),
        verification_time=round(measurement.verify_ms, 2),
        benchmark_time=round(measurement.benchmark_ms, 2),
        timestamp=datetime.now(UTC).isoformat(sep=" ", timespec="seconds"),
        autotune=msgspec.to_builtins(measurement.notes),
    )
    return entry


def _decode(entry: dict[str, Any], names: Sequence[str]) -> Measurement:
    failure = failure_of(entry)
    return Measurement(
        config={name: entry[name] for name in names},
        notes=msgspec.structs.replace(notes_of(entry), failure=failure, excluded=False),
        time_ms=None if failure else entry["time"],
        samples_ms=tuple(entry.get("times", ())),
        compile_ms=entry.get("compile_time", 0.0),
        verify_ms=entry.get("verification_time", 0.0),
        benchmark_ms=entry.get("benchmark_time", 0.0),
    )
