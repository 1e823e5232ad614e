"""``autotune replay``: how well strategies do on stored results."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from autotune.cli import plot, reading
from autotune.cli.interrupts import interruptible
from autotune.cli.output import ForceFlag, JsonFlag, note, print_json, print_table
from autotune.errors import AutotuneError
from autotune.results.naming import printable

if TYPE_CHECKING:
    from autotune.results.table import Results
    from autotune.search.replay import Replay
    from autotune.search.standings import Standings


def replay(
    files: reading.Files,
    strategy: Annotated[
        list[str] | None,
        Option(help="guided, or one of Kernel Tuner's, as in pso:popsize=10. May be repeated."),
    ] = None,
    budget: Annotated[
        int | None, Option(help="Different configurations that a run visits. Default: 50.")
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Instead, a budget in the stored times of measuring."),
    ] = None,
    cutoff: Annotated[
        float | None,
        Option(help="Instead, as long as random sampling needs to come this far, such as 0.95."),
    ] = None,
    repeats: Annotated[int, Option(help="Runs, each with the next seed.")] = 20,
    prior: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Results from another device or size to guide the search."),
    ] = None,
    seed: Annotated[int, Option(help="Of the first run.")] = 0,
    where: reading.WhereOption = None,
    label: reading.Labels = None,
    objective: reading.ObjectiveOption = None,
    direction: reading.DirectionOption = None,
    output: Annotated[
        Path | None, Option("-o", "--output", help="Draw the curves to a .png, .svg or .pdf file.")
    ] = None,
    size: plot.SizeOption = None,
    title: plot.TitleOption = None,
    log: plot.LogOption = "",
    style: plot.StyleOption = None,
    as_json: JsonFlag = False,
    force: ForceFlag = False,
) -> None:
    """Run strategies against stored results, many times, with no GPU, and score them."""
    from autotune.results.load import load_all
    from autotune.search.standings import compare_strategies

    look = {"size": plot.inches_of(size), "title": title, "log": log, "force": force}
    if output:
        from autotune.report import figures

        figures.check_request("search", output, log, force=force)
        styled = plot.styled(style)
    elif size or title or log or style:
        raise AutotuneError("--size, --title, --log and --style shape a figure.", "Add -o FILE.")
    warnings.showwarning = lambda message, *_, **__: note(str(message))
    with interruptible("No file was changed.", as_json):
        labels = reading.pairs(label, "--label")
        read = load_all(files, labels=labels, objective=objective, direction=direction, where=where)
        limits = {"budget": budget, "time_limit": time_limit, "cutoff": cutoff}
        done = compare_strategies(
            read.results, strategy or ["guided"], prior=prior, repeats=repeats, seed=seed, **limits
        )
    skipped = [*read.skipped, *done.skipped]
    for text in skipped:
        note(text)
    for first, *_ in done.replays:
        for text in _notes(first.results):
            note(f"{first.results.origin}: {text}")
    if output:
        with styled:
            _draw(done, output, look)
    if as_json:
        documents = [_document(each) for some in done.replays for each in some]
        overall = {"replays": documents, "scores": [*map(asdict, done.scores)], "skipped": skipped}
        single = documents[0] if len(documents) == 1 else {}
        print_json({**single, **overall, "figure": output and str(output)})
    elif len(done.replays) == len(done.scores) == 1:
        _print_one(done.replays[0][0])
    else:
        _print_all(done)


def _notes(results: Results) -> list[str]:
    from autotune.landscape.coverage import why_partial

    notes = list(results.notes)
    if results.emulated:
        notes.append("The kernel was emulated on the CPU: its timings say nothing of a GPU.")
    if reason := why_partial(results.unsliced):
        notes.append(f"The sweep looks partial ({reason}): its optimum is that of what it holds.")
    return notes


def _titles(done: Standings) -> list[str]:
    from autotune.landscape.grouping import numbered, short_titles

    spaces = [first.results for first, *_ in done.replays]
    titles = zip(short_titles([[each] for each in spaces]), spaces, strict=True)
    return numbered([printable(f"{title} on {each.label}") for title, each in titles])


def _name(done: Replay) -> str:
    return printable(done.strategy + " with prior" * bool(done.priors))


def _draw(done: Standings, path: Path, look: dict[str, Any]) -> None:
    from autotune.report.figures import plot_curves
    from autotune.report.searches import Curves

    curves = [
        Curves(some[0].random_curve, {_name(each): each.curves for each in some}, some[0].seconds)
        for some in done.replays
    ]
    plot_curves(_titles(done), curves, path, **look)


def _estimate(mean: float | None, error: float | None) -> str:
    return "–" if mean is None else f"{mean:.3f}" + ("" if error is None else f" ± {error:.3f}")


def _print_one(done: Replay) -> None:
    runs, count = done.curves.shape
    print(
        printable(f"{done.strategy} on {done.results.label}: {len(done.results):,} configurations")
    )
    for prior in done.priors:
        print(f"prior: {printable(prior.path)}")
    rows = []
    for n in _milestones(count):
        found = done.curves[:, n - 1]
        shares = found.mean(), found.min(), found.max(), done.random_curve[n - 1]
        spent = n if done.seconds is None else f"{done.seconds[n - 1]:.4g}"
        rows.append([spent, *(f"{share:.3f}" for share in shares)])
    unit = "evaluations" if done.seconds is None else "seconds"
    print_table([unit, "mean", "worst run", "best run", "random sampling"], rows)
    print(
        f"mean fraction of the optimum: "
        f"{_estimate(done.mean_fraction_of_optimum, done.standard_error)} "
        f"({runs} run{'s' * (runs > 1)})\nscore: {_estimate(done.score, done.score_error)}"
    )


def _print_all(done: Standings) -> None:
    runs = len(done.replays[0][0].curves)
    print(f"Fraction of the optimum that is found: the mean of {runs} runs, and its standard error")
    print_table(
        ["space", "budget", "random sampling", *map(_name, done.replays[0])],
        (
            [
                title,
                len(first.random_curve) if first.seconds is None else f"{first.seconds[-1]:,.4g} s",
                f"{first.random_curve[-1]:.3f}",
                *(_estimate(r.mean_fraction_of_optimum, r.standard_error) for r in (first, *rest)),
            ]
            for title, (first, *rest) in zip(_titles(done), done.replays, strict=True)
        ),
    )
    print("\nScore while there is much to gain: 0 is random sampling, 1 the optimum at once")
    print_table(
        ["strategy", "score", "spaces scored"],
        (
            [printable(each.strategy), _estimate(each.score, each.score_error), each.scored_spaces]
            for each in done.scores
        ),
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
        "budget": count if done.seconds is None else None,
        "seconds": None if done.seconds is None else done.seconds.tolist(),
        "repeats": runs,
        "mean_fraction_of_optimum": done.mean_fraction_of_optimum,
        "standard_error": done.standard_error,
        "fractions_of_optimum": done.curves[:, -1].tolist(),
        "curve": done.curves.mean(0).tolist(),
        "random_curve": done.random_curve.tolist(),
        "score": done.score,
        "score_error": done.score_error,
        "proposal_ms": done.proposal_ms,
        "notes": _notes(done.results),
    }
