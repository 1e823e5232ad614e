"""Choices where nothing was swept: other levels, GPUs and ranks, and folders of many results."""

import json
import shutil
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autotune
from autotune import AutotuneError, Dimension, Launch
from autotune.deploy import reading
from autotune.paths import bundled
from tests.deploy import programs
from tests.deploy.programs import export
from tests.deploy.sweeps import A100, EMULATOR, H100, H200, SOURCE, WRONG, scaling, store, winning
from tests.deploy.test_lookup import built
from tests.results.files import document, write
from tests.toys import with_variants

SOLVERS = [("tridiagonal", "column"), ("tridiagonal", "level"), ("w_solver", None)]
SOLVERS.append(("vertical_scan", None))
RANGE = {
    "horizontal_start": Dimension(0, minimum=0, maximum="columns - 1"),
    "horizontal_end": Dimension("columns", minimum="horizontal_start + 1", maximum="columns"),
}
RANGED = scaling(size={**scaling().size, **RANGE})


def best(folder, device=H100, problem=None, **size):
    return autotune.best(folder, problem=problem or scaling(), device=device, size=size)


@settings(max_examples=40)
@given(
    st.sampled_from(SOLVERS),
    st.sampled_from(["float32", "float64"]),
    st.sampled_from(["H100", "GH200", "A100", "MI300A", "MI250X"]),
    st.integers(24, 200) | st.sampled_from([63, 80, 137]),
    st.lists(st.integers(1, 2_000_000), min_size=3, max_size=3),
)
def test_every_rank_gets_a_parallel_solver_with_one_arithmetic(
    solver, precision, device, levels, ranks
):
    problem, seen = autotune.load_problem(solver[0]), set()
    for columns in ranks:
        case = {"size": {"columns": columns, "levels": levels}, "layout": solver[1]}
        choice = autotune.best(problem=problem, device=device, precision=precision, **case)
        assert choice.config["algorithm"] in ("hybrid", "parallel")
        seen.add(tuple(choice.config[name] for name in problem.arithmetic))
    assert len(seen) == 1


def test_a_deep_column_gets_a_parallel_solver_if_only_a_narrow_block_fits():
    request = {"device": "gfx942", "precision": "float32", "size": "levels=400"}
    assert autotune.best(problem="w_solver", **request).config["algorithm"] == "hybrid"


@pytest.mark.parametrize("name", ["tridiagonal", "w_solver", "vertical_scan"])
@pytest.mark.parametrize(("precision", "line"), [("float64", 16), ("float32", 32)])
def test_an_adapted_block_is_a_cache_line_wide(name, precision, line):
    for levels in range(20, 200, 19):
        case = {"precision": precision, "size": {"levels": levels}}
        assert autotune.best(problem=name, device=H100, **case).config["block_size_x"] >= line


