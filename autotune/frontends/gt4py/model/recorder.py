"""Recording a running model: each kernel's first launch with its arguments, and its calls."""

import ctypes
import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .builds import intercept, wrong_version
from .kernels import CannotVary, Kernel
from .store import Store
from .watching import watched

TYPES = {
    **{"double": "f8", "float": "f4", "bool": "?", "int": "i4", "dace::uint": "u4"},
    **{f"{name}_t": name for n in (8, 16, 32, 64) for name in (f"int{n}", f"uint{n}")},
}
_ALLOCATED, _BEFORE, _AFTER = range(3)
_Hook = ctypes.CFUNCTYPE(
    None, ctypes.c_int, ctypes.c_void_p, ctypes.POINTER(ctypes.c_longlong), ctypes.c_float
)


class Watcher:
    """Stands in for one compiled program's call, and gets its library's events."""

    def __init__(self, name: str, program: Any, notes: list[dict[str, Any]]) -> None:
        self._name, self._notes = name, notes
        self._compiled = program._fun.sdfg_program
        self._hook = _Hook(self._event)
        self._function("autotune_attach", None)(self._hook)
        self._transients: dict[int, int] = {}
        self._names: dict[tuple[int, ...], str] = {}
        self._call: tuple[Any, Any] = ((), {})
        self._interruption: BaseException | None = None
        self._program = program

        plain, watcher = type(program), self

        class Watched(plain):  # type: ignore[misc, valid-type]
            def __call__(self, *given: Any, offset_provider: Any, out: Any = None) -> Any:
                if store := _store():
                    store.program_calls[name] += 1
                watcher._call = ((*given, out) if out is not None else given, offset_provider)
                try:
                    return super().__call__(*given, offset_provider=offset_provider, out=out)
                finally:
                    watcher._call, error, watcher._interruption = (
                        ((), {}),
                        watcher._interruption,
                        None,
                    )
                    if error:
                        raise error

        program.__class__ = Watched

    def _function(self, name: str, result: Any) -> Any:
        return self._compiled.get_exported_function(name, restype=result)

    def _event(self, event: int, data: int, numbers: Any, time_ms: float) -> None:
        try:
            if event == _ALLOCATED:
                self._transients[data] = numbers[0]
            elif (store := _store()) and not self._interruption:
                launch = tuple(numbers[:7])
                if event == _AFTER:
                    store.count(self._names[launch], self._name, time_ms)
                elif launch not in self._names:
                    self._names[launch] = self._record(store, launch, data)
        except BaseException as error:  # It cannot pass through the library, so it waits.
            self._interruption = error

    def _record(self, store: Store, launch: tuple[int, ...], arguments: int) -> str:
        note = self._notes[launch[0]]
        mark = hashlib.sha256(json.dumps([self._name, note["kernel"], launch[1:]]).encode())
        name = f"{self._name[:32]}_{mark.hexdigest()[:6]}"
        if name in store:
            return name
        self._function("autotune_name", None)(gpu := ctypes.create_string_buffer(256))
        record = {
            **{"program": self._name, "gpu": gpu.value.decode()},
            **{"extents": launch[1 : 1 + note["axes"]], "grid": launch[4:]},
            **{key: note[key] for key in ("reason", "flags", "kernel")},
        }
        if not record["reason"]:
            try:
                record |= self._arguments(store, note, arguments)
            except (CannotVary, OSError) as error:
                record["reason"] = str(error)
        store.add(name, record)
        return name

    def _arguments(self, store: Store, note: Mapping[str, Any], address: int) -> dict[str, Any]:
        import xxhash

        kernel, given = Kernel(**note["kernel"]), self._given()
        places = ctypes.cast(address, ctypes.POINTER(ctypes.c_void_p))
        reads = note["accesses"] and {name for name, written, _ in note["accesses"] if not written}
        order, scalars, sizes = [], {}, {}
        by_address: dict[int, dict[str, Any]] = {}
        for n, each in enumerate(kernel.parameters):
            if each.type not in TYPES:
                raise CannotVary(f"its argument {each.name} is of the type {each.type}")
            dtype = np.dtype(TYPES[each.type])
            if not each.pointer:
                scalars[each.name] = {
                    "type": dtype.str,
                    "hex": ctypes.string_at(places[n], dtype.itemsize).hex(),
                }
                order.append(each.name)
                continue
            start = ctypes.c_uint64.from_address(places[n]).value
            array = by_address.setdefault(
                start, {"name": each.name, "read": False, "written": False}
            )
            array["read"] |= each.const or reads is None or each.name in reads
            array["written"] |= not each.const
            array |= {"itemsize": dtype.itemsize, "bytes": self._length(start, each.name, given)}
            order.append(array["name"])
            sizes[each.name] = array
        contents = {}
        for start, array in by_address.items():
            if array.pop("read"):
                content = np.empty(array["bytes"], np.uint8)
                values = map(ctypes.c_size_t, (content.ctypes.data, start, content.nbytes))
                if self._function("autotune_read", ctypes.c_int)(*values):
                    raise CannotVary(f"its array {array['name']} could not be read")
                array["content"] = xxhash.xxh3_128_hexdigest(content.data)
                contents[array["content"]] = content
        store.keep(f"{kernel.name} of {self._name}", contents)
        return {
            **{"arguments": order, "scalars": scalars, "arrays": [*by_address.values()]},
            "bytes_moved": _bytes_moved(note["accesses"], sizes, given),
        }

    def _given(self) -> dict[str, Any]:
        """The arrays and the symbols of the call that is running."""
        from gt4py.next import utils
        from gt4py.next.program_processors.runners.dace import sdfg_callable

        arguments, tables = self._call
        flat = utils.flatten_nested_tuple(arguments)
        return dict(
            sdfg_callable.get_sdfg_args(self._compiled.sdfg, tables, *flat, filter_args=False)
        )

    def _length(self, start: int, name: str, given: Mapping[str, Any]) -> int:
        """The bytes from an address to the end of the array that it lies in."""
        for first, nbytes in (*_spans([given.get(name)]), (start, self._transients.get(start, 0))):
            if first == start and nbytes:
                return nbytes
        workspace = self._program._fun.external_workspace or {}
        spans = (
            *_spans([*given.values(), *workspace.values()]),
            *reversed(self._transients.items()),
        )
        for first, nbytes in spans:
            if first <= start < first + nbytes:
                return first + nbytes - start
        raise CannotVary(f"its array {name} is neither an argument nor a temporary")


