"""Kernel Tuner's own T1 reader says what the space, the launches and the arguments are."""

import inspect
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernel_tuner import interface, util
from kernel_tuner.searchspace import Searchspace

from tests.frontends.t1.files import conditions, parameters, planner_of, write

ROOT = Path(__file__).parents[3]
REAL = ROOT.parent / "shared/data/formats/t1-convolution.json"


def assert_alike(file):
    signature, theirs = inspect.signature(interface.tune_kernel), {}

    def record(*arguments, **options):
        theirs.update(signature.bind(*arguments, **options).arguments)
        return [], {}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(interface, "tune_kernel", record)
        interface.tune_kernel_T1(file, output_T4=False, device=0, strategy="brute_force")
    planner = planner_of(file)
    space = planner.space
    assert {name: list(values) for name, values in space.parameters.items()} == theirs[
        "tune_params"
    ]
    assert set(space) == set(
        Searchspace(theirs["tune_params"], theirs["restrictions"], max_threads=1024).list
    )
    divisors = [theirs[f"grid_div_{axis}"] for axis in "xyz"]
    for config in map(space.config, list(space)[:: 1 + len(space) // 200]):
        (step,) = planner.steps(config)
        assert (step.block, step.grid) == util.setup_block_and_grid(
            theirs["problem_size"], divisors, config, util.default_block_size_names
        )
    for ours, wanted in zip(planner.arguments.values(), theirs["arguments"], strict=True):
        assert ours.dtype == wanted.dtype
        assert ours == wanted if isinstance(ours, np.generic) else ours.shape == wanted.size
    assert planner.plan(space.default).unit.variables == tuple(theirs["cmem_args"])
    return space


@settings(max_examples=15)
@given(
    size=st.lists(st.integers(1, 5000), min_size=1, max_size=3),
    x=st.sampled_from([["block_size_x"], ["block_size_x", "tile"], ["block_size_x*tile+1"]]),
    y=st.sampled_from([[], ["tile"], ["block_size_y", "tile"]]),
    rules=st.sets(st.sampled_from(["tile <= block_size_y", "tile == 1 or block_size_x % 32 == 0"])),
)
def test_generated_files(tmp_path_factory, size, x, y, rules):
    space = parameters(
        block_size_x="[1, 8] + list(range(32, 512 + 1, 160))",
        block_size_y="[2**i for i in range(0, 3)]",
        tile="[i for i in range(1, 5) if i != 3]",
    )
    kernel = {"ProblemSize": size, "GridDivX": x, "GridDivY": y}
    kernel["LocalSize"] = {"X": "block_size_x", "Y": "block_size_y"}
    file = write(
        tmp_path_factory.mktemp("t1"),
        space=space | conditions(*sorted(rules)),
        kernel=kernel,
        x={"Size": "(ProblemSize[0] + max(tile) - 1) * len(block_size_y)"},
    )
    assert_alike(file)


@pytest.mark.skipif(not REAL.exists(), reason="no ../shared/data")
def test_the_published_convolution(tmp_path):
    (tmp_path / "convolution_milo.cu").touch()
    space = assert_alike(Path(shutil.copy(REAL, tmp_path)))
    assert len(space) == 4362  # as many as its published sweeps have


def test_the_example_follows_the_schema():
    assert interface.get_input_file(ROOT / "examples/blur.json")
