"""The surrogate: a Gaussian process of how good a configuration is, and the batch it would try."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.optimize import minimize
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Kernel, Matern, WhiteKernel

from autotune.search.grid import Floats

# What is believed before any measurement, and the deviations of its logarithm. A few dozen
# measurements cannot settle a length for each feature, so the fit may stray only so far.
_SIGNAL, _SIGNAL_DOUBT = 1.0, 1.0
_REACH, _LENGTH_DOUBT = 1.5, 0.4
_NOISE, _NOISE_DOUBT = 0.03, 1.5
_FIT_STEPS = 6
_JITTER = 1e-4


def scores_of(costs: Floats) -> Floats:
    """What the model learns: more is better, with a mean of 0 and a deviation of 1.

    Only ranks count, as quantiles of a normal distribution, so that neither the unit nor a few
    very slow configurations matter. A failure (NaN) ranks below the slowest.
    """
    ranks = rankdata(np.where(np.isfinite(costs), -costs, -np.inf))
    quantiles = ndtri((ranks - 0.5) / len(costs))
    return np.asarray((quantiles - quantiles.mean()) / (quantiles.std() or 1))


def fit_kernel(features: Floats, scores: Floats) -> Kernel:
    """The most probable covariance: how fast scores change along each feature, and their noise."""
    width = features.shape[1]
    lengths = np.full(width, (width / _REACH) ** 0.5)
    kernel = ConstantKernel(_SIGNAL) * Matern(lengths, nu=1.5) + WhiteKernel(_NOISE)
    doubt = np.array([_SIGNAL_DOUBT, *[_LENGTH_DOUBT] * width, _NOISE_DOUBT])

    def most_probable(
        misfit: Callable[[Floats], tuple[float, Floats]], believed: Floats, bounds: Floats
    ) -> tuple[Floats, float]:
        def penalised(steps: Floats) -> tuple[float, Floats]:
            value, gradient = misfit(believed + doubt * steps)
            return value + float(steps @ steps) / 2, doubt * gradient + steps

        found = minimize(
            penalised,
            np.zeros(len(believed)),
            method="L-BFGS-B",
            jac=True,
            bounds=(bounds - believed[:, None]) / doubt[:, None],
            options={"maxiter": _FIT_STEPS},
        )
        return believed + doubt * found.x, found.fun

    if not scores.any():
        return kernel
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        process = GaussianProcessRegressor(kernel, alpha=_JITTER, optimizer=most_probable)
        return process.fit(features, scores).kernel_


def choose(
    kernel: Kernel,
    features: Floats,
    scores: Floats,
    candidates: Floats,
    preferred: Sequence[NDArray[np.bool_] | None],
) -> list[int]:
    """One candidate for each item of ``preferred``: from that set, while it has any left.

    Each has the highest expected improvement, supposing that those before it turn out as
    predicted. That leaves less to learn near them, so a batch spreads out.
    """
    covariance, noise = kernel.k1, kernel.k2.noise_level + _JITTER
    factor = np.linalg.cholesky(kernel(features) + _JITTER * np.eye(len(features)))
    explained = solve_triangular(factor, covariance(features, candidates), lower=True)
    lead = solve_triangular(factor, scores, lower=True) @ explained - scores.max()
    variance = covariance.diag(candidates) - np.square(explained).sum(0)

    free = np.ones(len(candidates), bool)
    chosen = []
    for among in preferred:
        deviation = np.sqrt(np.maximum(variance, 1e-9))
        z = lead / deviation
        gain = lead * ndtr(z) + deviation * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        allowed = free & among if among is not None and (free & among).any() else free
        pick = int(np.argmax(np.where(allowed, gain, -np.inf)))
        chosen.append(pick)
        free[pick] = False
        shared = covariance(candidates[[pick]], candidates)[0] - explained[:, pick] @ explained
        learnt = shared / np.sqrt(max(variance[pick], 0) + noise)
        explained, variance = np.vstack([explained, learnt]), variance - learnt**2
    return chosen
