"""Leave each device out in turn, and see what `best` reaches on it from the others' results.

    python analysis/fallback.py FOLDER... [-o DIR]

It prints a table in Markdown and draws it. The paper's caches, by Lurati, Heldens, Sclocco and
van Werkhoven (Euro-Par 2024), are in the GitHub repository AutoTuningAssociation/benchmark_hub.
"""

import argparse
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

import autotune


@dataclass(frozen=True)
class Trial:
    """Efficiencies are shares of the left-out device's own best; 0 is a failure to run."""

    kernel: str
    device: str
    given: str
    match: str
    elsewhere: float
    reached: float
    median: float


def trials(caches: list[Path]) -> Iterator[Trial]:
    for group in autotune.analyze(caches, resamples=0).groups:
        sweeps = [space.results for space in group.spaces]
        for own in sorted(sweeps, key=lambda results: (results.vendor, results.label)):
            least, valid = own.fitness[own.valid].min(), own.valid.nonzero()[0]
            shares = {frozenset(own.config(r).items()): least / own.fitness[r] for r in valid}
            others = [results for results in sweeps if results is not own]
            rivals = [results for results in others if results.vendor != own.vendor]
            for given, sources in (("all others", others), ("other vendor", rivals)):
                if not sources:
                    continue
                choice = autotune.best(sources, device=own.device)
                yield Trial(
                    kernel=own.problem.removesuffix("_kernel"),
                    device=own.label,
                    given=given,
                    match=choice.match,
                    elsewhere=choice.efficiency or 0,
                    reached=shares.get(frozenset(choice.config.items()), 0),
                    median=statistics.median(shares.values()),
                )


def table(found: list[Trial]) -> str:
    heads = ["kernel", "left out", "given", "match", "on those given", "reached", "its median"]
    lines = [heads, ["---"] * len(heads)]
    for t in found:
        shares = (f"{share:.0%}" for share in (t.elsewhere, t.reached, t.median))
        lines.append([t.kernel, t.device, t.given, t.match, *shares])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw(found: list[Trial], file: Path) -> None:
    places = {key: n for n, key in enumerate(dict.fromkeys((t.kernel, t.device) for t in found))}
    figure = Figure(figsize=(7, 1.2 + 0.42 * len(places)), layout="constrained")
    axes = figure.subplots()
    for given, shift, colour in (
        ("all others", -0.19, "#0072b2"),
        ("other vendor", 0.19, "#e69f00"),
    ):
        some = [t for t in found if t.given == given]
        rows = [places[t.kernel, t.device] + shift for t in some]
        bars = axes.barh(rows, [100 * t.reached for t in some], 0.36, color=colour, label=given)
        axes.bar_label(bars, fmt="%.0f%%", padding=3, fontsize=8)
    medians = {places[t.kernel, t.device]: 100 * t.median for t in found}
    marks = {"s": 420, "c": "black", "marker": "|", "label": "median configuration"}
    axes.scatter([*medians.values()], [*medians], **marks)
    axes.set_yticks(list(places.values()), [f"{kernel}, {device}" for kernel, device in places])
    axes.set(xlim=(0, 108), xlabel="Share of the left-out device's best performance (%)")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, markerscale=0.5)
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=130)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("caches", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("-o", type=Path, default=Path(__file__).parent / "fallback", metavar="DIR")
    arguments = parser.parse_args()
    try:
        results = list(trials(arguments.caches))
    except autotune.AutotuneError as error:
        parser.exit(2, f"error: {error}\n")
    if not results:
        parser.exit(2, "error: no kernel has results from two devices.\n")
    print(table(results))
    draw(results, arguments.o / "left-out.png")
