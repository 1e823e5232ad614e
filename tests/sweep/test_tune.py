import math
import time
from enum import Enum

import numpy as np
import pytest

from autotune import AutotuneError, tune
from autotune.compile.cache import BinaryCache
from autotune.compile.compiler import Binary, CompilerInfo
from autotune.problem.source import snapshot
from tests.toys import toy, with_variants


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 0}, "budget"),
        ({"budget": 2.5}, "budget"),
        ({"jobs": -1}, "jobs"),
        ({"time_limit": 0}, "time limit"),
        ({"time_limit": math.nan}, "time limit"),
        ({"timing": "hot"}, "timing mode"),
        ({"device": "gpu"}, "Unknown device 'gpu'"),
        ({"device": 1}, "must be text"),
        ({"cache": 3}, "path of a folder"),
        ({"progress": 1}, "must be a function"),
        ({"device": "cuda:77"}, "cuda:77|driver"),
        ({"device": "hip:77"}, "AMD GPU"),
        ({"size": {"m": 1}}, "Unknown size 'm'"),
        ({"size": {"n": 0}}, "n=0"),
        ({"size": [1000]}, "must be a dict"),
        ({"precision": "float64"}, "precision"),
        ({"layout": "column"}, "layout"),
        ({"cache": "/proc/nowhere"}, "Cannot write"),
    ],
)
def test_bad_requests_name_their_cause(options, message):
    with pytest.raises(AutotuneError, match=message):
        tune(toy(), **options)


@pytest.mark.parametrize(
    "precision", [np.dtype("float32"), Enum("P", {"F": "float32"}, type=str).F]
)
def test_a_precision_may_be_anything_that_equals_its_name(precision, tmp_path):
    assert (
        tune(toy(), precision=precision, cache=tmp_path).results.provenance.precision == "float32"
    )


def test_a_problem_needs_a_name():
    with pytest.raises(AutotuneError, match="its name or its file"):
        tune(None)


def test_a_size_that_cannot_fit_is_refused_before_any_array_is_made(spec, tmp_path):
    with pytest.raises(AutotuneError, match=r"needs [\d,.]+ GB .* has [\d,.]+ GB free"):
        tune(
            "tridiagonal", device=spec, size={"columns": 2 * 10**9, "levels": 4096}, cache=tmp_path
        )
    assert not list(tmp_path.iterdir())


def test_hopeless_configurations_are_dropped_after_the_probe(tmp_path):
    slow = "for (volatile int k = 0; k < 50000; ++k) {}"
    tune(with_variants({"quick": ""}), cache=tmp_path)
    results = tune(with_variants({"quick": "", "slow": slow}), cache=tmp_path).results
    assert results.dropped.tolist() == [False, True]
    assert len(results.samples_ms[0]) >= 7
    assert len(results.samples_ms[1]) == 2


def test_progress_counts_up_to_the_total(tmp_path):
    seen = []
    tune(with_variants({"a": "", "b": ";", "bad": "no;"}), cache=tmp_path, progress=seen.append)
    assert sorted({report.done for report in seen}) == [0, 1, 2, 3]
    assert (seen[0].best_ms, seen[0].left_s) == (None, None)
    assert (seen[-1].total, seen[-1].failed, seen[-1].left_s) == (3, 1, 0)
    assert seen[-1].best_ms > 0


def test_auto_never_falls_to_the_cpu_in_silence(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.warns(UserWarning, match="CPU emulator"):
        assert tune(toy(), device="auto", cache=tmp_path).device.emulated


def test_the_binary_cache_heals_and_stays_within_its_size(tmp_path):
    cache = BinaryCache(tmp_path, CompilerInfo("g++", "1", ()))
    units = [snapshot("", "k.cu", tmp_path).unit({"n": n}, ["k"]) for n in range(3)]
    binary = Binary(bytes(1000), {"k": "symbol"})
    for unit in units:
        cache.put(unit, binary)
        time.sleep(0.02)
    assert cache.get(units[0]) == binary
    assert BinaryCache(tmp_path, CompilerInfo("g++", "2", ())).get(units[0]) is None
    cache.prune(max_bytes=2500)
    assert [cache.get(unit) is not None for unit in units] == [True, False, True]
    for file in tmp_path.iterdir():
        file.write_bytes(file.read_bytes().replace(bytes(8), b"damaged!", 1))
    assert cache.get(units[0]) is None


def test_a_parameter_that_changes_nothing_draws_a_warning(tmp_path):
    with pytest.warns(UserWarning, match="changes neither") as caught:
        tune(
            toy(parameters={"block": [32, 64], "tile": [1, 2]}), cache=tmp_path, budget=np.int64(1)
        )
    assert [str(warning.message).split()[2] for warning in caught] == ["tile"]
