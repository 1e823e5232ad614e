import json
import math
import subprocess
import sys
from statistics import harmonic_mean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autotune
from autotune import AutotuneError, Dimension, Launch
from autotune.paths import bundled
from autotune.problem.case import Limits
from autotune.problem.planner import Planner
from tests.deploy.sweeps import (
    A100,
    BLOCKS,
    EMULATOR,
    H100,
    H200,
    MI250X,
    SOURCE,
    scaling,
    store,
    winning,
)
from tests.results.files import PUBLIC, document, needs_public_data, results_of, write

FAILED = "RuntimeFailedConfig"


def chosen(folder, device, problem=None, **request):
    choice = autotune.best(folder, problem=problem or scaling(), device=device, **request)
    return choice.match, choice.config["block"]


def test_each_step_of_the_fallback(tmp_path):
    store(tmp_path, H100, [1.0, 9.0, 1.1, 1.3])
    store(tmp_path, H200, [9.0, 1.0, 1.1, 1.3])
    store(tmp_path, A100, [1.0, 9.0, 9.0, 1.1])
    assert chosen(tmp_path, "H100") == chosen(tmp_path, H100) == ("device", 32)
    assert chosen(tmp_path, "NVIDIA GH200 480GB") == ("architecture", 96)
    assert chosen(tmp_path, "NVIDIA H100 PCIe") == ("architecture", 96)
    assert chosen(tmp_path, "Unheard of", architecture="sm_90") == ("architecture", 96)
    assert chosen(tmp_path, "NVIDIA A100-SXM4-80GB") == ("architecture", 32)
    assert chosen(tmp_path, "L40S") == ("vendor", 128)
    assert chosen(tmp_path, "MI300A") == chosen(tmp_path, "") == ("portable", 128)
    assert chosen(tmp_path, "H100", precision="float32") == ("default", 64)

    choice = autotune.best(tmp_path, problem=scaling(), device="L40S")
    assert choice.efficiency == pytest.approx(3 / (1.3 + 1.3 + 1.1))
    assert "not measured on L40S" in choice.explanation
    assert f"91% of the best of 4 configurations on {A100}" in choice.explanation


def test_the_emulator_and_gpus_never_choose_for_each_other(tmp_path):
    cpu, gpu = store(tmp_path, EMULATOR, winning(32)), store(tmp_path, H100, winning(96))
    assert chosen(cpu, "H100") == chosen(cpu, "Unheard of") == ("default", 64)
    assert chosen(gpu, "cpu") == ("default", 64)
    assert chosen(tmp_path, "cpu") == ("device", 32)
    assert chosen(tmp_path, "cpu:64")[1] == 32
    assert chosen(tmp_path, "all") == ("device", 96)
    with pytest.raises(AutotuneError, match="cannot share"):
        chosen(tmp_path, ["cpu", "H100"])


def test_precision_and_layout_outweigh_the_device(tmp_path):
    store(tmp_path, H100, winning(32))
    store(tmp_path, A100, winning(96), precision="float32")
    store(tmp_path, A100, winning(128), layout="level")
    store(tmp_path, MI250X, winning(128), columns=10**6, levels=81)
    assert chosen(tmp_path, H100, precision="float32") == ("vendor", 96)
    assert chosen(tmp_path, H100, layout="level") == ("vendor", 128)
    assert chosen(tmp_path, H100, size={"columns": 1000, "levels": 81}) == ("device", 32)
    request = {"size": {"levels": 79}, "precision": "float64", "layout": "column"}
    choice = autotune.best(tmp_path, device=H100, **request)
    assert (choice.match, choice.efficiency) == ("default", None)
    assert "no results for levels=79, and no problem" in choice.explanation


@given(st.tuples(st.integers(1, 10**6), st.integers(1, 10**6)))
def test_the_nearest_size_is_by_ratio_in_each_dimension(wanted):
    sizes = [(100, 40_000), (40_000, 100), (2000, 2000), (500_000, 300_000)]
    found = [
        results_of({"block": BLOCKS}, winning(block), problem_size=list(size))
        for block, size in zip(BLOCKS, sizes, strict=True)
    ]
    choice = autotune.best(found, device="Made-up GPU", size=dict(zip("xy", wanted, strict=True)))
    gaps = [
        sum(abs(math.log1p(a) - math.log1p(b)) for a, b in zip(size, wanted, strict=True))
        for size in sizes
    ]
    assert gaps[BLOCKS.index(choice.config["block"])] == pytest.approx(min(gaps))


