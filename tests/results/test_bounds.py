import json
from dataclasses import replace

import msgspec
import pytest
from typer.testing import CliRunner

from autotune import AutotuneError, analyze, load
from autotune.cli.main import app
from autotune.report.conclusions import conclusions_of
from autotune.report.page import page_of
from autotune.report.verdicts import reading, verdict
from autotune.results.bounds import Floors, bound_of
from autotune.results.records import Ceilings, KernelResources
from tests.results.files import results_of, write_sweep

CEILINGS = Ceilings(gflop_per_s=1000, launch_ms=0.01, next_launch_ms=0.005)
# 1 ms of memory and 0.1 ms of arithmetic.
FLOORS = Floors(bytes_moved=10**8, flops=10**8, copy_gb_per_s=100, ceilings=CEILINGS)
TINY = {"bytes_moved": 1000, "flops": 1000}


@pytest.mark.parametrize(
    ("changes", "time_ms", "launches", "by", "words"),
    [
        ({}, 1.25, 1, "memory", "memory 80%, arithmetic 8%, launch 1%"),
        ({}, 0.9, 1, "memory", "memory 111%"),
        ({}, 2, 1, "none", "far below every ceiling"),
        ({"flops": 4 * 10**9}, 5, 1, "arithmetic", "arithmetic 80%"),
        ({"flops": 10**9}, 2, 1, "none", "memory 50%, arithmetic 50%"),
        ({"bytes_moved": 1_200_000, "flops": 0}, 0.025, 1, "memory", "memory 48%"),
        (TINY, 0.012, 1, "launch", "launch 83%"),
        (TINY, 0.05, 1, "none", "launch 20%"),
        (TINY, 0.05, 9, "launch", "launch 100%"),
        ({"flops": None}, 2, 1, "unknown", "no floor for arithmetic"),
        ({"copy_gb_per_s": None}, 2, 1, "unknown", "no floor for memory"),
        ({"ceilings": None}, 1.25, 1, "memory", "(floor over time: memory 80%)"),
        ({"ceilings": None}, 2, 1, "unknown", "arithmetic or launch"),
        ({}, 0.5, 1, "unknown", "bytes_moved may be too high"),
        ({"flops": 10**10}, 2, 1, "unknown", "flops may be too high"),
    ],
)
def test_verdicts(changes, time_ms, launches, by, words):
    bound = replace(FLOORS, **changes).bound(time_ms, launches)
    assert bound.by == by
    assert words in verdict(bound)


@pytest.mark.parametrize(("warm_copy_ms", "floor_ms"), [(0.26, 0.25), (3, 1), (0.009, 0)])
def test_a_warm_sweep_is_held_against_the_cache(warm_copy_ms, floor_ms):
    ceilings = Ceilings(gflop_per_s=1, launch_ms=0.01, next_launch_ms=0, warm_copy_ms=warm_copy_ms)
    assert replace(FLOORS, ceilings=ceilings).memory_ms == pytest.approx(floor_ms)


def test_measured_traffic_tells_waste_from_waiting():
    slow = FLOORS.bound(2, 1)
    assert "90% of the copy rate: to gain, move fewer" in reading(slow, 2, 1.8e8, FLOORS)
    assert "only 50%" in reading(slow, 2, 1e8, FLOORS)
    assert reading(FLOORS.bound(1, 1), 1, 1e8, FLOORS) is None


def sweep_file(path, ceilings=CEILINGS, **options):
    """Its times are 4, 3, 2, a failure, 1 and 8 ms; the fastest took 1.25 ms in the final."""
    write_sweep(path, finals={"128,1": 1.25}, bytes_moved=10**8, flops=10**8, **options)
    document = json.loads(path.read_text())
    document["autotune"]["copy_gb_per_s"] = 100
    document["autotune"]["ceilings"] = msgspec.to_builtins(ceilings)
    path.write_text(json.dumps(document))
    return path


def test_every_command_gives_the_same_verdict(tmp_path):
    file = str(sweep_file(tmp_path / "a.json"))
    top = json.loads(CliRunner().invoke(app, ["top", file, "--json"]).stdout)
    assert [entry["bound"]["by"] for entry in top] == ["memory", *["none"] * 4]
    assert top[0]["bound"]["memory_share"] == pytest.approx(0.8)
    assert "memory" in CliRunner().invoke(app, ["top", file]).stdout
    (space,) = json.loads(CliRunner().invoke(app, ["analyze", file, "--json"]).stdout)["spaces"]
    assert (space["bound"], space["bound_counts"]) == (top[0]["bound"], {"none": 4, "memory": 1})
    study = analyze(file, resamples=0)
    (text,) = [c.text for c in conclusions_of(study.groups[0]) if c.topic == "Bound"]
    assert "bound by memory on Made-up (80% of the copy rate)" in text
    assert "Of all configurations, 80% on Made-up" in text
    assert "Each floor as a share of the time" in page_of(study)


def test_a_row_counts_its_own_launches(tmp_path):
    results = load(sweep_file(tmp_path / "a.json"))
    results = replace(results, resources={0: (KernelResources("k", 0),) * 3})
    assert bound_of(results, 0).launch_share == pytest.approx(0.02 / 4)


def test_failures_emulation_and_other_tools_files_get_no_verdict(tmp_path):
    assert bound_of(load(sweep_file(tmp_path / "a.json")), 3) is None
    assert bound_of(load(sweep_file(tmp_path / "b.json", kind="cpu")), 0) is None
    assert bound_of(load(write_sweep(tmp_path / "c.json")), 0) is None
    assert bound_of(results_of(), 0) is None


def test_a_ceiling_of_zero_is_damage(tmp_path):
    broken = Ceilings(gflop_per_s=0, launch_ms=0, next_launch_ms=0)
    with pytest.raises(AutotuneError, match="gflop_per_s"):
        load(sweep_file(tmp_path / "a.json", broken))
