"""Tridiagonal systems that are hard without pivoting, as (a, b, c, d) of (levels, columns)."""

import numpy as np


def _with_solution(a, b, c, x):
    d = b * x
    d[1:] += a[1:] * x[:-1]
    d[:-1] += c[:-1] * x[1:]
    return a, b, c, d


def random(rng, shape, dtype):
    return tuple(rng.standard_normal((4, *shape)))


def dominant(rng, shape, dtype):
    a, c, x = rng.uniform(-1, 1, (3, *shape))
    b = (abs(a) + abs(c) + rng.uniform(0.1, 1, shape)) * rng.choice([-1, 1], shape)
    return _with_solution(a, b, c, x)


def almost_dominant(rng, shape, dtype):
    """Around the growth at which the kernel starts to pivot."""
    a, c, d = rng.uniform(-1, 1, (3, *shape))
    share = rng.uniform(0.4, 1, shape[1])
    return a, (abs(a) + abs(c)) * share * rng.choice([-1, 1], shape), c, d


def helmholtz(rng, shape, dtype):
    ones = np.ones(shape)
    return -ones, ones * rng.uniform(-2, 2, shape[1]), -ones, rng.standard_normal(shape)


def advection(rng, shape, dtype):
    courant = np.ones(shape) * 10 ** rng.uniform(-1, 2, shape[1])
    return -courant, np.ones(shape), courant, rng.standard_normal(shape)


def stiff_diffusion(rng, shape, dtype):
    """Dominant, and ill conditioned: no flux through either end, and a long time step."""
    flux = rng.uniform(0.5, 1, (shape[0] + 1, shape[1]))
    flux[[0, -1]] = 0
    mass = (8 * np.finfo(dtype).eps) ** rng.uniform(0, 1, shape[1])
    b = flux[:-1] + flux[1:] + mass
    return _with_solution(-flux[:-1], b, -flux[1:], rng.uniform(-1, 1, shape))


def small_pivots(rng, shape, dtype):
    """A few diagonal entries, never neighbours, are zero or nearly so."""
    a, c = rng.uniform(0.5, 1, (2, *shape))
    b = np.full(shape, 3.0)
    chosen = rng.uniform(size=shape) < 2 / shape[0]
    chosen[1::2] = False
    if shape[0] > 1:
        b[chosen] = rng.choice([0, 1e-30, 1e-14, 1e-6, 1e-3], chosen.sum())
    return _with_solution(a, b, c, rng.uniform(-1, 1, shape))


def _extremes(rng, shape, dtype):
    """Powers of two, a third of them from each end of the range, subnormal numbers included."""
    low, high = np.finfo(dtype).minexp - 8, np.finfo(dtype).maxexp - 4
    ranges = [(low, low + 40), (low, high), (high - 8, high)]
    return 2.0 ** np.choose(rng.integers(0, 3, shape), [rng.integers(*r, shape) for r in ranges])


def scaled_systems(rng, shape, dtype):
    scale = _extremes(rng, shape[1], dtype)
    return tuple(array * scale for array in dominant(rng, shape, dtype))


def scaled_rows(rng, shape, dtype):
    scale = _extremes(rng, shape, dtype)
    return tuple(array * scale for array in small_pivots(rng, shape, dtype))


def scaled_unknowns(rng, shape, dtype):
    a, b, c, d = dominant(rng, shape, dtype)
    half = np.finfo(dtype).maxexp // 3
    scale = 2.0 ** rng.integers(-half, half, shape)
    return a * np.roll(scale, 1, 0), b * scale, c * np.roll(scale, -1, 0), d


def scaled_solutions(rng, shape, dtype):
    a, b, c, d = dominant(rng, shape, dtype)
    return a, b, c, d * np.maximum(_extremes(rng, shape[1], dtype), 2**8 * np.finfo(dtype).tiny)


def subnormal_sides(rng, shape, dtype):
    """Small coefficients and a small solution, whose products are subnormal."""
    a, b, c, d = dominant(rng, shape, dtype)
    scale = 2.0 ** rng.integers(-90, -30, shape[1])
    return a * scale, b * scale, c * scale, d * float(np.finfo(dtype).tiny) / 2**14


NONSINGULAR = [
    *(random, dominant, almost_dominant, helmholtz, advection, stiff_diffusion, small_pivots),
    *(scaled_systems, scaled_rows, scaled_unknowns, scaled_solutions, subnormal_sides),
]


def singular(rng, shape, dtype):
    """Exactly so, in five ways that take turns. Most have no zero pivot in floating point."""
    levels, columns = shape
    a, b, c, d = dominant(rng, shape, dtype)
    for i in range(columns):
        k = rng.integers(levels)
        flux = np.floor(2 ** rng.uniform(0, [1, 10, 22][i // 5 % 3], levels + 1))
        flux[[0, -1]] = 0
        if i % 5 == 0:  # a row of zeros
            a[k, i] = b[k, i] = c[k, i] = 0
        elif i % 5 == 1:  # an unknown that no row mentions
            a[(k + 1) % levels, i] = b[k, i] = c[k - 1, i] = 0
        elif i % 5 == 2:  # rows that sum to zero
            a[:, i], b[:, i], c[:, i] = -flux[:-1], flux[:-1] + flux[1:], -flux[1:]
        elif i % 5 == 3:  # columns that sum to zero
            up, down = np.r_[0, rng.integers(5, 9, levels - 1)], np.r_[flux[1:-1] % 4 + 5, 0]
            a[:, i], b[:, i], c[:, i] = -np.roll(down, 1), up + down, -np.roll(up, -1)
        else:  # the first rows alone are singular
            flux[k + 1] = 0
            top = np.s_[: k + 1, i]
            a[top], c[top] = -flux[: k + 1], -flux[1 : k + 2]
            b[top] = -a[top] - c[top]
    return a, b, c, d
