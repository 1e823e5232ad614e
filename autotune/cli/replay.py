"""``autotune replay``: how well a strategy does on stored results."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from autotune.cli.interrupts import interruptible
from autotune.cli.output import ForceFlag, JsonFlag, note, print_json, print_table
from autotune.cli.reading import DirectionOption, ObjectiveOption
from autotune.results.naming import printable

if TYPE_CHECKING:
    from autotune.search.replay import Replay


def replay(
    file: Annotated[Path, Argument(metavar="FILE", help="A file of results: best a whole sweep.")],
    strategy: Annotated[str, Option(help="guided, or one of Kernel Tuner's.")] = "guided",
    budget: Annotated[int, Option(help="Different configurations that a run visits.")] = 50,
    repeats: Annotated[int, Option(help="Runs, each with the next seed.")] = 20,
    prior: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Results from another device or size to guide the search."),
    ] = None,
    seed: Annotated[int, Option(help="Of the first run.")] = 0,
    output: Annotated[
        Path | None, Option("-o", "--output", help="Draw the curve to a .png, .svg or .pdf file.")
    ] = None,
    objective: ObjectiveOption = None,
    direction: DirectionOption = None,
    as_json: JsonFlag = False,
    force: ForceFlag = False,
) -> None:
    """Run a strategy against stored results, many times, with no GPU."""
    from autotune.landscape.coverage import why_partial
    from autotune.results.load import load
    from autotune.search.replay import replay as run

    if output:
        from autotune.report import figures

        figures.check_request("search", output, force=force)
    warnings.showwarning = lambda message, *_, **__: note(str(message))
    with interruptible("No file was changed.", as_json):
        stored = load(file, objective=objective, direction=direction)
        done = run(
            stored, strategy=strategy, budget=budget, repeats=repeats, prior=prior, seed=seed
        )
    notes = list(done.results.notes)
    if stored.emulated:
        notes.append("The kernel was emulated on the CPU: its timings say nothing of a GPU.")
    if reason := why_partial(stored):
        notes.append(f"The sweep looks partial ({reason}): its optimum is that of what it holds.")
    for text in notes:
        note(text)
    if output:
        _draw(done, output, force)
    if as_json:
        print_json(_document(done) | {"notes": notes, "figure": output and str(output)})
    else:
        _print(done)


def _draw(done: Replay, path: Path, force: bool) -> None:
    from autotune.report.curves import Curves
    from autotune.report.figures import plot_curves

    name = done.strategy
    if done.priors:
        name += f", {len(done.priors)} prior{'s' * (len(done.priors) > 1)}"
    title = " on ".join(filter(None, [done.results.problem, done.results.label]))
    plot_curves(title, Curves(done.random_curve, {name: done.curves}), path, force=force)


def _print(done: Replay) -> None:
    runs, count = done.curves.shape
    print(
        f"{done.strategy} on {printable(done.results.label)}: {len(done.results):,} configurations"
    )
    for prior in done.priors:
        print(f"prior: {printable(prior.path)}")
    rows = []
    for n in _milestones(count):
        found = done.curves[:, n - 1]
        shares = found.mean(), found.min(), found.max(), done.random_curve[n - 1]
        rows.append([n, *(f"{share:.3f}" for share in shares)])
    print_table(["evaluations", "mean", "worst run", "best run", "random sampling"], rows)
    error = "" if done.standard_error is None else f" ± {done.standard_error:.3f}"
    print(
        f"mean fraction of the optimum: {done.mean_fraction_of_optimum:.3f}{error} "
        f"({runs} run{'s' * (runs > 1)})"
    )


def _milestones(count: int) -> Iterable[int]:
    round_numbers = (digit * 10**power for power in range(1, 7) for digit in (1, 2, 5))
    return [*(n for n in round_numbers if n < count), count]


def _document(done: Replay) -> dict[str, object]:
    runs, count = done.curves.shape
    return {
        "file": str(done.results.path),
        "device": done.results.device,
        "emulated": done.results.emulated,
        "strategy": done.strategy,
        "priors": [str(prior.path) for prior in done.priors],
        "space_size": len(done.results),
        "budget": count,
        "repeats": runs,
        "mean_fraction_of_optimum": done.mean_fraction_of_optimum,
        "standard_error": done.standard_error,
        "fractions_of_optimum": done.curves[:, -1].tolist(),
        "curve": done.curves.mean(0).tolist(),
        "random_curve": done.random_curve.tolist(),
        "proposal_ms": done.proposal_ms,
    }
