"""Block-tridiagonal systems as (a, b, c, d), where d has the ``shape`` (columns, levels, m)."""

import numpy as np

from tests.kernels.systems import _extremes


def product(a, b, c, x):
    x = x[..., None]
    d = b @ x
    d[:, 1:] += a[:, 1:] @ x[:, :-1]
    d[:, :-1] += c[:, :-1] @ x[:, 1:]
    return d[..., 0]


def _widened(a, b, c, d):
    """In a type that neither over- nor underflows, and the size of each equation."""
    a, b, c, d = (array.astype(np.longdouble) for array in (a, b, c, d))
    a[:, 0] = c[:, -1] = 0
    return a, b, c, d, (abs(a) + abs(b) + abs(c)).sum(-1)


def backward_errors(a, b, c, d, x):
    """For each column, in epsilons: the largest residual, each over the size of its equation."""
    a, b, c, d, sizes = _widened(a, b, c, d)
    residual = product(a, b, c, x.astype(np.longdouble)) - d
    scale = sizes * abs(x).max((1, 2), keepdims=True) + abs(d)
    return (abs(residual) / scale).max((1, 2)) / np.finfo(x.dtype).eps


def dense_solution(a, b, c, d):
    """LAPACK's, in float64 on equations of size 1."""
    a, b, c, d, sizes = _widened(a, b, c, d)
    columns, levels, m = d.shape
    matrix = np.zeros((columns, levels, m, levels + 2, m))
    for k in range(levels):
        for offset, entries in enumerate((a, b, c)):
            matrix[:, k, :, k + offset] = entries[:, k] / sizes[:, k, :, None]
    matrix = matrix[:, :, :, 1:-1].reshape(columns, levels * m, -1)
    sides = (d / sizes).astype(float).reshape(columns, -1, 1)
    return np.linalg.solve(matrix, sides).reshape(d.shape)


def _with_solution(rng, a, b, c):
    return a, b, c, product(a, b, c, rng.uniform(-1, 1, b.shape[:-1]))


def _with_diagonal(rng, shape, share):
    """Each diagonal coefficient is this share of its equation's others."""
    a, b, c = rng.uniform(-1, 1, (3, *shape, shape[2]))
    own = np.arange(shape[2])
    b[..., own, own] = 0
    b[..., own, own] = (abs(a) + abs(b) + abs(c)).sum(-1) * share * rng.choice([-1, 1], shape)
    return _with_solution(rng, a, b, c)


def _equations_times(system, scale):
    a, b, c, d = system
    return a * scale[..., None], b * scale[..., None], c * scale[..., None], d * scale


def random(rng, shape, dtype):
    return *rng.standard_normal((3, *shape, shape[2])), rng.standard_normal(shape)


def dominant(rng, shape, dtype):
    return _with_diagonal(rng, shape, rng.uniform(1.1, 2, shape))


def almost_dominant(rng, shape, dtype):
    """Around the growth at which the kernel starts to pivot."""
    return _with_diagonal(rng, shape, rng.uniform(0.3, 0.8, (shape[0], 1, 1)))


def permuted(rng, shape, dtype):
    """Dominant but for the order of each level's equations, with a zero where one pivot was."""
    a, b, c, d = dominant(rng, shape, dtype)
    b[..., -1, 0] = 0
    return tuple(np.roll(array, 1, axis=2) for array in (a, b, c, d))


def singular_entries(rng, shape, dtype):
    """Pairs of levels have traded equations, so their diagonal entries are 0 or of rank 1."""
    a, b, c, _ = dominant(rng, shape, dtype)
    for k in range(0, shape[1] - 1, 5):
        a[:, k] = c[:, k + 1] = 0
        c[:, k], a[:, k + 1] = b[:, k + 1], b[:, k]
        b[:, k : k + 2] = rng.choice([0, 1e-20, 0.125], (shape[0], 2, 1, 1))
    return _with_solution(rng, a, b, c)


def tensor_diffusion(rng, shape, dtype):
    """Positive definite, and not diagonally dominant."""
    columns, levels, m = shape
    turn = np.linalg.qr(rng.standard_normal((columns, 1, m, m)))[0]
    strengths = rng.uniform(0.5, 1, (columns, levels + 1, 1, m)) * np.geomspace(100, 10, m)
    flux = turn * strengths @ turn.swapaxes(2, 3)
    flux[:, [0, -1]] = 0
    return _with_solution(rng, -flux[:, :-1], np.eye(m) + flux[:, :-1] + flux[:, 1:], -flux[:, 1:])


