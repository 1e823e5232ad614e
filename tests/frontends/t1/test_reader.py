import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune import AutotuneError, load_problem
from autotune.frontends.t1.search import search_options
from autotune.problem.arrays import make_workload
from tests.frontends.t1.files import SCALE, SOURCE, conditions, parameters, planner_of, write


def notes(planner):
    return " ".join(planner.problem.notes(planner.case))


def content(file, name):
    return next(b.initial for b in make_workload(planner_of(file)).buffers if b.name == name)


def reference(**more):
    return {"ReferenceArguments": [{"Name": "r", "TargetName": "y", "FillValue": 1, **more}]}


@pytest.mark.parametrize(
    ("kernel", "grid"),
    [
        ({}, (16, 1, 1)),
        ({"GlobalSizeType": "OpenCL", "GlobalSize": {"X": "1000", "Y": 3}}, (16, 3, 1)),
        ({"GlobalSize": {"X": "1024 / block_size_x", "Z": "2"}}, (16, 1, 2)),
        ({"ProblemSize": 130, "GlobalSize": None}, (3, 1, 1)),
        ({"ProblemSize": ["2 * block_size_x", 5], "GridDivY": "2"}, (2, 3, 1)),
    ],
)
def test_each_way_to_give_the_grid(tmp_path, kernel, grid):
    file = write(tmp_path, kernel={**kernel, "SharedMemory": "4 * block_size_x"})
    (step,) = planner_of(file).steps({"block_size_x": 64})
    assert (step.grid, step.block, step.shared_bytes) == (grid, (64, 1, 1), 256)


@pytest.mark.parametrize(
    ("kind", "text", "values"),
    [
        ("uint", "range(1, 4)", (1, 2, 3)),
        ("int", "[16, 32] + list(range(32, 65, 32))", (16, 32, 64)),
        ("int", "[64 / 2]", (32,)),
        ("int", "7", (7,)),
        ("int", [1, 2], (1, 2)),
        ("float", "(0.5, 1)", (0.5, 1)),
        ("bool", "[true, False]", (True, False)),
        ("string", "['float', \"double\"]", ("float", "double")),
    ],
)
def test_values(tmp_path, kind, text, values):
    space = parameters(block_size_x="[32]")
    space["TuningParameters"].append({"Name": "p", "Type": kind, "Values": text})
    assert repr(planner_of(write(tmp_path, space=space)).space.parameters["p"]) == repr(values)


def test_conditions_may_use_constants_and_lists(tmp_path):
    rules = conditions(
        "block_size_x <= ProblemSize[0] // LIMIT", "block_size_x in range(0, 99, 32)"
    )
    file = write(tmp_path, space=rules, kernel={"ProblemSize": [256]}, BenchmarkConfig={"LIMIT": 4})
    space = planner_of(file).space
    assert list(space) == [(32,), (64,)]


@pytest.mark.parametrize(
    ("default", "chosen", "words"),
    [(64, 64, ""), ([64], 64, ""), (48, 32, "not among its Values"), (128, 32, "breaks the")],
)
def test_defaults(tmp_path, default, chosen, words):
    file = write(tmp_path, parameter={"Default": default}, space=conditions("block_size_x < 100"))
    planner = planner_of(file)
    assert planner.space.default == {"block_size_x": chosen}
    assert words in notes(planner) if words else not notes(planner)


def test_fills(tmp_path):
    def x(**changes):
        return content(write(tmp_path, x=changes), "x")

    assert x(FillType="Generator", DataSource="i * i % 7", Type="uint8").tolist() == [
        i * i % 7 for i in range(1000)
    ]
    assert x(FillType="Constant", FillValue=2**63 + 1, Type="uint64")[-1] == 2**63 + 1
    assert (x(Type="float16").dtype, x(Type="float16").size) == (np.float32, 16_000)
    assert (x(Type="half2").dtype, x(Type="double").dtype) == (np.float16, np.float64)
    assert set(x(Type="int32", FillValue=5)) == {0, 1, 2, 3, 4}
    assert set(x(Type="bool")) == {False, True}
    assert 0 <= x(FillValue=20).min() < 1 < 19 < x(FillValue=20).max() <= 20
    assert np.array_equal(x(), x())
    assert not np.array_equal(x(RandomSeed=1), x(RandomSeed=2))
    np.arange(6, dtype=np.float32).tofile(tmp_path / "x.bin")
    assert x(FillType="BinaryRaw", DataSource="x.bin", Size=None).tolist() == [0, 1, 2, 3, 4, 5]


