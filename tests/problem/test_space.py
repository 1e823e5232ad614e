import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from kernel_tuner.searchspace import Searchspace

from autotune import AutotuneError, Launch
from autotune.problem.parameters import choose_config
from autotune.problem.planner import Planner
from autotune.problem.space import Space
from tests.toys import toy

XYZ = {"x": [1, 2, 4, 8], "y": [0, 1, 3], "z": [2, 5]}
RULES = ["x * y <= 8", "x != z", "y < z or x == 8", "n > 5", "z % 2 == 0 or y > 0", "x + y + z > 4"]


def space_of(parameters=XYZ, **changes):
    problem = toy(parameters=parameters, **changes)
    space = Planner(problem, problem.case()).space
    assert space.contains(space.point(space.default))
    return space


@given(st.lists(st.sampled_from(RULES), unique=True))
def test_the_space_is_the_filtered_product(rules):
    expected = [
        point
        for point in itertools.product(*XYZ.values())
        if all(eval(rule, {"n": 1000}, dict(zip(XYZ, point, strict=True))) for rule in rules)
    ]
    assert list(space_of(restrictions=rules)) == expected


@pytest.mark.parametrize("guard", ["y != 0 and z > 0", lambda p: p["y"] != 0])
def test_a_restriction_guards_those_after_it(guard):
    expected = [point for point in itertools.product(*XYZ.values()) if point[1] == 1]
    assert list(space_of(restrictions=[guard, "4 % y == 0"])) == expected
    with pytest.raises(AutotuneError, match=r"ZeroDivisionError.* at y=0"):
        len(space_of(restrictions=["z > 2", "4 % y == 0"]))


def test_it_agrees_with_kernel_tuner():
    rules = ["x * y <= 8", "x != z"]
    assert set(space_of(restrictions=rules)) == set(Searchspace(XYZ, rules, 1024).list)


def test_functions_take_names_or_one_mapping_and_may_be_closures():
    limit = 4
    rules = [lambda p: p["x"] <= limit and p["n"] == 1000, lambda z, x: x < z, lambda y: y == 3]
    assert list(space_of(restrictions=rules)) == [(1, 3, 2), (1, 3, 5), (2, 3, 5), (4, 3, 5)]


def test_an_earlier_restriction_guards_a_later_one():
    assert {y for _, y, _ in list(space_of(restrictions=["y != 0", "x % y == 0"]))} == {1}


def test_what_does_not_fit_the_device_is_left_out():
    def launches(case, config):
        return Launch("twice", (1, config["rows"]), config["block"], shared_bytes=config["shared"])

    parameters = {"block": [1024, 1025], "rows": [65535, 65536], "shared": np.array([49152, 49153])}
    assert list(space_of(parameters, launches=launches)) == [(1024, 65535, 49152)]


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
        ({"parameters": dict.fromkeys("abcdefghi", range(10))}, "too large to list.* 10,000,000"),
        ({"restrictions": None}, "must be a list"),
        ({"default": [1]}, "must be a dict"),
        ({"default": {"x": 3}}, "not among its values"),
        ({"default": {"w": 3}}, "Unknown parameter"),
        ({"default": {"x": 8}, "restrictions": ["x < 8"]}, "default .* breaks the restriction"),
    ],
)
def test_mistakes_name_their_cause(changes, message):
    with pytest.raises(AutotuneError, match=message):
        len(space_of(**changes))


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


VALUES = {"a": [-3, 0, 1, 2**40], "b": [0.5, 2, 7], "c": [False, True], "d": [1, 2, 3, 5]}
NUMBER = st.recursive(
    st.sampled_from([*VALUES, "0", "3", "-2"]),
    lambda parts: (
        st.builds("({} {} {})".format, parts, st.sampled_from("+*+*-/%"), parts)
        | st.builds("max({}, {})".format, parts, parts)
        | st.builds("({} if c else {})".format, parts, parts)
    ),
    max_leaves=5,
)
SIGN = st.sampled_from(["<", "<=", "==", "!=", ">=", ">"])
TEST = st.recursive(
    st.builds("{} {} {}".format, NUMBER, SIGN, NUMBER)
    | st.builds("{} {} {} {} {}".format, NUMBER, SIGN, NUMBER, SIGN, NUMBER),
    lambda parts: (
        st.builds("({} {} {})".format, parts, st.sampled_from(["and", "or"]), parts)
        | st.builds("(not {})".format, parts)
    ),
    max_leaves=3,
)


