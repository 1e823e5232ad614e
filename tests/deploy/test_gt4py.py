"""The gt4py export gives an option only where DaCe means the same by it."""

import json

import pytest

import autotune
from autotune import Launch
from autotune.paths import bundled
from tests.deploy.programs import export
from tests.deploy.sweeps import H100, MI250X, scaling, store, winning


def entry(sources, folder, problem, device=H100, **request):
    (text,) = export(sources, "gt4py", folder, problem, [device], **request).values()
    return json.loads(text)["problems"][0]["entries"][0]


def scan(**parameters):
    def launches(case, config):
        block = (config["block_size_x"], config["threads_per_column"])
        return Launch("scale", -(-case.size["columns"] // block[0]), block)

    parameters = {"block_size_x": [32, 128], "threads_per_column": [1, 8], **parameters}
    default = {name: values[0] for name, values in parameters.items()}
    return scaling(parameters=parameters, default=default, launches=launches)


@pytest.mark.parametrize("known", [True, False], ids=["problem", "results alone"])
@pytest.mark.parametrize("unroll", [1, 4])
def test_a_scan_gets_the_best_block_of_one_thread_for_each_column(tmp_path, unroll, known):
    problem = scan(unroll_levels=[unroll])
    file = store(tmp_path, H100, [4, 1, 3, 2], problem=problem)
    unrolling = {"scan_loop_unrolling": True, "scan_loop_unrolling_factor": 4} if unroll > 1 else {}
    options = entry(file, tmp_path / "out", problem if known else None)["optimization_args"]
    assert options == {"gpu_block_size_1d": [128, 1, 1], **unrolling}


def test_only_nvidia_gets_a_register_limit(tmp_path):
    problem = scan(compiler_max_registers=[80])
    files = [store(tmp_path, gpu, [4, 1, 3, 2], problem=problem) for gpu in (H100, MI250X)]
    (text,) = export(files, "gt4py", tmp_path / "out", problem).values()
    entries = json.loads(text)["problems"][0]["entries"]
    limits = {(e["vendor"], e["optimization_args"].get("gpu_maxnreg")) for e in entries}
    assert limits == {("NVIDIA", 80), ("AMD", None), ("", None)}


def test_what_was_not_measured_as_dace_runs_it_gives_no_option(tmp_path):
    for name, problem, times, facts, request in [
        ("threads share a column", scan(), [None, 1, None, 2], {}, {}),
        ("levels are fastest", scan(), [1, 2, 3, 4], {"layout": "level"}, {}),
        ("the default", scan(), [1, 2, 3, 4], {}, {"precision": "float32"}),
        ("one row over all points", scaling(), winning(32), {}, {}),
    ]:
        file = store(tmp_path, H100, times, problem=problem, **facts)
        found = entry(file, tmp_path / name, problem, **request)
        assert (found["optimization_args"], [*found["unmapped"]]) == ({}, [*problem.parameters])


def test_a_shipped_sweep_gives_its_best_block_of_one_point_for_each_thread(tmp_path):
    (file,) = bundled("cache").glob("nabla2-float64-*")
    rows = autotune.load(file).to_pandas().sort_values("time_ms")
    plain = rows.query("levels_per_thread == 1 and levels_first == 0 and resident_threads == 0")
    block = [*plain.iloc[0][["block_size_x", "block_size_y"]], 1]
    assert entry(file, tmp_path, "nabla2")["optimization_args"] == {"gpu_block_size": block}
