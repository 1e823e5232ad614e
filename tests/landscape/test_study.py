"""Grouping files, and comparing the devices of a group."""

import itertools
from statistics import harmonic_mean

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune import AutotuneError
from autotune.landscape.study import analyze
from autotune.results.records import FileRecord, TimingRecord
from autotune.results.store import locked_store
from tests.results.files import GRID, TIMES, document, results_of, write, write_sweep

TIME = st.sampled_from([1.0, 1.02, 1.04, 1.5, 3.0, None, "failed"])
DEVICES = st.lists(
    st.lists(TIME, min_size=6, max_size=6).filter(lambda times: float in map(type, times)),
    min_size=2,
    max_size=6,
)


def labels(study):
    return [[space.label for space in group.spaces] for group in study.groups]


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(DEVICES)
def test_portability_and_the_cover_agree_with_trying_everything(devices):
    results = [results_of(times=times, device_name=f"d{i}") for i, times in enumerate(devices)]
    (group,) = analyze(results).groups
    table = np.array([[1 / t if isinstance(t, float) else 0 for t in times] for times in devices])
    table = (table / table.max(axis=1, keepdims=True)).T
    configs = list(itertools.product(*GRID.values()))

    def rows(choices):
        return table[[configs.index(tuple(choice.config.values())) for choice in choices]]

    common = table[table.all(axis=1)]
    if len(common):
        matrix = group.portability.matrix
        assert matrix == pytest.approx(rows(group.portability.choices))
        assert matrix.diagonal() == pytest.approx(common.max(axis=0))
        assert harmonic_mean(matrix[-1]) == pytest.approx(max(map(harmonic_mean, common)))
    else:
        assert group.portability is None
        assert "No configuration is valid on all" in " ".join(group.notes)
    covers = (c for size in range(1, 7) for c in itertools.combinations(table, size))
    assert len(group.cover) == len(next(c for c in covers if np.max(c, axis=0).min() >= 0.95))
    assert rows(group.cover).max(axis=0).min() >= 0.95


def test_configurations_match_by_value_and_vendors_get_rows():
    turned = {"unroll": [2, 1], "constant": [7], "block": [128, 64, 32]}
    results = [
        results_of(device_name="NVIDIA One"),
        results_of(turned, [8.0, 5.0, 3.0, 1.0, 2.0, 4.0], device_name="AMD Two"),
        results_of(times=[1.0, 3.0, 1.1, 5.0, 4.0, 8.0], device_name="NVIDIA Three"),
    ]
    portability = analyze(results).groups[0].portability
    assert portability.rows == ("Two", "One", "Three", "AMD", "NVIDIA", "All")
    assert portability.matrix[0].tolist() == [1, 1, 0.25]
    assert portability.choices[4].config == {"unroll": 1, "block": 64}


def test_foreign_files_group_by_kernel_and_size():
    study = analyze(
        [
            results_of(device_name="a"),
            results_of(device_name="b", problem_size=[64, 33]),
            results_of(device_name="c", kernel_name="other"),
            results_of(device_name="d", problem_size=[64, 32, 1]),
        ]
    )
    assert labels(study) == [["a", "d"], ["b"], ["c"]]
    assert study.groups[0].title == "stencil, 64 × 32"


def test_a_file_without_name_or_size_joins_only_where_one_group_fits():
    nameless = results_of(times=TIMES[::-1], device_name="t4", kernel_name="", problem_size=[])
    one, other = results_of(device_name="a"), results_of(device_name="b", problem_size=9)
    study = analyze([nameless, one])
    assert labels(study) == [["t4", "a"]]
    assert "taken to belong here" in study.groups[0].notes[0]
    assert study.groups[0].title == "stencil, 64 × 32"
    another = results_of(kernel_name="", problem_size=[])
    assert "taken to belong here" in analyze([nameless, another]).groups[0].notes[0]
    assert labels(analyze([nameless, one, other])) == [["t4"], ["a"], ["b"]]


def test_a_device_that_tunes_more_parameters_is_kept_apart_with_the_reason():
    wider = results_of(GRID | {"shared": [0, 1]}, TIMES * 2, device_name="b")
    study = analyze([results_of(device_name="a"), wider])
    assert labels(study) == [["a"], ["b"]]
    assert "only one of them tunes shared" in study.groups[1].notes[0]
    assert study.groups[0].title != study.groups[1].title


@pytest.mark.parametrize(
    "difference",
    [
        {"kind": "cpu"},
        {"problem": "other"},
        {"precision": "float32"},
        {"layout": "level"},
        {"size": {"columns": 8, "levels": 64}},
        {"timing": TimingRecord("warm", "made up")},
        {"files": {"grid": FileRecord("grid.nc", "0")}},
    ],
    ids=lambda difference: next(iter(difference)),
)
def test_our_files_group_by_their_provenance(tmp_path, difference):
    write_sweep(tmp_path / "a.json", name="NVIDIA One")
    write_sweep(tmp_path / "b.json", name="AMD Two", kind="hip")
    write_sweep(tmp_path / "c.json", name="Three", **difference)
    study = analyze(tmp_path)
    assert labels(study) == [["Two", "One"], ["CPU emulation" if "kind" in difference else "Three"]]
    assert "#" not in study.groups[1].title


