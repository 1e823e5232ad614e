"""Which cache file a sweep belongs in: the one whose every result it may reuse."""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from autotune.devices.device import DeviceInfo
from autotune.errors import AutotuneError
from autotune.measure.executor import Executor
from autotune.measure.timing import method_on
from autotune.problem.source import digest
from autotune.problem.space import Space
from autotune.problem.tunable import Identity, Tunable
from autotune.problem.workload import Workload
from autotune.results import records
from autotune.results.index import file_stem
from autotune.results.kernel_tuner import provenance_of, read_document
from autotune.results.records import Provenance
from autotune.results.store import Store, locked_store
from autotune.sweep.options import TuneOptions

_DIGITS = 12


def provenance_for(
    identity: Identity, space: Space, workload: Workload, executor: Executor, options: TuneOptions
) -> Provenance:
    timing = options.timing
    case, device, compiler = identity.case, executor.device, executor.compiler
    files = {name: file_record(path) for name, path in case.files.items()}
    fingerprint = digest(
        (identity.name, case.precision, case.layout, dict(case.size), device.name),
        {name: file.sha256 for name, file in files.items()},
        (compiler.name, compiler.version, compiler.flags, method_on(device, timing)),
        identity.source,
        identity.flags,
        ([*space.parameters], identity.arguments, identity.scalars, workload.inputs_digest()),
        *([] if options.verify else ["unverified"]),
    )
    checked_against = "default" if workload.unanswered else "reference"
    return Provenance(
        format=records.FORMAT_VERSION,
        problem=identity.name,
        precision=case.precision,
        layout=case.layout,
        size=dict(case.size),
        files=files,
        timing=records.TimingRecord(timing, method_on(device, timing)),
        device=device_record(device),
        compiler=records.CompilerRecord(
            compiler.name, compiler.version, (*compiler.flags, *identity.default_flags)
        ),
        fingerprint=fingerprint[:_DIGITS],
        source_hash=identity.default_source[:_DIGITS],
        restrictions=tuple(rule.label for rule in space.restrictions),
        space_size=space.size,
        space_size_estimated=msgspec.UNSET if space.is_listed else True,
        default=dict(space.default),
        bytes_moved=identity.bytes_moved,
        flops=identity.flops,
        arithmetic=msgspec.UNSET if identity.arithmetic is None else tuple(identity.arithmetic),
        checked_against=checked_against if options.verify else "nothing",
    )


def device_record(device: DeviceInfo) -> records.DeviceRecord:
    return records.DeviceRecord(
        kind=device.kind,
        name=device.name,
        vendor=device.vendor,
        architecture=device.architecture,
        uuid=device.uuid,
        driver=device.driver,
        warp_size=device.limits.warp_size,
    )


@contextmanager
def open_results(
    folder: Path, provenance: Provenance, tunable: Tunable, space: Space
) -> Iterator[Store]:
    """Lock the matching file, and bring its header up to date.

    Launch shapes, macros and generated source are functions of the configuration, so no digest
    that is free of the value lists can cover them. Each entry stores the digest of its own plan
    instead. Where one no longer matches, the fingerprint moves on, and the old file stays as it is.
    """
    while True:
        path = folder / _file_name(provenance)
        with locked_store(path) as store:
            current = {key for key in store.measurements if space.point_of(key)}
            change = _respelt(store, space) or _first_change(store, tunable, current)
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


def _first_change(store: Store, tunable: Tunable, current: set[str]) -> tuple[str, str] | None:
    for key, measurement in store.measurements.items():
        if measurement.notes.foreign:
            continue
        try:
            now = tunable.plan(measurement.config).digest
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
        if (theirs.checked_against == "nothing") != (provenance.checked_against == "nothing"):
            changed = "--no-verify"
        elif theirs.source_hash != provenance.source_hash:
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
    return f"{file_stem(*parts)}.json"


def file_record(path: Path) -> records.FileRecord:
    try:
        with path.open("rb") as file:
            return records.FileRecord(path.name, hashlib.file_digest(file, "sha256").hexdigest())
    except OSError as error:
        raise AutotuneError(f"Cannot read {path}: {error.strerror}.") from None
