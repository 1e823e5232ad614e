"""The eight public spaces of "Bringing Auto-Tuning to HIP" against their known results."""

import json

import numpy as np
import pytest

import autotune
from autotune.landscape.study import analyze
from autotune.landscape.summary import summary_of
from tests.results.files import PUBLIC, needs_public_data

pytestmark = needs_public_data


@pytest.fixture(scope="module", params=["convolution", "dedispersion"])
def kernel(request):
    expected = json.loads((PUBLIC / "expected.json").read_text())
    portability = expected["portability"][request.param]
    files = [f"{request.param}/{device}.json.gz" for device in portability["columns"]]
    results = [autotune.load(PUBLIC / file) for file in files]
    return results, [expected["spaces"][file] for file in files], portability


def test_graphs_centrality_and_portability(kernel):
    results, spaces, portability = kernel
    summary = json.loads(json.dumps(summary_of(analyze(results, resamples=0))))
    for ours, expected in zip(summary["spaces"], spaces, strict=True):
        for key in ("nodes", "valid", "edges", "local_minima", "best"):
            assert ours[key] == expected[key]
        assert ours["max_over_median"] == pytest.approx(expected["max_over_median"], abs=1e-9)
        assert ours["centrality"] == pytest.approx(expected["centrality"], abs=1e-6)
        assert (ours["comparable"], ours["notes"]) == (True, [])
    ours = summary["portability"]
    for key in ("columns", "rows", "common_configurations", "best_all_configuration"):
        assert ours[key] == portability[key]
    assert np.abs(np.subtract(ours["matrix"], portability["matrix"])).max() < 1e-9
    assert ours["best_all_score"] == pytest.approx(portability["best_all_score"], abs=1e-9)


def test_the_published_centrality(kernel):
    results, spaces, _ = kernel
    for space, expected in zip(analyze(results, paper=True).spaces, spaces, strict=True):
        assert space.centrality == pytest.approx(expected["centrality_paper"], abs=1e-9)


def test_the_t4_file_gives_the_same_as_its_kernel_tuner_twin():
    t4, twin = (
        summary_of(analyze(PUBLIC / file, resamples=10))["spaces"][0]
        for file in ("formats/t4-convolution-A100.json.gz", "convolution/A100.json.gz")
    )
    for each in (t4, twin):  # The formats have their own words for the kinds.
        each["failures"]["kinds"] = list(each["failures"]["kinds"].values())
    assert {key for key in twin if t4[key] != twin[key]} == {"file", "problem", "device_name"}


def test_the_mi250x_is_not_the_quietest_once_warm_up_is_left_out():
    noise = {space.label: space.noise.median for space in analyze(PUBLIC / "convolution").spaces}
    assert sorted(noise, key=noise.get) == ["A100", "A4000", "MI250X", "W6600"]


def test_only_the_partial_sweep_is_flagged():
    study = analyze(PUBLIC / "formats")
    assert len(study.spaces) == 4
    assert [s.results.problem for s in study.spaces if not s.comparable] == ["Xgemm"]
