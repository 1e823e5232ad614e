"""How near to the optimum each strategy comes on a small budget, and what proposing costs.

    python -m benchmarks.search DATA/convolution DATA/dedispersion

Each folder holds whole sweeps of one kernel, a file for each device. Every strategy gets the same
budget of different configurations, and the same seeds. A prior is the folder's other files. The
misleading prior is those files turned upside down: their slowest configuration is their best.
With no folder, only the cost of proposing is measured.
"""

import argparse
import itertools
import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import autotune
from autotune.problem.space import Space
from autotune.results.load import load_all
from autotune.search.grid import grid_of
from autotune.search.priors import prior_of
from autotune.sweep.guidance import Guidance
from autotune.sweep.strategies import STRATEGIES, search

# The three that did best on convolution, the three best known, and chance.
RIVALS = ["mls", "hybrid_vndx", "dual_annealing", "bayes_opt", "genetic_algorithm", "pso"]
RIVALS += ["random_sample"]
LARGE = {name: tuple(range(1, 11)) for name in "abcde"}


def upside_down(results: autotune.Results) -> autotune.Results:
    score = None if results.score is None else 1 / results.score
    return replace(results, time_ms=1 / results.time_ms, score=score, path=None)


def compare(folders: list[Path], rivals: list[str], budget: int, repeats: int) -> dict:
    figures: dict[str, dict[str, list[float]]] = {}
    names = ["guided", "guided, prior", "guided, misleading prior", *rivals]
    print("| space |", " | ".join(names), "|\n" + "| --- " + "| ---: " * len(names) + "|")

    def print_mean(title: str, spaces: list[str]) -> None:
        cells = []
        for name in names:
            # Runs with one seed start alike on every device, so the seeds are the sample.
            by_seed = np.mean([figures[space][name] for space in spaces], axis=0)
            error = by_seed.std(ddof=1) / repeats**0.5 if repeats > 1 else np.nan
            cells.append(f"{by_seed.mean():.3f} ± {error:.3f}")
        print(f"| **{title}** |", " | ".join(cells), "|", flush=True)

    for folder in folders:
        sweeps = load_all([folder]).results
        for results in sweeps:
            others = [other for other in sweeps if other is not results]
            requests = [{}, {"prior": others}, {"prior": list(map(upside_down, others))}]
            requests += [{"strategy": rival} for rival in rivals]
            runs = (autotune.replay(results, budget=budget, repeats=repeats, **r) for r in requests)
            row = {name: run.curves[:, -1].tolist() for name, run in zip(names, runs, strict=True)}
            figures[title := f"{folder.name}, {results.label}"] = row
            cells = (f"{np.mean(fractions):.3f}" for fractions in row.values())
            print(f"| {title} |", " | ".join(cells), "|", flush=True)
        print_mean(folder.name, list(figures)[-len(sweeps) :])
    print_mean("all", list(figures))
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
    points = list(itertools.product(*LARGE.values()))
    space = Space(LARGE, points, dict(zip(LARGE, points[0], strict=True)), ())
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
        grid = grid_of(LARGE, points)
        guidance = Guidance(grid, [prior_of(results, grid, emulated=False) for results in known])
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
    figures = {}
    if options.folders:
        figures = compare(options.folders, options.rivals, options.budget, options.repeats)
    document = {"fractions_of_optimum": figures, "proposing": proposal_cost()}
    if options.json:
        options.json.write_text(json.dumps(document, indent=1))


if __name__ == "__main__":
    main()
