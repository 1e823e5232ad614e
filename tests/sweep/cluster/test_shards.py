"""Shards, and merging them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from autotune import AutotuneError, load, tune
from autotune.problem.space import Space
from autotune.results.merge import merge
from autotune.results.store import locked_store
from autotune.sweep.shard import read_shard
from tests import fakes
from tests.fakes import BEST, TOTAL, launches_of, numbered, true_ms
from tests.sweep.test_interruptions import ROOT

SLOWNESS = [1.0, 1.3, 0.85]


def document(file):
    return json.loads(Path(file).read_text())


@pytest.fixture(scope="module")
def _swept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    with pytest.MonkeyPatch.context() as monkeypatch:
        fakes.install_gpus(monkeypatch, SLOWNESS)
        for number in (1, 2, 3):
            tune(numbered(), shard=f"{number}/3", cache=folder)
    return folder


@pytest.fixture
def shards(_swept, tmp_path):
    return sorted(shutil.copytree(_swept, tmp_path / "shards").glob("*/*.json"))


@pytest.mark.parametrize("count", [1, 2, 7, 50])
@pytest.mark.parametrize("first", [0, 1])
def test_shards_are_even_and_cover_the_space_once_counted_from_0_or_1(count, first):
    points = [(a, b) for a in range(10) for b in "vwxyz"]
    space = Space({"a": range(10), "b": "vwxyz"})
    parts = [list(read_shard(f"{first + i}/{count}").part_of(space)) for i in range(count)]
    assert sorted(point for part in parts for point in part) == points
    assert max(map(len, parts)) - min(map(len, parts)) <= 1


def test_merged_shards_are_a_whole_sweep_on_one_scale(shards, tmp_path):
    assert [len(load(file)) for file in shards] == [TOTAL // 3] * 3
    before = [file.read_bytes() for file in shards]
    merged = merge([tmp_path / "shards"], tmp_path / "merged")
    whole = tune(numbered(), cache=tmp_path / "whole")
    ours, theirs = document(merged.file), document(whole.cache)
    assert merged.file.name == whole.cache.name
    assert ours["cache"].keys() == theirs["cache"].keys()
    assert ours["tune_params"] == theirs["tune_params"]
    assert not {"calibration", "shard"} & theirs["autotune"].keys()
    times = {int(key): entry["time"] for key, entry in ours["cache"].items()}
    assert times == pytest.approx({n: true_ms(n) for n in range(TOTAL)}, rel=1e-4)
    results = load(merged.file)
    assert results.config(results.ranking()[0]) == {"number": BEST}
    assert (merged.missing, ours["autotune"]["finals"]) == (0, [])
    assert [file.read_bytes() for file in shards] == before

    final = tune(numbered(), cache=tmp_path / "merged")
    assert (final.cache, final.measured, final.reused) == (merged.file, 0, TOTAL)
    decided = merged.file.read_bytes()
    assert json.loads(decided)["autotune"]["finals"]
    merge([tmp_path / "shards"], tmp_path / "merged")
    assert merged.file.read_bytes() == decided


def test_the_command_names_a_missing_shard_and_adds_it_later(shards, tmp_path):
    def run(*files):
        command = [sys.executable, "-m", "autotune", "merge", *files, "-o", output, "--json"]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    output = tmp_path / "all.json.gz"
    first = run(shards[0], shards[2])
    answer = json.loads(first.stdout)
    assert (answer["configurations"], answer["missing"], answer["missing_shards"]) == (60, 30, [2])
    assert "shard 2" in first.stderr
    answer = json.loads(run(shards[1]).stdout)
    assert (answer["missing"], len(load(output))) == (0, TOTAL)
    assert answer["sources"][1]["scale"] == pytest.approx(1 / SLOWNESS[1], rel=1e-4)
    refused = run(ROOT / "tests/results/formats/v1.json")
    assert refused.returncode == 2
    assert "differ in" in json.loads(refused.stdout)["error"]
    assert len(load(output)) == TOTAL
    (output := tmp_path / "notes.txt").write_text("mine")
    assert "neither a folder nor" in json.loads(run(*shards).stdout)["error"]
    assert output.read_text() == "mine"


def test_the_journal_of_a_killed_shard_is_merged(shards, tmp_path):
    content = document(shards[1])
    lines = [json.dumps({key: entry}) for key, entry in content["cache"].items()]
    shards[1].write_text(json.dumps({**content, "cache": {}}))
    shards[1].with_suffix(".json.journal").write_text("\n".join(lines)[:-9])
    merged = merge(shards, tmp_path / "all.json")
    assert (merged.configurations, merged.missing, merged.missing_shards) == (TOTAL - 1, 1, ())


@pytest.mark.parametrize(
    ("problem", "options", "words"),
    [
        (numbered(), {"device": "cpu:64"}, "device: .*warp 32.* against .*warp 64"),
        (numbered(), {"size": {"n": 500}}, "size: .*1000.* against .*500"),
        (numbered(flags=["-DX"]), {}, "fingerprint"),
        (numbered(launches=launches_of(32)), {}, "the source or the launches"),
        (numbered(TOTAL + 1), {}, "the space that they are shards of"),
    ],
    ids=["device", "size", "flags", "launches", "space"],
)
def test_a_shard_of_something_else_is_refused(shards, tmp_path, problem, options, words):
    other = tune(problem, shard="2/3", budget=1, cache=tmp_path / "other", **options)
    with pytest.raises(AutotuneError, match=f"differ in {words}"):
        merge([shards[0], other.cache], tmp_path / "all.json")
    assert not (tmp_path / "all.json").exists()


def test_what_cannot_be_checked_or_is_in_use_is_refused_and_kept(shards, tmp_path):
    foreign = tmp_path / "foreign.json"
    foreign.write_text(text := json.dumps({**document(shards[1]), "autotune": None}))
    for sources, output in (([shards[0], foreign], tmp_path / "all.json"), (shards, foreign)):
        with pytest.raises(AutotuneError, match="has no fingerprint"):
            merge(sources, output)
    assert foreign.read_text() == text
    with locked_store(shards[0]), pytest.raises(AutotuneError, match="Another sweep is writing"):
        merge(shards, shards[0])
    (tmp_path / "empty").mkdir()
    with pytest.raises(AutotuneError, match="No files of results"):
        merge([tmp_path / "empty"], tmp_path / "all.json")
