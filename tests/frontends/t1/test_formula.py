import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune import AutotuneError
from autotune.frontends.formula import Formula

small = st.integers(-3, 9)
terms = st.recursive(
    st.sampled_from(["i", "1", "2", "7", "2**i", "pow(i, 2)", "round(i / 3)", "math.ceil(i / 2)"]),
    lambda parts: st.builds("({} {} {})".format, parts, st.sampled_from("+-*%<"), parts),
    max_leaves=4,
)
lists = st.recursive(
    st.one_of(
        st.lists(small, max_size=4).map(str),
        st.builds("list(range({}, {}, {}))".format, small, small, st.sampled_from([1, 2, -1])),
        st.just("sizes"),
    ),
    lambda parts: st.one_of(
        st.builds("({} + {})".format, parts, parts),
        st.builds("[{} for i in {}]".format, terms, parts),
        st.builds("list({} for i in {} if {})".format, terms, parts, terms),
        st.builds("[i * j for i in {} for j in range(i % 3) if j not in {}]".format, parts, parts),
        st.builds("[i + len([i for i in {}]) + i for i in {}]".format, parts, parts),
        st.builds("sorted({})[{}:]".format, parts, small),
        st.builds("[max({}), sum({}), sizes[{}]]".format, parts, parts, small),
    ),
    max_leaves=4,
)


@settings(max_examples=200)
@given(lists)
def test_a_formula_means_what_python_means(text):
    formula = Formula(text, "Values", {"sizes": [4, 2]})
    try:
        wanted = eval(text, {"sizes": [4, 2], "math": math})
    except (ArithmeticError, ValueError, IndexError):
        with pytest.raises(AutotuneError, match="fails"):
            formula.value({})
    else:
        assert formula.value({}) == wanted


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("__import__('os').getcwd()", "not allowed"),
        ("[c for c in ().__class__.__bases__]", "not allowed"),
        ("open('x')", "not allowed"),
        ("math.factorial(9)", "not allowed"),
        ("[(x := 1)]", "not allowed"),
        ("(lambda: 1)()", "not allowed"),
        ("[i for i in range(3)] + [i]", "Unknown name 'i'"),
        ("[a for a, b in range(3)]", "one name"),
        ("[1, 2", "not an expression"),
        ("range(10**12)", "steps"),
        ("range(10**30)", "too large"),
        ("[0 for a in range(999) for b in range(999) for c in range(999) if c < 0]", "steps"),
        ("[1] * 10**12", "needs numbers"),
        ("'a' * 10**12", "needs numbers"),
        ("['%9999999999d' % 1]", "needs numbers"),
        ("[9**9**9]", "too large"),
        ("[pow(9, 9**9)]", "too large"),
        ("[round(1, -10**9)]", "too many digits"),
        ("[x * x for x in " * 40 + "[3]" + "]" * 40, "too large"),
        ("[[1], [2]]", "not list"),
        pytest.param("1" + "+1" * 40_000, "not an expression|nested", id="deep"),
        pytest.param("[" + "1," * 60_000 + "]", "longer than", id="long"),
    ],
)
def test_code_and_endless_work_are_refused(text, words):
    with pytest.raises(AutotuneError, match=words) as caught:
        Formula(text, "Values", {}).value({})
    assert len(str(caught.value)) < 500