def test_what_is_not_legal_here_gives_way_to_the_next_best(tmp_path):
    problem = scaling(restrictions=["block % warp_size == 0", "block <= columns"])
    store(tmp_path, H100, [4.0, 3.0, 1.0, 2.0], problem=problem)
    for each in (problem, "scaling"):  # With the problem, and from its stored restrictions.
        assert chosen(tmp_path, "L4", each) == ("vendor", 96)
        assert chosen(tmp_path, MI250X, each) == ("portable", 128)
        assert chosen(tmp_path, H100, each, size={"columns": 70}) == ("device", 64)
        assert chosen(tmp_path, H100, each, limits=Limits(warp_size=64)) == ("device", 128)
    assert chosen(tmp_path, H100, problem, size={"columns": 40}, layout="level") == ("default", 32)


def test_shared_memory_is_held_against_the_device(tmp_path):
    problem = scaling(
        launches=lambda case, c: Launch("scale", 1, c["block"], shared_bytes=1024 * c["block"])
    )
    used = ({"resources": [{"name": "scale", "shared_bytes": 1024 * block}]} for block in BLOCKS)
    entries = [{"time": 4 - i, "autotune": each} for i, each in enumerate(used)]
    store(tmp_path, H100, entries, problem=problem)
    for each in (problem, "scaling"):
        blocks = [chosen(tmp_path, device, each)[1] for device in ("GH200", "L4", "MI300X", "?")]
        assert blocks == [128, 96, 64, 32]


def test_what_failed_on_the_device_is_never_borrowed(tmp_path):
    store(tmp_path, H100, [FAILED, None, None, None])
    store(tmp_path, H200, [1.0, 3.0, 2.0, 4.0])
    assert chosen(tmp_path, H100) == ("architecture", 96)


def test_partial_sweeps_do_not_settle_on_the_one_configuration_that_they_share(tmp_path):
    store(tmp_path, H100, [1.0, 5.0, 1.2, None])
    store(tmp_path, H200, [None, 5.0, None, 1.0])
    choice = autotune.best(tmp_path, problem=scaling(), device="GH200")
    assert choice.config["block"] != 64
    assert "not tried" in choice.explanation


@settings(max_examples=40)
@given(st.lists(st.lists(st.floats(1, 9) | st.just(FAILED), min_size=4, max_size=4), min_size=2))
def test_several_devices_get_the_best_harmonic_mean(rows):
    rows = [[*row[:3], 7.0] for row in rows]
    found = [results_of({"b": BLOCKS}, row, device_name=f"G{i}") for i, row in enumerate(rows)]
    least = [min(time for time in row if time != FAILED) for row in rows]
    scores = {
        block: harmonic_mean([a / b for a, b in zip(least, times, strict=True)])
        for block, times in zip(BLOCKS, zip(*rows, strict=True), strict=True)
        if FAILED not in times
    }
    choice = autotune.best(found, device=[f"G{i}" for i in range(len(rows))])
    assert scores[choice.config["b"]] == pytest.approx(max(scores.values()))
    assert choice.efficiency == pytest.approx(max(scores.values()))


def test_finals_rank_and_cold_timing_comes_first(tmp_path):
    finals = [{"key": "32", "time_ms": 3.0, "samples_ms": []}]
    finals.append({"key": "96", "time_ms": 2.0, "samples_ms": []})
    store(tmp_path, H100, [1.0, 4.0, 2.0, 4.0], finals=finals)
    store(tmp_path, H100, winning(128), timing="warm")
    assert chosen(tmp_path, H100) == ("device", 96)
    assert chosen(tmp_path, H100, timing="warm") == ("device", 128)


