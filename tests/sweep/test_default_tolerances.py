"""Every front end holds small outputs to their own size, unless the user says otherwise."""

import numpy as np
import pytest

import autotune
from autotune import Output, tune
from autotune.problem import workload
from autotune.problem.tolerance import Tolerance
from autotune.sweep import default_output
from tests.frontends.kernel_tuner.scripts import errors
from tests.toys import kinds, toy, with_variants

SLOW = "if (i == 0) for (volatile int k = 0; k < 3'000'000; ++k) {}"
BODIES = {"sound": SLOW, "lazy": "if (y[i] < 1e-4f) y[i] = 0;"}
COPY = """__global__ void copy(T* y, const T* x) {
  for (int i = threadIdx.x; i < 300; i += blockDim.x) y[i] = x[i] + (blockDim.x == 33 ? ERROR : 0);
}"""


def mixed(case, rng):
    return {"x": rng.uniform(0.5, 1.5, 1000) * np.where(rng.random(1000) < 0.4, 1e-6, 1)}


@pytest.mark.parametrize("changes", [{}, {"reference": None}], ids=["reference", "default"])
def test_a_variant_that_zeroes_small_outputs_loses_also_if_stored_as_the_winner(
    tmp_path, monkeypatch, changes
):
    problem = with_variants(BODIES, inputs=mixed, **changes)
    with monkeypatch.context() as looser:
        looser.setattr(workload, "default_tolerance", lambda *_: Tolerance(1e-5, 1e-5))
        looser.setattr(default_output, "RULE", 1)
        assert tune(problem, cache=tmp_path).best.config == {"variant": "lazy"}
    short = tune(problem, cache=tmp_path, budget=1, strategy="brute_force")
    assert (short.best.config, short.measured) == ({"variant": "sound"}, 0)
    assert kinds(tune(problem, cache=tmp_path)) == {"sound": None, "lazy": "wrong_answer"}


def test_a_given_atol_stands(tmp_path):
    def arguments(case):
        return {**toy().arguments(case), "y": Output(1000, atol=1e-5)}

    assert not tune(with_variants(BODIES, inputs=mixed, arguments=arguments), cache=tmp_path).failed


@pytest.mark.filterwarnings("ignore:.*configurations failed")
@pytest.mark.parametrize(
    ("name", "x", "error"),
    [
        ("float", np.linspace(1e-8, 2e-8, 300, dtype="f4"), "1e-9f"),
        ("float", np.tile(np.array([1.1, 1.3e-6, 1.7], "f4"), 100), "1e-7f"),
        ("int", np.arange(10**6, 10**6 + 300, dtype="i4"), "7"),
    ],
)
def test_a_script_with_no_atol_is_held_to_its_answer(spec, monkeypatch, tmp_path, name, x, error):
    monkeypatch.setenv("AUTOTUNE_DEVICE", spec)
    source = COPY.replace("T*", f"{name}*").replace("ERROR", error)

    def run(blocks, **options):
        arguments = [np.full_like(x, 5), x]
        space = {"block_size_x": blocks}
        options.update(answer=[x, None], quiet=True)
        return autotune.tune_kernel("copy", source, 1, arguments, space, **options)[0]

    assert errors(run([32, 33])) == {33: "RuntimeFailedConfig"}
    cache = tmp_path / "cache.json"
    assert not errors(run([33], atol=1e-6, cache=cache))
    with pytest.raises(autotune.AutotuneError, match="wrong_answer"):
        run([33], cache=cache)
