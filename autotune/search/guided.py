"""The guided strategy: which configurations to measure next, given those measured so far."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from autotune.problem.space import Point, Space
from autotune.search import model
from autotune.search.grid import Floats, Grid, Rows, grid_for
from autotune.search.priors import Prior, usable_priors

_OPENING = 8
_LEAST_BATCH, _MOST_BATCH = 4, 64
_NEAR_EVERY = 4
_MOST_WINNERS = 4
_PROMISING, _PROMISING_TRIED = 200, 2
# These bound the cost of a proposal, whatever the sizes of the space and of the budget.
_MOST_CANDIDATES = 2048
_MOST_FITTED, _MOST_REMEMBERED = 100, 256
_WALKS = 24
_REFIT_GROWTH = 1.5


def search_space(
    space: Space,
    count: int,
    seed: int,
    evaluate: Callable[[Sequence[Point]], Sequence[float | None]],
    priors: Sequence[Prior] = (),
    stored: Sequence[Point] = (),
    width: int = 1,
) -> None:
    """``guided_search`` on a space. ``priors`` were made for its ``grid_for``.

    In a space that is not listed, each batch is chosen among a fresh sample and the configurations
    near the best so far.
    """
    known = list(dict.fromkeys([space.point(space.default), *stored]))
    costs: dict[Point, float | None] = {}

    def run(grid: Grid, priors: Sequence[Prior], count: int) -> None:
        def costs_of(rows: list[int]) -> list[float | None]:
            points = space.decode(grid.places[rows])
            if fresh := [point for point in points if point not in costs]:
                costs.update(zip(fresh, evaluate(fresh), strict=True))
            return [costs[point] for point in points]

        first, *rest = grid.rows_of(space.encode(dict.fromkeys([*costs, *known])))
        guides = [prior.efficiency for prior in priors]
        guided_search(
            grid, count, seed, costs_of, first=first, priors=guides, stored=rest, width=width
        )

    if space.is_listed:
        return run(grid_for(space), priors, count)
    leaders = [point for prior in priors for point in _leaders_in(space, prior)]
    while (done := len(costs)) < count:
        rng = np.random.default_rng([seed % 2**64, done])
        valid = sorted((cost, i) for i, cost in enumerate(costs.values()) if cost is not None)
        near = _around(space, list(costs)[valid[0][1]] if valid else known[0], rng)
        pool = [*costs, *known, *leaders, *near, *space.sample(_MOST_CANDIDATES // 8, rng)]
        grid = grid_for(space, list(dict.fromkeys(pool)))
        if len(grid) == done:
            break
        guides = usable_priors([prior.results for prior in priors], grid, emulated=True)
        run(grid, guides, min(count, len(grid), done + _batch_size(done, bool(priors), width)))
    return None


def _around(space: Space, best: Point, rng: np.random.Generator) -> list[Point]:
    """Small steps from the best, and short walks of them."""

    def steps(point: Point) -> list[Point]:
        return list(islice(space.neighbours(point), 3 * len(point))) or [point]

    found = steps(best)
    for _ in range(_WALKS):
        found += steps(found[rng.integers(len(found))])
    return found


def _leaders_in(space: Space, prior: Prior) -> list[Point]:
    """The best configurations of a prior that the space has too."""
    configs = map(prior.results.config, prior.results.ranking()[:_PROMISING])
    return list(filter(space.contains, (space.point(space.default | config) for config in configs)))


def _batch_size(done: int, has_priors: bool, width: int) -> int:
    opening = _OPENING + _PROMISING_TRIED * has_priors
    return max(width, min(max(done // 8, _LEAST_BATCH), _MOST_BATCH) if done else opening)


def guided_search(
    grid: Grid,
    count: int,
    seed: int,
    evaluate: Callable[[list[int]], Sequence[float | None] | Floats],
    *,
    first: int,
    priors: Sequence[Floats] = (),
    stored: Sequence[int] = (),
    width: int = 1,
) -> None:
    """Evaluate exactly ``count`` different rows, in batches of ``width`` or more.

    ``evaluate`` gives each row's cost, and None or NaN for a failure. A prior holds each row's
    efficiency somewhere else. The ``stored`` rows, oldest first, take the place of proposals. A
    batch depends only on the seed and on what is known, so a resumed search goes on as if it had
    never stopped.
    """
    proposer = _Proposer(grid, priors, seed)
    waiting = list(dict.fromkeys([first, *stored]))
    while (done := len(proposer.seen)) < count:
        size = min(_batch_size(done, bool(priors), width), len(grid) - done)
        batch, waiting = waiting[:size], waiting[size:]
        if len(batch) < min(size, count - done):
            # Threads gain nothing on matrices this small, and the compilers need the cores.
            with _thread_pools().limit(limits=1):
                batch += proposer.propose(size) if done else proposer.opening(first, size)
        batch = list(dict.fromkeys(batch))[: min(size, count - done)]
        proposer.learn(batch, np.array(evaluate(batch), float))


@cache
def _thread_pools() -> Any:
    return ThreadpoolController()


class _Proposer:
    def __init__(self, grid: Grid, priors: Sequence[Floats], seed: int) -> None:
        self._grid = grid
        self._priors = priors
        self._seed = seed % 2**64
        # A prior is one more feature. It counts as far as the measurements bear it out, in
        # either direction, so one that misleads costs little more than its part of the opening.
        self._features = np.column_stack([grid.features, *priors])
        self._promising = np.empty(0, np.intp)
        if priors:
            most = min(_PROMISING, 1 + len(grid) // 10)
            self._promising = self._leading(np.mean(priors, axis=0), most)
        self._costs = np.full(len(grid), np.nan)
        self._fitted_at = self._fit_due = 0
        self._kernel: Any = None
        self.seen: list[int] = []

    def learn(self, rows: Sequence[int], costs: Floats) -> None:
        self._costs[rows] = costs
        self.seen += rows
        if len(self.seen) >= self._fit_due:
            self._fitted_at, self._kernel = len(self.seen), None
            self._fit_due = int(_REFIT_GROWTH * len(self.seen))

    def opening(self, first: int, size: int) -> list[int]:
        """What did best elsewhere, then configurations that share few values with one another."""
        random = self._random(0)
        rows = [first, *self._promising[:1]]
        rows += [self._leading(prior, 1)[0] for prior in self._priors[:_MOST_WINNERS]]
        rows += list(random.permutation(self._promising)[:_PROMISING_TRIED])
        rows = list(dict.fromkeys(map(int, rows)))
        pool = random.choice(len(self._grid), min(len(self._grid), 10 * size), replace=False)
        places, crowding = self._grid.places, np.zeros(len(pool))
        for turn in range(size):
            if turn == len(rows):
                rows.append(int(pool[crowding.argmin()]))
            crowding += np.exp(-(places[pool] != places[rows[turn]]).sum(1))
            crowding[pool == rows[turn]] = np.inf
        return rows

    def propose(self, size: int) -> list[int]:
        """A share of the batch changes one parameter of the best so far; the rest go anywhere."""
        if self._kernel is None:
            rows, scores = self._examples(self._fitted_at, _MOST_FITTED)
            self._kernel = model.fit_kernel(self._features[rows], scores)
        rows, scores = self._examples(len(self.seen), _MOST_REMEMBERED)
        changes = self._grid.changes_from(rows[scores.argmax()])
        candidates = self._candidates(changes, size)
        near = changes[candidates] == 1 if scores.any() else None
        preferred = [near if turn % _NEAR_EVERY == 0 else None for turn in range(size)]
        known, unknown = self._features[rows], self._features[candidates]
        chosen = model.choose(self._kernel, known, scores, unknown, preferred)
        return [int(row) for row in candidates[chosen]]

    def _examples(self, count: int, most: int) -> tuple[Rows, Floats]:
        """The first ``count`` rows seen or, of too many, the best and a sample of the others."""
        rows = np.sort(self.seen[:count])  # A batch is stored in the order in which it compiled.
        if count > most:
            best, others = np.split(rows[np.argsort(self._costs[rows], kind="stable")], [most // 2])
            rows = np.concatenate([best, self._random(count).permutation(others)[: most // 2]])
        return rows, model.scores_of(self._costs[rows])

    def _candidates(self, changes: Rows, size: int) -> Rows:
        """Unseen rows, in random order so that no tie goes to the start of a list."""
        random = self._random(len(self.seen))
        unseen = np.ones(len(self._grid), bool)
        unseen[self.seen] = False

        def sample(wanted: Any, most: int) -> Rows:
            rows = np.flatnonzero(wanted)
            return random.choice(rows, min(most, len(rows)), replace=False)

        parts = [
            sample(unseen, max(_MOST_CANDIDATES, size)),
            sample(unseen & (changes == 1), _MOST_CANDIDATES // 4),
            sample(unseen & (changes == 2), _MOST_CANDIDATES // 4),
            self._promising[unseen[self._promising]],
        ]
        return random.permutation(np.unique(np.concatenate(parts)))

    def _leading(self, efficiency: Floats, count: int) -> Rows:
        """The best rows, in order. The seed breaks ties."""
        rows = np.flatnonzero(efficiency >= np.partition(efficiency, -count)[-count])
        lots = self._random(0).random(len(efficiency))
        return rows[np.lexsort((lots[rows], -efficiency[rows]))[:count]]

    def _random(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, step])