def test_what_kernel_tuner_does_to_source(tmp_path):
    (tmp_path / "headers").mkdir()
    (tmp_path / "headers/a.h").write_text("int a = grid_size_x + kernel_tuner + block_size_y;")
    source = f"#include <a.h>\n  #pragma unroll loop_unroll_factor_i // why\n{SOURCE}"
    options = ["-I", "headers", "-D A=1 -O3"]
    planner = planner_of(
        write(
            tmp_path,
            source,
            space=parameters(block_size_x="[64]", loop_unroll_factor_i="[0, 4]"),
            kernel={"ProblemSize": [1000], "CompilerOptions": options, "KernelTypeNames": ["int"]},
        )
    )
    never, four = (
        planner.plan({"block_size_x": 64, "loop_unroll_factor_i": n}).unit for n in (0, 4)
    )
    assert "#pragma" not in never.text
    for line in ("pragma unroll 4 //", "define grid_size_x 16\n", "define kernel_tuner 1\n"):
        assert line in four.text
    assert "grid_size_y" not in four.text
    assert (four.flags, four.kernels, len(four.headers)) == (("-DA=1", "-O3"), ("scale<int>",), 1)


def test_what_changes_no_measurement_is_named(tmp_path):
    kernel = {"Misc": {"jitify": True}, "Stream": None, "ProblemSize": [64], "Description": "x"}
    words = notes(planner_of(write(tmp_path, kernel=kernel, General={"OutputFile": "out"})))
    for name in ("OutputFile", "KernelSpecification.Misc", "Kernel Tuner would launch [2, 1, 1]"):
        assert name in words
    assert "Description" not in words


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"kernel": {"Language": "OpenCL"}}, "Language OpenCL"),
        ({"kernel": {"SimulationInput": "a.json"}}, "SimulationInput"),
        ({"kernel": {"Profiling": True}}, "Profiling"),
        ({"kernel": {"Stream": 3}}, "Stream"),
        ({"kernel": {"KernelName": None}}, "missing required field `KernelName`"),
        ({"kernel": {"KernelName": "a(); b"}}, "not the name of a kernel"),
        ({"kernel": {"KernelFile": "gone.cu"}}, "Cannot read .*gone.cu"),
        ({"kernel": {"GlobalSize": None}}, "does not give the grid"),
        (
            {"kernel": {"GlobalSize": {"X": "99 / block_size_x"}}},
            "whole number, at block_size_x=32",
        ),
        ({"kernel": {"GlobalSize": {"X": "99 // block_size_x"}}}, "gives 0.*block_size_x=128"),
        ({"kernel": {"LocalSize": {"X": "blocksize_x"}}}, "Did you mean 'block_size_x'"),
        ({"kernel": {"GridDivx": ["2"]}}, "Did you mean 'GridDivX'"),
        ({"kernel": reference(TargetName="z")}, "Unknown TargetName 'z'"),
        ({"kernel": reference(TargetName="x")}, "does not write"),
        ({"kernel": reference(FillType="Random")}, "no RandomSeed"),
        ({"kernel": reference(ValidationMethod="AbsoluteDifference")}, "AbsoluteDifference"),
        ({"General": {"FormatVersion": 2}}, "FormatVersion"),
        ({"Budget": [{"Type": "ConfigurationFraction", "BudgetValue": 10}]}, "1 at most"),
        ({"Budgets": []}, "Did you mean 'Budget'"),
        ({"space": conditions("open('x')")}, "not allowed"),
        ({"parameter": {"Name": "block size"}}, "not a C identifier"),
        ({"a": {"FillValue": float("nan")}}, "FillValue"),
        ({"parameter": {"Values": "[]"}}, "no Values"),
        ({"parameter": {"Values": "[1.5]"}}, "Type int, but the value 1.5"),
        ({"parameter": {"Values": "[-1]", "Type": "uint"}}, "Type uint"),
        ({"x": {"Name": "y"}}, "'y' twice"),
        ({"x": {"Type": "custom"}}, "custom"),
        ({"x": {"TypeSize": 8}}, "TypeSize"),
        ({"x": {"MemoryType": "Local"}}, "Local"),
        ({"x": {"MemType": "Texture"}}, "MemType.*Texture"),
        ({"x": {"MemType": "Constant", "Name": "x); abort("}}, "variable's Name"),
        ({"x": {"FillType": "Script", "DataSource": "fill.py"}}, "Script.*never run"),
        ({"x": {"FillType": "BinaryHDF"}}, "BinaryHDF"),
        ({"x": {"FillType": "BinaryRaw", "DataSource": "scale.cu"}}, "takes 4,000"),
        ({"x": {"FillType": "Generator", "DataSource": "i", "Size": 10**9}}, "at most"),
        ({"x": {"FillType": "Generator", "DataSource": "i", "Type": "uint8"}}, "cannot hold 256"),
        ({"x": {"Size": "2 * block_size_x"}}, r"max\(\)"),
        ({"y": {"AccessType": "ReadOnly"}}, "None of the Arguments is written"),
        ({"n": {"FillValue": 2**31}}, "int32 cannot hold"),
        ({"n": {"FillValue": 1.5}}, "int32 cannot hold"),
        ({"a": {"Type": "float2", "FillValue": [1, 2, 3]}}, "lists 3 values"),
    ],
)
def test_refusals_name_the_cause(tmp_path, changes, words):
    with pytest.raises(AutotuneError, match=words):
        use(write(tmp_path, **changes))


