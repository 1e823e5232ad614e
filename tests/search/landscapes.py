"""Made-up tuning spaces whose optimum is known."""

import itertools

from tests.results.files import results_of

PARAMETERS = {
    "algorithm": ["scan", "tree", "loop"],
    "block": [16, 32, 48, 64, 80, 96, 112, 128],
    "tile": [1, 2, 3, 4, 5, 6],
    "unroll": [1, 2, 4, 8],
    "shared": [False, True],
}
OPTIMUM = {"algorithm": "tree", "block": 96, "tile": 2, "unroll": 4, "shared": True}


def bowl(algorithm="tree", block=96, tile=2, unroll=4, shared=True):
    time = 1 + abs(block - 96) / 64 + abs(tile - 2) / 4 + abs(unroll - 4) / 8
    return time * (1 if algorithm == "tree" else 1.5) * (1 if shared else 1.3)


def swept(cost=bowl, parameters=PARAMETERS, **header):
    """``cost`` gives a time, text for a failure, or None for what was not measured."""
    points = itertools.product(*parameters.values())
    times = [cost(**dict(zip(parameters, point, strict=True))) for point in points]
    return results_of(parameters, times, **header)