@pytest.mark.parametrize("wrap", [str, lambda text: lambda case, config: text])
def test_results_of_an_edited_kernel_are_stale_and_come_last(tmp_path, wrap):
    before, after = scaling(source=wrap(SOURCE)), scaling(source=wrap(SOURCE + "// edited"))
    file = store(tmp_path, H100, winning(32), problem=before)
    assert not autotune.best(tmp_path, problem=before, device=H100).stale
    choice = autotune.best(tmp_path, problem=after, device=H100)
    assert choice.stale
    assert "Stale" in choice.explanation
    store(tmp_path, A100, winning(96), problem=after)
    choice = autotune.best(tmp_path, problem=after, device=H100)
    assert (choice.match, choice.config, choice.stale) == ("vendor", {"block": 96}, False)
    assert file.name in choice.notes[0]


def test_without_files_stored_sweeps_and_shipped_winners_serve(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path / "absent"))
    assert chosen((), H100) == ("default", 64)
    winners = json.loads((bundled("cache") / "winners.json").read_text())["winners"]
    for winner in winners[:: 1 + len(winners) // 12]:
        request = {key: winner[key] for key in ("size", "precision", "layout", "timing", "device")}
        choice = autotune.best(problem=winner["problem"], same_bits=False, **request)
        assert (choice.match, choice.config, choice.stale) == ("device", winner["config"], False)

    monkeypatch.setenv("AUTOTUNE_CACHE", str(tmp_path))
    store(tmp_path, H100, winning(96))
    (tmp_path / "other-float64-x-0123456789ab.json").write_text("never opened")
    (tmp_path / "broken.json").write_text("[")
    choice = autotune.best(problem=scaling(), device=H100)
    assert choice.config == {"block": 96}
    assert ["broken.json" in note for note in choice.notes] == [True]


@settings(max_examples=12)
@given(
    st.sampled_from([("GH200", 32, 227), ("T4", 32, 64), ("MI300A", 64, 64)]),
    st.sampled_from([1, 63, 80, 137]),
    st.sampled_from([1, 2, 9, 64]),
    st.sampled_from(["column", "level"]),
)
def test_the_solvers_choice_is_in_the_space_of_a_sweep(device, levels, rhs, layout):
    name, warp_size, shared_kib = device
    problem, size = autotune.load_problem("tridiagonal"), {"levels": levels, "rhs": rhs}
    choice = autotune.best(problem=problem, device=name, size=size, layout=layout)
    limits = Limits(warp_size=warp_size, max_shared_bytes=shared_kib * 1024)
    space = Planner(problem, problem.case(size=size, layout=layout, limits=limits)).space
    assert tuple(choice.config.values()) in space


def test_choosing_imports_nothing_heavy():
    code = (
        "import autotune, sys; autotune.best(problem='tridiagonal', device='H200');"
        "print({'scipy', 'pandas', 'kernel_tuner', 'jinja2', 'networkx'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_name_in_a_file_never_runs_anything(tmp_path):
    (script := tmp_path / "script.py").write_text("raise SystemExit('ran')")
    store(tmp_path, H100, winning(32), problem=scaling(name=str(script)))
    assert autotune.best(tmp_path, device=H100).config == {"block": 32}


def test_other_tools_files_that_differ_in_constant_parameters_are_matched(tmp_path):
    write(tmp_path / "a.json", document({"b": BLOCKS, "k": [7]}, [1, 9, 1.1, 2], device_name=H100))
    write(tmp_path / "MI250X.json", document({"b": BLOCKS}, [9, 1, 1.1, 2], device_name=""))
    write(tmp_path / "c.json", document({"b": BLOCKS}, [9, 9, 9, 1], device_name="CPU (g++)"))
    assert autotune.best(tmp_path, device="all").config == {"b": 96, "k": 7}
    assert autotune.best(tmp_path, device=MI250X).match == "device"


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"size": {"colums": 3}}, "Did you mean 'columns'"),
        ({"size": {"columns": -1}}, "columns=-1"),
        ({"size": {"columns": 1.5}}, "columns=1.5"),
        ({"size": 7}, "dict by name"),
        ({"precision": "half"}, "Unknown precision"),
        ({"timing": "tepid"}, "Unknown timing"),
        ({"problem": "scalin"}, "Did you mean 'scaling'"),
        ({"architecture": "hopper"}, "not an architecture"),
        ({"device": 7}, "not the name of a device"),
        ({"device": "cuda:x"}, "Unknown device"),
        ({"device": []}, "Give one device"),
    ],
)
@pytest.mark.parametrize("problem", [None, scaling()], ids=["results", "problem"])
def test_bad_requests_name_their_cause(tmp_path, problem, request_, cause):
    store(tmp_path, H100, winning(32))
    with pytest.raises(AutotuneError, match=cause):
        autotune.best(tmp_path, **{"device": H100, "problem": problem, **request_})


