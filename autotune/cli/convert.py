"""``autotune convert``: a file of results in another format."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from autotune.cli import reading
from autotune.cli.output import ForceFlag, JsonFlag, note, print_json
from autotune.errors import AutotuneError
from autotune.files.output import OutputKind

if TYPE_CHECKING:
    from autotune.results.table import Results


ConvertFormat = Literal["kernel-tuner", "t4", "csv", "graphml"]

_ENDINGS: dict[str, ConvertFormat] = {
    r"[._-]t4\.json": "t4",
    r"\.json": "kernel-tuner",
    r"\.csv": "csv",
    r"\.graphml": "graphml",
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
    neighbours: reading.NeighboursOption = "adjacent",
    where: reading.WhereOption = None,
    objective: reading.ObjectiveOption = None,
    direction: reading.DirectionOption = None,
    as_json: JsonFlag = False,
    force: ForceFlag = False,
) -> None:
    """Write Kernel Tuner JSON, T4, CSV, or the flow graph as GraphML."""
    from autotune.results import convert as writers
    from autotune.results.columns import to_results
    from autotune.results.load import read_cache, sliced

    style = style or _format_of(output)
    cache = read_cache(file)
    if output.exists() and output.samefile(file):
        raise AutotuneError(f"{output} is the file being read.", "Give -o another name.")
    results = to_results(cache, file, objective, direction)
    if where:
        whole, results = results, sliced(results, where)
        cache = writers.cache_of_slice(cache, whole, results)
    for text in results.notes:
        note(f"{file}: {text}")
    match style:
        case "kernel-tuner":
            kind, text = OutputKind.CACHE, writers.kernel_tuner_text(cache, results)
        case "t4":
            kind, text = OutputKind.T4, writers.t4_text(cache, results)
        case "csv":
            kind, text = OutputKind.CSV, writers.results_csv(results)
        case "graphml":
            kind, text = OutputKind.GRAPHML, _graphml(results, neighbours)
    writers.write_converted(output, text, kind, results, force=force)
    if as_json:
        print_json({"file": str(output), "format": style, "configurations": len(results)})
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


def _graphml(results: "Results", neighbours: reading.NeighboursOption) -> str:
    import networkx as nx

    from autotune.landscape.study import analyze

    study = analyze(results, neighbours=neighbours)
    if not study.spaces:
        raise AutotuneError(study.skipped[0])
    return "\n".join(nx.generate_graphml(study.spaces[0].graph.to_networkx())) + "\n"
