"""Files are still written as the release wrote them, and its files of each format open."""

import json
import re

import pytest

import autotune
from tests.release.comparing import differences
from tests.release.scenarios import CHECKED_AGAIN, COMMANDS, STORED, file_in

MEASURED = re.compile(
    r'"(\w*time|times|timestamp|\w+_ms|\w+_per_s|key)": (-?\d[\d.e+-]*|\[[^\]]*\]|"[^"]*")'
)
FINALS = re.compile(r'("finals": \[\{[^}]*\})(, \{[^}]*\})*')


def layout(file, checks=True):
    """The file's lines without what was measured. Entries come as their binaries do: sort them."""
    text = FINALS.sub(r"\1", MEASURED.sub(r'"\1": _', file.read_text()))
    text = text.replace('"dropped": true, ', "")  # A slow one's timing may be cut short.
    if not checks:
        text = re.sub(r'"check": "\w{8}"', '"check": _', text)
    head, body = text.split('"cache": {\n')
    *lines, last, end = body.split("\n")
    entries = [*lines, last.removesuffix("}") + ","]
    return [*head.split("\n"), *sorted(entries), end]


@pytest.mark.parametrize("name", ["whole", "random_sample", "t1-unrolled", "unchecked", "shard-2"])
def test_a_sweep_is_stored_as_the_release_stored_it(empty, name):
    empty.tune(name)
    then, now = file_in(STORED / name), file_in(empty.path / name)
    checks = name not in CHECKED_AGAIN
    assert layout(now, checks) == layout(then, checks)
    assert now.name == then.name


def test_a_script_stores_the_entries_that_the_release_stored(empty):
    (empty.path / "script").mkdir()
    answer = empty.python("script.py")
    assert answer.returncode == 0, answer.stderr
    lines = layout(file_in(empty.path / "script"))
    without_final = [line for line in lines if not line.startswith('"autotune_')]
    assert without_final == layout(file_in(STORED / "script"))


def test_results_open_whole():
    file = file_in(STORED / "whole")
    results = autotune.load(file)
    stored = json.loads(file.read_text())["cache"]
    opened = {",".join(map(str, results.config(row).values())): row for row in range(len(stored))}
    assert opened.keys() == stored.keys()
    for key, entry in stored.items():
        time = entry.get("time", float("nan"))
        assert results.time_ms[opened[key]] == pytest.approx(time, nan_ok=True)


def test_winners_open():
    for winner in json.loads((STORED / "winners.json").read_text())["winners"]:
        case = {key: winner[key] for key in ("problem", "device", "size", "precision")}
        assert autotune.best(STORED / "winners.json", **case).config == winner["config"]


def test_an_export_of_the_release_is_replaced_by_an_equal_one(upgraded):
    """Without --force, `export` replaces only a file that it opens and knows as its own."""
    file = upgraded.path / "exported" / "tuned.json"
    then = json.loads(file.read_text())
    file.write_text(file.read_text() + "\n\n")
    answer = upgraded.autotune(COMMANDS["export"].replace("-o export", "-o exported"))
    assert answer["exit_code"] == 0, answer
    assert not file.read_text().endswith("\n\n")
    assert then["format"] == 1
    now = json.loads(file.read_text())
    assert not list(differences(then, now, {"explanation", "notes", "most"}))
    for old, new in zip(*(each["problems"][0]["entries"] for each in (then, now)), strict=True):
        assert new["reach"]["most"]["n"] >= old["reach"]["most"]["n"]
