"""``autotune tune``."""

from __future__ import annotations

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from autotune.cli import case
from autotune.cli.interrupts import interruptible
from autotune.cli.output import JsonFlag, print_json, problem_prints_aside, say
from autotune.errors import AutotuneError
from autotune.problem.config import describe
from autotune.results.naming import printable

if TYPE_CHECKING:
    from autotune.problem.definition import Problem
    from autotune.sweep.outcome import Sweep


def tune(
    problems: Annotated[
        list[str],
        typer.Argument(metavar="PROBLEM...", help="Built-in names, .py or T1 files, or a capture."),
    ],
    device: Annotated[
        str | None,
        Option(
            help="auto, cuda[:N], hip[:N], cpu or cpu:64; cuda:all, hip:all, or a list with "
            "commas. Default: AUTOTUNE_DEVICE, else auto."
        ),
    ] = None,
    size: case.Size = None,
    precision: case.Precision = None,
    layout: case.Layout = None,
    file: case.InputFiles = None,
    grid: case.Grid = None,
    timing: Annotated[str, Option(help="cold (L2 flushed) or warm (graph replay).")] = "cold",
    strategy: Annotated[
        str | None,
        Option(help="guided (the default with a budget), brute_force, or one of Kernel Tuner's."),
    ] = None,
    budget: Annotated[
        int | None, Option(help="Different configurations to visit, stored ones included.")
    ] = None,
    time_limit: Annotated[
        float | None,
        Option(metavar="SECONDS", help="For the search; start-up and the final come on top."),
    ] = None,
    seed: Annotated[int, Option(help="For the strategy.")] = 0,
    prior: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Results from another device or size to guide the search."),
    ] = None,
    cache: Annotated[
        Path | None, Option(metavar="DIR", help="Default: AUTOTUNE_CACHE, else your data folder.")
    ] = None,
    jobs: Annotated[int | None, Option(help="Compiling processes. Default: all cores.")] = None,
    kernel_timeout: Annotated[
        float | None,
        Option(
            metavar="SECONDS",
            help="When a run counts as endless. Default: 10, or 100 times the best.",
        ),
    ] = None,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Measure stored failures again.")
    ] = False,
    no_verify: Annotated[
        bool,
        Option("--no-verify", help="Time without checking the outputs. The results say so."),
    ] = False,
    ray: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Use a Ray cluster's cards: HOST:PORT, auto or local."),
    ] = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Sweep one of N parts of the space; see merge.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find each problem's fastest configuration at each size. The same command resumes."""
    files = case.files_of(file, grid)

    from autotune.cli.progress import Display
    from autotune.frontends.catalog import load_problem
    from autotune.frontends.gt4py.records import is_capture
    from autotune.frontends.tune import tune as run

    warnings.showwarning = lambda message, *_, **__: say(f"note: {message}")
    kept = "What was measured is stored, and the same command resumes."
    sizes = case.sizes_of(size)
    sweeps: list[Sweep] = []
    options = {
        **{"device": device, "timing": timing, "strategy": strategy, "budget": budget},
        **{"seed": seed, "prior": prior, "jobs": jobs, "kernel_timeout": kernel_timeout},
        **{"retry_failed": retry_failed, "verify": not no_verify, "ray": ray},
    }

    def sweep_of(problem: Problem, **more: Any) -> Sweep:
        with problem_prints_aside(), Display(problem.name) as display:
            return run(problem, **{**options, **more}, progress=display)

    if any(map(is_capture, problems)):
        if problems[1:] or any((size, precision, layout, files, cache, shard, no_verify)):
            raise AutotuneError(
                "A capture is tuned alone, as it was captured, with checks, in its own folder.",
                "Leave out other problems, and --size, --precision, --layout, --file, --cache, "
                "--shard and --no-verify.",
            )
        with interruptible(kept, as_json):
            _tune_capture(Path(problems[0]).expanduser(), sweep_of, time_limit, jobs, as_json)
        return
    with interruptible(kept, as_json):
        with problem_prints_aside():
            cases = list(product(map(load_problem, problems), sizes))
            for problem, text in cases:  # A mistake in the last case must not wait for the others.
                problem.case(size=text, precision=precision, layout=layout, files=files)
        for problem, text in cases:
            request = {"size": text, "precision": precision, "layout": layout, "files": files}
            sweep = sweep_of(problem, **request, time_limit=time_limit, cache=cache, shard=shard)
            summaries = ("\n".join(_summary(one, shard)) for one in (sweep, *sweep.others))
            title = f"{printable(problem.name)} at {describe(sweep.case.size)}\n" * (len(cases) > 1)
            text = "\n" * bool(sweeps) + title + "\n\n".join(summaries)
            print(text, file=sys.stderr if as_json else sys.stdout)
            sweeps.append(sweep)
    if as_json:
        documents = [*map(_document, sweeps)]
        print_json(documents if len(cases) > 1 else documents[0])
    if any(one.best is None for sweep in sweeps for one in (sweep, *sweep.others)):
        raise typer.Exit(1)


