"""A problem's test data: drawing its inputs, and computing its reference."""

import math

import numpy as np

from autotune.errors import AutotuneError
from autotune.problem.arguments import Constant, InPlace, Input, Output, Unchecked
from autotune.problem.callbacks import call
from autotune.problem.planner import Planner, shape_of
from autotune.problem.reals import BFLOAT16
from autotune.problem.workload import Buffer, Workload, check_names, conformed

# How many arrays an argument takes on the host, and on the device.
_COPIES = {Input: (1, 1), Constant: (1, 1), Unchecked: (1, 2), Output: (1, 2), InPlace: (2, 3)}


def footprint(planner: Planner) -> tuple[int, int]:
    """The bytes that a case's arrays take on the host and on the device, scratch apart."""
    host = device = 0
    for name, argument in planner.arguments.items():
        if isinstance(argument, Input | Output):
            nbytes = math.prod(shape_of(name, argument.shape)) * planner.dtype(argument).itemsize
            copies = _COPIES[type(argument)]
            host += copies[0] * nbytes
            device += copies[1] * nbytes
    return host, device


def make_workload(planner: Planner) -> Workload:
    """Draw the inputs, always from the same seed, and compute the reference if there is one."""
    problem, case = planner.problem, planner.case
    read = {n: a for n, a in planner.arguments.items() if isinstance(a, Input | InPlace)}
    written = {n: a for n, a in planner.arguments.items() if isinstance(a, Output)}

    rng = np.random.default_rng(0)
    given = call("inputs()", problem.inputs, case, rng) if problem.inputs else {}
    check_names("inputs()", given, read)
    inputs = {}
    for name, argument in read.items():
        shape, dtype = shape_of(name, argument.shape), planner.dtype(argument)
        if name not in given and dtype.kind != "f" and dtype != BFLOAT16:
            raise AutotuneError(
                f"inputs() gives no '{name}'.", "Only floating-point inputs are drawn at random."
            )
        array = given[name] if name in given else rng.uniform(0.5, 1.5, shape)
        # Read-only, so that a reference that works in place cannot spoil the kernel's input.
        inputs[name] = conformed(f"'{name}' from inputs()", array, shape, dtype).view()
        inputs[name].flags.writeable = False

    blanks = [
        Buffer(name, initial=inputs[name], unchecked=isinstance(argument, Unchecked))
        for name, argument in read.items()
        if name not in written
    ]
    for name, output in written.items():
        zeros = np.zeros(shape_of(name, output.shape), planner.dtype(output))
        blanks.append(Buffer(name, inputs.get(name), zeros))
    workload = Workload(blanks, planner.scratch_dtypes(), unanswered=written)
    if problem.reference is None:
        return workload
    answers = call("reference()", problem.reference, case, dict(inputs))
    return workload.expecting(answers, "reference()")
