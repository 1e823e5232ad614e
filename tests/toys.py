"""Small problems for tests of the engine."""

import dataclasses

import numpy as np

from autotune import Input, Launch, Output, Problem

DOUBLE = """
extern "C" __global__ void twice(const float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
"""


def toy(**changes):
    """y = 2 x. Its parameters shape the launch alone, so a whole sweep needs one compilation."""
    problem = Problem(
        name="toy",
        source=DOUBLE,
        size={"n": 1000},
        precisions=["float32"],
        parameters={"block": [32, 64, 128]},
        arguments=lambda case: {
            "x": Input(case.size["n"]),
            "y": Output(case.size["n"]),
            "n": np.int32(case.size["n"]),
        },
        launches=lambda case, config: cover("twice", case, config.get("block", 64)),
        reference=lambda case, inputs: {"y": 2 * inputs["x"]},
    )
    return dataclasses.replace(problem, **changes)


def cover(kernel, case, block, **options):
    return Launch(kernel, -(-case.size["n"] // block), block, **options)


def with_variants(bodies, **changes):
    """The toy with a `variant` for each statement given. Each runs after a sound y[i] = 2 x[i]."""

    def source(case, config):
        return DOUBLE.replace(
            "y[i] = 2 * x[i];", f"{{ y[i] = 2 * x[i]; {bodies[config['variant']]} }}"
        )

    return toy(source=source, parameters={"variant": list(bodies)}, **changes)


def outcomes(sweep):
    """Each stored configuration's first value, with its Failure or None."""
    results = sweep.results
    return {
        next(iter(results.config(row).values())): results.failures.get(row)
        for row in range(len(results))
    }


def kinds(sweep):
    return {value: failure and failure.kind for value, failure in outcomes(sweep).items()}