def _tune_capture(
    folder: Path,
    sweep_of: Callable[..., Sweep],
    time_limit: float | None,
    jobs: int | None,
    as_json: bool,
) -> None:
    from autotune.cli.step import show
    from autotune.frontends.gt4py.outcome import steps_of
    from autotune.frontends.gt4py.tuning import tune_capture

    # A kernel over some levels of a field is meant to leave the others.
    warnings.filterwarnings("ignore", "The default configuration .* unwritten")
    tune_capture(folder, sweep_of, time_limit, jobs)
    show(steps_of(folder), as_json)


def _summary(sweep: Sweep, shard: str | None) -> Iterable[str]:
    from autotune.report.number_format import duration
    from autotune.report.verdicts import verdict
    from autotune.results.records import CHECK_NOTES, WRONG_ANSWERS
    from autotune.sweep.default_output import NO_VERIFY

    check = sweep.results.checked_against
    if sweep.device.emulated:
        checked = "the answers are checked, but " * (check != "nothing")
        yield f"CPU emulation: {checked}the times say nothing of a GPU."
    if check in CHECK_NOTES:
        yield CHECK_NOTES[check]
    yield f"device    {sweep.device.name}"
    facts = sweep.results.provenance
    if facts and facts.compiler.name in ("nvcc", "hipcc"):
        yield f"compiler  {facts.compiler.name} {facts.compiler.version}, which this source needs"
    if len(scales := [card.scale for card in sweep.cards if card.scale]) > 1:
        yield f"cards     {len(scales)}, with times scaled by {min(scales):.3f}–{max(scales):.3f}"
    if shard:
        yield f"shard     {shard}: its winner is its own; 'autotune merge' joins the shards"
    about = "about " if facts and facts.space_size_estimated else ""
    yield (
        f"visited   {sweep.measured + sweep.reused} of {about}{sweep.space_size} "
        f"configurations in {sweep.search_s:.1f} s: {sweep.measured} measured, "
        f"{sweep.reused} reused, {sweep.failed} failed"
    )
    if sweep.strategy != "brute_force":
        yield f"strategy  {sweep.strategy}"
    for prior in sweep.priors:
        yield f"prior     {printable(prior.path)}"
    for kind, count in Counter(failure.kind for failure in sweep.failures).most_common():
        example = next(failure.message for failure in sweep.failures if failure.kind == kind)
        yield f"failed    {count} × {kind}, such as: {example.partition(chr(10))[0]}"
    if check == "default" and any(failure.kind in WRONG_ANSWERS for failure in sweep.failures):
        yield f"          (if outputs are meant to differ, {NO_VERIFY[:-1]})"
    if sweep.failed and sweep.reused:
        yield "          (--retry-failed measures stored failures again)"
    if best := sweep.best:
        yield f"winner    {describe(best.config)}"
        yield f"time      {duration(best.time_ms)} (median; spread {best.spread:.1%})"
        if sweep.default:
            default = duration(sweep.default.time_ms)
            yield f"gain      {sweep.gain:.2f}× over the default, which takes {default}"
        elif not shard:
            yield "gain      unknown: the default has no valid time"
        if sweep.gb_per_s:
            share = sweep.share_of_copy_rate
            ceiling = (
                f", {share:.1%} of the copy rate of {sweep.copy_gb_per_s:,.1f} GB/s"
                if share
                else ""
            )
            yield f"rate      {sweep.gb_per_s:,.{1 if sweep.gb_per_s > 10 else 3}f} GB/s{ceiling}"
        if bound := sweep.bound:
            yield f"bound by  {verdict(bound)}"
    else:
        reason = "every configuration failed" if sweep.failed else "the time ran out"
        yield f"winner    none: {reason}"
    yield f"results   {sweep.cache}"


def _document(sweep: Sweep) -> dict[str, object]:
    counts = ("measured", "reused", "failed", "space_size", "compiled")
    figures = ("gain", "gb_per_s", "copy_gb_per_s", "share_of_copy_rate")
    return {
        "cache": str(sweep.cache),
        "problem": sweep.results.problem,
        "device": sweep.device.name,
        "emulated": sweep.device.emulated,
        "checked_against": sweep.results.checked_against,
        "strategy": sweep.strategy,
        "priors": [str(prior.path) for prior in sweep.priors],
        "precision": sweep.case.precision,
        "layout": sweep.case.layout,
        "size": sweep.case.size,
        "best": sweep.best and asdict(sweep.best),
        "default": sweep.default and asdict(sweep.default),
        "bound": sweep.bound and asdict(sweep.bound),
        "cards": [asdict(card) for card in sweep.cards],
        "others": [_document(other) for other in sweep.others],
        "failures": Counter(failure.kind for failure in sweep.failures),
        **{
            key: getattr(sweep, key)
            for key in (*counts, *figures, "startup_s", "search_s", "final_s")
        },
    }
