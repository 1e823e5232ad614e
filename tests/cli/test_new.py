import json
from pathlib import Path

import pytest

import autotune
from autotune.cli.new import new
from autotune.problem.planner import Planner
from tests.cli.test_tune import autotune as command
from tests.toolchains import compiler_or_skip


def test_what_it_writes_tunes(spec, tmp_path):
    written = json.loads(command("new", tmp_path / "a folder/my-filter", "--json").stdout)
    assert sorted(tmp_path.rglob("*.*")) == [Path(written["source"]), Path(written["problem"])]
    sweep = autotune.tune(written["problem"], device=spec, size={"n": 1001}, cache=tmp_path)
    assert (sweep.measured, sweep.failed, sweep.results.checked_against) == (11, 0, "reference")


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_it_compiles_for_both_vendors_under_the_name_of_a_keyword(target, tmp_path):
    new(str(tmp_path / "float.py"))
    problem = autotune.load_problem(tmp_path / "float.py")
    unit = Planner(problem, problem.case()).plan(problem.default).unit
    assert compiler_or_skip(target).compile(unit).image


@pytest.mark.parametrize("taken", ["mine.cu", "mine.py"])
def test_nothing_is_overwritten_or_half_written(taken, tmp_path):
    (tmp_path / taken).write_text("my work")
    with pytest.raises(autotune.AutotuneError, match="exists already"):
        new(str(tmp_path / "mine"))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["my work"]
    with pytest.raises(autotune.AutotuneError, match="Cannot write"):
        new(str(tmp_path / taken / "inside"))


@pytest.mark.parametrize(
    "name", ["", "2d", "a b", 'a"b', "a\n", "größe", "a" * 65, "tridiagonal", "copy", "numpy"]
)
def test_names_that_would_not_work_are_refused(name, tmp_path):
    with pytest.raises(autotune.AutotuneError):
        new(f"{tmp_path}/{name}")
    assert not list(tmp_path.iterdir())