def use(file):
    planner = planner_of(file)
    planner.plan(planner.space.config(next(iter(planner.space))))
    make_workload(planner)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "line 1"),
        ('{"cache": {}}', "not a T1 file"),
        ("[1]", "not a T1 file"),
        ('{"General": 1, "General": 2}', "twice"),
        pytest.param("[" * 100_000, "nests too deeply", id="deep"),
        pytest.param(" " * 2**23, "larger than 4 MiB", id="large"),
    ],
)
def test_other_files(tmp_path, text, words):
    (file := tmp_path / "other.json").write_text(text)
    with pytest.raises(AutotuneError, match=words):
        load_problem(file)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_from_windows(tmp_path, encoding):
    file = write(tmp_path, General={"BenchmarkName": "Größe"}, kernel={"KernelFile": ".\\scale.cu"})
    text = json.dumps(json.loads(file.read_text()), indent=1, ensure_ascii=False)
    file.write_text(text, encoding, newline="\r\n")
    assert planner_of(file).problem.description == "Größe"


KEYS = {
    "parameter": ["Name", "Type", "Values", "Default"],
    "kernel": [*SCALE["KernelSpecification"], "ProblemSize", "GridDivX", "CompilerOptions"],
    "x": ["Name", "Type", "Size", "FillValue", "FillType", "RandomSeed", "DataSource", "MemType"],
    "n": ["Type", "FillValue", "MemoryType"],
}
ODD = [
    None,
    True,
    -1,
    0,
    0.5,
    1e400,
    10**30,
    "",
    "\0",
    "x",
    "1/0",
    "[1]",
    "int8",
    [],
    [0],
    ["-I"],
    {},
]


@settings(max_examples=300)
@given(
    st.sampled_from([(place, key) for place, keys in KEYS.items() for key in keys]),
    st.sampled_from(ODD),
)
def test_an_odd_value_is_used_or_refused(tmp_path_factory, where, value):
    try:
        use(write(tmp_path_factory.getbasetemp(), **{where[0]: {where[1]: value}}))
    except AutotuneError as error:
        assert " raised " not in error.cause  # noqa: PT017


def test_search_and_budget_are_defaults_for_the_options(tmp_path):
    def options(*given, spec="auto", **changes):
        problem = load_problem(write(tmp_path, **changes))
        return search_options(problem, spec, *(*given, None, None, None)[:3])

    def budgets(**values):
        return [{"Type": kind, "BudgetValue": value} for kind, value in values.items()]

    assert options() == (None, None, None)
    limits = budgets(ConfigurationCount=3, ConfigurationFraction=0.5, TuningDuration=9)
    assert options(Search={"Name": "Random"}, Budget=limits) == ("random_sample", 2, 9)
    assert options("pso", 1, Search={"Name": "MCMC"}, Budget=limits) == ("pso", 1, None)
    search = {"Name": "pso", "Attributes": [{"Name": "max_fevals", "Value": "7"}]}
    assert options(Search=search) == ("pso", 7, None)
    search["Attributes"].append({"Name": "popsize", "Value": 5})
    with pytest.warns(UserWarning, match="ProfileBased, is KTT's alone"):
        assert options(Search={**search, "Name": "ProfileBased"}) == ("guided", 7, None)
    device = {"Device": {"Name": "A100"}}
    assert options(spec="cuda:1", kernel=device) == (None, None, None)
    for words, changes in {
        "popsize": {"Search": search},
        "A100": {"kernel": device},
    }.items():
        with pytest.raises(AutotuneError, match=words):
            options(**changes)
