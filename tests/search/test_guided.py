"""The guided strategy, on made-up landscapes and with no device."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor

from autotune import load, replay
from autotune.problem.space import Space
from autotune.search import model
from autotune.search.grid import grid_for
from autotune.search.guided import guided_search
from autotune.search.priors import prior_of
from autotune.search.recording import Recording
from tests.results.files import PUBLIC, needs_public_data
from tests.search.landscapes import OPTIMUM, bowl, swept

BOWL = Recording(swept())


def batches(recording, count, seed=0, **options):
    asked = []

    def evaluate(rows):
        asked.append(rows)
        return recording.results.fitness[rows]

    guided_search(recording.grid, count, seed, evaluate, first=0, **options)
    return asked


def visits(*arguments, **options):
    return list(itertools.chain(*batches(*arguments, **options)))


def found(recording, count, priors=()):
    known = [prior_of(results, recording.grid, emulated=False) for results in priors]
    return np.mean([recording.guided_curve(count, seed, known)[-1] for seed in range(4)])


VALUES = st.one_of(
    st.lists(st.integers(-4, 2**70), min_size=1, max_size=6, unique=True),
    st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=6, unique=True),
    st.lists(st.text(max_size=2) | st.integers(2, 9), min_size=1, max_size=4, unique=True),
    st.just([False, True]),
)
COSTS = st.none() | st.sampled_from([0.0, -3.0, 1.0, 1e-12, 1e12, np.inf]) | st.floats(0.1, 9)


@pytest.mark.filterwarnings("error")
@settings(max_examples=25)
@given(st.lists(VALUES, min_size=1, max_size=3), st.lists(COSTS, min_size=1), st.data())
def test_any_space_gets_exactly_its_budget_of_different_rows(lists, costs, data):
    parameters = dict(zip("abc", lists, strict=False))
    grid = grid_for(Space(parameters))
    rows = st.integers(0, len(grid) - 1)
    count, first = data.draw(st.integers(1, min(len(grid), 24))), data.draw(rows)
    stored = data.draw(st.lists(rows, unique=True))
    priors = [np.linspace(0, 1, len(grid))] * data.draw(st.integers(0, 2))
    seen = []

    def evaluate(rows):
        seen.extend(rows)
        return [costs[row % len(costs)] for row in rows]

    seed = data.draw(st.integers())
    guided_search(grid, count, seed, evaluate, first=first, stored=stored, priors=priors)
    assert len(seen) == len(set(seen)) == count
    assert seen[0] == first
    assert set(seen) >= set(stored) or set(seen) <= {first, *stored}


def test_it_finds_what_random_sampling_does_not():
    assert BOWL.random_curve(40)[-1] < 0.8
    assert found(BOWL, 40) > 0.9


def test_it_keeps_away_from_failures():
    failing = Recording(
        swept(lambda **c: "RuntimeFailedConfig" if c["block"] * c["tile"] > 200 else bowl(**c))
    )
    share = 1 - failing.results.valid.mean()
    proposed = [row for seed in range(4) for row in visits(failing, 40, seed)[8:]]
    assert share > 0.4
    assert 1 - failing.results.valid[proposed].mean() < 0.6 * share


def test_batches_keep_the_compilers_and_the_cards_busy():
    assert min(map(len, batches(BOWL, 100)[:-1])) >= 4
    assert list(map(len, batches(BOWL, 50, width=16))) == [16, 16, 16, 2]


def test_a_whole_space_can_be_exhausted():
    space = Recording(swept(parameters={"block": list(range(1, 51)), "tile": list(range(6))}))
    assert sorted(visits(space, 300)) == list(range(300))


@pytest.mark.parametrize("stop", [3, 8, 18, 29])
def test_a_resumed_search_goes_where_an_unbroken_one_does(stop):
    whole = batches(BOWL, 36)
    stored = [row for batch in whole for row in batch[::-1]][:stop]  # as they compiled
    assert sorted(visits(BOWL, 36, stored=stored)) == sorted(itertools.chain(*whole))


def test_the_winner_elsewhere_follows_the_default():
    prior = prior_of(swept(), BOWL.grid, emulated=False)
    assert BOWL.results.config(visits(BOWL, 2, priors=[prior.efficiency])[1]) == OPTIMUM


def test_a_prior_that_is_nearly_right_helps_and_a_wrong_one_is_overruled():
    near = swept(lambda **c: bowl(**{**c, "block": c["block"] + 16}))
    assert found(BOWL, 16, [near]) > found(BOWL, 16) + 0.1
    assert found(BOWL, 40, [swept(lambda **c: 1 / bowl(**c))]) > 0.95
    noise = np.random.default_rng(0)
    assert found(BOWL, 50, [swept(lambda **_: noise.uniform(1, 9)) for _ in range(3)]) > 0.9


def test_a_batch_is_what_refitting_on_each_prediction_would_choose():
    from scipy.stats import norm

    random = np.random.default_rng(1)
    known, candidates = random.random((12, 3)), random.random((60, 3))
    scores = model.scores_of(1 + np.square(known - 0.3).sum(1))
    kernel = model.fit_kernel(known, scores)
    x, y, expected = known, scores, []
    for _ in range(4):
        process = GaussianProcessRegressor(kernel, alpha=1e-4, optimizer=None).fit(x, y)
        mean, noisy = process.predict(candidates, return_std=True)
        deviation = np.sqrt(noisy**2 - kernel.k2.noise_level)
        z = (mean - scores.max()) / deviation
        gain = deviation * (z * norm.cdf(z) + norm.pdf(z))
        gain[expected] = -1
        expected.append(pick := int(gain.argmax()))
        x, y = np.vstack([x, candidates[pick]]), np.append(y, mean[pick])
    assert model.choose(kernel, known, scores, candidates, [None] * 4) == expected


@needs_public_data
def test_it_beats_random_sampling_on_a_real_space():
    target, other = (load(PUBLIC / "convolution" / f"{n}.json.gz") for n in ("MI250X", "A4000"))
    alone = replay(target, repeats=8)
    assert alone.mean_fraction_of_optimum > alone.random_curve[-1] + 0.15
    assert replay(target, repeats=3, prior=other).mean_fraction_of_optimum > 0.97
