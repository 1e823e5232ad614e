"""From a problem to what is compiled and uploaded, and the mistakes met on the way."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune import AutotuneError, InPlace, Input, Launch, Output, load_problem
from autotune.problem.arrays import make_workload
from autotune.problem.planner import Planner
from autotune.problem.source import read_source
from tests.toys import DOUBLE, toy


def planner_of(**changes):
    problem = toy(**changes)
    return Planner(problem, problem.case())


def test_only_parameters_that_the_source_uses_become_macros():
    planner = planner_of(source=DOUBLE + "// block\nint v = used;")
    unit = planner.plan({"block": 32, "used": True}).unit
    assert unit.text.startswith("#define used 1\n#line 1")
    assert unit == planner.plan({"block": 64, "used": True}).unit
    assert unit != planner.plan({"block": 64, "used": False}).unit


def test_a_parameter_reached_through_another_macro_is_defined_too():
    planner = planner_of(defines=lambda case, config: {"DOUBLED": "2 * block"})
    assert "#define block 32" in planner.plan({"block": 32}).unit.text
    assert (
        "#define block 32"
        in planner_of(source=DOUBLE + "#define A(x) blo##x").plan({"block": 32}).unit.text
    )


@pytest.mark.parametrize("value", ["1\n#include <evil>", "1 /*", "1 \\", "1 // 2"])
def test_a_value_cannot_reach_beyond_its_define(value):
    with pytest.raises(AutotuneError, match="beyond its #define"):
        planner_of(source=DOUBLE + "int v = text;").plan({"text": value})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_kernel_reads_the_same_however_it_was_saved(encoding, line_end, tmp_path):
    text, file = '// 5 µs\n#include "portable.cuh"\n' + DOUBLE, tmp_path / "k.cu"
    file.write_text(text, "utf-8")
    clean = read_source(file)
    file.write_text(text, encoding, newline=line_end)
    assert read_source(file) == clean


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r"), max_size=80))
def test_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, comment):
    text, file = f"// {comment}\n#define N 1\n", tmp_path_factory.getbasetemp() / "any.cu"
    file.write_bytes(text.encode())
    assert read_source(file).text == f'#line 1 "any.cu"\n{text}\n'


def test_headers_of_one_name_and_circular_includes_stay_apart(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "h.h").write_text(f'#include "../a/h.h"\nint {folder};')
    (tmp_path / "k.cu").write_text('#include "a/h.h"\n# include <h.h>\n#include <vector>')
    source = read_source(tmp_path / "k.cu", [tmp_path / "b"])
    assert [(name, text.split()[-1]) for name, text in source.headers] == [
        ("0-h.h", "a;"),
        ("1-h.h", "b;"),
    ]
    assert "#include <vector>" in source.text


def arguments(**changes):
    return lambda case: {"x": Input(1000), "y": Output(1000), "n": np.int32(1000), **changes}


def answering(y):
    return lambda case, inputs: {"y": y}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"source": "missing.cu"}, "Cannot read missing.cu"),
        ({"source": lambda case, config: None}, "not the kernel's text"),
        ({"flags": ["-I/usr/include"]}, "include_dirs"),
        ({"include_dirs": ["missing"]}, "does not exist"),
        ({"arguments": arguments(n=1000)}, "np.int32"),
        ({"arguments": arguments(y=Input(1000))}, "nothing could be verified"),
        ({"arguments": arguments(y=Output(2.5))}, "shape of 'y'"),
        ({"arguments": lambda case: {"y": Output(1000, atol=np.inf)}}, "finite"),
        ({"arguments": lambda case: {"y": Output(1000, rtol="1e-3")}}, "finite number"),
        ({"launches": lambda case, config: Launch("k", 1, 1, arguments=3)}, "must be a list"),
        ({"files": ["grid"]}, "must be a dict"),
        (
            {
                "arguments": lambda case: {"y": InPlace(1000)},
                "reference": lambda case, inputs: {"y": inputs["y"] + 1e-6},
            },
            "does nothing would pass",
        ),
        ({"arguments": arguments(x=Input(1000, np.int32))}, "gives no 'x'"),
        (
            {"arguments": lambda case: case.size["m"]},
            r"arguments\(\) raised KeyError.*test_plan.py",
        ),
        ({"launches": lambda case, config: Launch("twice", 1000 / 64, 64)}, "grid of twice"),
        ({"launches": lambda case, config: Launch("a(); b", 1, 1)}, "not the name of a kernel"),
        ({"launches": lambda case, config: Launch("k", 1, 1, arguments=["z"])}, "'z'"),
        ({"launches": lambda case, config: []}, "must return a Launch"),
        ({"inputs": lambda case, rng: {"x": np.ones(5)}}, r"shape \(5,\)"),
        ({"inputs": lambda case, rng: {"q": np.ones(5)}}, "'q'"),
        ({"reference": lambda case, inputs: {}}, "gives no 'y'"),
        ({"reference": answering(np.full(1000, np.nan))}, "holds NaN"),
        ({"reference": answering(np.ma.masked_all(1000))}, "nothing could be verified"),
        ({"reference": answering(np.ones(1000, complex))}, "complex128"),
        ({"reference": lambda case, inputs: inputs["x"].__imul__(2)}, "read-only"),
    ],
)
def test_mistakes_name_their_cause(changes, message):
    def prepare():
        planner = planner_of(**changes)
        return planner.plan({"block": 64}), make_workload(planner).buffers

    with pytest.raises(AutotuneError, match=message):
        prepare()


def test_masked_values_of_an_in_place_argument_keep_their_start():
    planner = planner_of(
        arguments=lambda case: {"y": InPlace(2)},
        reference=answering(np.ma.masked_array([5.0, 6.0], [False, True])),
    )
    (buffer,) = make_workload(planner).buffers
    assert buffer.expected.tolist() == [5, buffer.initial[1]]


def test_a_problem_file_finds_its_neighbours(tmp_path):
    (tmp_path / "k.cu").write_text(DOUBLE)
    (tmp_path / "neighbour_of_mine.py").write_text("NAME = 'mine'")
    text = "from tests.toys import toy\r\nfrom neighbour_of_mine import NAME\r\n"
    text += "p = toy(name=NAME, source='k.cu')"
    (tmp_path / "p.py").write_bytes(text.encode("utf-8-sig"))
    problem = load_problem(tmp_path / "p.py")
    assert problem.name == "mine"
    assert DOUBLE in Planner(problem, problem.case()).fixed_source.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("p.py", "x = 1", "defines no problems"),
        ("p.py", "\n1 / 0", r"ZeroDivisionError.*p.py, line 2"),
        ("p.py", "def (", "SyntaxError"),
        ("p.py", "raise SystemExit(0)", "SystemExit"),
        ("p.txt", "print('never run')", "not a problem file"),
        ("p.json", "print('never run')", "not valid JSON"),
    ],
)
def test_a_bad_problem_file_is_explained(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(AutotuneError, match=message):
        load_problem(tmp_path / name)
