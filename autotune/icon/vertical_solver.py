"""Test data and a reference for the column-local core of ICON's vertically implicit solver."""

import numpy as np

from autotune import Case, icon
from autotune.icon import CPD, CVD, GRAVITY, P0, RD, Array, Arrays

LAYERS = ("rho", "exner", "theta_v", "rho_explicit", "exner_explicit", "exner_reference", "inv_dz")
INTERFACES = ("w_explicit", "rho_half", "theta_v_half", "dz_half")
SURFACES = ("implicit_weight", "w_surface")
DT = 10.0


def atmosphere(case: Case, rng: np.random.Generator, extent: str = "columns") -> Arrays:
    """A noisy atmosphere up to 30 km, on layers that thin out towards the surface."""
    levels, count = case.size["levels"], min(case.size[extent], icon.DISTINCT_COLUMNS)
    sigma = np.linspace(1, 0, levels + 1)[:, None]
    z_half = rng.uniform(28e3, 30e3, count) * (0.05 * sigma + 0.95 * sigma**2)
    z = (z_half[:-1] + z_half[1:]) / 2

    def noisy(values: Array, share: float) -> Array:
        return values * rng.uniform(1 - share, 1 + share, values.shape)

    def state(height: Array) -> tuple[Array, ...]:
        exner = np.exp(-GRAVITY * height / (CPD * 250))
        return noisy(P0 * exner ** (CPD / RD) / (RD * 250), 0.01), exner, noisy(250 / exner, 0.01)

    (rho, exner, theta_v), (rho_half, _, theta_v_half) = state(z), state(z_half)
    dz_half = np.concatenate([z[:1], z[:-1] - z[1:], z[:1]])
    w_explicit = rng.uniform(-2, 2, z_half.shape)
    for unused in (w_explicit, dz_half, theta_v_half):
        unused[[0, -1]] = np.nan
    rho_half[0] = np.nan
    departure = rng.uniform(-1e-3, 1e-3, z.shape)
    layers = [rho, exner, theta_v, noisy(rho, 0.001), departure, exner - noisy(departure, 0.1)]
    fields = [*layers, 1 / (z_half[:-1] - z_half[1:]), w_explicit, rho_half, theta_v_half, dz_half]
    fields += [rng.uniform(0.65, 1, count), rng.uniform(-8, 8, count) / max(levels, 80)]
    spread = icon.in_threads(lambda field: icon.spread(case, field, extent), fields)
    drawn = dict(zip(LAYERS + INTERFACES + SURFACES, spread, strict=True))
    return {**drawn, "damping_factor": np.linspace(0.5, 0.99, levels)}


def step(fields: Arrays, piece: slice, damped: int) -> Arrays:
    """The scheme as ICON writes it, coefficient by coefficient, in float64."""
    rho, exner, theta, rho_explicit, departure, base, h = icon.piece_of(fields, piece, *LAYERS)
    w, r, t, dz = icon.piece_of(fields, piece, *INTERFACES)
    eta, w_surface = icon.piece_of(fields, piece, *SURFACES)
    alpha, beta = eta * t * r, DT * RD * exner * h / (CVD * rho * theta)
    alpha[[0, -1]] = r[0] = w[0] = 0
    # Row k - 1 of these belongs to interface k. Small steps in the loop would keep threads waiting.
    g = DT * CPD * eta * t[1:-1] / dz[1:-1]
    a, minus_c = -g * beta[:-1] * alpha[:-2], g * beta[1:] * alpha[2:]
    b = 1 + g * alpha[1:-1] * (beta[:-1] + beta[1:])
    w[1:-1] -= g * (departure[:-1] - departure[1:])
    q = np.zeros_like(w)
    for k in range(1, len(h)):
        pivot = b[k - 1] + a[k - 1] * q[k - 1]
        q[k] = minus_c[k - 1] / pivot
        w[k] = (w[k] - a[k - 1] * w[k - 1]) / pivot
    for k in reversed(range(1, len(h) - 1)):
        w[k] += q[k] * w[k + 1]
    w[1 : damped + 1] *= fields["damping_factor"][1 : damped + 1, None]
    w[-1] = w_surface
    new_rho = rho_explicit + eta * DT * h * np.diff(r * w, axis=0)
    new_exner = departure + base + beta * np.diff(alpha * w, axis=0)
    new_theta = rho * theta * (1 + (new_exner / exner - 1) * CVD / RD) / new_rho
    return {"out_w": w, "out_rho": new_rho, "out_exner": new_exner, "out_theta_v": new_theta}
