import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune import AutotuneError
from autotune.problem.expression import parse

atoms = st.sampled_from(["x", "y", "z", "0", "1", "3", "2.5", "True"])
OPERATORS = ["+", "-", "*", "/", "//", "%", "<", "<=", "==", "!=", ">", ">=", "and", "or"]


def compound(parts):
    return st.one_of(
        st.tuples(parts, st.sampled_from(OPERATORS), parts).map(" ".join),
        st.builds("({})".format, parts),
        st.builds("(not {})".format, parts),
        st.builds("-{}".format, parts),
        st.builds("({} if {} else {})".format, parts, parts, parts),
        st.builds("max({}, abs({}))".format, parts, parts),
        st.builds("({} not in (1, {}))".format, parts, parts),
    )


def outcome(function):
    try:
        return function()
    except ZeroDivisionError:
        return "division by zero"


@settings(max_examples=400)
@given(
    st.recursive(atoms, compound), st.fixed_dictionaries(dict.fromkeys("xyz", st.integers(-3, 4)))
)
def test_an_expression_means_what_python_means(text, scope):
    ours = outcome(lambda: parse(text, "xyz").evaluate(scope))
    assert ours == outcome(lambda: eval(text, {}, scope))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("4 <= x * y <= 16", False),
        ("x != y != x", True),
        ("x < y < 1 / 0 or True", ZeroDivisionError),
        ("y < x < 1 / 0", False),
        ("not x <= y", False),
        ("  x ** 2 << 1 == 8\n and ceil(x / 3) == 1", True),
    ],
)
def test_chains_and_precedence(text, value):
    expression = parse(text, "xy")
    if value is ZeroDivisionError:
        with pytest.raises(value):
            expression.evaluate({"x": 2, "y": 9})
    else:
        assert expression.evaluate({"x": 2, "y": 9}) is value


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "x.__class__",
        "open('f')",
        "[i for i in (1, 2)]",
        "(lambda: 1)()",
        "(y := 2)",
        "f'{x}'",
        "x[0]",
        "max(*x)",
        "x; y",
        "x && y",
        "w > 1",
        "",
        "-" * 500 + "x",
        "x + " * 1000 + "x",
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(AutotuneError, match="restriction"):
        parse(text, "xy")


@pytest.mark.parametrize(
    "text", ["9 ** 9 ** 9", "1 << 10 ** 12", "'a' * 10 ** 12", "[1] * 10 ** 12"]
)
def test_an_expression_cannot_take_all_memory(text):
    with pytest.raises((OverflowError, TypeError)):
        parse(text, "").evaluate({})
