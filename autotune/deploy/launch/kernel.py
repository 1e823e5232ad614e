"""``autotune.kernel``: a problem as a function of arrays."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from threading import get_ident
from typing import Any

import numpy as np

from autotune.deploy.best import targets_of
from autotune.deploy.checking import Checker
from autotune.deploy.choice import Choice
from autotune.deploy.index import Query
from autotune.deploy.launch import arrays
from autotune.deploy.launch.arrays import View
from autotune.deploy.launch.binding import Binding, resolve
from autotune.deploy.launch.cache import LaunchCache, PlacedCall, put_bounded
from autotune.deploy.launch.fields import FieldViews, check_origins, is_field
from autotune.deploy.launch.loaded import Allocation, LoadedKernels, kernels_on
from autotune.deploy.launch.tables import CheckedTables
from autotune.deploy.loading import open_indexes
from autotune.deploy.selection import Chooser
from autotune.devices import host
from autotune.devices.device import DeviceFault
from autotune.devices.discovery import kind_of
from autotune.errors import AutotuneError
from autotune.frontends.catalog import load_problem
from autotune.paths import bundled
from autotune.problem.callbacks import call
from autotune.problem.config import Config
from autotune.problem.definition import Files, PathLike, Problem
from autotune.problem.parameters import choose_config
from autotune.problem.planner import Planner

_NO_GPU = "No GPU was found, so the kernel runs under the CPU emulator."


def kernel(
    problem: Problem | PathLike,
    *,
    device: str | None = None,
    layout: str | None = None,
    files: Files | None = None,
    cache: PathLike | None = None,
    config: Config | None = None,
    same_bits: bool = True,
) -> "TunedKernel":
    """Make a function that launches a problem with the best known configuration.

    Args:
        problem: A built-in problem's name, a problem file or a Problem. It needs a signature.
        device: Where to run, such as "cuda:0", "hip" or "cpu".
        layout, files: The arrays' layout and the problem's input files, as ``tune`` takes them.
        cache: The sweeps to choose from beside the shipped winners; by default the user's own.
        config: A configuration to use instead, with the default's values for what it leaves out.
        same_bits: Give a column the same bits whatever the columns, the range and the pitch.

    Example:
        >>> solve = autotune.kernel("tridiagonal")
        >>> x = solve(a=a, b=b, c=c, d=d)["x"]
    """
    loaded = problem if isinstance(problem, Problem) else load_problem(problem)
    if loaded.signature is None:
        raise AutotuneError(
            f"{loaded.name} does not say how it is called.", "Give the problem a signature."
        )
    spec = device or host.default_device()
    if kind_of(spec) == "cpu" and spec == "auto":
        warnings.warn(_NO_GPU, stacklevel=2)
    made = TunedKernel(loaded, spec, layout, files, cache, config, same_bits)
    for note in call("notes()", loaded.notes, made.case) if loaded.notes else ():
        warnings.warn(note, stacklevel=2)
    return made


class TunedKernel:
    """A problem as a function of arrays. ``choice`` explains the last call's configuration."""

    def __init__(
        self,
        problem: Problem,
        spec: str,
        layout: str | None,
        files: Files | None,
        cache: PathLike | None,
        config: Config | None,
        same_bits: bool,
    ) -> None:
        self.choice: Choice | None = None
        self.case = problem.case(layout=layout, files=files)
        self._problem, self._config, self._same_bits = problem, config, same_bits
        self._sources = [] if cache is None else [cache, bundled("cache") / "winners.json"]
        self._kind, number = kind_of(spec), spec.partition(":")[2]
        self._index = int(number) if number else None
        self._options: frozenset[str] = frozenset()
        self._bindings: dict[object, Binding] = {}
        self._scratch: dict[object, Allocation] = {}
        self._launch_cache = LaunchCache()
        self._tables = CheckedTables()
        self._field_views = FieldViews(transposed=self.case.layout != "level")

    def __call__(self, /, **given: Any) -> dict[str, Any]:
        """Launch, on ``stream`` if that is given, and return the outputs by name.

        On device arrays this does not wait, except to check a neighbour table that is new.
        """
        return self._call(given, given.pop("stream", None), {})

    def _call(
        self, given: dict[str, Any], stream: object, fields: Mapping[str, Any]
    ) -> dict[str, Any]:
        """``fields`` are those of GT4Py whose views are given."""
        try:
            if (found := self._launch_cache.find(given, stream)) is None:
                if "offset_provider" in given or any(map(is_field, given.values())):
                    return self._call_on_fields(given, stream)
                return self._checked_call(given, stream, fields)
            binding, launches = found
            for launch in launches:
                launch()
        except DeviceFault as fault:
            raise AutotuneError(f"The kernel cannot run: {fault.message}") from None
        self.choice = binding.choice
        return {name: given[name] for name in binding.outputs}

    def _call_on_fields(self, given: dict[str, Any], stream: object) -> dict[str, Any]:
        tables = {name.lower(): table for name, table in given.pop("offset_provider", {}).items()}
        given |= {name: tables[name] for name in self._argument_names if name in tables}
        fields = {name: value for name, value in given.items() if is_field(value)}
        views = {name: self._field_views.of(name, field) for name, field in fields.items()}
        outputs = self._call(given | views, stream, fields)
        return {name: fields.get(name, output) for name, output in outputs.items()}

    @cached_property
    def _argument_names(self) -> list[str]:
        return [*Planner(self._problem, self.case).declared]

    def _checked_call(
        self, given: Mapping[str, Any], stream: object, fields: Mapping[str, Any]
    ) -> dict[str, Any]:
        numbers = {n: x for n, v in given.items() if (x := arrays.number_of(v)) is not None}
        views = {n: arrays.view_of(n, v) for n, v in given.items() if n not in numbers}
        on_host = (
            _one("not both on the host or both on a GPU", views, lambda view: view.on_host)
            is not False
        )
        index = _one("on different GPUs", views, lambda view: view.gpu)
        if not on_host and (self._kind == "cpu" or len({index, self._index} - {None}) > 1):
            own = self._kind if self._kind == "cpu" else f"{self._kind}:{self._index}"
            raise AutotuneError(
                f"The arrays are on a GPU other than the kernel's device, {own}.",
                "Check device= and AUTOTUNE_DEVICE.",
            )
        with kernels_on(self._kind, self._index if index is None else index) as loaded:
            binding = self._binding(loaded, views, numbers)
            check_origins(fields, binding.forms)
            self.choice = binding.choice
            used = {name: view for name, view in views.items() if name in binding.arrays}
            if binding.plan:
                arrays.check_apart(used, [name for name in binding.outputs if name in used])
            if on_host:
                return loaded.run_on_copies(binding, binding.values(numbers), given)
            if stream is None:
                stream = _one("on different streams", views, lambda view: view.stream) or 0
            outputs, placed = self._place(
                loaded, binding, given, used, arrays.stream_handle(stream)
            )
            for launch in placed.launches(numbers):
                launch()
        self._launch_cache.add(given, views, stream, placed)
        return outputs

    def _binding(
        self, loaded: LoadedKernels, views: Mapping[str, View], numbers: Mapping[str, float]
    ) -> Binding:
        def key() -> object:
            layouts = tuple((name, *view[1:6], view.address % 16) for name, view in views.items())
            options = [repr(numbers.get(name)) for name in self._options]
            return (
                loaded,
                layouts,
                *arrays.places(views).values(),
                tuple(numbers),
                self._options,
                *options,
            )

        if (binding := self._bindings.get(key())) is None:
            usual = replace(self.case, limits=loaded.device.info.limits)
            binding = resolve(self._problem, views, numbers, usual, partial(self._choose, loaded))
            self._options |= binding.options
            put_bounded(self._bindings, key(), binding)
        return binding

    def _choose(self, loaded: LoadedKernels, planner: Planner) -> tuple[Config, Choice | None]:
        if self._config is not None:
            text = ",".join(f"{name}={value}" for name, value in self._config.items())
            return choose_config(planner.space, text), None
        case, device = planner.case, loaded.device.info
        (index,) = open_indexes(
            self._sources, self._problem, precision=case.precision, files=case.files
        )
        checker = Checker(index, lambda: device)
        choice = Chooser(index, self._same_bits, checker, check_kin=True).choose(
            targets_of(index, device), [Query(case.size, case.precision, case.layout)]
        )
        untuned = choice.match == "default" and not device.emulated
        advice = []
        if choice.stale or untuned:
            advice.append(f"{choice.explanation} Tune it{' again' if choice.stale else ''}.")
        for text in (*advice, *checker.unchecked):
            warnings.warn(f"{choice.problem}: {text}", stacklevel=7)
        return choice.config, choice

    def _place(
        self,
        loaded: LoadedKernels,
        binding: Binding,
        given: Mapping[str, Any],
        views: Mapping[str, View],
        stream: int,
    ) -> tuple[dict[str, Any], PlacedCall]:
        """Find an address for every array: the caller's, a new output's, or scratch."""
        addresses, outputs, scratch = {}, {}, []
        for name, view in views.items():
            if view.address % view.dtype.itemsize:
                raise AutotuneError(f"'{name}' does not start on a multiple of its values' size.")
            self._tables.check(loaded, name, given[name], view, binding.forms[name], stream)
            addresses[name] = view.address
        for name in binding.outputs:
            if name in given:
                outputs[name] = given[name]
            else:
                model = given[next(iter(views))]
                outputs[name] = arrays.zeros_like(model, binding.arrays[name], stream)
                addresses[name] = arrays.view_of(name, outputs[name]).address
        for name, nbytes in binding.plan.scratch_bytes.items() if binding.plan else ():
            # One thread's launches on one stream run in order, and so can share their scratch.
            key = (loaded, stream, get_ident(), name)
            if nbytes and (key not in self._scratch or self._scratch[key].nbytes < nbytes):
                put_bounded(self._scratch, key, Allocation(loaded.device, nbytes), most=16)
            scratch += [self._scratch[key]] if nbytes else []
            addresses[name] = scratch[-1].address if nbytes else 0
        pointers = {name: np.uint64(address) for name, address in addresses.items()}
        return outputs, PlacedCall(loaded, binding, pointers, stream, scratch)


def _one(trouble: str, views: Mapping[str, View], aspect: Callable[[View], Any]) -> Any:
    """The ``aspect`` that all arrays share, such as their GPU; None if none of them states it."""
    names = {aspect(view): name for name, view in views.items() if aspect(view) is not None}
    if len(names) > 1:
        first, second, *_ = names.values()
        remedy = "Pass stream=." if "stream" in trouble else "Put all arrays in one place."
        raise AutotuneError(f"'{first}' and '{second}' are {trouble}.", remedy)
    return next(iter(names), None)
