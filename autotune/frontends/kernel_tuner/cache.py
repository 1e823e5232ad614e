"""The file that a script names in ``cache``. What Kernel Tuner wrote there stays as it is."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from kernel_tuner import util

from autotune.errors import AutotuneError
from autotune.problem.config import Config, describe, key_of
from autotune.results.kernel_tuner import ERROR_WORDS, failure_of, notes_of, read_document
from autotune.results.records import EntryMetadata, Failure
from autotune.results.store import Measurement, Store, locked_store

_ANOTHER = "Name another file in cache=. This one has not been changed."
_FINAL, _FIRST = "autotune_final", "autotune_first"
BOOKKEEPING = (
    *("compile_time", "verification_time", "benchmark_time"),
    *("strategy_time", "framework_time", "timestamp"),
)


class _Finalist(msgspec.Struct):
    """A second measurement, as the header keeps it."""

    plan: str
    times: Annotated[tuple[float, ...], msgspec.Meta(min_length=1)]
    observed: dict[str, Any]


class _First(msgspec.Struct):
    """The fields of a finalist's entry as the search left them, and the times that it has now."""

    fields: dict[str, Any]
    second_times: list[float]


def cache_path(cache: Any) -> Path:
    if not isinstance(cache, str | os.PathLike):
        raise AutotuneError(f"cache must name a file, not {cache!r}.")
    name = os.fspath(cache)
    return Path(name if name.endswith(".json") else f"{name}.json").expanduser().resolve()


def header_for(
    kernel_name: str, problem_size: Any, parameters: Mapping[str, Sequence[Any]], goals: list[str]
) -> dict[str, Any]:
    size = "callable" if callable(problem_size) else _listed(_as_json(problem_size))
    return {
        "kernel_name": kernel_name,
        "problem_size": size,
        "tune_params_keys": list(parameters),
        "tune_params": _as_json(parameters),
        "objective": goals,
    }


def as_result(entry: Mapping[str, Any], objective: str) -> tuple[dict[str, Any], Failure | None]:
    """An entry as a script sees it, with the failures of every release spelt as in 1.5."""
    result = {key: value for key, value in entry.items() if key != "autotune"}
    failure = failure_of(dict(entry), "time" if "time" in entry else objective)
    if failure:
        word = next((v for v in entry.values() if v in ERROR_WORDS), "RuntimeFailedConfig")
        result["__error__"] = getattr(util, word)()
    return result, failure


def read_for_simulation(path: Path, header: Mapping[str, Any]) -> dict[str, Any]:
    if not path.exists():
        raise AutotuneError(f"simulation_mode needs an existing cache, and {path} is not there.")
    document = read_document(path)
    _check_header(path, document, header)
    if not all(isinstance(entry, dict) for entry in document["cache"].values()):
        raise AutotuneError(f"{path} has a damaged entry.", "Mend the file.")
    return document


