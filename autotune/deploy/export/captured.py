"""A capture's export: one module that puts the tuned kernels into the model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autotune.deploy.choice import NothingFits
from autotune.deploy.export.writing import Export
from autotune.deploy.targets import identify, meant_by, usual_name
from autotune.errors import AutotuneError
from autotune.files.output import OutputKind
from autotune.frontends.gt4py.export import module_text
from autotune.frontends.gt4py.outcome import UNBUILT, KernelOutcome, outcomes


def export_of_captures(
    folders: Sequence[Path], path: Path, devices: Sequence[str], solvers: Mapping[str, Any]
) -> tuple[Export, list[str]]:
    """The export and its programs. Without ``devices``, it is for every GPU with results."""
    path = path / "tuned.py" if path.is_dir() or not path.suffix else path
    if path.suffix != ".py" or not path.stem.isidentifier():
        raise AutotuneError(f"Python cannot import {path.name}.", "Give a name such as tuned.py.")
    found: dict[str, list[KernelOutcome]] = {}
    for gpu, some in (pair for folder in folders for pair in outcomes(folder).items()):
        target = identify(gpu)
        named = any(meant_by(identify(name), [target]) for name in devices if name != "all")
        wanted = named or (not target.emulated and {*devices} <= {"all"})
        if wanted and any(each.time.noise is not None for each in some):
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
    programs = sorted(
        {each.record.program for some in found.values() for each in some} | {*solvers}
    )
    return Export(
        {path: module_text(found, solvers)}, OutputKind.SOURCE_EXPORT, tuple(notes)
    ), programs
