"""Finding, in two files or folders, the results that can be compared with each other."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.nightly.comparison import Comparison, compare_readings
from autotune.nightly.reading import Reading, reading_of
from autotune.nightly.record import RECORD, RESULTS
from autotune.results.load import load_all, read_cache
from autotune.results.slices import Where


@dataclass(frozen=True, eq=False)
class Found:
    """A file of results. ``subfolder`` is where it lies below the folder that was given."""

    reading: Reading
    file: Path
    subfolder: str


@dataclass(frozen=True)
class Pair:
    """Two results to compare. ``variant`` tells pairs of one case and device apart, or is empty."""

    comparison: Comparison
    old_file: Path
    new_file: Path
    variant: str


@dataclass(frozen=True)
class Pairing:
    pairs: tuple[Pair, ...]
    only_old: tuple[Found, ...]
    only_new: tuple[Found, ...]
    notes: tuple[str, ...]

    @property
    def regression(self) -> bool:
        return any(pair.comparison.regression for pair in self.pairs)


def compare_paths(old: Path, new: Path, threshold_percent: float, where: Where = None) -> Pairing:
    notes: list[str] = []
    olds, news = _read(old, notes, where), _read(new, notes, where)
    matches = list(_matches(olds, news))
    if not matches:
        raise AutotuneError(
            f"{old} and {new} have no case in common: the first has {_sample(olds)}, "
            f"and the second {_sample(news)}.",
            "Give results of one problem, size, precision, layout and timing mode. Where a folder "
            "holds several runs, give one of them.",
        )
    matched = {found for one, other, _ in matches for found in (one, other)}
    return Pairing(
        pairs=tuple(
            Pair(compare_readings(a.reading, b.reading, threshold_percent), a.file, b.file, variant)
            for a, b, variant in matches
        ),
        only_old=tuple(found for found in olds if found not in matched),
        only_new=tuple(found for found in news if found not in matched),
        notes=tuple(dict.fromkeys(notes)),
    )


def _read(path: Path, notes: list[str], where: Where) -> list[Found]:
    """One file for each case, device and subfolder: the one that was measured last."""
    if (path / RECORD).is_file() and (path / RESULTS).is_dir():
        path /= RESULTS
    loaded = load_all([path], where=where)
    notes += loaded.skipped
    found = []
    for results in loaded.results:
        file = results.path or path
        notes += [f"{file}: {note}" for note in results.notes]
        subfolder = "/".join(file.relative_to(path).parts[:-1])
        found.append(Found(reading_of(results), file, subfolder))
    latest = []
    rivals = _grouped(found, lambda f: (f.reading.subject.key, f.reading.device, f.subfolder))
    for files in rivals.values():
        *older, last = sorted(files, key=_measured_at) if len(files) > 1 else files
        notes += [f"{one.file} is passed over for the later {last.file.name}." for one in older]
        latest.append(last)
    return latest


def _measured_at(found: Found) -> tuple[str, float]:
    """When a file was measured: by its entries if they say, since copying changes its date."""
    entries = read_cache(found.file).document["cache"].values()
    stamps = (str(entry.get("timestamp", "")) for entry in entries)
    return max(stamps, default=""), found.file.stat().st_mtime


def _matches(olds: Sequence[Found], news: Sequence[Found]) -> Iterator[tuple[Found, Found, str]]:
    old_cases = _grouped(olds, lambda found: found.reading.subject.key)
    for key, of_case in _grouped(news, lambda found: found.reading.subject.key).items():
        before = _grouped(old_cases.get(key, ()), lambda found: found.reading.device)
        after = _grouped(of_case, lambda found: found.reading.device)
        if len(before) == len(after) == 1:  # One card may have replaced the other.
            before = dict(zip(after, before.values(), strict=True))
        for device, others in after.items():
            ones = before.get(device, [])
            if len(ones) == len(others) == 1:
                yield ones[0], others[0], ""
            else:
                yield from (
                    (a, b, b.subfolder) for b in others for a in ones if a.subfolder == b.subfolder
                )


def _grouped(
    found: Iterable[Found], key: Callable[[Found], Hashable]
) -> dict[Hashable, list[Found]]:
    groups = defaultdict(list)
    for one in found:
        groups[key(one)].append(one)
    return groups


def _sample(found: Sequence[Found]) -> str:
    reading = found[0].reading
    more = f" and {len(found) - 1} more" if len(found) > 1 else ""
    return f"({reading.subject.title}) on {reading.device_label}{more}"
