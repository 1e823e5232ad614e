"""A capture's export: one module that puts the tuned kernels into the model."""

import keyword
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autotune.deploy.choice import NothingFits
from autotune.deploy.export.writing import Export
from autotune.deploy.targets import identify, meant_by
from autotune.errors import AutotuneError
from autotune.files.output import OutputKind
from autotune.frontends.gt4py.export import module_text
from autotune.frontends.gt4py.outcome import UNBUILT, KernelOutcome, outcomes
from autotune.results.naming import usual_name

_TAKEN = {
    "gt4py",
    "icon4py",
    "dace",
    "cupy",
    "numpy",
    "xxhash",
    "autotune",
    *sys.stdlib_module_names,
}


def export_of_captures(
    folders: Sequence[Path], path: Path, devices: Sequence[str], solvers: Mapping[str, Any]
) -> tuple[Export, list[str]]:
    """The export and its programs. Without ``devices``, it is for every GPU with results."""
    path = path / "tuned.py" if path.is_dir() or not path.suffix else path
    if path.suffix != ".py" or not path.stem.isidentifier() or keyword.iskeyword(path.stem):
        raise AutotuneError(f"Python cannot import {path.name}.", "Give a name such as tuned.py.")
    if path.stem in _TAKEN:
        raise AutotuneError(f"{path.name} would hide a module.", "Give a name such as tuned.py.")
    found: dict[str, list[KernelOutcome]] = {}
    tuned_on = set()
    for gpu, some in (pair for folder in folders for pair in outcomes(folder).items()):
        target = identify(gpu)
        named = any(meant_by(identify(name), [target]) for name in devices if name != "all")
        wanted = named or (not target.emulated and {*devices} <= {"all"})
        if wanted and any(each.time.noise is not None for each in some):
            tuned_on.add(target)
            found.setdefault(usual_name(gpu), []).extend(some)
    if folders and not found:
        raise NothingFits(
            "The capture has not been tuned on such a GPU.", "Run 'autotune tune' on it."
        )
    notes = [
        f"On {gpu}, {count} kernels run as built, since they were {remark}."
        for gpu, some in found.items()
        for remark in ("not tuned", UNBUILT)
        if (count := sum(each.time.remark == remark for each in some))
    ]
    notes += [
        f"The capture has not been tuned on {name}, so its kernels run as built there."
        for name in devices
        if folders and name != "all" and not meant_by(identify(name), tuned_on)
    ]
    programs = sorted(
        {each.record.program for some in found.values() for each in some} | {*solvers}
    )
    return Export(
        {path: module_text(found, solvers)}, OutputKind.SOURCE_EXPORT, tuple(notes)
    ), programs
