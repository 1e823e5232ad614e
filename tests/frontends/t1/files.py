"""A small T1 file, and ways to change it."""

import copy
import json

from autotune import load_problem
from autotune.problem.planner import Planner

SOURCE = """
extern "C" __global__ void scale(float* y, const float* x, float a, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = a * x[i];
}
"""


def vector(name, access, **more):
    common = {"Type": "float", "MemoryType": "Vector", "Size": 1000}
    return {"Name": name, "AccessType": access, **common, **more}


SCALE = {
    "ConfigurationSpace": {
        "TuningParameters": [{"Name": "block_size_x", "Type": "int", "Values": "[32, 64, 128]"}],
        "Conditions": [],
    },
    "KernelSpecification": {
        "Language": "CUDA",
        "KernelName": "scale",
        "KernelFile": "scale.cu",
        "GlobalSize": {"X": "ceil(1000 / block_size_x)"},
        "LocalSize": {"X": "block_size_x"},
        "Arguments": [
            vector("y", "WriteOnly", FillType="Constant", FillValue=0),
            vector("x", "ReadOnly", FillType="Random"),
            {"Name": "a", "Type": "float", "MemoryType": "Scalar", "FillValue": 2.5},
            {"Name": "n", "Type": "int32", "MemoryType": "Scalar", "FillValue": 1000},
        ],
    },
}
_PLACES = {
    "space": "ConfigurationSpace",
    "parameter": "ConfigurationSpace.TuningParameters.0",
    "kernel": "KernelSpecification",
    **{name: f"KernelSpecification.Arguments.{i}" for i, name in enumerate("yxan")},
}


def write(folder, source=SOURCE, **changes):
    """`kernel={...}`, `x={...}` and the like update that object; other keys go to the top."""
    document = copy.deepcopy(SCALE)
    for key, change in changes.items():
        if key not in _PLACES:
            document[key] = change
            continue
        place = document
        for step in _PLACES[key].split("."):
            place = place[int(step) if step.isdigit() else step]
        place.update(change)
    (folder / "scale.cu").write_text(source)
    (file := folder / "scale.json").write_text(json.dumps(document))
    return file


def planner_of(file):
    problem = load_problem(file)
    return Planner(problem, problem.case())


def parameters(**values):
    listed = [{"Name": name, "Type": "int", "Values": text} for name, text in values.items()]
    return {"TuningParameters": listed}


def conditions(*texts):
    return {"Conditions": [{"Expression": text, "Parameters": []} for text in texts]}
