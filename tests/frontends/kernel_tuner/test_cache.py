import json

import kernel_tuner
import pytest

import autotune
from autotune import AutotuneError
from autotune.devices.cpu import describe_cpu
from tests.frontends.kernel_tuner import stock
from tests.frontends.kernel_tuner.scripts import DOUBLE, N, X, doubling, errors


def entries(file):
    return json.loads(file.read_text())["cache"]


def foreign(file, cache, **header):
    document = {
        "device_name": describe_cpu(32).name,
        "kernel_name": "twice",
        "problem_size": N,
        "tune_params_keys": ["block_size_x"],
        "tune_params": {"block_size_x": list(cache)},
        **header,
        "cache": {str(x): {"block_size_x": x, "time": time} for x, time in cache.items()},
    }
    file.write_text(json.dumps(document, separators=(",", ":")))
    return document["cache"]


def test_the_two_tuners_take_turns_on_one_file(tmp_path):
    file = tmp_path / "cache.json"
    doubling(stock.tune_kernel, blocks=[32], cache=str(file))
    first = entries(file)
    file.write_text(file.read_text()[:-3] + ',\n"64": {"block_size_x": 64, "ti')  # interrupted

    ours, _ = doubling(blocks=[32, 64], cache=tmp_path / "cache")
    second = entries(file)
    assert second["32"] == first["32"]
    assert [r["time"] for r in ours] == [second["32"]["time"], second["64"]["time"]]
    assert [r["benchmark_time"] > 0 for r in ours] == [False, True]

    theirs, _ = doubling(stock.tune_kernel, blocks=[32, 64, 128], cache=str(file))
    assert [r["time"] for r in theirs[:2]] == [r["time"] for r in ours]
    assert len(autotune.load(file)) == 3

    before = file.read_bytes()
    with pytest.raises(AutotuneError, match="measured with other source"):
        doubling(kernel_source=DOUBLE.replace("*= 2", "+= x[i]"), cache=file)
    assert file.read_bytes() == before


def test_a_foreign_time_cannot_win_and_old_failures_stay_failures(tmp_path):
    file = tmp_path / "cache.json"
    stored = foreign(file, {32: 1e-9, 40: "CompilationFailedConfig", 48: 1e20})
    results, env = doubling(blocks=[32, 40, 48, 64], cache=file)
    assert errors(results) == {40: "CompilationFailedConfig", 48: "RuntimeFailedConfig"}
    assert results[0]["time"] == 1e-9 < env["best_config"]["time"]
    assert entries(file).items() > stored.items()


def test_a_stored_verdict_does_not_outlive_the_answer(tmp_path):
    file = tmp_path / "cache.json"
    for factor in (3, 2, 3):
        if factor == 2:
            assert not errors(doubling(cache=file)[0])
            assert len(kernel_tuner.tune_cache(str(file), quiet=True)[0]) == 3
        else:
            with pytest.raises(AutotuneError, match="3 of 3 configurations failed"):
                doubling(answer=[factor * X, None], cache=file)


def test_an_interrupted_script_keeps_what_it_measured(tmp_path):
    def interrupt(result):
        if result["block_size_x"] == 128:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        doubling(metrics={"nothing": interrupt}, cache=tmp_path / "cache.json")
    assert list(entries(tmp_path / "cache.json")) == ["32", "64"]


@pytest.mark.parametrize(
    "header",
    [{"device_name": "A100"}, {"kernel_name": "k"}, {"problem_size": [N, 2]}],
    ids=lambda header: next(iter(header)),
)
def test_another_runs_cache_is_refused_and_left_alone(header, tmp_path):
    foreign(file := tmp_path / "cache.json", {32: 1.0}, **header)
    before = file.read_bytes()
    with pytest.raises(AutotuneError, match=f"has the {next(iter(header))}"):
        doubling(cache=file, simulation_mode="device_name" not in header)
    assert file.read_bytes() == before


def test_a_resumed_file_keeps_its_permissions(tmp_path):
    foreign(file := tmp_path / "cache.json", {32: 1.0})
    file.chmod(0o660)
    doubling(cache=file)
    assert (len(entries(file)), file.stat().st_mode & 0o777) == (3, 0o660)


def test_a_metric_that_replaces_the_time_is_applied_once(tmp_path):
    options = {"metrics": {"time": "1000 * time"}, "cache": tmp_path / "cache.json"}
    first, resumed = ([r["time"] for r in doubling(**options)[0]] for _ in range(2))
    assert resumed == first


def test_a_stored_result_that_lacks_the_objective_points_to_the_cache(tmp_path):
    foreign(file := tmp_path / "cache.json", {32: 1.0})
    with pytest.raises(AutotuneError, match="block_size_x=32 is from the cache"):
        doubling(cache=file, objective="energy")
