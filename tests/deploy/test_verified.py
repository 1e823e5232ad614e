"""What is handed out was verified: for today's code, and with no wrong answer on its record."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autotune
from autotune import AutotuneError, Launch
from autotune.deploy.loading import open_indexes
from autotune.paths import bundled
from benchmarks.publish import winner_of
from tests.deploy.programs import export
from tests.deploy.sweeps import A100, BLOCKS, EMULATOR, H100, H200, SOURCE, WRONG, scaling, store
from tests.deploy.sweeps import winning as won_by
from tests.results.files import write

FORMATS = ["c", "fortran", "json", "wisdom", "gt4py"]
EDITS = {
    "defines": {"defines": lambda case, config: {"REAL": case.ctype, "WIDTH": 2}},
    "flags": {"flags": ["-DFAST"]},
    "flags of a configuration": {"flags": lambda case, config: ["-DFAST"] * (config["block"] < 64)},
    "launch": {"launches": lambda case, config: Launch("scale", 7, config["block"])},
}


def best(folder, device=H100, problem=None, **size):
    return autotune.best(folder, problem=problem or scaling(), device=device, size=size)


def block(*arguments, **size):
    return best(*arguments, **size).config["block"]


def as_winners(file):
    return write(file, {"format": 1, "winners": [winner_of(autotune.load(file))]})


@pytest.mark.parametrize("stored_as", [Path, as_winners])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_makes_results_stale_and_current_ones_come_first(tmp_path, edit, stored_as):
    folder, edited = tmp_path / "results", scaling(**EDITS[edit])
    stored_as(store(folder, H100, won_by(32)))
    assert not best(folder).stale
    assert best(folder, H100, edited).stale
    for kind, mark in {"c": "STALE", "fortran": "STALE", "json": '"stale": true'}.items():
        assert mark in "".join(export(folder, kind, tmp_path / kind, edited, [H100]).values())
    store(folder, A100, [90, 90, 9, 90], problem=edited)
    choice = best(folder, H100, edited)
    assert (choice.config, choice.match, choice.stale) == ({"block": 96}, "vendor", False)


def test_the_chosen_configuration_is_checked_however_low_it_ranked(tmp_path):
    parameters = {"block": BLOCKS, "other": list(range(8))}
    before = scaling(parameters=parameters, default={"block": 32, "other": 0})
    store(tmp_path, H100, list(range(1, 33)), problem=before)
    last = replace(before, restrictions=["columns == 1000 or block == 128 and other == 7"])
    edited = replace(last, flags=lambda _, c: ["-DX"] * (c == {"block": 128, "other": 7}))
    assert not best(tmp_path, H100, last, columns=9).stale
    assert best(tmp_path, H100, edited, columns=9).stale


def test_a_value_that_the_problem_has_dropped_leaves_a_sweep_current(tmp_path):
    def launches(blocks):
        return lambda case, config: Launch("scale", 1, blocks[blocks.index(config["block"])])

    store(tmp_path, H100, [2, 3, 4, 1], problem=scaling(launches=launches(BLOCKS)))
    fewer = scaling(parameters={"block": BLOCKS[:3]}, launches=launches(BLOCKS[:3]))
    choice = best(tmp_path, H100, fewer)
    assert (choice.config, choice.stale) == ({"block": 32}, False)


def test_all_that_is_shipped_is_current():
    for index in open_indexes(bundled("cache")):
        assert [e.file for e in index.sweeps if index.staleness.of(e)] == []


def test_winners_without_digests_open_and_come_after_current_results():
    old = Path(__file__).parent / "formats" / "winners-v1.json"
    choice = autotune.best(old, device=H100)
    assert (choice.match, choice.config["block_size_x"]) == ("device", 128)
    assert old.name in choice.notes[-1]
    choice = autotune.best([old, bundled("cache") / "winners.json"], problem="exner", device=H100)
    assert choice.evidence[0].file == "winners.json"


def test_a_call_warns_of_stale_results(tmp_path):
    autotune.tune("exner", size={"levels": 3}, budget=1, cache=tmp_path)
    edited = replace(autotune.load_problem("exner"), flags=["-DEDITED"])
    with pytest.warns(UserWarning, match="Stale") as caught:
        autotune.kernel(edited, cache=tmp_path)(rho=np.ones((3, 9)), theta_v=np.ones((3, 9)))
    assert caught[0].filename == __file__


@pytest.fixture
def results(tmp_path):
    """32 wins at 4,096 columns, and is wrong at 1,001."""
    store(tmp_path / "results", H100, [1, 4, 2, 3], columns=4096)
    store(tmp_path / "results", H100, [WRONG, 4, 2, 3], columns=1001)
    return tmp_path / "results"


@pytest.mark.parametrize("problem", [scaling(), "scaling"], ids=["problem", "results alone"])
def test_a_wrong_configuration_serves_only_where_it_was_right(results, problem):
    assert block(results, H100, problem, columns=4096) == 32
    for device, columns in [(H100, 4099), (H100, 1001), (H200, 4096), ([H100, A100], 4096)]:
        assert block(results, device, problem, columns=columns) == 96
    assert "wrong answer at columns=1001" in best(results, H100, problem, columns=4099).notes[0]


@pytest.mark.parametrize("where", [{"levels": 9}, {"timing": "warm"}, {"device": EMULATOR}])
def test_a_wrong_answer_counts_wherever_it_was_seen(tmp_path, where):
    store(tmp_path, H100, [1, 4, 2, 3])
    store(tmp_path, times=[WRONG, 1, 1, 1], **{"device": A100, "columns": 7, **where})
    request = {"size": {"columns": 999, "levels": 80}, "timing": "cold"}
    assert autotune.best(tmp_path, problem=scaling(), device=H100, **request).config["block"] == 96


def test_a_wrong_default_is_not_fallen_back_on(tmp_path):
    store(tmp_path, H100, [1, WRONG, 2, 3])
    with pytest.raises(AutotuneError, match=r"\(block=64\) gave a wrong answer"):
        best(tmp_path, H100, "scaling", levels=79)


def test_an_edit_clears_a_wrong_answer_only_once_that_size_is_tuned_again(results):
    edited = scaling(source=SOURCE + "// edited")
    assert block(results, H100, edited, columns=4099) == 96
    store(results, H100, [1, 4, 2, 3], columns=4096, problem=edited)
    assert block(results, H100, edited, columns=4099) == 96
    store(results, H100, [1, 4, 2, 3], columns=1001, problem=edited)
    assert block(results, H100, edited, columns=4099) == 32


def test_a_restriction_clears_a_wrong_answer(results):
    restricted = scaling(restrictions=["block > 32 or columns % 4 == 0"])
    assert [block(results, H100, restricted, columns=n) for n in (8192, 4099)] == [32, 96]


def test_a_mended_kernel_serves_though_every_configuration_was_once_wrong(tmp_path):
    store(tmp_path, H100, [WRONG] * 4, columns=7, problem=scaling(source=SOURCE + "// a bug"))
    store(tmp_path, H100, won_by(96))
    choice = best(tmp_path, columns=999)
    assert choice.config == {"block": 96}
    assert "tune that size again" in choice.notes[-1]


def test_exports_keep_a_wrong_configuration_to_its_own_size_and_gpu(results, tmp_path):
    (text,) = export(results, "json", tmp_path, scaling()).values()
    entries = json.loads(text)["problems"][0]["entries"]
    risky = [(e["device"], e["size"], e["reach"]) for e in entries if e["config"]["block"] == 32]
    assert risky == [(H100, {"columns": 4096, "levels": 80}, None)]
    (text,) = export(results, "wisdom", tmp_path / "wisdom", scaling()).values()
    assert [json.loads(line)["config"] for line in text.splitlines()[1:]] == [[96], [96]]


@settings(max_examples=25)
@given(
    st.dictionaries(
        st.tuples(st.sampled_from([H100, H200, A100]), st.sampled_from([100, 1000])),
        st.lists(st.sampled_from([1, 2, 3, WRONG]), min_size=4, max_size=4),
        min_size=1,
    ),
    st.sampled_from([H100, "GH200", "MI300A"]),
    st.sampled_from([100, 300]),
)
def test_no_choice_was_wrong_unless_it_was_right_here(tmp_path_factory, sweeps, device, columns):
    folder = tmp_path_factory.mktemp("sweeps")
    for (name, size), times in sweeps.items():
        store(folder, name, times, columns=size)
    sound = [n for i, n in enumerate(BLOCKS) if all(row[i] != WRONG for row in sweeps.values())]
    here = zip(BLOCKS, sweeps.get((device, columns), ()), strict=False)
    if allowed := {*sound, *(n for n, time in here if time != WRONG)}:
        assert block(folder, device, columns=columns) in allowed
    else:
        with pytest.raises(AutotuneError, match="gave a wrong answer"):
            best(folder, device, columns=columns)


@pytest.mark.parametrize("stored_as", [Path, as_winners])
@pytest.mark.parametrize("against", ["default", "reference"])
def test_a_winner_with_no_reference_is_marked_everywhere(tmp_path, against, stored_as):
    file = stored_as(store(tmp_path / "results", H100, won_by(32), checked_against=against))
    choice, unproven = best(file), against == "default"
    assert (choice.checked_against, choice.evidence[0].checked_against) == (against, against)
    assert ("no reference" in choice.explanation, bool(choice.notes)) == (unproven, unproven)
    for kind in FORMATS:
        text = "".join(export(file, kind, tmp_path / kind, scaling(), [H100]).values())
        mark = "checked only against" if kind in FORMATS[:2] else '"checked_against": "default"'
        assert (mark in text) == unproven
