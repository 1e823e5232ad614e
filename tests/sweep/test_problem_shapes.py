"""What the Problem interface must be able to say."""

import numpy as np
import pytest

from autotune import AutotuneError, InPlace, Input, Launch, Output, Scratch, tune
from tests.toys import cover, kinds, toy

SUM = """
template <int Block>
__global__ void partial_sums(const float* x, float* partial, int n) {
  __shared__ float held[Block];
  const int i = blockIdx.x * Block + threadIdx.x;
  held[threadIdx.x] = i < n ? x[i] : 0;
  for (int half = Block / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) held[threadIdx.x] += held[threadIdx.x + half];
  }
  if (threadIdx.x == 0) partial[blockIdx.x] = held[0];
}
__global__ void finish(const float* partial, float* total, int count) {
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += partial[i];
  *total = sum;
}
"""


def reduction(shortfall=0):
    def launches(case, config):
        blocks = -(-1000 // config["block"])
        return [
            cover(
                f"partial_sums<{config['block']}>",
                case,
                config["block"],
                arguments=["x", "partial", "n"],
            ),
            Launch("finish", 1, 1, arguments=["partial", "total", np.int32(blocks)]),
        ]

    return toy(
        source=SUM,
        parameters={"block": [128, 32, 256, 64]},
        arguments=lambda case: {
            "x": Input(1000),
            "partial": Scratch(
                lambda config: -(-1000 // config["block"]) - shortfall * (config["block"] == 64)
            ),
            "total": Output(()),
            "n": np.int32(1000),
        },
        launches=launches,
        reference=lambda case, inputs: {"total": inputs["x"].sum(dtype=float)},
    )


@pytest.mark.parametrize("timing", ["cold", "warm"])
def test_two_launches_with_scratch_that_depends_on_the_configuration(spec, timing, tmp_path):
    sweep = tune(reduction(), device=spec, timing=timing, cache=tmp_path)
    assert kinds(sweep) == dict.fromkeys([32, 64, 128, 256])
    assert sweep.results.provenance.timing.mode == timing


def test_the_guard_follows_each_configurations_own_scratch(spec, tmp_path):
    sweep = tune(reduction(shortfall=1), device=spec, cache=tmp_path)
    assert kinds(sweep) == {32: None, 64: "out_of_bounds", 128: None, 256: None}


def test_scratch_that_cannot_be_had_fails_that_configuration_alone(spec, tmp_path):
    sweep = tune(reduction(shortfall=-(2**42)), device=spec, cache=tmp_path)
    assert kinds(sweep) == {32: None, 64: "does_not_fit", 128: None, 256: None}


@pytest.mark.parametrize("timing", ["cold", "warm"])
def test_an_in_place_argument_is_restored_for_every_configuration(spec, timing, tmp_path):
    mine = np.linspace(1, 2, 1000, dtype=np.float32)
    problem = toy(
        source="__global__ void twice(float* x, int n) {"
        " const int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) x[i] *= 2; }",
        arguments=lambda case: {"x": InPlace(1000), "n": np.int32(1000)},
        inputs=lambda case, rng: {"x": mine},
        reference=lambda case, inputs: {"x": 2 * inputs["x"]},
    )
    assert kinds(tune(problem, device=spec, timing=timing, cache=tmp_path)) == dict.fromkeys(
        [32, 64, 128]
    )
    assert np.array_equal(mine, np.linspace(1, 2, 1000, dtype=np.float32))
    assert mine.flags.writeable


def test_generated_source_is_compiled_once_for_each_distinct_text(spec, tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_BINARY_CACHE", str(tmp_path / "binaries"))

    def source(case, config):
        terms = " + ".join([f"x[i] * (2.0f / {config['terms']})"] * config["terms"])
        return (
            "__global__ void twice(const float* x, float* y, int n) {"
            f" const int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] = {terms}; }}"
        )

    problem = toy(source=source, parameters={"terms": [1, 2, 4], "block": [32, 64]})
    sweep = tune(problem, device=spec, cache=tmp_path / "first")
    assert (sweep.measured, sweep.failed, sweep.compiled) == (6, 0, 3)
    larger = tune(problem, device=spec, size={"n": 5000}, cache=tmp_path / "second")
    assert (larger.measured, larger.failed, larger.compiled) == (6, 0, 0)


def test_inputs_from_a_file_set_the_shapes_and_the_identity(spec, tmp_path):
    def table(case):
        return np.load(case.files["grid"], mmap_mode="r")

    problem = toy(
        source="__global__ void gather(const float* x, const int* table, float* y, int n) {"
        " const int i = blockIdx.x * blockDim.x + threadIdx.x; if (i < n) y[i] = x[table[i]]; }",
        files={"grid": None},
        arguments=lambda case: {
            "x": Input(1000),
            "table": Input(len(table(case)), np.int32),
            "y": Output(len(table(case))),
            "n": np.int32(len(table(case))),
        },
        inputs=lambda case, rng: {"table": table(case)},
        launches=lambda case, config: cover("gather", case, config["block"]),
        reference=lambda case, inputs: {"y": inputs["x"][inputs["table"]]},
    )
    grid = tmp_path / "grid.npy"
    sweeps = []
    for seed in (0, 1, 0):
        np.save(grid, np.random.default_rng(seed).permutation(700))
        sweeps.append(tune(problem, device=spec, files={"grid": grid}, cache=tmp_path))
    assert [(sweep.measured, sweep.failed) for sweep in sweeps] == [(3, 0), (3, 0), (0, 0)]
    assert sweeps[0].results.provenance.files["grid"].name == "grid.npy"
    with pytest.raises(AutotuneError, match="does not exist"):
        tune(problem, files={"grid": tmp_path / "gone.npy"})
