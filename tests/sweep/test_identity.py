"""What is reused, what is measured again, and what Kernel Tuner makes of our files."""

import getpass
import json
import socket

import kernel_tuner
import numpy as np
import pytest

from autotune import AutotuneError, Output, load, tune
from autotune.problem.planner import Planner
from tests.toys import DOUBLE, cover, toy, with_variants


def test_widening_a_space_reuses_what_is_there_and_narrowing_loses_nothing(tmp_path):
    first = tune(toy(parameters={"block": [64, 256]}), cache=tmp_path)
    wider = tune(toy(parameters={"block": [32, 64, 128, 256]}), cache=tmp_path)
    assert (wider.cache, wider.measured, wider.reused) == (first.cache, 2, 2)
    narrow = tune(toy(parameters={"block": [128]}, restrictions=["block > 0"]), cache=tmp_path)
    assert (narrow.measured, narrow.best.config) == (0, {"block": 128})
    assert narrow.results.parameters == {"block": (32, 64, 128, 256)}
    assert len(narrow.results) == 4


CHANGES = {
    "source": {"source": DOUBLE.replace("2 * x[i]", "x[i] + x[i]")},
    "flags": {"flags": ["-DUNUSED"]},
    "defines": {"defines": lambda case, config: {"UNUSED": 1}},
    "one launch shape": {
        "launches": lambda case, config: cover(
            "twice", case, {128: 96}.get(config["block"], config["block"])
        )
    },
    "inputs": {"inputs": lambda case, rng: {"x": np.ones(1000)}},
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_forces_new_measurements_and_keeps_the_old(change, tmp_path):
    before = tune(toy(), cache=tmp_path)
    stored = before.cache.read_bytes()
    with pytest.warns(UserWarning, match=f"{before.cache.name} is kept but not reused"):
        after = tune(toy(**CHANGES[change]), cache=tmp_path)
    assert (after.measured, after.reused) == (3, 0)
    assert after.results.provenance.fingerprint != before.results.provenance.fingerprint
    assert before.cache.read_bytes() == stored
    assert tune(toy(**CHANGES[change]), cache=tmp_path).reused == 3
    assert tune(toy(), cache=tmp_path).reused == 3


@pytest.mark.parametrize(
    "request_", [{"size": {"n": 999}}, {"timing": "warm"}, {"device": "cpu:64"}]
)
def test_each_case_has_its_own_file(request_, tmp_path):
    assert tune(toy(), cache=tmp_path).cache != tune(toy(), cache=tmp_path, **request_).cache


@pytest.mark.filterwarnings("ignore:.*change of the source or a header")
def test_editing_a_nested_header_forces_new_measurements(tmp_path):
    (tmp_path / "inc").mkdir()
    (tmp_path / "k.cu").write_text('#include "inc/outer.h"\n' + DOUBLE.replace("2 *", "FACTOR *"))
    (tmp_path / "inc/outer.h").write_text('#include "inner.h"\n')
    sweeps = []
    for factor in (2, 3):
        (tmp_path / "inc/inner.h").write_text(f"#define FACTOR {factor}\n")
        sweeps.append(tune(toy(source=tmp_path / "k.cu"), cache=tmp_path))
    assert [(sweep.measured, sweep.failed) for sweep in sweeps] == [(3, 0), (3, 3)]
    assert len({sweep.results.provenance.source_hash for sweep in sweeps}) == 2


@pytest.fixture
def mixed(tmp_path):
    bodies = {"a": "", "b": ";", "broken": "no;", "wrong": "y[i] = 0;"}
    return with_variants(bodies), tune(with_variants(bodies), cache=tmp_path)


def test_the_file_is_laid_out_as_kernel_tuner_needs_and_names_no_machine(mixed, tmp_path):
    text = mixed[1].cache.read_text()
    document = json.loads(text)
    assert text.endswith("}\n}")
    assert list(document)[-1] == "cache"
    assert document["problem_size"] == [1000]
    assert [line.split('"')[1] for line in text.splitlines()[-5:-1]] == list(document["cache"])
    assert document["cache"]["broken"]["__error__"] == "CompilationFailedConfig"
    assert document["cache"]["wrong"]["__error__"] == "RuntimeFailedConfig"
    for private in (str(tmp_path), "/tmp", f'"{socket.gethostname()}"', f"/{getpass.getuser()}"):
        assert private not in text


@pytest.mark.filterwarnings("ignore:None of the tunable parameters")
def test_kernel_tuner_replays_our_file_unchanged(mixed):
    sweep = mixed[1]
    before = sweep.cache.read_bytes()
    replayed, _ = kernel_tuner.tune_cache(str(sweep.cache), quiet=True)
    ours = {
        sweep.results.config(r)["variant"]: sweep.results.time_ms[r]
        for r in sweep.results.ranking()
    }
    assert {entry["variant"]: entry["time"] for entry in replayed} == ours
    assert sweep.cache.read_bytes() == before


@pytest.mark.parametrize("closed", [True, False])
def test_what_kernel_tuner_appends_is_reused_but_must_earn_a_win(closed, tmp_path):
    bodies = {"a": "", "wrong": "y[i] = 0;"}
    file = tune(with_variants({"a": ""}), cache=tmp_path).cache
    cache = kernel_tuner.util.read_cache(file)["cache"]
    entry = {"variant": "wrong", "time": 1e-9, "theirs": 42}
    kernel_tuner.util.store_cache("wrong", entry, file, cache)
    kernel_tuner.util.store_cache("other", {**entry, "variant": "other", "time": 5.0}, file, cache)
    if closed:
        kernel_tuner.util.close_cache(file)
    sweep = tune(with_variants(bodies), cache=tmp_path)
    assert (sweep.cache, sweep.measured, sweep.reused) == (file, 0, 2)
    assert sweep.best.config == {"variant": "a"}
    kept = json.loads(file.read_text())["cache"]["other"]
    assert (kept["theirs"], kept["autotune"]) == (42, {"foreign": True, "excluded": True})


def test_a_damaged_or_newer_file_is_refused_and_left_alone(mixed, tmp_path):
    problem, sweep = mixed
    newer = sweep.cache.read_text().replace('"format": 1', '"format": 99')
    for text, message in ((newer, "format version 99"), ("not JSON", sweep.cache.name)):
        sweep.cache.write_text(text)
        with pytest.raises(AutotuneError, match=message):
            tune(problem, cache=tmp_path)
        assert sweep.cache.read_text() == text


def test_the_final_decides_and_is_stored_apart(tmp_path):
    sweep = tune(toy(parameters={"block": range(8, 200, 8)}, default={"block": 8}), cache=tmp_path)
    results = load(sweep.cache)
    finals = results.provenance.finals
    first_eight = {
        str(results.config(row)["block"]) for row in np.argsort(results.time_ms, kind="stable")[:8]
    }
    assert {final.key for final in finals} == first_eight | {"8"}
    assert sweep.best.time_ms == min(final.time_ms for final in finals)
    assert sweep.best.config == results.config(results.ranking()[0])
    assert sweep.gain == sweep.default.time_ms / sweep.best.time_ms
    for row in range(len(results)):
        assert results.time_ms[row] == pytest.approx(np.median(results.samples_ms[row]), rel=1e-5)


def test_another_reference_repeats_the_check_and_keeps_the_timings(tmp_path):
    def sweep(factor):
        return tune(toy(reference=lambda case, inputs: {"y": factor * inputs["x"]}), cache=tmp_path)

    first, rounded, wrong, mended = map(sweep, (2, 2.0000002, 3, 2))
    assert [(s.measured, s.failed) for s in (rounded, wrong, mended)] == [(0, 0), (0, 3), (0, 0)]
    assert wrong.best is None
    assert mended.cache == first.cache
    assert mended.results.time_ms.tolist() == first.results.time_ms.tolist()


def test_failures_under_a_wrong_reference_are_measured_once_it_is_mended(tmp_path):
    assert tune(toy(reference=lambda case, inputs: {"y": inputs["x"]}), cache=tmp_path).failed == 3
    mended = tune(toy(), cache=tmp_path)
    assert (mended.measured, mended.failed) == (3, 0)


def test_a_configuration_ruled_out_later_is_kept_but_never_leads(tmp_path):
    bodies = {"unsafe": "", "slow": "for (volatile int k = 0; k < 5000; ++k) {}"}
    assert tune(with_variants(bodies), cache=tmp_path).best.config == {"variant": "unsafe"}
    narrow = tune(with_variants({"slow": bodies["slow"]}), cache=tmp_path)
    results = narrow.results
    assert narrow.reused == 1
    assert [results.config(row)["variant"] for row in results.ranking()] == ["slow", "unsafe"]
    again = tune(with_variants(bodies), cache=tmp_path)
    assert (again.reused, again.results.excluded) == (2, frozenset())
    assert again.results.config(again.results.ranking()[0]) == {"variant": "unsafe"}


def loosely(rtol, bodies, **changes):
    def arguments(case):
        return {**toy().arguments(case), "y": Output(1000, rtol=rtol)}

    return with_variants(bodies, arguments=arguments, **changes)


SLOW = "if (i == 0) for (volatile int k = 0; k < 3'000'000; ++k) {}"
SLOPPY = {"slow": SLOW, "sloppy": "y[i] *= 1.001f;"}


def test_a_final_held_against_another_reference_is_run_again(tmp_path):
    def interrupt(progress):
        if progress.done == progress.total:
            raise KeyboardInterrupt

    assert tune(loosely(0.1, SLOPPY), cache=tmp_path).best.config == {"variant": "sloppy"}
    options = {"cache": tmp_path, "budget": 1, "strategy": "brute_force"}
    with pytest.raises(KeyboardInterrupt):
        tune(loosely(1e-6, SLOPPY), progress=interrupt, **options)
    assert tune(loosely(1e-6, SLOPPY), **options).best.config == {"variant": "slow"}


def test_a_final_that_passed_under_a_new_reference_is_kept(tmp_path):
    options = {"cache": tmp_path, "budget": 1, "strategy": "brute_force"}
    tune(loosely(0.1, SLOPPY), cache=tmp_path)
    first, second = (tune(loosely(0.2, SLOPPY), **options).results for _ in range(2))
    assert first.provenance.finals == second.provenance.finals


def test_a_short_run_under_a_wrong_reference_loses_no_timing(tmp_path):
    first = tune(toy(), cache=tmp_path)
    wrong = toy(reference=lambda case, inputs: {"y": inputs["x"]})
    assert tune(wrong, cache=tmp_path, budget=1).best is None
    mended = tune(toy(), cache=tmp_path)
    assert mended.measured == 0
    assert mended.results.time_ms.tolist() == first.results.time_ms.tolist()


def test_a_foreign_entry_that_a_wrong_reference_failed_gets_another_chance(tmp_path):
    file = tune(toy(parameters={"block": [32]}), cache=tmp_path).cache
    cache = kernel_tuner.util.read_cache(file)["cache"]
    kernel_tuner.util.store_cache("64", {"block": 64, "time": 1.0}, file, cache)
    wrong = toy(reference=lambda case, inputs: {"y": inputs["x"]})
    assert len(tune(wrong, cache=tmp_path).results.failures) == 3
    assert tune(toy(), cache=tmp_path).results.failures == {}


def test_a_time_from_under_another_reference_is_not_the_one_to_beat(tmp_path):
    tune(loosely(0.1, {"sloppy": SLOPPY["sloppy"]}), cache=tmp_path)
    seen = []
    sweep = tune(loosely(1e-6, SLOPPY), cache=tmp_path, progress=seen.append)
    assert not sweep.results.dropped.any()
    assert {progress.best_ms for progress in seen} == {None, np.nanmin(sweep.results.time_ms)}


@pytest.mark.filterwarnings("ignore:.*kept but not reused")
@pytest.mark.parametrize("values", [[1.0, 1.5, 2.0], [False, True]])
def test_values_of_another_type_get_a_file_of_their_own(values, tmp_path):
    def sweep(values):
        return tune(toy(source=DOUBLE + "double k = a;", parameters={"a": values}), cache=tmp_path)

    first, other = sweep([1, 2]), sweep(values)
    assert (other.measured, len(other.results)) == (len(values), len(values))
    assert sweep(values).cache == other.cache != first.cache == sweep([1, 2]).cache


def test_generated_source_sees_a_header_as_it_was_at_the_start(tmp_path):
    header = tmp_path / "factor.h"
    header.write_text("#define FACTOR 2")
    text = '#include "factor.h"' + DOUBLE.replace("2 *", "FACTOR *")
    problem = toy(source=lambda case, config: f"{text}// {config['block']}", folder=tmp_path)
    planner = Planner(problem, problem.case())
    before = planner.plan({"block": 32}).unit.headers
    header.write_text("#define FACTOR 3")
    assert planner.plan({"block": 64}).unit.headers == before
    assert Planner(problem, problem.case()).plan({"block": 64}).unit.headers != before
