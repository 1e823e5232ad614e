"""Made-up studies that strain a layout."""

from autotune.landscape.study import analyze
from tests.results.files import results_of, rugged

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


def hostile():
    parameters = {HOSTILE: [HOSTILE, "b"], "x": [1, 2]}
    results = [
        results_of(parameters, rugged(parameters, seed), device_name=name, kernel_name=HOSTILE)
        for seed, name in enumerate([HOSTILE, "日本"])
    ]
    return analyze(results, resamples=5, vendors={"日本": HOSTILE})
