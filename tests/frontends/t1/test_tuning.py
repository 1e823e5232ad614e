"""T1 files from the command to the result."""

import json

import numpy as np
import pytest

import autotune
from tests.cli.test_tune import autotune as command
from tests.frontends.t1.files import SCALE, SOURCE, parameters, planner_of, vector, write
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


def test_vectors_and_structures_arrive_as_the_kernel_declares_them(spec, tmp_path):
    source = """struct Weights { double first; int rest[2]; };
    extern "C" __global__ void scale(float* y, const uchar3* x, float2 a, Weights w) {
      const int i = blockIdx.x * blockDim.x + threadIdx.x;
      if (i < 1000) y[i] = a.x * x[i].x + a.y * x[i].z + w.first * w.rest[1];
    }"""
    pixels = np.random.default_rng(0).integers(0, 256, (1000, 3), np.uint8)
    pixels.tofile(tmp_path / "x.bin")
    np.array([(0.5, (7, 9))], [("first", "d"), ("rest", "i", 2)]).tofile(tmp_path / "w.bin")
    (pixels @ [2, 0, 3] + 4.5).astype("f").tofile(tmp_path / "y.bin")

    def raw(name):
        return {"FillType": "BinaryRaw", "DataSource": f"{name}.bin", "FillValue": None}

    file = write(
        tmp_path,
        source,
        x={"Type": "uchar3", **raw("x")},
        a={"Type": "float2", "FillValue": [2, "1 + 2"]},
        n={"Type": "custom", "TypeSize": 16, **raw("w")},
        parameter={"Values": "[64]"},
        kernel={"ReferenceArguments": [{"TargetName": "y", **raw("y")}]},
    )
    sweep = autotune.tune(file, device=spec, cache=tmp_path)
    assert (sweep.measured, sweep.failures, sweep.results.checked_against) == (1, (), "reference")


def test_unverified_results_are_kept_apart_and_say_so_everywhere(tmp_path, run):
    file = write(
        tmp_path, SOURCE.replace("a * x[i]", "blockDim.x"), parameter={"Values": "[32, 64]"}
    )
    cache = ["--cache", tmp_path / "results"]
    assert "--no-verify times" in run("tune", file, *cache)[0]
    (checked,) = (tmp_path / "results").glob("*.json")
    before = checked.read_bytes()
    sweep, printed = run("tune", file, *cache, "--no-verify", "--json")
    assert (sweep["measured"], sweep["failed"], sweep["checked_against"]) == (2, 0, "nothing")
    assert checked.read_bytes() == before
    assert run("tune", file, *cache, "--json")[0]["failed"] == 1
    unverified = sweep["cache"]
    run("report", unverified, "-o", tmp_path / "report")
    run("export", unverified, "--device", "cpu", "--format", "c", "-o", tmp_path / "c")
    for text in (
        printed,
        *("".join(run(name, unverified)) for name in ("top", "analyze")),
        "".join(run("best", unverified, "--device", "cpu")),
        (tmp_path / "report" / "index.html").read_text(),
        "".join(path.read_text() for path in (tmp_path / "c").glob("*.h")),
    ):
        assert "Unverified" in text


def test_a_header_given_as_a_flag_is_part_of_the_source(tmp_path):
    (header := tmp_path / "factor.h").write_text("#define FACTOR 2")
    file = write(tmp_path, kernel={"CompilerOptions": ["-include factor.h -O3"]})
    before = planner_of(file).plan({"block_size_x": 32})
    header.write_text("#define FACTOR 3")
    assert before.unit.flags == ("-O3",)
    assert planner_of(file).plan({"block_size_x": 32}).digest != before.digest
