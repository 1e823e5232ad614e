"""Findings and the compiler's tunables, with the real compilers of both vendors and no GPU."""

import json
from pathlib import Path

import pytest

from autotune import AutotuneError, Launch, load_problem, tune
from autotune.diagnose.inspection import Inspector
from autotune.problem.planner import Planner
from tests.kernels.harness import device_for
from tests.toolchains import compiler_or_skip
from tests.toys import DOUBLE, cover, kinds, toy

WGMMA = Path(__file__).parents[2] / "examples/wgmma.py"

HUNGRY = """
extern "C" __global__ void twice(const float* x, float* y, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  volatile float* out = y + i;
  float held[100];
#pragma unroll
  for (int k = 0; k < 100; ++k) held[k] = *(const volatile float*)(x + i);
#pragma unroll
  for (int k = 0; k < 100; ++k) *out = 2 * held[99 - k];
}
"""


@pytest.fixture(params=["sm_90", "gfx942", "gfx1100"])
def target(request):
    compiler_or_skip(request.param)
    return request.param


def inspected(target, config=None, **changes):
    (inspection,) = Inspector(toy(**changes), target, config=config).run(1)
    return inspection


def found(inspection):
    assert all(finding.remedy for finding in inspection.findings)
    return {finding.kind: finding.message for finding in inspection.findings}


def test_a_sound_kernel_has_no_findings(target):
    inspection = inspected(target, "block=128")
    (kernel,) = inspection.kernels
    assert (found(inspection), kernel.occupancy, kernel.limited_by) == ({}, 1, ())
    assert (kernel.scalar_registers is None) == (target == "sm_90")


def test_half_a_wave_is_found_where_the_wave_is_64(target):
    assert ("partial_warp" in found(inspected(target, "block=32"))) == (target == "gfx942")


def test_a_register_cap_holds_on_each_vendor_and_its_spills_are_found(target):
    problem = toy(source=HUNGRY, parameters={"compiler_max_registers": [0, 48]})
    free, capped = Inspector(problem, target, whole_space=True).run(1)
    assert free.kernels[0].registers > 100
    assert 40 <= capped.kernels[0].registers <= 48
    assert capped.kernels[0].occupancy > free.kernels[0].occupancy
    assert "spills" in found(capped).keys() - found(free).keys()


def test_an_array_indexed_at_run_time_is_found(target):
    body = "{ float a[200]; for (int k = 0; k < n; ++k) a[k] = x[k]; y[i] = a[i]; }"
    assert "local_memory" in found(
        inspected(target, source=DOUBLE.replace("y[i] = 2 * x[i];", body))
    )


def test_limits_are_named(target):
    bounded = DOUBLE.replace("void twice", "void __launch_bounds__(64) twice")
    too_wide = inspected(target, "block=128", source=bounded)
    assert "launch bounds allow 64" in found(too_wide)["limit_exceeded"]
    assert not too_wide.runs

    def launches(case, config):
        return Launch("twice", 1, 64, shared_bytes=config["bytes"])

    options = {"parameters": {"bytes": [0, 60_000, 300_000]}, "launches": launches}
    assert "300,000 bytes" in found(inspected(target, "bytes=300000", **options))["limit_exceeded"]
    assert "shared memory" in found(inspected(target, "bytes=60000", **options))["low_occupancy"]


def test_too_many_registers_for_the_block():
    compiler_or_skip("sm_90")
    inspection = inspected("sm_90", source=HUNGRY, parameters={"block": [1024]})
    assert "more than a multiprocessor has" in found(inspection)["limit_exceeded"]


def test_errors_and_warnings_of_the_compiler_are_findings(target):
    assert list(found(inspected(target, source=DOUBLE + "oops"))) == ["compile_error"]
    noisy = inspected(target, "block=64", source=DOUBLE.replace("2 * x[i]", "x[i] + (i << 40)"))
    assert "shift count" in found(noisy)["compiler_warning"]


def test_fast_math_changes_the_code(target):
    problem = toy(source=DOUBLE.replace("2 * x[i]", "sqrtf(x[i]) / x[0]"))
    planner, compiler = Planner(problem, problem.case()), compiler_or_skip(target)
    exact, fast = (compiler.compile(planner.plan({"compiler_fast_math": n}).unit) for n in (0, 1))
    assert len(fast.image) < len(exact.image)


def test_a_target_variant_applies_to_its_own_architecture_alone(target):
    probe = "#if defined(__CUDA_ARCH_FEAT_SM90_ALL)\n#warning variant\n#endif\n" + DOUBLE
    problem = toy(source=probe, parameters={"compiler_target": ["", "sm_90a"]})
    plain, variant = Inspector(problem, target, whole_space=True).run(1)
    assert (plain.runs, variant.runs, found(plain)) == (True, True, {})
    assert ("compiler_warning" in found(variant)) == (target == "sm_90")


def test_an_amd_variant_is_compiled_as_such():
    unit = Planner(toy(), toy().case()).plan({"compiler_target": "gfx942:xnack+"}).unit
    assert b"gfx942:xnack+" in compiler_or_skip("gfx942").compile(unit).image


@pytest.mark.parametrize(
    "config",
    [
        {"compiler_fast_math": "yes"},
        {"compiler_max_registers": 300},
        {"compiler_target": "sm_90 -G"},
    ],
)
def test_bad_compiler_tunables_are_refused(config):
    with pytest.raises(AutotuneError, match=next(iter(config))):
        Planner(toy(), toy().case()).plan(config)


def test_the_wgmma_example_draws_c7510_until_it_is_mended():
    compiler_or_skip("sm_90")
    called, inlined = Inspector(load_problem(WGMMA), "sm_90", whole_space=True).run(1)
    assert "serialized" in found(called)["C7510"]
    assert found(inlined) == {}


@pytest.mark.gpu
def test_both_wgmma_kernels_are_right(tmp_path):
    if device_for("cuda").info.architecture != "sm_90":
        pytest.skip("wgmma needs a Hopper GPU")
    assert kinds(tune(WGMMA, device="cuda", cache=tmp_path)) == {0: None, 1: None}


@pytest.mark.gpu
def test_a_sweep_stores_resources_and_never_launches_what_cannot_fit(tmp_path):
    problem = toy(
        source=HUNGRY,
        parameters={"compiler_max_registers": [0, 48], "compiler_fast_math": [1]},
        launches=lambda case, config: cover("twice", case, 1024),
    )
    sweep = tune(problem, device="cuda", cache=tmp_path)
    assert kinds(sweep) == {0: "does_not_fit", 48: None}
    entries = json.loads(sweep.cache.read_text())["cache"]
    (free,), (capped,) = (entries[key]["autotune"]["resources"] for key in ("0,1", "48,1"))
    assert (free["occupancy"], free["spill_bytes"]) == (0, 0)
    assert min(capped["occupancy"], capped["spill_bytes"]) > 0
