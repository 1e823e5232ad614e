"""What each light kernel computes, against SciPy or an answer that is known in closed form."""

import numpy as np
import pytest
from scipy.ndimage import convolve

import autotune

rng = np.random.default_rng(0)


def test_an_isothermal_atmosphere_follows_the_barometric_formula(spec):
    dz, surface = rng.uniform(20, 900, (40, 70)), rng.uniform(8e4, 1e5, 70)
    got = autotune.kernel("vertical_scan", device=spec)(
        virtual_temperature=np.full_like(dz, 250), dz=dz, surface_pressure=surface
    )
    top = np.array([dz[k:].sum(axis=0) for k in range(41)])
    for name, height in (("pressure_half", top), ("pressure", top[:-1] - dz / 2)):
        expected = surface * np.exp(-9.80665 * height / (287.04 * 250))
        np.testing.assert_allclose(got[name], expected, rtol=1e-13)


def test_diffusion_is_a_convolution_with_the_biharmonic_stencil(spec):
    field = rng.random((3, 20, 45))
    stencil = [[0, 0, 1, 0, 0], [0, 2, -8, 2, 0], [1, -8, 20, -8, 1]]
    expected = field - 0.01 * convolve(field, [stencil + stencil[1::-1]])
    out = autotune.kernel("diffusion", device=spec)(field=field, coefficient=0.01)["out"]
    np.testing.assert_allclose(out[:, 2:-2, 2:-2], expected[:, 2:-2, 2:-2], rtol=0, atol=1e-14)
    out[:, 2:-2, 2:-2] = 0
    assert not out.any()


def test_exner_gives_back_the_pressure_of_the_gas_law(spec):
    pressure, temperature = rng.uniform(1e3, 1e5, (5, 50)), rng.uniform(200, 300, (5, 50))
    exner = (pressure / 1e5) ** (287.04 / 1004.64)
    got = autotune.kernel("exner", device=spec)(
        rho=pressure / (287.04 * temperature), theta_v=temperature / exner
    )
    np.testing.assert_allclose(got["exner"], exner, rtol=1e-14)


def test_a_parabola_is_extrapolated_exactly(spec):
    heights, (a, b, c) = np.arange(9, -1, -1)[:, None] + 0.5, rng.random((3, 77))
    weights = np.repeat([[15 / 8], [-5 / 4], [3 / 8]], 77, axis=1)
    got = autotune.kernel("surface_extrapolation", device=spec)(
        field=a * heights**2 + b * heights + c, weights=weights
    )
    np.testing.assert_allclose(got["surface"], c, rtol=0, atol=1e-14)


def test_damping_reaches_as_far_as_its_factors(spec):
    w = np.ones((6, 40))
    got = autotune.kernel("rayleigh_damping", device=spec)(
        w=w, damping_factor=np.array([0.125, 0.25, 0.5]), vertical_start=1
    )
    assert got["w"] is w
    np.testing.assert_array_equal(w.T, [[1, 0.25, 0.5, 1, 1, 1]] * 40)


@pytest.mark.parametrize("merge", ["none", "by_cells", "all"])
def test_two_subdomains_exchange_their_advanced_cells(spec, merge):
    def state():
        return {n: rng.uniform(1, 2, (4 + (n == "w"), 50)) for n in ("rho", "theta_v", "w")}

    update = autotune.kernel("halo_update", device=spec, config={"merge": merge})
    ours, theirs, now, rates = state(), state(), state(), state()
    expected = {name: field.copy() for name, field in ours.items()}
    for name, field in expected.items():
        field[:, :10] = (now[name] + 2 * rates[name])[:, :10]
    sent, received, mask = np.array([30, 2, 9, 10]), np.array([49, 46, 47, 48]), [1, 0, 0, 1]

    buffer = update(
        **ours,
        **{f"{name}_now": field for name, field in now.items()},
        **{f"{name}_tendency": field for name, field in rates.items()},
        exner=np.zeros((4, 50)),
        send_index=sent,
        dt=2,
        horizontal_end=10,
    )["send_buffer"]
    exner = update(
        **theirs,
        exner=np.zeros((4, 50)),
        receive_index=received,
        receive_buffer=buffer,
        halo_mask=np.array(mask, bool),
    )["exner"]

    for name, field in expected.items():
        np.testing.assert_allclose(ours[name], field, rtol=1e-15)
        np.testing.assert_array_equal(theirs[name][:, received], ours[name][:, sent])
    base = 287.04 * theirs["rho"] * theirs["theta_v"] / 1e5
    np.testing.assert_allclose(exner, base**0.4 * (np.arange(50) >= 48), rtol=1e-14)


def halo_state():
    return {n: np.ones((3 + (n == "w"), 20)) for n in ("rho", "theta_v", "w", "exner")}


def test_the_halo_may_come_before_the_boundary():
    state = halo_state()
    old = {
        f"{n}_{k}": state[n].copy() for n in ("rho", "theta_v", "w") for k in ("now", "tendency")
    }
    autotune.kernel("halo_update")(
        **state,
        **old,
        dt=2,
        horizontal_start=15,
        horizontal_end=20,
        receive_index=np.arange(2),
        receive_buffer=np.full((10, 2), 7.0),
        halo_mask=np.ones(2, bool),
    )
    np.testing.assert_array_equal(state["w"], [[7] * 2 + [1] * 13 + [3] * 5] * 4)


@pytest.mark.parametrize(
    ("given", "missing"),
    [
        ({"receive_buffer": np.ones((10, 2))}, "'receive_index' is missing"),
        ({"w_tendency": np.ones((4, 20)), "dt": 1}, "horizontal_end is missing"),
        ({"w_now": np.ones((4, 20)), "dt": 1, "horizontal_end": 3}, "'rho_now' is missing"),
    ],
)
def test_a_halo_step_with_only_some_of_its_arrays_is_not_skipped_in_silence(given, missing):
    with pytest.raises(autotune.AutotuneError, match=missing):
        autotune.kernel("halo_update")(**halo_state(), **given, send_index=np.arange(3))