def test_files_settle_what_is_left_open_or_ask(tmp_path):
    store(tmp_path, H100, winning(32), precision="float32", levels=9)
    assert chosen(tmp_path, H100) == ("device", 32)
    store(tmp_path, H100, winning(96))
    assert chosen(tmp_path, H100) == ("device", 96)
    with pytest.raises(AutotuneError, match="more than one precision"):
        autotune.best(tmp_path, device=H100)
    write(tmp_path / "other.json", document())
    with pytest.raises(AutotuneError, match="several problems: scaling, stencil"):
        autotune.best(tmp_path, device=H100)


@needs_public_data
def test_the_papers_most_portable_configuration():
    expected = json.loads((PUBLIC / "expected.json").read_text())["portability"]["convolution"]
    choice = autotune.best(PUBLIC / "convolution", device="all")
    assert choice.efficiency == pytest.approx(expected["best_all_score"], abs=1e-3)
    assert expected["best_all_configuration"].items() <= choice.config.items()


def test_named_sizes_and_dimensions_that_follow_from_others(tmp_path):
    size = {**scaling().size, "end": Dimension("columns", maximum="columns")}
    problem = scaling(size=size, named_sizes={"R02B04": {"columns": 20480}})
    store(tmp_path, H100, winning(32), problem=problem, columns=500, end=500, levels=9)
    choice = autotune.best(tmp_path, problem=problem, device=H100, size="r02b04")
    assert (choice.size, choice.match) == ({"columns": 20480, "levels": 9, "end": 20480}, "device")
    assert autotune.best(results_of(), device="H100", size="128x9").size == {"x": 128, "y": 9}


def test_results_on_the_given_grid_come_first_and_others_are_noted(tmp_path):
    problem, request = scaling(files={"grid": None}), {"files": {"grid": tmp_path / "alps.nc"}}
    (tmp_path / "alps.nc").touch()
    store(tmp_path, H100, winning(32), problem=problem)
    choice = autotune.best(tmp_path, problem=problem, device=H100, **request)
    assert "other input files" in choice.notes[0]
    grid = {"grid": {"name": "alps.nc", "sha256": ""}}
    store(tmp_path, H100, [9, 9, 8, 9], problem=problem, files=grid)
    choice = autotune.best(tmp_path, problem=problem, device=H100, **request)
    assert (choice.config, choice.notes) == ({"block": 96}, ())


def test_results_on_the_given_file_come_before_a_nearer_size(tmp_path):
    problem, request = scaling(files={"grid": None}), {"files": {"grid": tmp_path / "alps.nc"}}
    (tmp_path / "alps.nc").touch()
    store(tmp_path, H100, winning(32), problem=problem, columns=1000)
    grid = {"grid": {"name": "alps.nc", "sha256": ""}}
    store(tmp_path, H100, winning(96), problem=problem, columns=9000, files=grid)
    assert chosen(tmp_path, H100, problem, size="columns=1000", **request) == ("device", 96)
    assert chosen(tmp_path, H100, problem, size="columns=1000") == ("device", 32)


def test_a_shipped_winner_says_whether_it_is_of_these_assignments():
    def asked(assignments):
        files = {"assignments": assignments}
        return autotune.best(problem="fused_map", device="H100", files=files)

    assert "other input files" in asked(["c = a * b"]).explanation
    assert asked(bundled("tuning_spaces") / "fused_map.txt").notes == ()


def test_a_sweep_of_ones_own_assignments_asks_for_its_file(tmp_path):
    (file := tmp_path / "moist.txt").write_text("c = a * b")
    files = {"assignments": file}
    sweep = autotune.tune("fused_map", files=files, size={"levels": 2}, budget=1, cache=tmp_path)
    (note, _) = autotune.best(sweep.cache, device="cpu").notes
    assert "tuned with --file assignments=moist.txt" in note
    choice = autotune.best(sweep.cache, device="cpu", files=files)
    assert (choice.notes, choice.stale, choice.size["columns"]) == ((), False, 300)
