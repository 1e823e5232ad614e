"""Any problem on bare allocations, where compute-sanitizer sees every stray access."""

import numpy as np

from autotune import load_problem
from autotune.compile.cache import BinaryCache
from autotune.compile.usage import with_usage
from autotune.devices.binding import bind
from autotune.paths import binaries_folder
from autotune.problem.arrays import make_workload
from autotune.problem.covering import covering
from tests.kernels.harness import UNTOUCHED, compiler, device_for, planner_for

MIXED_SPACES = [
    "w, w_tendency: half",
    "weight, depth: surface",
    "damping: profile",
    "dt: scalar(10)",
    "_flux = rho * damping * weight",
    "w += dt * w_tendency * weight",
    "weight = sqrt(weight) + depth",
    "heat = exp(-_flux) if _flux < 1 and not rho > 1.4 else max(_flux, weight, 0.75) ** 1.5",
    "rho = where(heat > 1, rho**2, abs(log(rho)))",
    "lift = tanh(w) - min(sin(w), cos(weight))",
]

# Ragged ends, starts off every alignment, and then a pitch that rules out vectors.
RANGE = {"horizontal_start": 3, "horizontal_end": 190}
LEVELS = {"levels": 13, "vertical_start": 2, "vertical_end": 11}
AWKWARD = {
    "block_tridiagonal": {"columns": 201, "levels": 13, **RANGE},
    "w_solver": {"columns": 70, "levels": 33, "horizontal_start": 3, "horizontal_end": 68},
    "implicit_predictor": {"cells": 70, "edges": 101, "levels": 13},
    "implicit_corrector": {"cells": 70, "edges": 101, "levels": 13},
    "vertical_scan": {"columns": 201, "levels": 37, **RANGE},
    "diffusion": {"nx": 139, "ny": 37, "x_start": 3, "x_end": 136, "y_start": 4, **LEVELS},
    "divergence": {"cells": 201, "edges": 290, **RANGE, **LEVELS},
    "nabla2": {"cells": 201, **RANGE, **LEVELS},
    "nabla4": {"edges": 201, **RANGE, **LEVELS},
    "halo_update": {"columns": 280, "levels": 13, "sent": 75, "received": 33, **RANGE},
    "rayleigh_damping": {"columns": 201, **RANGE, **LEVELS},
    "surface_extrapolation": {"columns": 1301, "horizontal_start": 5},
    "exner": {"columns": 201, **RANGE, **LEVELS},
    "fused_map": {"columns": 201, **RANGE, **LEVELS},
    "gemm": {"m": 70, "n": 88, "k": 72},
}


def run(spec, plan, arrays):
    """The arrays as the plan's launches leave them."""
    device = device_for(spec)
    arrays = {name: array.copy() for name, array in arrays.items()}
    arrays |= {name: np.full(n, 255, np.uint8) for name, n in plan.scratch_bytes.items()}
    addresses = {name: device.allocate(array.nbytes) for name, array in arrays.items()}
    for name, array in arrays.items():
        device.upload(addresses[name], array)
    kernels = device.load(binary_of(compiler(device.info.target), plan.unit))
    for launch in bind(device, kernels, plan.steps, addresses):
        launch()
    for name, array in arrays.items():
        device.download(addresses[name], array)
    for address in addresses.values():
        device.free(address)
    return arrays


def binary_of(tool, unit):
    cache = BinaryCache(binaries_folder(), tool.info)
    if (binary := cache.get(unit)) is None:
        cache.put(unit, binary := with_usage(tool.compile(unit)))
    return binary


def check(spec, name, most=None, **request):
    """The variants agree with the problem's reference, and touch nothing else."""
    planner = planner_for(spec, load_problem(name), **request)
    buffers = make_workload(planner).buffers
    start = {
        b.name: np.full_like(b.model, UNTOUCHED) if b.initial is None else b.initial
        for b in buffers
    }
    for config in covering(planner.space)[:most]:
        arrays = run(spec, planner.plan(config), start)
        for b in buffers:
            expected = b.initial if b.expected is None else b.expected
            if b.untouched is not None:
                expected = np.where(b.untouched, UNTOUCHED, expected)
            message = f"{b.name} of {config}"
            assert not b.tolerance.misses(arrays[b.name].ravel(), expected.ravel()).any(), message


def check_awkward_cases(spec, name, most=None):
    files = {"assignments": MIXED_SPACES} if name == "fused_map" else {}
    first, second = load_problem(name).precisions
    for precision, padding in ((second, 0), (first, 0), (first, 1)):
        size = {**AWKWARD[name], "padding": padding}
        check(spec, name, most, size=size, precision=precision, files=files)
