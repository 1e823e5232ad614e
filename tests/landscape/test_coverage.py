"""A restriction may remove any values of a whole sweep, and it still counts as whole."""

import itertools
import random
from pathlib import Path

import pytest

from autotune.landscape.coverage import why_partial
from autotune.problem.config import config_key
from autotune.results.columns import to_results
from autotune.results.kernel_tuner import CacheDocument

LISTS = {"x": [2**i for i in range(2, 12)], "y": [1, 2, 4, 8], "tile": [1, 2, 3], "pad": [0, 1]}
RESTRICTIONS = {
    "the last values": lambda x, y, tile, pad: x * y <= 512,
    "the last value alone": lambda x, y, tile, pad: x <= 1024,
    "both ends": lambda x, y, tile, pad: 64 <= x * y <= 512,
    "the middle": lambda x, y, tile, pad: x != 64,
    "three at once": lambda x, y, tile, pad: x * y * tile <= 256,
    "an inner value": lambda x, y, tile, pad: pad == 0 and x * y <= 1024,
    "all but one outer value": lambda x, y, tile, pad: x == 4,
}


def verdict(points):
    entries = {config_key(p): {**dict(zip(LISTS, p, strict=True)), "time": 1.0} for p in points}
    document = CacheDocument({"tune_params": LISTS, "cache": entries})
    return why_partial(to_results(document, Path("made-up.json")))


@pytest.mark.parametrize("removed", RESTRICTIONS)
@pytest.mark.parametrize("direction", [1, -1])
def test_whole_sweeps_are_whole_and_their_samples_are_not(removed, direction):
    points = [p for p in itertools.product(*LISTS.values()) if RESTRICTIONS[removed](*p)]
    assert verdict(points[::direction]) is None
    assert "order of a search" in verdict(random.Random(0).sample(points, 20))


def test_a_sweep_that_stops_within_its_outer_loop_is_partial():
    points = list(itertools.product(*LISTS.values()))
    for count in range(1, len(points) - 24):
        assert bool(verdict(points[:count])) == bool(count % 24) or count < 24, count
    assert verdict(points[:9])
