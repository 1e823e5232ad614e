"""What the release stored is resumed: nothing is measured again, and no stored time changes."""

import json

import pytest

import autotune
from tests.release.comparing import differences, printed
from tests.release.scenarios import CHECKED_AGAIN, STORED, SWEEPS, file_in

CLOCKED = {"startup_s", "search_s", "final_s", "scale"}


def entries(folder):
    return json.loads(file_in(folder).read_text())["cache"]


def times(folder):
    """Each configuration's stored time, with those that only the journal holds."""
    results = autotune.load(file_in(folder))
    return {str(results.config(row)): str(time) for row, time in enumerate(results.time_ms)}


@pytest.mark.parametrize("name", [name for name in SWEEPS if name not in CHECKED_AGAIN])
def test_a_sweep_resumes_and_prints_what_the_release_printed(upgraded, name):
    now = upgraded.tune(name)
    assert (now["measured"], now["reused"]) == (0, len(entries(STORED / name)))
    assert file_in(upgraded.path / name).read_text() == file_in(STORED / name).read_text()
    assert not list(differences(printed(f"tune-{name}"), now, CLOCKED))


@pytest.mark.parametrize("name", CHECKED_AGAIN)
def test_a_sweep_with_no_reference_keeps_its_times_and_tries_only_its_failures(upgraded, name):
    def timed(folder):
        found = entries(folder).items()
        return {key: (entry["time"], entry["times"]) for key, entry in found if "time" in entry}

    then, now = printed(f"tune-{name}"), upgraded.tune(name)
    assert timed(upgraded.path / name) == timed(STORED / name)
    assert now["measured"] <= then["failed"]
    assert now["measured"] + now["reused"] == then["reused"]
    final = {"best", "default", "gain", "gb_per_s", "copy_gb_per_s", "share_of_copy_rate"}
    assert not list(differences(then, now, CLOCKED | final | {"measured", "reused", "compiled"}))


def test_a_killed_sweep_resumes_from_its_journal(upgraded):
    folder = upgraded.path / "interrupted"
    before = times(folder)
    assert len(before) == 4 > len(entries(folder))
    now = upgraded.tune("interrupted", "scale.py")
    assert (now["measured"], now["reused"]) == (7, 4)
    assert times(folder).items() > before.items()
    assert entries(folder).keys() == entries(STORED / "whole").keys()


def test_merged_shards_resume_as_a_whole_sweep(upgraded):
    assert upgraded.autotune("merge {shard-1} {shard-2} -o merged")["exit_code"] == 0
    merged = times(upgraded.path / "merged")
    assert merged.keys() == times(STORED / "shard-1").keys() | times(STORED / "shard-2").keys()
    now = upgraded.tune("merged", "scale.py")
    assert (now["measured"], now["reused"]) == (0, 11)
    assert times(upgraded.path / "merged") == merged


def test_a_script_resumes_its_cache(upgraded):
    stored = entries(STORED / "script")
    answer = upgraded.python("script.py")
    assert answer.returncode == 0, answer.stderr
    returned = sorted(result["times"] for result in json.loads(answer.stdout))
    assert returned == sorted(entry["times"] for entry in stored.values())
    assert entries(upgraded.path / "script") == stored
