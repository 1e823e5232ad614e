"""cache/ holds real, whole and current sweeps."""

import gzip
import json

import kernel_tuner
import pytest

import autotune
from autotune.paths import bundled
from autotune.problem.planner import Planner
from benchmarks import publish

SWEEPS = sorted(bundled("cache").glob("*.json.gz"))
WINNERS = json.loads((bundled("cache") / "winners.json").read_text())["winners"]


def planner_for(problem, **request):
    problem = autotune.load_problem(problem)
    return Planner(problem, problem.case(**request))


@pytest.mark.parametrize("file", SWEEPS, ids=lambda file: file.name)
def test_a_sweep_is_whole_and_from_todays_kernel_and_launches(file):
    results = autotune.load(file)
    facts = results.provenance
    assert not results.emulated
    assert (len(results), results.failures) == (facts.space_size, {})
    planner = planner_for(
        facts.problem, size=facts.size, precision=facts.precision, layout=facts.layout
    )
    entries = json.loads(gzip.decompress(file.read_bytes()))["cache"].values()
    for row, entry in enumerate(entries):
        assert planner.plan(results.config(row)).digest == entry["autotune"]["plan"]
    case = publish.identity(publish.winner_of(results))
    (winner,) = (each for each in WINNERS if publish.identity(each) == case)
    row = next(row for row in results.ranking() if results.config(row) == winner["config"])
    assert winner["time_ms"] == results.settled_time_ms[row]
    assert winner["time_ms"] < 1.025 * results.settled_time_ms[results.ranking()[0]]


def test_each_winner_serves_its_own_case():
    for winner in WINNERS:
        request = {key: winner[key] for key in ("problem", "device", "size", "precision", "layout")}
        choice = autotune.best(bundled("cache") / "winners.json", same_bits=False, **request)
        assert (choice.config, choice.carried) == (winner["config"], False), request


def test_the_solver_was_swept_in_both_layouts_and_precisions():
    headers = [autotune.load(file).provenance for file in SWEEPS if "tridiagonal" in file.name]
    assert len({(facts.layout, facts.precision) for facts in headers}) == 4


def test_no_winner_is_stale_and_the_folder_is_small():
    assert WINNERS
    for winner in WINNERS:
        source = planner_for(winner["problem"]).source(winner["config"])
        assert source.digest.startswith(winner["source_hash"])
        case = {key: winner[key] for key in ("size", "precision", "layout")}
        assert (
            planner_for(winner["problem"], **case).plan(winner["config"]).digest == winner["plan"]
        )
        assert winner["checked_against"] == "reference"
    assert sum(file.stat().st_size for file in bundled("cache").iterdir()) < 10e6


@pytest.mark.parametrize("sweep", SWEEPS, ids=lambda file: file.name)
def test_kernel_tuner_replays_a_real_sweep(tmp_path, sweep):
    file = tmp_path / "sweep.json"
    file.write_bytes(gzip.decompress(sweep.read_bytes()))
    replayed, environment = kernel_tuner.tune_cache(str(file), quiet=True)
    results = autotune.load(sweep)
    assert sorted(entry["time"] for entry in replayed) == sorted(results.time_ms)
    assert environment["device_name"] == results.device