@settings(max_examples=300)
@given(TEST, st.sampled_from(["text", "names", "mapping"]))
def test_listing_means_what_python_means(text, form):
    configs = [dict(zip(VALUES, p, strict=True)) for p in itertools.product(*VALUES.values())]
    try:
        expected = [tuple(config.values()) for config in configs if eval(text, {}, config)]
    except ZeroDivisionError:
        reject()
    forms = {"text": text, "names": eval(f"lambda a, b, c, d: {text}")}
    space = Space(VALUES, [forms.get(form, lambda p: eval(text, {"max": max}, p))])
    assert [
        point for point in itertools.product(*VALUES.values()) if space.contains(point)
    ] == expected
    if expected:
        assert (list(space), space.point(space.default)) == (expected, expected[0])
    else:
        with pytest.raises(AutotuneError, match="No valid configuration is left"):
            len(space)


def forgiving(p):
    try:
        return p["x"] * p["z"] > 9
    except:  # noqa: E722
        return True


@pytest.mark.parametrize(
    "rule",
    [
        forgiving,
        lambda p: not isinstance(p, dict) or p["x"] * p["z"] > 9,
        lambda p: p.get("x", 0) * p.get("z") > 9,
        lambda p: math.prod(v for k, v in p.items() if k != "y") > 9,
        lambda p: (lambda x, y, z: x * z > 9)(**p),
        lambda p: json.loads(json.dumps(p))["x"] * (p | {})["z"] > 9,
        lambda p: eval(str(p))["x"] * p["z"] > 9,
    ],
)
def test_a_function_may_use_its_mapping_as_a_dict(rule):
    assert list(Space(XYZ, [rule])) == list(Space(XYZ, ["x * z > 9"]))


def test_a_function_is_called_once_for_the_values_that_it_reads():
    calls = []
    space = Space(
        dict.fromkeys("abcdef", range(10)), [lambda p: calls.append(p["f"]) or p["f"] < 5]
    )
    assert len(space) == 500_000
    assert len(calls) < 50


def test_a_limit_on_a_product_is_listed_without_trying_the_billion():
    tiles = {f"t{i}": range(1, 11) for i in range(9)}
    rule = " * ".join(tiles) + " <= 64"
    theirs = Searchspace({name: list(v) for name, v in tiles.items()}, [rule], 1024)
    assert set(Space(tiles, [rule])) == set(theirs.list)


def test_a_huge_space_is_sampled_evenly_and_never_listed():
    space = Space({f"p{i}": range(10) for i in range(12)}, ["p0 + p11 < 5", "p3 > 0"])
    assert space.default == dict.fromkeys(space.parameters, 0) | {"p3": 1}
    assert space.size == pytest.approx(0.15 * 0.9 * 10**12, rel=0.15)
    rng = np.random.default_rng(0)
    points = np.array([point for _ in range(20) for point in space.sample(200, rng)])
    assert np.all(points[:, 0] + points[:, 11] < 5)
    assert np.bincount(points[:, 0]) / len(points) == pytest.approx(
        np.arange(5, 0, -1) / 15, abs=0.03
    )
    start = tuple(points[0].tolist())
    assert all(np.count_nonzero(np.subtract(p, start)) == 1 for p in space.neighbours(start))
    with pytest.raises(AutotuneError, match="too large to list"):
        len(space)


def test_a_huge_space_with_nothing_valid_names_the_restriction():
    space = Space({f"p{i}": range(10) for i in range(12)}, ["p0 > 0", "p11 - p0 > 20"])
    with pytest.raises(AutotuneError, match=r"No valid configuration .* 'p11 - p0 > 20'"):
        _ = space.default


def test_keys_lead_back_to_their_points():
    space = Space({"shape": [(1, 2), (1, 2, 3)], "n": [1, 1.5], "way": ["a", "b"]}, ["n < 2"])
    assert all(space.point_of(",".join(map(str, point))) == point for point in space)
    assert not any(map(space.point_of, ["", "(1, 2),1", "(1, 2),1,c", "(1, 2),1,a,a"]))
