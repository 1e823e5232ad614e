"""Which cache file a sweep belongs in: the one whose every result it may reuse."""

import hashlib
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np

from autotune.compile.compiler import CompilerInfo
from autotune.devices.device import DeviceInfo
from autotune.errors import AutotuneError
from autotune.measure.timing import method_on
from autotune.problem.callbacks import call
from autotune.problem.config import config_key
from autotune.problem.plan import Planner, spelt
from autotune.problem.source import digest
from autotune.problem.space import Space
from autotune.results import records
from autotune.results.kernel_tuner import provenance_of, read_document
from autotune.results.records import Provenance
from autotune.results.store import Store, locked_store

_DIGITS = 12


def provenance_for(
    planner: Planner,
    space: Space,
    data_digest: str,
    device: DeviceInfo,
    compiler: CompilerInfo,
    timing: str,
) -> Provenance:
    problem, case = planner.problem, planner.case
    files = {name: _file_record(path) for name, path in case.files.items()}
    scalars = {n: spelt(a) for n, a in planner.arguments.items() if isinstance(a, np.generic)}
    fingerprint = digest(
        (problem.name, case.precision, case.layout, dict(case.size), device.name),
        {name: file.sha256 for name, file in files.items()},
        (compiler.name, compiler.version, compiler.flags, method_on(device, timing)),
        planner.fixed_source.digest if planner.fixed_source else None,
        None if callable(problem.flags) else list(problem.flags),
        (list(space.parameters), list(planner.arguments), scalars, data_digest),
    )
    bytes_moved, flops = least_work(planner)
    return Provenance(
        format=records.FORMAT_VERSION,
        problem=problem.name,
        precision=case.precision,
        layout=case.layout,
        size=dict(case.size),
        files=files,
        timing=records.TimingRecord(timing, method_on(device, timing)),
        device=records.DeviceRecord(
            kind=device.kind,
            name=device.name,
            vendor=device.vendor,
            architecture=device.architecture,
            uuid=device.uuid,
            driver=device.driver,
            warp_size=device.limits.warp_size,
        ),
        compiler=records.CompilerRecord(
            compiler.name, compiler.version, (*compiler.flags, *planner.flags(space.default))
        ),
        fingerprint=fingerprint[:_DIGITS],
        source_hash=planner.source(space.default).digest[:_DIGITS],
        restrictions=space.restrictions,
        space_size=len(space.points),
        default=dict(space.default),
        bytes_moved=bytes_moved,
        flops=flops,
        checked_against="reference" if problem.reference else "default",
    )


def least_work(planner: Planner) -> tuple[int | None, int | None]:
    """The bytes and the operations that the problem declares for this case."""

    def count(name: str) -> int | None:
        if (function := getattr(planner.problem, name)) is None:
            return None
        value = call(f"{name}()", lambda: int(function(planner.case)))
        if not 0 <= value < 2**63:
            raise AutotuneError(f"{name}() returned {value}, which is not a count.")
        return value

    return count("bytes_moved"), count("flops")


@contextmanager
def open_results(
    folder: Path, provenance: Provenance, planner: Planner, space: Space
) -> Iterator[Store]:
    """Lock the matching file, and bring its header up to date.

    Launch shapes, macros and generated source are functions of the configuration, so no digest
    that is free of the value lists can cover them. Each entry stores the digest of its own plan
    instead. Where one no longer matches, the fingerprint moves on, and the old file stays as it is.
    """
    current = set(map(config_key, space.points))
    while True:
        path = folder / _file_name(provenance)
        with locked_store(path) as store:
            change = _respelt(store, space) or _first_change(store, planner, current)
            if change is None:
                if store.provenance is None:
                    _mention_other_fingerprints(path, provenance)
                store.begin(provenance, space.parameters, store.measurements.keys() - current)
                yield store
                return
        following = digest(provenance.fingerprint, change)[:_DIGITS]
        provenance = msgspec.structs.replace(provenance, fingerprint=following)


def _respelt(store: Store, space: Space) -> tuple[str, str] | None:
    """A 1 that is now 1.0 or True is another macro, yet one file cannot tell the two apart."""
    for name, values in space.parameters.items():
        spellings = {value: str(value) for value in values}
        for measurement in store.measurements.values():
            stored = measurement.config[name]
            if spellings.get(stored, str(stored)) != str(stored):
                return name, spellings[stored]
    return None


def _first_change(store: Store, planner: Planner, current: set[str]) -> tuple[str, str] | None:
    for key, measurement in store.measurements.items():
        if measurement.notes.foreign:
            continue
        try:
            now = planner.plan(measurement.config).digest
        except AutotuneError:
            if key in current:
                raise
            continue  # The problem has forgotten this value. Its entry stays, as excluded.
        if now != measurement.notes.plan:
            return key, now
    return None


def _mention_other_fingerprints(path: Path, provenance: Provenance) -> None:
    """Starting afresh beside hours of results should never come as a surprise."""
    others = list(path.parent.glob(path.name.replace(provenance.fingerprint, "*")))
    if not others:
        return
    newest = max(others, key=lambda file: file.stat().st_mtime)
    try:
        theirs = provenance_of(read_document(newest), newest)
    except AutotuneError:
        return
    if theirs and (theirs.size, theirs.files) == (provenance.size, provenance.files):
        if theirs.source_hash != provenance.source_hash:
            changed = "the source or a header"
        elif theirs.compiler != provenance.compiler:
            changed = "the compiler or its flags"
        else:
            changed = "the parameters' names or types, macros, launches, arguments or input data"
        message = f"{newest.name} is kept but not reused, after a change of {changed}."
        warnings.warn(message, stacklevel=2)


def _file_name(provenance: Provenance) -> str:
    size = "x".join(map(str, list(provenance.size.values())[:3]))
    parts = [provenance.problem, provenance.precision, provenance.layout, size]
    parts += [provenance.timing.mode, provenance.device.name, provenance.fingerprint]
    words = (re.sub(r"\W+", "_", part or "", flags=re.ASCII).strip("_")[:40] for part in parts)
    return "-".join(filter(None, words)) + ".json"


def _file_record(path: Path) -> records.FileRecord:
    try:
        with path.open("rb") as file:
            return records.FileRecord(path.name, hashlib.file_digest(file, "sha256").hexdigest())
    except OSError as error:
        raise AutotuneError(f"Cannot read {path}: {error.strerror}.") from None