def _spans(values: list[Any]) -> Iterator[tuple[int, int]]:
    for value in values:
        if hasattr(value, "strides") and value.ndim and value.size and min(value.strides) >= 0:
            steps = ((n - 1) * step for n, step in zip(value.shape, value.strides, strict=True))
            yield (
                value.data.ptr if hasattr(value.data, "ptr") else value.ctypes.data,
                sum(steps) + value.itemsize,
            )


def _bytes_moved(accesses: Any, arrays: Mapping[str, Any], given: Mapping[str, Any]) -> int | None:
    """Each array's largest read and largest write. None if DaCe cannot say."""
    from dace import symbolic

    largest: dict[object, int] = {}
    for name, written, formula in accesses or ():
        if array := arrays.get(name):
            count = symbolic.pystr_to_symbolic(formula)
            try:
                count = int(count.subs({s: int(given[s.name]) for s in count.free_symbols}))
            except (KeyError, TypeError):
                count = array["bytes"]
            nbytes = min(count * array["itemsize"], array["bytes"])
            largest[array["name"], written] = max(nbytes, largest.get((array["name"], written), 0))
    return sum(largest.values()) or None


@dataclass(frozen=True)
class _Recording:
    program: str
    key: str

    def edit(self, sdfg: Any, host: str, device: str) -> tuple[str, str, Any]:
        return watched(sdfg, host, device)

    def loaded(self, program: Any, notes: Any) -> None:
        if notes:
            Watcher(self.program, program, notes)


@cache
def _request() -> dict[str, Any]:
    return dict(json.loads(os.environ["AUTOTUNE_CAPTURE"]))


@cache
def _store() -> Store | None:
    """Of several processes that run at once, such as ranks, the first is recorded."""
    import dace

    try:
        fcntl.flock(os.open(_request()["remarks"], os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return None
    folder = Path(_request()["folder"])
    for part in () if _request()["dry_run"] else ("runtime/include", "external"):
        headers = Path(dace.__file__).parent / part
        unwanted = shutil.ignore_patterns("*.json", "*.py", "__pycache__")
        try:
            shutil.copytree(headers, folder / "dace" / part, ignore=unwanted, dirs_exist_ok=True)
        except OSError:
            _remark(f"Nothing can be written to {folder}: its disk is full, or it is read-only.")
            return None
    return Store(folder, _request()["dry_run"])


@cache
def _remark(text: str) -> None:
    with suppress(OSError), Path(_request()["remarks"]).open("a") as file:
        print(text, file=file)


def _editor_for(program: str, other_backend: str | None) -> _Recording | None:
    if other_backend:
        kind = "gtfn" if "gtfn" in other_backend else other_backend
        _remark(f"Programs on the backend {kind} cannot be captured: use DaCe's for GPUs.")
        return None
    patterns = _request()["programs"] or ["*"]
    if not any(fnmatchcase(program, pattern) for pattern in patterns):
        _remark(f"--program leaves out {program}.")
        return None
    return _Recording(program, _request()["release"])


def start() -> None:
    if refusal := wrong_version():
        _remark(refusal)
    else:
        intercept(_editor_for)
