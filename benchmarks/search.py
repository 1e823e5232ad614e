"""How near to the optimum each strategy comes on a small budget, and what proposing costs.

    python -m benchmarks.search DATA/convolution DATA/dedispersion

The folders hold whole sweeps. Every strategy gets the same budget of different configurations, and
the same seeds. A prior is the problem's sweeps on the other devices. To mislead, their timings are
inverted, so that the slowest is the best, or shuffled, so that they say nothing.
With no folder, it measures the cost of proposing instead.
"""

import argparse
import itertools
import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import autotune
from autotune.problem.space import Space
from autotune.search.grid import grid_for
from autotune.search.options import STRATEGIES
from autotune.search.priors import prior_of
from autotune.search.strategies import Guidance, search

# The three that did best on convolution, the three best known, and chance.
RIVALS = ["mls", "hybrid_vndx", "dual_annealing", "bayes_opt", "genetic_algorithm", "pso"]
RIVALS += ["random_sample"]
LARGE = {name: tuple(range(1, 11)) for name in "abcde"}


def inverted(results: autotune.Results) -> autotune.Results:
    score = None if results.score is None else 1 / results.score
    return replace(results, time_ms=1 / results.time_ms, score=score, path=None)


def shuffled(results: autotune.Results) -> autotune.Results:
    random = np.random.default_rng(list(results.device.encode()))
    return replace(results, indices=random.permutation(results.indices), path=None)


PRIORS = {"with prior": lambda results: results, "inverted": inverted, "shuffled": shuffled}


def fractions(
    results: autotune.Results, others: list[autotune.Results], options: argparse.Namespace
) -> dict[str, list[float]]:
    requests = {name: {"strategy": name} for name in ["guided", *options.rivals]}
    if others:
        requests |= {name: {"prior": [*map(change, others)]} for name, change in PRIORS.items()}
    run = partial(autotune.replay, results, budget=options.budget, repeats=options.repeats)
    return {name: run(**request).curves[:, -1].tolist() for name, request in requests.items()}


def compare(options: argparse.Namespace) -> dict:
    figures: dict[str, dict[str, list[float]]] = {}
    names = ["guided", *PRIORS, *options.rivals]
    print("| space |", " | ".join(names), "|\n| --- " + "| ---: " * len(names) + "|")

    def print_row(title: str, spaces: list[str]) -> None:
        cells = ["–"] * len(names)
        for place, name in enumerate(names):
            if all(name in figures[space] for space in spaces):
                # Runs with one seed start alike on every device, so the seeds are the sample.
                by_seed = np.mean([figures[space][name] for space in spaces], axis=0)
                cells[place] = f"{by_seed.mean():.3f}"
                if len(spaces) > 1 and len(by_seed) > 1:
                    cells[place] += f" ± {by_seed.std(ddof=1) / len(by_seed) ** 0.5:.3f}"
        print(f"| {title} |", " | ".join(cells), "|", flush=True)

    for folder in options.folders:
        before = len(figures)
        for group in autotune.analyze(folder).groups:
            for space in group.spaces:
                if len(space.results) > options.budget:
                    others = [other.results for other in group.spaces if other is not space]
                    title = f"{group.title}: {space.label} ({len(space.results):,})"
                    figures[title] = fractions(space.results, others, options)
                    print_row(title, [title])
        if len(figures) > before:
            print_row(f"**{folder.name}**", list(figures)[before:])
    if len(options.folders) > 1 and figures:
        print_row("**all**", list(figures))
    return figures


def made_up(points: list[tuple[int, ...]], seed: int) -> autotune.Results:
    """A rugged bowl in which a tenth of the configurations fail."""
    random = np.random.default_rng(seed)
    values = np.array(points)
    time_ms = 1 + np.square(values - random.uniform(2, 9, len(LARGE))).sum(1) / 20
    time_ms *= random.lognormal(0, 0.05, len(points))
    time_ms[values[:, 0] * values[:, 1] > 60] = np.nan
    return autotune.Results(
        problem="bowl",
        device=f"made up {seed}",
        parameters=LARGE,
        indices=(values - 1).astype(np.int32),
        time_ms=time_ms,
        final_time_ms=np.full(len(points), np.nan),
        samples_ms=(np.empty(0),) * len(points),
        dropped=np.zeros(len(points), bool),
        failures={},
    )


def proposal_cost() -> list[dict]:
    """All but the measuring is counted: encoding the space and matching the priors too."""
    space = Space(LARGE)
    points = list(space)
    times = dict(zip(points, made_up(points, 0).time_ms.tolist(), strict=True))
    whole = [made_up(points, seed) for seed in (1, 2, 3)]
    priors = {
        "none": [],
        "3 whole sweeps": whole,
        "3 samples of 1,000": [made_up(points[seed::100], seed) for seed in (1, 2, 3)],
    }
    print(f"\nProposing, on a space of {len(points):,}, in ms a configuration:\n")
    print("| priors | budget | CPU time | wall time |\n| --- | ---: | ---: | ---: |")
    rows = []
    for (name, known), budget in itertools.product(priors.items(), (50, 1000)):
        cpu_s, wall_s = time.process_time(), time.perf_counter()
        grid = grid_for(space)
        guidance = Guidance([prior_of(results, grid, emulated=False) for results in known])
        search(
            space, "guided", budget, 0, lambda asked: [times[p] for p in asked], guidance=guidance
        )
        cpu_ms = 1000 * (time.process_time() - cpu_s) / budget
        wall_ms = 1000 * (time.perf_counter() - wall_s) / budget
        print(f"| {name} | {budget:,} | {cpu_ms:.1f} | {wall_ms:.1f} |", flush=True)
        rows.append({"priors": name, "budget": budget, "cpu_ms": cpu_ms, "wall_ms": wall_ms})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="*")
    parser.add_argument("--budget", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--rivals", nargs="*", default=RIVALS, choices=STRATEGIES[1:])
    parser.add_argument("--json", type=Path, help="also write every run's figure to this file")
    options = parser.parse_args()
    document = compare(options) if options.folders else proposal_cost()
    if options.json:
        options.json.write_text(json.dumps(document, indent=1))


if __name__ == "__main__":
    main()