def stiff_coupling(rng, shape, dtype):
    """Dominant, with ill-conditioned diagonal entries: the components relax to one another."""
    m = shape[2]
    a, c = -rng.uniform(0, 1, (2, *shape, 1)) * np.eye(m)
    rate = np.finfo(dtype).eps ** -rng.uniform(0, 0.4, (shape[0], 1, 1, 1))
    return _with_solution(rng, a, np.eye(m) - a - c + rate * (m * np.eye(m) - 1), c)


def helmholtz(rng, shape, dtype):
    ones = np.ones((*shape, 1)) * np.eye(shape[2])
    b = ones @ rng.uniform(-2, 2, (shape[0], 1, shape[2], shape[2]))
    return -ones, b, -ones, rng.standard_normal(shape)


def scaled_equations(rng, shape, dtype):
    return _equations_times(dominant(rng, shape, dtype), _extremes(rng, shape, dtype) / 4)


def scaled_and_permuted(rng, shape, dtype):
    return _equations_times(permuted(rng, shape, dtype), _extremes(rng, shape, dtype) / 4)


def scaled_unknowns(rng, shape, dtype):
    a, b, c, d = dominant(rng, shape, dtype)
    reach = np.finfo(dtype).maxexp // 3
    unit = 2.0 ** rng.integers(-reach, reach, shape)[:, :, None]
    return a * np.roll(unit, 1, 1), b * unit, c * np.roll(unit, -1, 1), d


def scaled_solutions(rng, shape, dtype):
    a, b, c, d = dominant(rng, shape, dtype)
    scale = _extremes(rng, (shape[0], 1, 1), dtype) / 4
    return a, b, c, d * np.maximum(scale, 2**8 * np.finfo(dtype).tiny)


def subnormal_sides(rng, shape, dtype):
    """Small coefficients and a small solution, whose products are subnormal."""
    a, b, c, d = dominant(rng, shape, dtype)
    scale = 2.0 ** rng.integers(-90, -30, (shape[0], 1, 1, 1))
    return a * scale, b * scale, c * scale, d * float(np.finfo(dtype).tiny) / 2**14


NONSINGULAR = [
    *(random, dominant, almost_dominant, permuted, singular_entries, tensor_diffusion),
    *(stiff_coupling, helmholtz, scaled_equations, scaled_and_permuted, scaled_unknowns),
    *(scaled_solutions, subnormal_sides),
]
WELL_CONDITIONED = ["dominant", "permuted", "singular_entries", "scaled_and_permuted"]


def singular(rng, shape, dtype):
    """Exactly so, in five ways that take turns. Most have no zero pivot in floating point."""
    columns, levels, m = shape
    a, b, c = -np.floor(2 ** rng.uniform(0, rng.choice([2, 10, 18]), (3, *shape, m)))
    a[:, 0] = c[:, -1] = 0
    own = np.arange(m)
    b[..., own, own] = 0
    rows = (a + b + c).sum(-1)
    unknowns = (np.roll(a, -1, 1) + b + np.roll(c, 1, 1)).sum(-2)
    b[..., own, own] = -2 * rows
    for i, way in enumerate(rng.permutation(max(5, columns))[:columns] % 5):
        k = rng.integers(levels)
        if way == 0:  # an equation twice
            for entries in (a, b, c):
                entries[i, k, -1] = 3 * entries[i, k, 0]
        elif way == 1:  # an unknown that no equation mentions
            a[i, (k + 1) % levels, :, -1] = b[i, k, :, -1] = c[i, k - 1, :, -1] = 0
        elif way == 2:  # rows that sum to zero
            b[i][:, own, own] = -rows[i]
        elif way == 3:  # columns that sum to zero
            b[i][:, own, own] = -unknowns[i]
        else:  # the first levels alone are singular
            b[i][: k + 1, own, own] = -rows[i, : k + 1]
            b[i, k, own, own] += c[i, k].sum(-1)
            c[i, k] = 0
    return a, b, c, rng.uniform(-1, 1, shape)


def drawn(kinds, rng, shape, dtype):
    """So many columns of each kind, shuffled, and the name of each column's kind."""
    order = rng.permutation(len(kinds) * shape[0])
    parts = zip(*(kind(rng, shape, dtype) for kind in kinds), strict=True)
    a, b, c, d = (np.concatenate(part)[order].astype(dtype) for part in parts)
    a[:, 0] = c[:, -1] = np.nan
    return (a, b, c, d), np.repeat([kind.__name__ for kind in kinds], shape[0])[order]
