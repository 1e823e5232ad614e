import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernel_tuner.searchspace import Searchspace

from autotune import AutotuneError, Launch
from autotune.problem.planner import Planner
from autotune.problem.parameters import choose_config
from tests.toys import toy

XYZ = {"x": [1, 2, 4, 8], "y": [0, 1, 3], "z": [2, 5]}
RULES = ["x * y <= 8", "x != z", "y < z or x == 8", "n > 5", "z % 2 == 0 or y > 0", "x + y + z > 4"]


def space_of(parameters=XYZ, **changes):
    problem = toy(parameters=parameters, **changes)
    return Planner(problem, problem.case()).space


@given(st.lists(st.sampled_from(RULES), unique=True))
def test_the_space_is_the_filtered_product(rules):
    expected = [
        point
        for point in itertools.product(*XYZ.values())
        if all(eval(rule, {"n": 1000}, dict(zip(XYZ, point, strict=True))) for rule in rules)
    ]
    assert space_of(restrictions=rules).points == expected


@pytest.mark.parametrize("guard", ["y != 0 and z > 0", lambda p: p["y"] != 0])
def test_a_restriction_guards_those_after_it(guard):
    expected = [point for point in itertools.product(*XYZ.values()) if point[1] == 1]
    assert space_of(restrictions=[guard, "4 % y == 0"]).points == expected
    with pytest.raises(AutotuneError, match=r"ZeroDivisionError.* at y=0"):
        space_of(restrictions=["z > 2", "4 % y == 0"])


@pytest.mark.parametrize("rule", [lambda xx: xx != 4, lambda xx: xx not in (1, 2)])
def test_a_lone_misspelt_argument_draws_a_warning(rule):
    with pytest.warns(UserWarning, match=r"\(xx\).* no parameter's name"):
        space_of(restrictions=[rule])


def test_it_agrees_with_kernel_tuner():
    rules = ["x * y <= 8", "x != z"]
    assert set(space_of(restrictions=rules).points) == set(Searchspace(XYZ, rules, 1024).list)


def test_functions_take_names_or_one_mapping_and_may_be_closures():
    limit = 4
    rules = [lambda p: p["x"] <= limit and p["n"] == 1000, lambda z, x: x < z, lambda y: y == 3]
    assert space_of(restrictions=rules).points == [(1, 3, 2), (1, 3, 5), (2, 3, 5), (4, 3, 5)]


def test_an_earlier_restriction_guards_a_later_one():
    assert {y for _, y, _ in space_of(restrictions=["y != 0", "x % y == 0"]).points} == {1}


def test_what_does_not_fit_the_device_is_left_out():
    def launches(case, config):
        return Launch("twice", (1, config["rows"]), config["block"], shared_bytes=config["shared"])

    parameters = {"block": [1024, 1025], "rows": [65535, 65536], "shared": np.array([49152, 49153])}
    assert space_of(parameters, launches=launches).points == [(1024, 65535, 49152)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"restrictions": ["x > 1", "x * z < 4", "y > 0"]}, r"restriction 'x \* z < 4'"),
        ({"restrictions": ["x > 1", lambda z: z > 9]}, r"<lambda>\(z\), line \d+"),
        ({"restrictions": ["x % y == 0"]}, "ZeroDivisionError.* at x=1, y=0"),
        ({"restrictions": [lambda x, w: True]}, "Unknown argument .* 'w'"),
        ({"restrictions": [5]}, "text or a function"),
        ({"restrictions": "x > 1"}, "must be a list"),
        ({"parameters": {"block": [2048]}}, "1024 threads"),
        ({"parameters": {"x": []}}, "no values"),
        ({"parameters": {"x": [1, "1"]}}, "twice"),
        ({"parameters": {"x": "abc"}}, "must be a list"),
        ({"parameters": {"x": [None]}}, "numbers or text"),
        ({"parameters": {"time": [1]}}, "another name"),
        ({"parameters": {"a b": [1]}}, "C identifier"),
        ({"parameters": {"a": ["1,2", "1"], "b": ["3", "2,3"]}}, "commas"),
        ({"parameters": dict.fromkeys("abcdefghi", range(10))}, "limit is 100,000,000"),
        ({"restrictions": None}, "must be a list"),
        ({"default": [1]}, "must be a dict"),
        ({"default": {"x": 3}}, "not among its values"),
        ({"default": {"w": 3}}, "Unknown parameter"),
        ({"default": {"x": 8}, "restrictions": ["x < 8"]}, "default .* breaks the restriction"),
    ],
)
def test_mistakes_name_their_cause(changes, message):
    with pytest.raises(AutotuneError, match=message):
        space_of(**changes)


def test_a_configuration_is_chosen_over_the_default():
    problem = toy(
        parameters={**XYZ, "t": ["a", "P<b, c>"]}, default={"z": 5}, restrictions=["x != 8"]
    )
    planner = Planner(problem, problem.case())
    assert planner.space.default == {"x": 1, "y": 0, "z": 5, "t": "a"}
    assert choose_config(planner.space, "t=P<b, c>, x = 4,") == {
        "x": 4,
        "y": 0,
        "z": 5,
        "t": "P<b, c>",
    }
    for text, message in {"x=8": "x != 8", "x=3": "value of x", "w=1": "'w'", "x": "a=1"}.items():
        with pytest.raises(AutotuneError, match=message):
            choose_config(planner.space, text)
