"""T1 files from the command to the result."""

import json

import pytest

import autotune
from tests.cli.test_tune import autotune as command
from tests.frontends.t1.files import SCALE, SOURCE, parameters, vector, write
from tests.toys import kinds


def test_the_example_tunes_and_every_output_says_how_it_was_checked(spec, tmp_path):
    request = ["tune", "examples/blur.json", "--device", spec, "--budget", 2, "--cache", tmp_path]
    answer = command(*request, "--json")
    sweep = json.loads(answer.stdout)
    assert (sweep["measured"], sweep["failed"], sweep["space_size"]) == (2, 0, 16)
    assert sweep["checked_against"] == "default"
    assert "no reference" in answer.stderr
    top = command("top", tmp_path, "--json")
    assert json.loads(top.stdout)[0]["checked_against"] == "default"
    assert "no reference" in top.stderr


def test_a_reference_constant_memory_and_an_array_that_is_not_checked(spec, tmp_path):
    source = "__constant__ float offset[2];" + SOURCE.replace("int n)", "int n, int* calls)")
    source = source.replace("a * x[i];", "a * x[i] + offset[blockDim.x == 64], ++calls[i];")
    arguments = [
        *SCALE["KernelSpecification"]["Arguments"],
        vector("calls", "ReadWrite", Type="int32", FillValue=0),
        vector("offset", "ReadOnly", MemoryType="Symbol", Size=2, FillType="Generator"),
    ]
    arguments[1] = vector("x", "ReadOnly", FillType="Generator", DataSource="i")
    arguments[-1]["DataSource"] = "3 + i / 100"
    reference = {"TargetName": "y", "FillType": "Generator", "DataSource": "2.5 * i + 3"}
    reference |= {"ValidationMethod": "SideBySideComparison", "ValidationThreshold": 0.001}
    file = write(
        tmp_path, source, kernel={"Arguments": arguments, "ReferenceArguments": [reference]}
    )
    with pytest.warns(UserWarning, match="nothing for 'calls'"):
        sweep = autotune.tune(file, device=spec, cache=tmp_path / "results")
    assert kinds(sweep) == {32: None, 64: "wrong_answer", 128: None}
    assert sweep.results.checked_against == "reference"


def test_the_files_budget_holds(tmp_path):
    budget = [{"Type": "ConfigurationCount", "BudgetValue": 3}]
    space = parameters(block_size_x="range(32, 257, 32)")
    file = write(tmp_path, space=space, Budget=budget, Search={"Name": "Random"})
    assert autotune.tune(file, cache=tmp_path / "results").measured == 3