def test_one_device_twice_gets_two_labels(tmp_path):
    write_sweep(tmp_path / "a.json", name="NVIDIA One", fingerprint="1" * 12)
    write_sweep(tmp_path / "b.json", name="NVIDIA One", fingerprint="2" * 12, source_hash="new")
    for folder, times in (("monday", TIMES), ("tuesday", TIMES[::-1])):
        write(tmp_path / folder / "c.json", document(times=times, device_name="Two"))
    study = analyze(tmp_path)
    assert labels(study) == [["One (111111)", "One (222222)"], ["Two (monday)", "Two (tuesday)"]]
    assert "different versions" in study.groups[0].notes[0]
    again = [results_of(times=[time] * 6, device_name="a") for time in (1.0, 2.0, 3.0)]
    assert labels(analyze(again)) == [["a", "a #2", "a #3"]]


def test_one_sweep_in_two_formats_counts_once(run, tmp_path):
    file = write_sweep(tmp_path / "z.json")
    for name in ("a.t4.json", "b.json"):
        run("convert", file, "-o", tmp_path / name)
    write(tmp_path / "c.json", document(device_name="", kernel_name="", problem_size=[]))
    study = analyze([file, tmp_path])
    assert [space.results.path for space in study.spaces] == [file]
    assert [note.count("same sweep as") for note in study.skipped] == [1, 1, 1]


@pytest.mark.parametrize(("factor", "questioned"), [(30, False), (1000, True), (0.001, True)])
def test_times_far_apart_are_questioned(factor, questioned):
    devices = [results_of({"x": [1, 2]}, [f, 2 * f], device_name=str(f)) for f in (1.0, factor)]
    notes = analyze(devices).groups[0].notes
    assert any("1,000 times" in note and "same unit" in note for note in notes) == questioned
    assert len(notes) == questioned


def test_two_gpus_with_one_winner_are_fully_portable_whatever_was_luckiest_at_first(tmp_path):
    finals = {"32,1": 1.0, "32,2": 1.1}
    write_sweep(tmp_path / "a.json", [1.05, 0.98, 2, 2, 3, 3], name="One", finals=finals)
    write_sweep(tmp_path / "b.json", [1.0, 1.2, 3, 3, 2, 2], name="Two", finals=finals)
    (group,) = analyze(tmp_path).groups
    assert (group.portability.matrix == 1).all()
    assert group.portability.choices[-1].config == group.spaces[0].best == group.spaces[1].best


def test_a_note_of_several_files_is_given_once(tmp_path):
    for precision in ("float32", "float64"):
        write_sweep(tmp_path / f"{precision}.json", kind="cpu", precision=precision)
    (note,) = analyze(tmp_path).notes
    assert "float32.json; " in note
    assert "float64.json: The kernel was emulated" in note


def test_a_file_of_failures_is_passed_over_with_its_first_reason():
    study = analyze([results_of(times=["InvalidConfig"] * 6), results_of()])
    assert len(study.spaces) == 1
    assert "no valid configuration (the first: InvalidConfig)" in study.skipped[0]


def test_bad_options_and_scores_without_ratios_are_refused():
    with pytest.raises(AutotuneError, match="loss of -1"):
        analyze(results_of({"x": [1, 2]}, [{"loss": -1}, {"loss": 1}], objective="loss"))
    with pytest.raises(AutotuneError, match="Did you mean 'hamming'"):
        analyze(results_of(), neighbours="Hamming")
    with pytest.raises(AutotuneError, match="resamples"):
        analyze(results_of(), resamples=10**9)


def narrowed(path, times, excluded, **facts):
    """One of our files, after a sweep whose space no longer held the ``excluded`` keys."""
    write_sweep(path, times, space_size=6 - len(excluded), **facts)
    with locked_store(path) as store:
        store.begin(store.provenance, GRID, excluded)
    return path


def test_excluded_entries_are_no_part_of_any_measure(tmp_path):
    times = [4.0, 3.0, 0.5, 0.25, "failed", 2.0]
    files = [narrowed(tmp_path / f"{n}.json", times, {"64,1", "64,2"}, name=n) for n in "AB"]
    (group,) = analyze(files).groups
    space, fresh = group.spaces[0], results_of({**GRID, "block": [32, 128]}, [4.0, 3.0, "f", 2.0])
    (expected,) = analyze(fresh).spaces
    assert space.best == group.cover[0].config == {"block": 128, "unroll": 2}
    assert (space.max_over_median, space.graph.nodes, space.partial) == (1.5, 4, None)
    assert space.centrality == pytest.approx(expected.centrality)
    assert [space.results.config(row) for row in space.results.failures] == [fresh.config(2)]
    assert "left out: 2" in space.notes[0]


def test_a_file_whose_valid_entries_are_all_excluded_says_so(tmp_path):
    study = analyze(narrowed(tmp_path / "a.json", [1.0, *[None] * 5], {"32,1"}))
    assert "outside the space as last swept" in study.skipped[0]
