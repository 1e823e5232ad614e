"""How long `autotune report` takes for many files, and how that grows.

    python -m benchmarks.report [--baseline CHECKOUT] [--files 50 150 500] [--browser]

The files are the sweeps of cache/ in turn, each under another made-up size, so that each is a
problem of its own. A baseline builds only the smallest report. With one, the exit code is 1 unless
ours is five times as fast; and it is 1 if a file costs more than 1.25 times as much in the largest
report as in the smallest.

With --browser it times the page instead, in Chromium, for a made-up space of 100,000.
"""

import argparse
import gzip
import json
import random
import resource
import shutil
import sys
import tempfile
import time
from itertools import cycle, product
from pathlib import Path

from benchmarks.checkouts import OURS, Checkout, add_baseline, print_head, print_row

LEAST_SPEEDUP = 5
MOST_GROWTH = 1.25


def write_files(folder: Path, count: int) -> None:
    sweeps = sorted((OURS.root / "cache").glob("*.json.gz"))
    documents = [json.loads(gzip.decompress(file.read_bytes())) for file in sweeps]
    folder.mkdir()
    for number, document in zip(range(count), cycle(documents)):
        size = document["autotune"]["size"]
        size[next(iter(size))] += 1
        (folder / f"{number:04}.json").write_text(json.dumps(document))


def build(checkout: Checkout, folder: Path) -> tuple[float, float, float]:
    """Wall and CPU seconds of the whole command, and the page's megabytes."""

    def cpu_s() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    out = folder.with_name(f"{folder.name}-{checkout.name}")
    started = time.perf_counter(), cpu_s()
    checkout.run(folder.parent, "-m", "autotune", "report", folder, "-o", out)
    size_mb = (out / "index.html").stat().st_size / 1e6
    return time.perf_counter() - started[0], cpu_s() - started[1], size_mb


def time_the_page(scratch: Path) -> None:
    """Each action counts until the page has handled it, and has drawn the next frame."""
    from playwright.sync_api import sync_playwright

    names, noise = list("abcde"), random.Random(0)
    entries = {
        str(point): {**dict(zip(names, point, strict=True)), "time": sum(point) + noise.random()}
        for point in product(range(1, 11), repeat=5)
    }
    header = {"device_name": "Made-up", "tune_params": {n: [*range(1, 11)] for n in names}}
    (folder := scratch / "large").mkdir()
    (folder / "a.json").write_text(json.dumps({**header, "cache": entries}))
    _, cpu_s, size_mb = build(OURS, folder)
    print_head("step", "seconds")
    print_row(f"build {size_mb:.1f} MB (CPU)", f"{cpu_s:.1f}")
    flags = [
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-quic",
    ]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(offline=True)
        page.set_default_timeout(300_000)
        filters = page.locator("#configurations select")
        actions = {
            "open": lambda: (
                page.goto((scratch / "large-ours/index.html").as_uri()),
                page.wait_for_selector("body[data-shown]"),
            ),
            "sort": page.locator("#configurations th", has_text="time").click,
            "next page": page.locator("#next").click,
            "filter to 10,000": lambda: filters.first.select_option("3"),
            "filter to 1,000": lambda: filters.last.select_option("3"),
            "clear": page.locator("#clear").click,
        }
        for name, action in actions.items():
            started = time.perf_counter()
            action()
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            print_row(name, f"{time.perf_counter() - started:.2f}")
            page.wait_for_timeout(3000)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_baseline(parser)
    parser.add_argument("--files", type=int, nargs="+", default=[50, 150, 500])
    parser.add_argument("--browser", action="store_true")
    arguments = parser.parse_args()
    if arguments.browser:
        with tempfile.TemporaryDirectory() as scratch:
            time_the_page(Path(scratch))
        return 0
    counts, figures = sorted(set(arguments.files)), {}
    print_head("checkout", "files", "wall, s", "CPU, s", "CPU per file, s", "page, MB")
    with tempfile.TemporaryDirectory() as scratch:
        for count in counts:
            write_files(folder := Path(scratch, str(count)), count)
            for checkout in filter(None, [count == counts[0] and arguments.baseline, OURS]):
                wall_s, cpu_s, size_mb = figures[checkout, count] = build(checkout, folder)
                cells = f"{wall_s:.1f}", f"{cpu_s:.1f}", f"{cpu_s / count:.3f}", f"{size_mb:.1f}"
                print_row(checkout.name, count, *cells)
    first, last = (figures[OURS, count][1] / count for count in (counts[0], counts[-1]))
    print(f"\nCPU per file at {counts[-1]} files, over that at {counts[0]}: {last / first:.2f}")
    held = last / first <= MOST_GROWTH
    if arguments.baseline:
        theirs, ours = figures[arguments.baseline, counts[0]], figures[OURS, counts[0]]
        wall, cpu = theirs[0] / ours[0], theirs[1] / ours[1]
        print(f"Faster than the baseline: {wall:.1f}× in wall time, {cpu:.1f}× in CPU time")
        held &= min(wall, cpu) >= LEAST_SPEEDUP
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
