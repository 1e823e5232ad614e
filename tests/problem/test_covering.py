from itertools import combinations

import pytest

from autotune import load_problem
from autotune.problem.covering import covering
from autotune.problem.planner import Planner
from tests.toys import toy


def space_of(problem, **request):
    return Planner(problem, problem.case(**request)).space


@pytest.mark.parametrize("layout", ["column", "level"])
def test_a_few_configurations_hold_every_value_and_every_pair_of_switches(layout):
    space = space_of(load_problem("tridiagonal"), layout=layout)
    chosen, everything = covering(space), list(map(space.config, space))
    switches = [name for name, values in space.parameters.items() if len(values) <= 3]
    for names in [*combinations(space.parameters, 1), *combinations(switches, 2)]:
        seen, possible = ({tuple(map(c.get, names)) for c in some} for some in (chosen, everything))
        assert seen == possible, names
    assert all(config in everything for config in chosen)
    assert len(chosen) < 25 < len(everything)
    assert {config["algorithm"] for config in chosen[:5]} == {"thomas", "pcr", "hybrid"}


def test_a_space_of_one_configuration():
    assert covering(space_of(toy(parameters={"block": [32]}))) == [{"block": 32}]
