"""A problem that needs nvcc or hipcc is tuned with it, and its results say so."""

import numpy as np
import pytest

import autotune
from autotune.compile.compiler import compiler_for
from tests.toys import DOUBLE, toy

SIGNATURE = autotune.Signature({"n": 1000}, dict.fromkeys("xy", autotune.Form((1000,))))
HOST = "#include <map>\ninline std::map<int, int> table() { return {}; }\n"


@pytest.mark.parametrize(
    ("kind", "compiler"),
    [
        pytest.param("cuda", "nvcc", marks=pytest.mark.gpu),
        pytest.param("hip", "hipcc", marks=pytest.mark.hip),
    ],
)
@pytest.mark.filterwarnings("ignore:.*kept but not reused")
def test_the_compiler_is_recorded_and_many_gpus_choose_the_same(kind, compiler, tmp_path):
    device = next(info for info in autotune.list_devices() if info.spec == f"{kind}:0")
    try:
        compiler_for(device.target, offline=True)
    except autotune.AutotuneError as error:
        pytest.skip(error.cause)
    problem = toy(source=HOST + DOUBLE, signature=lambda _: SIGNATURE)
    first = autotune.tune(problem, device=device.spec, cache=tmp_path)
    assert (first.measured, first.failed, first.results.provenance.compiler.name) == (
        3,
        0,
        compiler,
    )
    again = autotune.tune(problem, device=device.spec, shard="1/1", cache=tmp_path)
    assert again.results.provenance.fingerprint == first.results.provenance.fingerprint
    x, twice = (
        np.arange(1000, dtype="f"),
        autotune.kernel(problem, device=kind, config={"block": 64}),
    )
    assert np.array_equal(twice(x=x)["y"], 2 * x)
