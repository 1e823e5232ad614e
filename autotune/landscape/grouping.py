"""Sorting files into groups that hold one problem at one size, and naming them."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field

from autotune.problem.config import Value
from autotune.results.naming import EMULATION, stem_of
from autotune.results.objective import TIME
from autotune.results.table import Results


@dataclass
class Draft:
    """A group while files are still joining it."""

    identity: tuple[Hashable, ...]
    members: list[Results]
    notes: list[str] = field(default_factory=list)


def grouped(found: Sequence[Results]) -> list[Draft]:
    """Group results by problem and size. A file that states little joins only a unique match."""
    drafts: list[Draft] = []
    for results in sorted(found, key=lambda results: _identity(results).count(None)):
        identity = _identity(results)
        alike = [d for d in drafts if _agrees(identity, d.identity)]
        fitting = [d for d in alike if not any(_unmatched(results, m) for m in d.members)]
        same = [d for d in fitting if d.identity == identity]
        if same or len(fitting) == 1:
            home = (same or fitting)[0]
            home.members.append(results)
            if None in identity:
                home.notes.append(
                    f"{file_name(results)} does not name its kernel or its size. It is taken to "
                    "belong here, since its parameters fit."
                )
        else:
            drafts.append(Draft(identity, [results]))
            if alike and not fitting and results.problem:
                other = next(m for m in alike[0].members if _unmatched(results, m))
                drafts[-1].notes.append(
                    f"{file_name(results)} is kept apart from {file_name(other)}: only one of "
                    f"them tunes {', '.join(_unmatched(results, other))}, so their "
                    "configurations cannot be matched."
                )
    places = {id(results): place for place, results in enumerate(found)}
    for draft in drafts:
        draft.members.sort(key=lambda results: places[id(results)])
    return sorted(drafts, key=lambda draft: places[id(draft.members[0])])


def _identity(results: Results) -> tuple[Hashable, ...]:
    """What must be equal within a group; None for what the file does not say."""
    view = (results.objective, results.sliced_by)
    if facts := results.provenance:
        files = sorted((name, file.sha256) for name, file in facts.files.items())
        variant = (facts.precision, facts.layout, facts.timing.mode, results.emulated, *files)
        return (view, variant, facts.problem, tuple(sorted(facts.size.items())))
    return (view, (), results.problem or None, _size(results) or None)


def _size(results: Results) -> tuple[Value, ...]:
    """A file's size, without the ones that Kernel Tuner pads it with."""
    size = results.size
    while len(size) > 1 and size[-1] == 1:
        size = size[:-1]
    return size


def _agrees(one: tuple[Hashable, ...], other: tuple[Hashable, ...]) -> bool:
    return all(a is None or b is None or a == b for a, b in zip(one, other, strict=True))


def _unmatched(one: Results, other: Results) -> list[str]:
    """The parameters that vary in one file and are absent from the other."""
    return [
        name
        for here, there in ((one, other), (other, one))
        for name, values in here.parameters.items()
        if len(values) > 1 and name not in there.parameters
    ]


def file_name(results: Results) -> str:
    return results.path.name if results.path else results.device


def title_of(members: Sequence[Results]) -> str:
    return ", ".join(_title_parts(members))


def short_titles(groups: Sequence[Sequence[Results]]) -> list[str]:
    """Each group's kernel, with only what tells it from the other groups of that kernel."""
    titles = [_title_parts(members) for members in groups]
    common: dict[str, set[str]] = {}
    for kernel, *rest in titles:
        common[kernel] = common.get(kernel, set(rest)) & set(rest)
    return [", ".join([k, *(p for p in rest if p not in common[k])]) for k, *rest in titles]


def _title_parts(members: Sequence[Results]) -> list[str]:
    results = min(members, key=lambda results: _identity(results).count(None))
    if facts := results.provenance:
        parts = [
            facts.problem,
            # A size of zero is a feature that is off.
            *(f"{name}={value}" for name, value in facts.size.items() if value),
            facts.precision,
            f"{facts.layout} layout" if facts.layout else "",
            *(file.name for file in facts.files.values()),
            f"{facts.timing.mode} timing",
            EMULATION if results.emulated else "",
        ]
    else:
        parts = [results.problem or "unnamed kernel", " × ".join(map(str, _size(results)))]
    if results.objective != TIME:
        parts.append(f"by {results.objective.name}")
    parts += [f"where {restriction}" for restriction in results.sliced_by]
    return list(filter(None, parts))


def distinct_labels(members: Sequence[Results]) -> list[str]:
    """Each file's label, with the first thing added that tells equal labels apart."""
    labels = [results.label or results.device for results in members]
    details: list[Callable[[Results], str]] = [
        lambda r: r.device,
        lambda r: r.provenance.fingerprint[:6] if r.provenance else "",
        lambda r: stem_of(r.path) if r.path else "",
        lambda r: r.path.absolute().parent.name if r.path else "",
    ]
    for label, count in Counter(labels).items():
        if count > 1:
            places = [place for place, other in enumerate(labels) if other == label]
            options = ([detail(members[place]) for place in places] for detail in details)
            marks = next((marks for marks in options if len(set(marks)) == count), [""] * count)
            for place, mark in zip(places, marks, strict=True):
                labels[place] = f"{label} ({mark})" if mark not in ("", label) else label
    return numbered(labels)


def numbered(names: Sequence[str]) -> list[str]:
    """The names, with a number after each that an earlier one already has."""
    taken: dict[str, None] = {}
    for name in names:
        options = (f"{name} #{number}" for number in range(2, len(names) + 2))
        taken[next(o for o in options if o not in taken) if name in taken else name] = None
    return list(taken)