class ScriptCache:
    """With no store, it holds nothing and writes nothing.

    ``entries`` are as the search measured them, so that a rerun takes the same way. In the file a
    finalist has its second measurement, and the header keeps the first.
    """

    def __init__(self, store: Store | None = None, header: Mapping[str, Any] | None = None) -> None:
        self._store = store
        self._header = dict(header or {})
        self.entries: dict[str, dict[str, Any]] = dict(store.document["cache"] if store else {})
        try:
            firsts = msgspec.convert(store and store.document.get(_FIRST), dict[str, _First])
        except msgspec.ValidationError:
            firsts = {}
        for key, first in firsts.items():
            if self.entries.get(key, {}).get("times") == first.second_times:
                self.entries[key] = self.entries[key] | first.fields
        self.shows_a_final = bool(firsts)
        self.changed = False

    def note_compiler(self, compiler: str) -> None:
        self._header["autotune_compiler"] = compiler

    def foreign(self, key: str) -> bool:
        return key in self.entries and not notes_of(self.entries[key]).plan

    def of_another_kernel(self, config: Config) -> AutotuneError:
        assert self._store
        return AutotuneError(
            f"{self._store.path} was measured with other source, macros, flags, launch shapes or "
            f"sizes of arguments, first at {describe(config)}.",
            _ANOTHER,
        )

    def put(self, key: str, result: Mapping[str, Any], notes: EntryMetadata) -> None:
        if not self._store or self.foreign(key):
            return
        entry = {k: str(v) if isinstance(v, util.ErrorConfig) else v for k, v in result.items()}
        self.entries[key] = entry = _as_json({**entry, "autotune": msgspec.to_builtins(notes)})
        if self.changed:
            self._store.put(key, entry)
            return
        # The file appears with its first entry: Kernel Tuner cannot reopen one that has none.
        document = self._store.document
        document.update({**self._header, **document})
        document["autotune_compiler"] = self._header["autotune_compiler"]
        for name, values in self._header["tune_params"].items():
            with suppress(KeyError, TypeError):
                known = document["tune_params"][name]
                known += [value for value in values if value not in known]
        document["cache"][key] = entry
        self._store.save()
        self.changed = True

    def show_final(self, retimed: Mapping[str, Mapping[str, Any]]) -> None:
        """Put the finalists' results into their entries, and take an earlier final's out."""
        if not self._store or not (retimed or self.shows_a_final):
            return
        document, entries, firsts = self._store.document, dict(self.entries), {}
        for key, result in retimed.items():
            second = _as_json({k: v for k, v in result.items() if k not in BOOKKEEPING})
            fields = {k: v for k, v in entries[key].items() if second.get(k, v) != v}
            entries[key] = entries[key] | {name: second[name] for name in fields}
            firsts[key] = {"fields": fields, "second_times": second["times"]}
        if json.dumps(firsts) != json.dumps(document.get(_FIRST)):
            document["cache"].update(entries)
            document[_FIRST] = firsts
            self._store.save()

    def settle_final(self, fresh: Sequence[Measurement]) -> Sequence[Measurement]:
        """The measurements that decide among finalists which have just passed their checks.

        They are those of the stored final if it had all these plans, so that a rerun has the same
        winner. Otherwise they are the fresh ones, which are stored in its place.
        """
        if not self._store:
            return fresh
        try:
            kept = msgspec.convert(self._store.document.get(_FINAL), dict[str, _Finalist])
        except msgspec.ValidationError:
            kept = {}
        same = [
            replace(m, samples_ms=old.times, observed=old.observed)
            for m in fresh
            if (old := kept.get(key_of(m.config))) and old.plan == m.notes.plan
        ]
        if len(same) == len(fresh):
            return same
        self._store.document[_FINAL] = {
            key_of(m.config): _as_json(
                {"plan": m.notes.plan, "times": m.samples_ms, "observed": dict(m.observed)}
            )
            for m in fresh
        }
        self._store.save()
        return fresh


@contextmanager
def open_cache(path: Path | None, header: Mapping[str, Any]) -> Iterator[ScriptCache]:
    if path is None:
        yield ScriptCache()
        return
    with locked_store(path) as store:
        if not store.is_new:
            _check_header(path, store.document, header)
        cache = ScriptCache(store, header)
        try:
            yield cache
        except BaseException:
            if cache.changed:
                with suppress(AutotuneError):  # The journal holds it all; report the first trouble.
                    store.save()
            raise
        if cache.changed:
            store.save()


def _check_header(path: Path, found: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    for key in ("device_name", "kernel_name", "problem_size", "tune_params_keys"):
        theirs, ours = found.get(key), wanted.get(key)
        if key == "problem_size":
            if theirs is None or ours == "callable":
                continue
            theirs = _listed(theirs)
        if ours is not None and theirs != ours:
            raise AutotuneError(f"{path} has the {key} {theirs!r}, not {ours!r}.", _ANOTHER)


def _listed(size: Any) -> list[Any]:
    return size if isinstance(size, list) else [size]


def _as_json(value: Any) -> Any:
    def simpler(odd: Any) -> Any:
        return odd.tolist() if isinstance(odd, np.ndarray | np.generic) else str(odd)

    return json.loads(json.dumps(value, default=simpler, skipkeys=True))
