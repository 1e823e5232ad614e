"""A journal is read with the file that it continues, and with no other."""

import json
import shutil
from pathlib import Path

import pytest

from autotune import load
from autotune.results.journal import journal_path
from autotune.results.merge import merge
from autotune.results.records import EntryMetadata
from autotune.results.store import Measurement, locked_store
from tests.results.files import GRID, document, write, write_sweep

FORMATS = Path(__file__).parent / "formats"
OTHERS = {
    "Kernel Tuner's": lambda file: write(file, document(times=[9.0, *[None] * 5])),
    "another GPU's": lambda file: write_sweep(file, [9.0, *[None] * 5], name="NVIDIA Other"),
    "the same sweep, run again": lambda file: write_sweep(file, [9.0, *[None] * 5]),
}


@pytest.fixture
def killed(tmp_path):
    """A file with one entry of 4 ms, whose journal has one of 2 ms."""
    file = write_sweep(tmp_path / "a.json", [4.0, *[None] * 5])
    with locked_store(file) as store:
        store.add(Measurement({"block": 64, "unroll": 1}, EntryMetadata("p"), 2.0, (2.0,)))
    return file


def released(name, folder):
    for file in FORMATS.glob(f"v1-killed-{name}.json*"):
        shutil.copy(file, folder)
    return folder / f"v1-killed-{name}.json"


@pytest.mark.parametrize("other", OTHERS)
def test_a_file_that_took_the_name_is_read_alone(killed, tmp_path, other):
    journal = journal_path(killed).read_bytes()
    OTHERS[other](tmp_path / "other.json").replace(killed)
    results = load(killed)
    assert results.time_ms.tolist() == [9]
    assert "left by another file" in results.notes[-1]
    assert journal_path(killed).read_bytes() == journal


def test_it_survives_a_move_a_new_layout_and_entries_from_kernel_tuner(killed, tmp_path):
    content = json.loads(killed.read_text())
    content["cache"]["128,1"] = {"block": 128, "unroll": 1, "time": 3.0}
    moved = write(tmp_path / "elsewhere/b.json", content)
    journal_path(killed).rename(journal_path(moved))
    assert load(moved).time_ms.tolist() == [4, 3, 2]


@pytest.mark.parametrize("merging", [False, True])
def test_a_writer_keeps_a_foreign_journal_under_another_name(killed, tmp_path, merging):
    journal, first = journal_path(killed).read_bytes(), killed.rename(tmp_path / "first.json")
    shard = write_sweep(tmp_path / "shard.json", [9.0, *[None] * 5])
    writer = (lambda file: merge([shard], file)) if merging else OTHERS["another GPU's"]
    with pytest.warns(UserWarning, match=r"kept as a\.json\.journal\.1"):
        writer(killed)
    assert (load(killed).time_ms.tolist(), load(killed).notes) == ([9], ())
    assert (tmp_path / "a.json.journal.1").rename(journal_path(first)).read_bytes() == journal
    assert load(first).time_ms.tolist() == [4, 2]


def test_a_kill_between_saving_and_removing_the_journal_goes_unremarked(killed):
    journal = journal_path(killed).read_bytes()
    with locked_store(killed) as store:
        store.amend(copy_gb_per_s=100.0)
        store.save()
    journal_path(killed).write_bytes(journal)
    assert load(killed).notes == ()
    with locked_store(killed) as store:
        store.begin(store.provenance, GRID)
    assert (len(load(killed)), list(killed.parent.glob("*.journal*"))) == (2, [])


@pytest.mark.parametrize(
    ("name", "times"), [("script", [0.011206, 0.024665, 0.023863]), ("sweep", [0.677343, 0.603445])]
)
def test_a_journal_of_the_first_release_opens_with_its_file(tmp_path, name, times):
    file = released(name, tmp_path)
    assert load(file).time_ms.tolist() == pytest.approx(times, abs=1e-6)
    with locked_store(file) as store:
        store.save()
    assert (len(load(file)), list(tmp_path.glob("*.journal*"))) == (len(times), [])


@pytest.mark.parametrize(
    "edit",
    [
        lambda content, entry: entry.pop("autotune"),
        lambda content, entry: entry.update(timestamp="2099-01-01 00:00:00+00:00"),
        lambda content, entry: content.update(tune_params={"block_size_x": [8, 16]}),
        lambda content, entry: content["cache"].update({"16": entry | {"block_size_x": 16}}),
    ],
    ids=["Kernel Tuner's", "later", "other values", "other measurements"],
)
def test_a_journal_of_the_first_release_is_not_read_with_another_file(tmp_path, edit):
    file = released("script", tmp_path)
    content = json.loads(file.read_text())
    edit(content, content["cache"]["8"])
    assert len(load(write(file, content))) == len(content["cache"])
