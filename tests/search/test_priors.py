"""Matching other results to a space, and choosing among them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr

from autotune import AutotuneError, load
from autotune.problem.space import Space
from autotune.search.grid import grid_for
from autotune.search.priors import MOST_PRIORS, prior_of
from autotune.search.recording import Recording
from autotune.search.sources import Target, in_cache, priors_for, read_priors
from tests.results.files import document, results_of, write, write_sweep
from tests.search.landscapes import OPTIMUM, PARAMETERS, bowl, swept

BOWL = Recording(swept())


def carried(results, parameters, points):
    return prior_of(
        results, grid_for(Space(parameters), points), emulated=False
    ).efficiency.tolist()


def test_values_match_by_meaning_and_parameters_by_name():
    theirs = results_of({"flag": ["true", "false"], "x": ["64", 32.0]}, [1.0, 2.0, 4.0, "Failed"])
    points = [(32, False), (32, True), (64, False), (64, True)]
    assert carried(theirs, {"x": [32, 64], "flag": [False, True]}, points) == [0, 0.5, 0.25, 1]


def test_a_parameter_that_one_side_lacks_or_fixes():
    theirs = results_of({"x": [1, 2], "y": [1, 2]}, [1.0, 8.0, 4.0, 2.0])
    assert carried(theirs, {"x": [1, 2]}, [(1,), (2,)]) == [1, 0.5]
    assert carried(theirs, {"x": [1, 2], "y": [2]}, [(1, 2), (2, 2)]) == [0.25, 1]
    assert carried(theirs, {"x": [1, 2], "y": [3]}, [(1, 3), (2, 3)]) == [1, 0.5]
    assert carried(theirs, {"z": "ab", "x": [1, 2]}, [("a", 1), ("b", 1), ("b", 2)]) == [1, 1, 0.5]


def test_a_throughput_counts_upwards():
    entries = [{"time": 1.0, "GB/s": 10.0}, {"time": 2.0, "GB/s": 40.0}]
    assert carried(
        results_of({"x": [1, 2]}, entries, objective="GB/s"), {"x": [1, 2]}, [(1,), (2,)]
    ) == [0.25, 1]


@pytest.mark.parametrize(
    "theirs",
    [
        swept(
            parameters=PARAMETERS
            | {"block": [24, 56, 96, 200], "algorithm": ["tree", "loop", "new"]}
        ),
        swept(
            lambda **c: (
                bowl(**c) if (c["block"] // 16 + 3 * c["tile"] + c["unroll"]) % 8 == 0 else None
            )
        ),
    ],
    ids=["other values", "a sample"],
)
def test_what_was_not_measured_is_predicted(theirs):
    efficiency = prior_of(theirs, BOWL.grid, emulated=False).efficiency
    assert spearmanr(efficiency, BOWL.efficiency).statistic > 0.8
    assert BOWL.results.config(efficiency.argmax()) == OPTIMUM


@pytest.mark.parametrize(
    ("theirs", "words"),
    [
        (results_of({"other": [1, 2]}, [1.0, 2.0]), "none of the parameters algorithm, block"),
        (results_of({"tile": [1, 2]}, ["Failed"] * 2), "no valid configuration"),
        (results_of({"tile": [1, 2]}, [3.0, 3.0]), "tells no two"),
        (results_of({"tile": [1, 2]}, [3.0, None]), "tells no two"),
        (results_of({"tile": [1, 2]}, [{"loss": -1.0}, {"loss": 2.0}], objective="loss"), "zero"),
    ],
)
def test_what_cannot_guide_is_refused_with_the_reason(theirs, words):
    with pytest.raises(AutotuneError, match=words):
        prior_of(theirs, BOWL.grid, emulated=False)


def sweep_in(folder, name, **facts):
    return write_sweep(folder / f"solver-float64-column-{name}.json", **facts)


def chosen(file, given=None):
    own = load(file)
    target = Target(Recording(own).grid, own.problem, file, own.provenance)
    priors = priors_for(target, read_priors(given), in_cache(file.parent, file, own.provenance))
    return [prior.results.path.stem.rpartition("-")[2] for prior in priors]


def test_the_emulator_never_guides_a_gpu(tmp_path):
    gpu, cpu = sweep_in(tmp_path, "gpu"), sweep_in(tmp_path, "cpu", kind="cpu")
    assert chosen(gpu) == chosen(cpu) == []
    with pytest.raises(AutotuneError, match="CPU emulator"):
        chosen(gpu, cpu)
    with pytest.raises(AutotuneError, match="no other results"):
        chosen(gpu, tmp_path)
    sweep_in(tmp_path, "amd", kind="hip")
    assert chosen(gpu) == chosen(gpu, tmp_path) == ["amd"]
    assert chosen(cpu, gpu) == ["gpu"]


def test_the_cache_gives_the_nearest_and_ignores_the_rest(tmp_path):
    own = sweep_in(tmp_path, "own")
    for columns in (9000, 5000, 2000, 1000, 500, 100, 70):
        far = sweep_in(tmp_path, columns, size={"columns": columns, "levels": 8})
    sweep_in(tmp_path, "stale", source_hash="1")
    sweep_in(tmp_path, "namesake", problem="solver!")
    write_sweep(tmp_path / "solver-float32-column-single.json", precision="float32")
    sweep_in(tmp_path, "torn").write_text("{]")
    assert chosen(own) == ["70", "100", "500", "1000", "2000", "5000"]
    named = write(tmp_path / "elsewhere" / "named.json", document())
    assert chosen(own, [named, far, named]) == ["named", "70", "100", "500", "1000", "2000"]


def test_too_many_named_priors_are_cut_with_a_note():
    many = [replace(swept(), path=None) for _ in range(MOST_PRIORS + 1)]
    with pytest.warns(UserWarning, match="the first 6"):
        priors = priors_for(Target(BOWL.grid, "", None, None), read_priors(many))
    assert [prior.results for prior in priors] == many[:-1]
    assert np.allclose(priors[0].efficiency, BOWL.efficiency)


def test_equal_rows_are_found_where_the_product_of_the_lists_overflows():
    parameters = {f"p{column}": range(256) for column in range(20)}
    points = [(first, *[255] * 19) for first in (0, 1, 0, 255)]
    assert grid_for(Space(parameters), points).identities().tolist() == [0, 1, 0, 2]
