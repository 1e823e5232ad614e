"""Kernel Launcher's wisdom is read as results."""

import json

import pytest

import autotune
from autotune import AutotuneError

HEADER = {"version": "1.0", "objective": "time", "tunable_parameters": ["block", "T"], "key": "add"}


def record(block, ms, device="NVIDIA A100", size=4096):
    place = {"problem_size": [size], "environment": {"device_name": device}}
    return json.dumps({"config": [block, "float"], "time": ms, **place})


def wisdom(folder, *lines, end="\n"):
    (file := folder / "add.wisdom").write_text(end.join([json.dumps(HEADER), *lines]), newline="")
    return file


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_records_are_read_past_comments_and_up_to_a_torn_one(tmp_path, end):
    lines = ["# tuned on Monday", record(128, 0.5), "", "  // again", record(256, 0.25)]
    results = autotune.load(wisdom(tmp_path, *lines, record(64, 0.1)[:30], end=end))
    assert (results.problem, results.label, results.size, results.cut) == (
        "add",
        "A100",
        (4096,),
        True,
    )
    assert [results.config(row)["block"] for row in results.ranking()] == [256, 128]
    assert sorted(results.time_ms) == [0.25, 0.5]


def test_each_device_and_size_is_its_own_partial_sweep(tmp_path, run):
    lines = [record(128, 0.5), record(256, 0.2, "AMD Instinct MI250X"), record(64, 0.1, size=64)]
    file = wisdom(tmp_path, *lines, record(32, 0.7))
    found = {(s.results.label, s.results.size): s for s in autotune.analyze(file).spaces}
    assert {case: space.best["block"] for case, space in found.items()} == {
        ("A100", (4096,)): 128,
        ("MI250X", (4096,)): 256,
        ("A100", (64,)): 64,
    }
    assert all("only the best few" in space.partial for space in found.values())
    assert len(run("top", file, "--json")[0]) == 4
    with pytest.raises(AutotuneError, match="wisdom for 3 devices or sizes"):
        autotune.load(file)


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ([], "with no records"),
        (['{"config": [1]}'], "1 values for 2 parameters"),
        (['{"config": 1}'], "damaged wisdom"),
        ([record(1, 1), "{oops}", record(2, 1)], "line 3"),
    ],
)
def test_damage_is_named(tmp_path, lines, words):
    with pytest.raises(AutotuneError, match=words):
        autotune.load(wisdom(tmp_path, *lines))
