"""The matrix product against cuBLAS, on random bfloat16. Needs an NVIDIA GPU and PyTorch.

    python -m benchmarks.gemm [--cache DIR]

Ours is autotune.kernel on PyTorch's tensors, with the shipped winners and any sweeps in DIR. Each
product is held against one in float32 first. Contenders are then timed in turns that rotate, since
a GPU's clock follows the power that it has lately drawn.
"""

import argparse
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import torch

import autotune
from autotune.paths import bundled
from benchmarks.arena import print_head, print_row

TUNED = [(8192,) * 3, (4096,) * 3, (5120, 5120, 4096), (4000,) * 3, (2048,) * 3, (16384, 512, 512)]
UNTUNED = [
    (6144,) * 3,
    (3072, 7168, 2048),
    (10000, 2504, 1000),
    (7001, 5000, 3000),
    (3000, 3000, 776),
]
SHIPPED = bundled("cache") / "winners.json"
ROUNDS, RUNS = 12, 10


def operands(m: int, n: int, k: int) -> dict[str, Any]:
    shapes = {"a": (m, k), "b": (n, k), "c": (m, n)}
    return {name: torch.randn(shape, device="cuda").bfloat16() for name, shape in shapes.items()}


def check(name: str, work: Callable[[], object], given: Mapping[str, Any]) -> None:
    """Of a few hundred rows, and that no value is left unwritten."""
    a, b, c = given.values()
    c.fill_(torch.nan)
    work()
    want = a[::37].float() @ b.float().T
    if c.isnan().any() or not torch.allclose(c[::37].float(), want, rtol=2**-7, atol=0.05):
        raise SystemExit(f"{name} is wrong at {tuple(c.shape)}.")


def in_turns(contenders: Mapping[str, Callable[[], object]], runs: int) -> dict[str, float]:
    """The median ms of one among ``runs`` back to back, from a graph, after the L2 is flushed."""
    noise, graphs = torch.ones(2**26, device="cuda"), {}
    for name, work in contenders.items():
        graphs[name] = torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream := torch.cuda.Stream()):
            work()  # Scratch is a stream's own, and cannot be made during a capture.
        with torch.cuda.graph(graphs[name], stream=stream):
            for _ in range(runs):
                work()
    samples: dict[str, list[float]] = {name: [] for name in graphs}
    for turn in range(ROUNDS):
        for name in [*graphs][:: 1 if turn % 2 else -1]:
            start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            noise.sum()
            start.record()
            graphs[name].replay()
            stop.record()
            stop.synchronize()
            samples[name].append(start.elapsed_time(stop) / runs)
    return {name: median(times_ms) for name, times_ms in samples.items()}


def best_tiled() -> dict[str, Any]:
    """Of the shipped sweep."""
    (sweep,) = map(autotune.load, bundled("cache").glob("gemm-bfloat16-*"))
    return next(each for each in map(sweep.config, sweep.ranking()) if each["path"] == "tiled")


def compare(shape: tuple[int, ...], cache: Path, tiled: Mapping[str, Any]) -> float:
    given, flops = operands(*shape), 2 * shape[0] * shape[1] * shape[2]
    ours, cublas, portable = (
        partial(autotune.kernel("gemm", cache=cache), **given),
        partial(torch.matmul, given["a"], given["b"].T, out=given["c"]),
        partial(autotune.kernel("gemm", config=tiled), **given),
    )
    for name, work in {"ours": ours, "cuBLAS": cublas, "the tiled path": portable}.items():
        check(name, work, given)
    warm, cold = (in_turns({"ours": ours, "cuBLAS": cublas}, runs) for runs in (RUNS, 1))
    times_ms = (warm["cuBLAS"], warm["ours"], in_turns({"": portable}, 2)[""])
    ratios = [times["cuBLAS"] / times["ours"] for times in (warm, cold)]
    rates = [f"{flops / time_ms / 1e9:,.0f}" for time_ms in times_ms]
    print_row(
        " × ".join(f"{n:,}" for n in shape), *rates[:2], *map("{:.3f}×".format, ratios), rates[2]
    )
    return ratios[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default=SHIPPED)
    cache, tiled = parser.parse_args().cache, best_tiled()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}; rates in TFLOP/s\n")
    print_head("m × n × k", "cuBLAS", "ours", "over cuBLAS", "a single cold run", "tiled path")
    for title, shapes in {"tuned": TUNED, "not tuned": UNTUNED}.items():
        mean = geometric_mean([compare(shape, cache, tiled) for shape in shapes])
        print_row(f"geometric mean, {title}", "", "", f"{mean:.3f}×", "", "")


if __name__ == "__main__":
    main()
