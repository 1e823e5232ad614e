"""Made-up sweeps of a small problem with columns and levels, in the stored format."""

import dataclasses
import itertools
from contextlib import suppress

import numpy as np

from autotune import AutotuneError, Dimension, Input, Launch, Output, Problem
from autotune.problem.planner import Planner
from tests.results.files import document, write

SOURCE = """
extern "C" __global__ void scale(const REAL* x, REAL* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
"""
BLOCKS = [32, 64, 96, 128]
ARCHITECTURES = {
    "NVIDIA H100 80GB HBM3": "sm_90",
    "NVIDIA H200": "sm_90",
    "NVIDIA A100-PCIE-40GB": "sm_80",
    "AMD Instinct MI250X": "gfx90a",
    "CPU emulator (x86_64, warp 32)": "x86_64",
}
H100, H200, A100, MI250X, EMULATOR = ARCHITECTURES


def points(case):
    return case.size["columns"] * case.size["levels"]


def scaling(**changes):
    problem = Problem(
        name="scaling",
        source=SOURCE,
        size={"columns": Dimension(1000, maximum=10**7), "levels": Dimension(80, maximum=200)},
        layouts=["column", "level"],
        parameters={"block": BLOCKS},
        default={"block": 64},
        defines=lambda case, config: {"REAL": case.ctype},
        arguments=lambda case: {
            "x": Input(points(case)),
            "y": Output(points(case)),
            "n": np.int32(points(case)),
        },
        launches=lambda case, config: Launch(
            "scale", -(-points(case) // config["block"]), config["block"]
        ),
        reference=lambda case, inputs: {"y": 2 * inputs["x"]},
    )
    return dataclasses.replace(problem, **changes)


def winning(block):
    """Times under which this block wins."""
    return [1.0 if each == block else 2.0 for each in BLOCKS]


WRONG = {"time": "RuntimeFailedConfig", "autotune": {"failure": {"kind": "wrong_answer"}}}
_numbers = itertools.count()


def store(folder, device, times, *, problem=None, precision="float64", layout="column", **facts):
    """Write a sweep. Further keywords are dimensions, or else replace facts of its header."""
    problem = problem or scaling()
    size = problem.case(size={name: facts.pop(name) for name in problem.size if name in facts}).size
    planner = Planner(problem, problem.case(size=size, precision=precision, layout=layout))
    architecture = facts.pop("architecture", None) or ARCHITECTURES[device]
    kind, vendor = {"sm": ("cuda", "NVIDIA"), "gf": ("hip", "AMD"), "x8": ("cpu", "CPU")}[
        architecture[:2]
    ]
    card = {"kind": kind, "name": device, "vendor": vendor, "architecture": architecture}
    header = {
        "format": 1,
        "problem": problem.name,
        "precision": precision,
        "layout": layout,
        "size": size,
        "files": {},
        "timing": {"mode": facts.pop("timing", "cold"), "method": ""},
        "device": {**card, "uuid": "", "driver": "", "warp_size": 32},
        "compiler": {"name": "", "version": "", "flags": []},
        "fingerprint": f"{next(_numbers):012x}",
        "source_hash": planner.source(problem.default).digest[:12],
        "restrictions": [rule for rule in problem.restrictions if isinstance(rule, str)],
        "space_size": len(times),
        "default": problem.default,
        **facts,
    }
    content = document(problem.parameters, times, kernel_name=problem.name, autotune=header)
    for entry in content["cache"].values():
        with suppress(AutotuneError):  # Some tests store values that nothing could launch.
            plan = planner.plan({name: entry[name] for name in problem.parameters}).digest
            entry["autotune"] = {**entry.get("autotune", {}), "plan": plan}
    return write(folder / f"scaling-{precision}-made_up-{header['fingerprint']}.json", content)