def test_a_winner_is_adapted_and_never_claims_an_efficiency(tmp_path):
    problem = scaling(
        adapt=lambda case, config, size: [
            {"block": 7},
            {"block": config["block"] * case.size["levels"] // size["levels"]},
        ]
    )
    store(tmp_path, H100, winning(32), problem=problem, levels=20)
    choice = best(tmp_path, H100, problem, levels=60)
    assert (choice.config, choice.carried, choice.efficiency) == ({"block": 96}, True, None)
    assert "at levels=20. It is carried over" in choice.explanation
    assert best(tmp_path, H100, "scaling", levels=60).match == "default"
    with pytest.raises(AutotuneError, match=r"adapt\(\) raised"):
        best(tmp_path, H100, replace(problem, adapt=lambda *_: [3]), levels=60)


def test_nothing_is_made_from_a_configuration_that_was_once_wrong(tmp_path):
    problem = scaling(adapt=lambda case, config, size: [{"block": config["block"] + 32}])
    store(tmp_path, H100, [1, 4, 2, 3], problem=problem)
    store(tmp_path, H100, [WRONG, 4, 2, 3], problem=problem, columns=7)
    assert best(tmp_path, H100, problem, levels=9).config == {"block": 128}


def test_a_renamed_folder_that_names_the_gpu_is_seen(tmp_path):
    (tmp_path / "A100").mkdir()
    write(tmp_path / "A100" / "cache.json", document(device_name=""))
    assert autotune.best(tmp_path, device="A100").match == "device"
    (tmp_path / "A100").rename(tmp_path / "MI250X")
    assert autotune.best(tmp_path, device="MI250X").match == "device"


@pytest.fixture
def wrong_at_nine(tmp_path):
    """Its winner at 80 levels is wrong at 9."""
    return scaling(
        source=SOURCE.replace("2 * x[i]", "(LEVELS == 9 && blockDim.x == 32 ? 3 : 2) * x[i]"),
        defines=lambda case, config: {"REAL": case.ctype, "LEVELS": case.size["levels"]},
        signature=lambda call: autotune.Signature(
            {"columns": 100, "levels": call.shape("x", "n")[0] // 100},
            dict.fromkeys("xy", autotune.Form(call.shape("x", "n"))),
        ),
    )


def test_a_call_checks_what_it_carries_over(tmp_path, wrong_at_nine):
    store(tmp_path, EMULATOR, [1, 4, 2, 3], problem=wrong_at_nine)
    scale = autotune.kernel(wrong_at_nine, cache=tmp_path)
    for levels, block in ((8, 32), (9, 96)):
        assert (scale(x=np.ones(100 * levels))["y"] == 2).all()
        assert (scale.choice.config["block"], scale.choice.carried) == (block, True)
    assert "(block=32) failed its check here" in scale.choice.notes[-1]


def test_an_export_checks_what_it_carries_over(tmp_path, wrong_at_nine):
    file = store(tmp_path, H100, [1, 4, 2, 3], problem=wrong_at_nine)
    (text,) = export(file, "json", tmp_path, wrong_at_nine, [H100], levels=[8, 9]).values()
    entries = json.loads(text)["problems"][0]["entries"]
    assert {(e["size"]["levels"], e["config"]["block"]) for e in entries} == {(8, 32), (9, 96)}
    assert {(e["reach"]["least"]["columns"], e["reach"]["most"]["columns"]) for e in entries} == {
        (1, 10**7)
    }


def test_an_export_says_where_the_default_serves(tmp_path, run):
    request = ["--problem=exner", "--device=H100", "--format=json", "-o", tmp_path / "out"]
    assert "default" not in run("export", *request)[1]
    file = store(tmp_path, H100, winning(32))
    sizes = ["--size=levels=9", "--format=json", "-o", tmp_path / "other"]
    assert (
        "get the untuned default on NVIDIA H100" in run("export", file, "--device=sm_90", *sizes)[1]
    )


@pytest.mark.parametrize(
    ("device", "columns", "times", "block"),
    [
        (H100, 1100, [None, 9, None, None], 96),
        (H100, 10**6, [None, 9, None, None], 96),
        (H200, 1000, [None, 9, None, None], 96),
        (H100, 1100, [None, 1, 9, None], 64),
    ],
)
def test_a_trial_gives_way_unless_it_has_tried_the_winner(tmp_path, device, columns, times, block):
    store(tmp_path, H100, winning(96), columns=1000)
    store(tmp_path, device, times, columns=columns, space_size=99)
    assert best(tmp_path, device, columns=columns + 1).config["block"] == block


def test_ranges_go_by_their_length_in_best_and_in_the_lookups(tmp_path):
    results, columns = tmp_path / "results", 200_000
    store(results, H100, winning(32), problem=RANGED, columns=columns)
    store(results, H100, winning(96), problem=RANGED, columns=columns, horizontal_start=195_000)
    c, fortran = "", ""
    for start, end, block in [(70_000, columns, 32), (200, columns, 32), (0, 4000, 96)]:
        size = {"columns": columns, "horizontal_start": start, "horizontal_end": end}
        assert best(results, H100, RANGED, **size).config["block"] == block
        values, case = f"{columns}, 80, {start}, {end}", '"", "sm_90", "float64", "column"'
        c += f"static_assert(scaling_lookup({case}, {{{values}}})->config.block == {block});\n"
        fortran += f"e = scaling_lookup({case}, scaling_size({values}))\n"
        fortran += f"if (e%config%block /= {block}) error stop\n"
    for kind in ("c", "fortran"):
        export(results, kind, tmp_path, RANGED, ["sm_90"])
    built(tmp_path, "c++17", f'#include "scaling_tuned.h"\n{c}', "-fsyntax-only")
    program = f"program p\nuse scaling_tuned\ntype(scaling_entry) :: e\n{fortran}end program\n"
    programs.run(built(tmp_path, "fortran", program), cwd=tmp_path)


def test_an_amd_gpu_is_found_by_its_drivers_name(tmp_path):
    results, names = tmp_path / "results", {"MI300A (228": 32, "MI300A (38": 64, "MI300X (304": 96}
    for name, block in names.items():
        store(results, f"AMD Instinct {name} CUs)", winning(block), architecture="gfx942")
    export(results, "c", tmp_path, "scaling")
    lookup = 'scaling_lookup("AMD Instinct MI300A", "gfx942", "float64", "column", {1000, 80})'
    program = f'#include "scaling_tuned.h"\nstatic_assert({lookup}->config.block == 32);'
    built(tmp_path, "c++17", program, "-fsyntax-only")
    (text,) = export(results, "wisdom", tmp_path / "wisdom", "scaling").values()
    records = map(json.loads, text.splitlines()[1:])
    assert {r["environment"]["device_name"]: r["config"] for r in records}[
        "AMD Instinct MI300A"
    ] == [32]


def test_only_what_leaves_the_bits_alone_follows_the_size(tmp_path):
    parameters = {"block": [32, 64], "way": [0, 1]}
    problem = scaling(parameters=parameters, default={"block": 32, "way": 0}, arithmetic=["way"])
    store(tmp_path, H100, [1, 2, 3, 4], problem=problem, columns=1000)
    store(tmp_path, H100, [4, 3, 2, 1], problem=problem, columns=50)
    request = {"problem": problem, "device": H100, "size": "columns=50"}
    assert autotune.best(tmp_path, **request).config == {"block": 64, "way": 0}
    assert autotune.best(tmp_path, same_bits=False, **request).config == {"block": 64, "way": 1}
    request["problem"] = replace(problem, restrictions=["way or columns > 50"])
    assert "Its bits differ" in autotune.best(tmp_path, **request).explanation


def test_a_sweep_finds_arithmetic_that_was_not_declared(tmp_path):
    bodies = {"plain": "", "also plain": ";", "rounded": "y[i] = x[i] / 3 * 6;"}
    problem = replace(
        with_variants(bodies, arithmetic=[]), parameters={"block": [32, 64], "variant": [*bodies]}
    )
    with pytest.warns(UserWarning, match="also change with variant"):
        sweep = autotune.tune(problem, cache=tmp_path)
    assert sweep.results.provenance.arithmetic == ("variant",)
    with pytest.raises(AutotuneError, match="parameter in arithmetic"):
        autotune.tune(replace(problem, arithmetic=["variants"]), cache=tmp_path)


@pytest.mark.gpu
@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize(
    ("problem", "layout"),
    [(each, layout) for each in autotune.problems() for layout in each.layouts or [None]],
    ids=lambda value: getattr(value, "name", value),
)
def test_the_built_in_problems_declare_all_their_arithmetic(problem, layout, which, tmp_path):
    precision = problem.precisions[which]
    case = {"size": problem.case(small=True).size, "layout": layout, "precision": precision}
    winner = autotune.best(problem=problem, device="H100", **case).config
    alike = [f"{name} == {winner[name]!r}" for name in problem.arithmetic]
    problem = replace(problem, restrictions=[*problem.restrictions, *alike], default=None)
    with warnings.catch_warnings(action="ignore"):
        sweep = autotune.tune(
            problem,
            device="cuda",
            strategy="brute_force",
            budget=16,
            cache=tmp_path,
            jobs=2,
            **case,
        )
    assert (sweep.results.provenance.arithmetic, sweep.failed) == (tuple(problem.arithmetic), 0)


def test_one_choice_for_several_sizes(tmp_path, run):
    store(tmp_path, H100, [1, 9, 1.2, 9], columns=1000)
    store(tmp_path, H100, [9, 1, 1.2, 9], columns=50)
    sizes = ["--size=columns=1000", "--size=columns=50"]
    choice, _ = run("best", tmp_path, f"--device={H100}", *sizes, "--json")
    assert (choice["config"], choice["efficiency"]) == ({"block": 96}, pytest.approx(1 / 1.2))
    parts = ["--size=columns=50", "--size=levels=80"]
    assert run("best", tmp_path, f"--device={H100}", *parts, "--json")[0]["config"] == {"block": 64}


def test_an_indexed_folder_is_not_read_again_but_for_what_changed(tmp_path, monkeypatch):
    files = [store(tmp_path, H100, winning(32), columns=100 * n) for n in range(1, 20)]
    first, read, load = best(tmp_path, columns=300), [], reading.load
    monkeypatch.setattr(
        reading, "load", lambda file, **more: read.append(file) or load(file, **more)
    )
    assert (best(tmp_path, columns=300), read) == (first, [files[2]])
    store(tmp_path, H100, winning(96), columns=300).replace(files[2])
    files[4].unlink()
    store(tmp_path, A100, winning(128), columns=500)
    assert best(tmp_path, columns=300).config == {"block": 96}
    assert best(tmp_path, columns=500).evidence[0].size["columns"] == 600
    assert best(tmp_path, A100, columns=500).config == {"block": 128}
    for index in reading.binaries_folder().glob("*.index"):
        index.write_bytes(index.read_bytes()[:99])
    assert best(tmp_path, columns=300).config == {"block": 96}


def test_a_launch_that_python_computes_serves_only_its_own_sizes(tmp_path):
    problem = scaling(launches=lambda case, config: Launch("scale", case.size["columns"], 64))
    file = store(tmp_path, H100, winning(32), problem=problem)
    text = export(file, "c", tmp_path, problem, [H100])["scaling_launch.cu"]
    assert "call.size.columns == 1000" in text


def test_the_demos_assignments_never_stand_in_for_ones_own(tmp_path, run):
    (file := tmp_path / "fused_map.txt").write_text("c = a * b")
    options = {"files": {"assignments": file}, "size": {"levels": 2}, "budget": 1}
    sweep = autotune.tune("fused_map", cache=tmp_path / "results", **options)
    with pytest.raises(AutotuneError, match=r"tuned with --file assignments=fused_map\.txt"):
        export(sweep.cache, "c", tmp_path / "out")
    request = ["--format=c", "--device=H100", f"--file=assignments={file}", "-o", tmp_path / "out"]
    run("export", sweep.cache, *request)
    assert "const void* b;" in (tmp_path / "out/fused_map_launch.h").read_text()


@pytest.mark.parametrize("name", ["nabla4", "exner", "halo_update", "w_solver"])
def test_a_copy_of_a_built_in_problem_works_anywhere(tmp_path, name):
    copy = shutil.copy(bundled("tuning_spaces") / f"{name}.py", tmp_path)
    command = [sys.executable, "-m", "autotune", "best", "--problem", copy, "--size=R02B04"]
    assert "match: architecture" in programs.run(*command, "--device=GH200", cwd=tmp_path)
