"""Made-up studies that strain a layout."""

import tempfile
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from autotune import load
from autotune.landscape.study import analyze
from autotune.results.records import Ceilings, KernelResources
from tests.results.files import results_of, rugged, write_sweep

PARAMETERS = {
    "algorithm": ["thomas", "parallel_cyclic_reduction", "hybrid"],
    "block_size_x": list(range(32, 1025, 96)),
    "min_blocks_per_multiprocessor": [0, 2, 4],
    "use_shared": [False, True],
}
NAMES = [
    "NVIDIA Made-up 1",
    "AMD Made-up 2",
    "NVIDIA Made-up 3000 Laptop Max-Q Edition",
    "AMD M4",
    "NVIDIA M5",
    "AMD M6",
    "A made-up accelerator whose name goes on and on for far too long",
    "NVIDIA M8",
]
HOSTILE = r"_<script>alert(1)</script> $\frac{ & | `x`" + "\x1b[31m\ud800"


def devices(count, parameters=PARAMETERS):
    results = [
        results_of(parameters, rugged(parameters, seed, restricted=True), device_name=name)
        for seed, name in enumerate(NAMES[:count])
    ]
    return analyze(results, resamples=10)


def with_ceilings(study):
    """The same spaces as if this tuner had measured them, each on a card of another speed."""
    with tempfile.TemporaryDirectory() as folder:
        facts = load(write_sweep(Path(folder, "a.json"))).provenance

    def measured(number, results):
        rows = range(len(results))
        ceilings = Ceilings(gflop_per_s=4000 / 3**number, launch_ms=0.004, next_launch_ms=0.002)
        provenance = structs.replace(
            facts,
            problem=results.problem,
            default=results.config(rows[-1]),
            space_size=len(results),
            bytes_moved=10**9,
            flops=10**6,
            copy_gb_per_s=1000.0 + 100 * number,
            ceilings=ceilings,
        )
        resources = {
            row: (KernelResources("k", 512 * (row % 90), 16 + row % 200, 8 * (row % 9 == 8)),)
            if number % 3 == 2
            else (KernelResources("k", 0, 32 + row % 64, occupancy=(1 + row % 8) / 8),)
            for row in rows
        }
        return replace(results, provenance=provenance, resources=resources)

    return analyze([measured(n, space.results) for n, space in enumerate(study.spaces)])


def with_failures(study):
    def failing(results):
        times = results.time_ms.copy()
        times[1::4] = float("nan")
        return replace(results, time_ms=times)

    return analyze([failing(space.results) for space in study.spaces])


def hostile():
    parameters = {HOSTILE: [HOSTILE, "b"], "x": [1, 2]}
    results = [
        results_of(parameters, rugged(parameters, seed), device_name=name, kernel_name=HOSTILE)
        for seed, name in enumerate([HOSTILE, "日本"])
    ]
    return analyze(results, resamples=5, vendors={"日本": HOSTILE})
