import json
import os
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune import AutotuneError, load
from autotune.results.journal import journal_path
from autotune.results.records import FORMAT_VERSION, EntryMetadata, Final
from autotune.results.store import Measurement, locked_store

FORMATS = Path(__file__).parent / "formats"
PROVENANCE = msgspec.structs.replace(
    load(FORMATS / "v1.json").provenance, finals=(), default={"x": 0}
)


def measured(x, time_ms):
    return Measurement({"x": x}, EntryMetadata(plan="p"), time_ms, (time_ms,))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_file_of_every_released_format_opens_and_is_rewritten_whole(version, tmp_path):
    file = Path(shutil.copy(FORMATS / f"v{version}.json", tmp_path))
    before, results = json.loads(file.read_text()), load(file)
    assert {failure.kind for failure in results.failures.values()} == {
        "compile_error",
        "wrong_answer",
    }
    assert (len(results), results.dropped.sum(), np.isfinite(results.final_time_ms).sum()) == (
        5,
        1,
        3,
    )
    assert (
        results.settled_time_ms[results.ranking()[0]] == before["autotune"]["finals"][0]["time_ms"]
    )
    with locked_store(file) as store:
        store.begin(store.provenance, results.parameters)
    before["autotune"].setdefault("checked_against", "reference")
    assert json.loads(file.read_text()) == before


@given(cut=st.integers(0, 700))
def test_a_journal_cut_anywhere_keeps_every_whole_record(cut, tmp_path_factory):
    file = tmp_path_factory.mktemp("cut") / "r.json"
    with locked_store(file) as store:
        store.begin(PROVENANCE, {"x": range(9)})
        ends = []
        for x in range(4):
            store.add(measured(x, 1.0))
            ends.append(journal_path(file).stat().st_size)
    journal_path(file).write_bytes(journal_path(file).read_bytes()[:cut])
    whole = sum(end <= cut for end in ends)
    assert len(load(file)) == whole
    with locked_store(file) as store:
        store.add(measured(8, 1.0))
    assert len(load(file)) == whole + 1


def test_a_full_disk_while_saving_leaves_the_file_and_the_journal(tmp_path, monkeypatch):
    file = tmp_path / "r.json"
    with locked_store(file) as store:
        store.begin(PROVENANCE, {"x": range(9)})
        store.add(measured(1, 1.0))
        before = file.read_bytes()
        monkeypatch.setattr(os, "fsync", lambda _: Path("/dev/full").write_text("x"))
        with pytest.raises(AutotuneError, match="No space left"):
            store.save()
    assert file.read_bytes() == before
    assert len(load(file)) == 1


def test_finalists_rank_by_their_second_measurement(tmp_path):
    file = tmp_path / "r.json"

    def order():
        results = load(file)
        return [results.config(row)["x"] for row in results.ranking()]

    with locked_store(file) as store:
        store.begin(PROVENANCE, {"x": range(9)})
        for x, time_ms in {0: 9.0, 1: 1.0, 2: 1.1, 3: 1.15, 4: 5.0}.items():
            store.add(measured(x, time_ms))
        store.amend(
            finals=[Final(key, ms, (ms,)) for key, ms in (("2", 1.2), ("1", 1.3), ("0", 9.0))]
        )
        store.save()
        assert order() == [2, 1, 3, 4, 0]
        store.add(measured(5, 0.5))
        assert order()[0] == 5
