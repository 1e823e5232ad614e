"""Running the solver on bare allocations, with none of the tuner's own checks in between."""

import dataclasses
import functools

import numpy as np
from scipy.linalg import solve_banded

from autotune import load_problem
from autotune.compile.compiler import compiler_for
from autotune.devices.discovery import open_device
from autotune.paths import bundled
from autotune.problem.planner import Planner

PROBLEM = load_problem("tridiagonal")
UNTOUCHED = -12345.0

device_for = functools.cache(open_device)
compiler = functools.cache(compiler_for)


def planner_for(spec, problem=PROBLEM, **request):
    return Planner(problem, problem.case(limits=device_for(spec).info.limits, **request))


def edited_source(header, old, new):
    """The problem with an edited header ahead of its source, whose guard hides the real one."""
    text = (bundled("kernels") / header).read_text()
    assert old in text
    source = text.replace(old, new) + (bundled("kernels") / "tridiagonal.cu").read_text()
    return dataclasses.replace(PROBLEM, source=source)


def variants(planner, rng):
    """A valid configuration, drawn at random, for each way through the kernel."""
    space = planner.space
    chosen = {}
    for config in map(space.config, space.sample(len(space), rng)):
        chosen.setdefault((config["algorithm"], config["staged"], config["use_shuffle"]), config)
    return list(chosen.values())


def launch(spec, planner, config, addresses, **scalars):
    device, plan = device_for(spec), planner.plan(config)
    (step,) = plan.steps
    kernel = device.load(compiler(device.info.target).compile(plan.unit))[step.kernel]
    given = {name: np.uint64(address) for name, address in addresses.items()} | scalars
    device.bind(kernel, step, [given.get(name, a) for name, a in planner.arguments.items()])()


def run(spec, planner, config, inputs):
    """Returns x, which starts as UNTOUCHED, and the inputs as the kernel left them."""
    device, plan = device_for(spec), planner.plan(config)
    arrays = {name: np.ascontiguousarray(array).copy() for name, array in inputs.items()}
    arrays["x"] = np.full_like(inputs["d"], UNTOUCHED)
    arrays["scratch"] = np.full(plan.scratch_bytes["scratch"], 255, np.uint8)
    addresses = {name: device.allocate(array.nbytes) for name, array in arrays.items()}
    for name, array in arrays.items():
        device.upload(addresses[name], array)
    launch(spec, planner, config, addresses)
    for name, array in arrays.items():
        device.download(addresses[name], array)
        device.free(addresses[name])
    return arrays.pop("x"), arrays


def column_places(planner, column):
    """The layout as the head of tridiagonal.cu states it."""
    scalars, levels = planner.arguments, np.arange(planner.case.size["levels"])
    if planner.case.layout == "column":
        return levels * scalars["stride"] + column
    element, within = divmod(column, scalars["element_columns"])
    return element * scalars["element_stride"] + within * scalars["stride"] + levels


def scipy_solution(planner, inputs):
    x = np.full(inputs["d"].shape, UNTOUCHED)
    for column in range(planner.case.size["columns"]):
        if "mask" not in inputs or inputs["mask"][column]:
            at = column_places(planner, column)
            a, b, c = (inputs[name][at].astype(float) for name in "abc")
            bands = np.array([np.r_[0, c[:-1]], b, np.r_[a[1:], 0]])
            x[:, at] = solve_banded((1, 1), bands, inputs["d"][:, at].T.astype(float)).T
    return x


def check_variants(spec, seed=0, **request):
    """Every variant agrees with SciPy, writes nothing else and leaves its inputs alone."""
    planner, rng = planner_for(spec, **request), np.random.default_rng(seed)
    inputs = PROBLEM.inputs(planner.case, rng)
    expected = scipy_solution(planner, inputs)
    configs = variants(planner, rng)
    for config in configs:
        x, after = run(spec, planner, config, inputs)
        atol = planner.arguments["x"].atol
        np.testing.assert_allclose(x, expected, rtol=0, atol=atol, err_msg=str(config))
        for name, before in inputs.items():
            assert after[name].tobytes() == before.tobytes(), (name, config)
    return configs
