"""``autotune convert``: a file of results in another format."""

import re
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli import reading
from autotune.cli.output import ForceFlag, JsonFlag, print_json
from autotune.errors import AutotuneError
from autotune.files.output import OutputKind

if TYPE_CHECKING:
    from autotune.results.table import Results


class ConvertFormat(StrEnum):
    kernel_tuner = "kernel-tuner"
    t4 = "t4"
    csv = "csv"
    graphml = "graphml"


_ENDINGS = {
    r"[._-]t4\.json": ConvertFormat.t4,
    r"\.json": ConvertFormat.kernel_tuner,
    r"\.csv": ConvertFormat.csv,
    r"\.graphml": ConvertFormat.graphml,
}


def convert(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file of results.")],
    output: Annotated[
        Path,
        typer.Option(
            "-o", "--output", help="Ends in .json, .t4.json, .csv or .graphml, and perhaps .gz."
        ),
    ],
    style: Annotated[
        ConvertFormat | None,
        typer.Option("--format", help="The format, where the name does not say."),
    ] = None,
    neighbours: reading.NeighboursOption = reading.Neighbours.adjacent,
    objective: reading.ObjectiveOption = None,
    direction: reading.DirectionOption = None,
    as_json: JsonFlag = False,
    force: ForceFlag = False,
) -> None:
    """Write Kernel Tuner JSON, T4, CSV, or the flow graph as GraphML."""
    from autotune.results import convert as writers
    from autotune.results.columns import to_results
    from autotune.results.load import read_cache

    style = style or _format_of(output)
    cache = read_cache(file)
    if output.exists() and output.samefile(file):
        raise AutotuneError(f"{output} is the file being read.", "Give -o another name.")
    results = to_results(cache, file, objective, direction.value if direction else None)
    for note in results.notes:
        reading.note(f"{file}: {note}")
    match style:
        case ConvertFormat.kernel_tuner:
            kind, text = OutputKind.CACHE, writers.kernel_tuner_text(cache, results)
        case ConvertFormat.t4:
            kind, text = OutputKind.T4, writers.t4_text(cache, results)
        case ConvertFormat.csv:
            kind, text = OutputKind.CSV, writers.results_csv(results)
        case ConvertFormat.graphml:
            kind, text = OutputKind.GRAPHML, _graphml(results, neighbours)
    writers.write_converted(output, text, kind, results, force=force)
    if as_json:
        print_json({"file": str(output), "format": style.value, "configurations": len(results)})
    else:
        print(output)


def _format_of(output: Path) -> ConvertFormat:
    for ending, style in _ENDINGS.items():
        if re.search(ending + r"(\.gz)?$", output.name, re.IGNORECASE):
            return style
    raise AutotuneError(
        f"Cannot tell a format from the name {output}.",
        "End it in .json, .t4.json, .csv or .graphml, or give --format.",
    )


def _graphml(results: "Results", neighbours: reading.Neighbours) -> str:
    import networkx as nx

    from autotune.landscape.study import analyze

    study = analyze(results, neighbours=neighbours.value)
    if not study.spaces:
        raise AutotuneError(study.skipped[0])
    return "\n".join(nx.generate_graphml(study.spaces[0].graph.to_networkx())) + "\n"
