"""The fused solver against ICON4Py's own results, and against SciPy."""

from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import solve

import autotune
from autotune.problem.covering import covering
from tests.kernels.harness import planner_for

PROBLEM = autotune.load_problem("w_solver")
DATA = Path(__file__).parents[3] / "shared" / "data" / "w_solver"


@pytest.fixture(params=[7, 80])
def vectors(request):
    file = DATA / f"w_solver_{request.param}.npz"
    if not file.exists():
        pytest.skip("ICON4Py's vectors are not beside the checkout")
    with np.load(file) as data:
        outputs = {name: data[name] for name in data if name.startswith("out_")}
        return {name: data[name] for name in data if name not in outputs}, outputs


def assert_matches(got, expected):
    assert got.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(got[name], values, rtol=0, atol=1e-11 * abs(values).max())


def variants(spec, levels):
    return covering(planner_for(spec, PROBLEM, size={"levels": levels}).space)


def test_every_variant_matches_icon4py(spec, vectors):
    inputs, expected = vectors
    for config in [None, *variants(spec, len(inputs["rho"]))]:
        assert_matches(autotune.kernel(PROBLEM, device=spec, config=config)(**inputs), expected)


def atmosphere(levels, columns):
    case = PROBLEM.case(size={"levels": levels, "columns": columns})
    fields = PROBLEM.inputs(case, np.random.default_rng(1))
    return {n: f if n == "damping_factor" else f[..., :columns] for n, f in fields.items()}


def test_the_wind_is_scipys_solution_of_the_dense_system(spec):
    f, dt, damped = atmosphere(12, 3), 7.0, 4
    kernel = autotune.kernel(PROBLEM, device=spec, config=variants(spec, 12)[0])
    w = kernel(**f, dt=dt, last_damped_level=damped)["out_w"]
    # From the winds on inner interfaces to their differences across each layer.
    difference = np.eye(12, 11, -1) - np.eye(12, 11)
    for i in range(3):
        c = {name: field[..., i] for name, field in f.items() if name != "damping_factor"}
        eta_t = c["implicit_weight"] * c["theta_v_half"][1:-1]
        beta = dt * 287.04 * c["exner"] * c["inv_dz"] / (717.6 * c["rho"] * c["theta_v"])
        gradient = (dt * 1004.64 * eta_t / c["dz_half"][1:-1])[:, None] * difference.T
        matrix = np.eye(11) + gradient * beta @ difference * (eta_t * c["rho_half"][1:-1])
        expected = solve(matrix, c["w_explicit"][1:-1] + gradient @ c["exner_explicit"])
        expected[:damped] *= f["damping_factor"][1 : damped + 1]
        np.testing.assert_allclose(w[:, i], [0, *expected, c["w_surface"]], rtol=0, atol=1e-13)


def test_a_step_of_no_time_leaves_the_explicit_state():
    f = atmosphere(5, 4)
    new = autotune.kernel(PROBLEM)(**f, dt=0, last_damped_level=0)
    np.testing.assert_array_equal(new["out_w"][1:-1], f["w_explicit"][1:-1])
    np.testing.assert_array_equal(new["out_rho"], f["rho_explicit"])
    assert np.isfinite(new["out_theta_v"]).all()
