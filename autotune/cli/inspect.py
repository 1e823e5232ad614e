"""``autotune inspect``."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import median_low
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from autotune.cli import case
from autotune.cli.output import JsonFlag, print_json, print_table, problem_prints_aside, say
from autotune.errors import AutotuneError
from autotune.problem.config import describe

if TYPE_CHECKING:
    from autotune.diagnose.inspection import Inspection

_ROWS = {
    "threads": "threads a block",
    "registers": "registers (VGPR)",
    "scalar_registers": "scalar registers (SGPR)",
    "shared_bytes": "shared memory (LDS), bytes",
    "spill_bytes": "spills, bytes",
    "local_bytes": "local memory, bytes",
    "blocks": "resident blocks",
    "warps_a_simd": "warps (waves) a SIMD",
    "occupancy": "occupancy",
}


def inspect(
    problem: case.ProblemName,
    target: Annotated[list[str], Option(help="Such as sm_90 or gfx942. Repeat it, or use commas.")],
    config: case.ConfigText = None,
    whole_space: Annotated[bool, Option("--all", help="Every configuration of the space.")] = False,
    size: case.Size = None,
    precision: case.Precision = None,
    layout: case.Layout = None,
    file: case.InputFiles = None,
    grid: case.Grid = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Compiling processes. Default: all cores.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show registers, shared memory, spills and occupancy, and what to mend. No GPU is needed."""
    if whole_space and config:
        raise AutotuneError("--all and --config cannot go together.")
    files = case.files_of(file, grid)

    from autotune.diagnose.inspection import Inspector
    from autotune.frontends.catalog import load_problem

    warnings.showwarning = lambda message, *_, **__: say(f"note: {message}")
    names = dict.fromkeys(name.strip() for text in target for name in text.split(","))
    found: dict[str, list[Inspection]] = {}
    with problem_prints_aside():
        loaded = load_problem(problem)
        inspectors = [
            Inspector(
                loaded,
                name,
                config=config,
                whole_space=whole_space,
                size=", ".join(size or []),
                precision=precision,
                layout=layout,
                files=files,
            )
            for name in names
        ]
        for inspector in inspectors:
            if whole_space:
                say(f"Compiling {len(inspector.configs):,} configurations for {inspector.target}")
            found[inspector.target] = list(inspector.run(jobs))
    if as_json:
        documents = [_document(name, inspections) for name, inspections in found.items()]
        print_json({**documents[0], "targets": documents})
    else:
        _print_usage(found, whole_space)
        _print_findings(found, whole_space)
    if not all(any(one.runs for one in inspections) for inspections in found.values()):
        raise typer.Exit(1)


def _document(target: str, inspections: Sequence[Inspection]) -> dict[str, Any]:
    return {
        "target": target,
        "kernels": [
            {**asdict(k), "config": one.config} for one in inspections for k in one.kernels
        ],
        "findings": [
            {**asdict(f), "config": one.config} for one in inspections for f in one.findings
        ],
    }


def _print_usage(found: Mapping[str, Sequence[Inspection]], whole_space: bool) -> None:
    """A table for each launch, with a column for each target."""
    if whole_space:
        print("least / median / most, over each target's space")
    else:
        print("\n".join(dict.fromkeys(describe(some[0].config) for some in found.values())))
    for place in range(max(len(one.kernels) for some in found.values() for one in some)):
        columns = [
            [k for one in some for k in one.kernels[place : place + 1]] for some in found.values()
        ]
        rows = [
            [label, *(_cell([getattr(k, field) for k in column], field) for column in columns)]
            for field, label in _ROWS.items()
        ]
        limits = (Counter(limit for k in column for limit in k.limited_by) for column in columns)
        rows.append(["limited by", *(_tally(counts, whole_space) for counts in limits)])
        kinds = (
            Counter(kind for k in column for kind in k.matrix_instructions or ["none"])
            for column in columns
        )
        rows.append(["matrix instructions", *(_tally(counts, whole_space) for counts in kinds)])
        names = dict.fromkeys(k.name.partition("<")[0] for column in columns for k in column)
        print()
        print_table([", ".join(names), *found], rows)


def _cell(values: Sequence[float | None], field: str) -> str:
    known = [value for value in values if value is not None]
    if not known:
        return "-"
    shown = known if len(known) == 1 else [min(known), median_low(known), max(known)]
    return " / ".join(f"{value:.0%}" if field == "occupancy" else f"{value:,}" for value in shown)


def _tally(counts: Counter[str], whole_space: bool) -> str:
    return (
        ", ".join(f"{name} ({n})" if whole_space else name for name, n in counts.most_common())
        or "-"
    )


def _print_findings(found: Mapping[str, Sequence[Inspection]], whole_space: bool) -> None:
    for target, inspections in found.items():
        findings = [(finding, one.config) for one in inspections for finding in one.findings]
        print(f"\n{target}: {'findings' if findings else 'no findings'}")
        counts = Counter(kind for one in inspections for kind in {f.kind for f in one.findings})
        for finding, config in findings:
            if whole_space and not (count := counts.pop(finding.kind, 0)):
                continue
            print(f"  {finding.severity}: {finding.message}\n    {finding.remedy}")
            if whole_space:
                share = f"{count:,} of {len(inspections):,}"
                print(f"    {share} have such a finding; this is {describe(config)}")
