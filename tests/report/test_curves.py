"""The report's search curves."""

import numpy as np
import pytest
from scipy import stats

from autotune import analyze, plot, replay
from autotune.report.searches import RUNS, curves_of, mean_and_interval, search_table
from tests.results.files import PUBLIC, needs_public_data
from tests.search.landscapes import PARAMETERS, bowl, swept


def test_the_figure_and_the_table_show_what_replay_finds(monkeypatch):
    monkeypatch.setattr("autotune.report.searches.RUNS", 3)
    parameters = {name: PARAMETERS[name] for name in ("block", "tile", "shared")}
    one = swept(parameters=parameters, device_name="One")
    two = swept(lambda **c: bowl(**c) + c["tile"] % 3, parameters, device_name="Two")
    study = analyze([one, two], seed=3)
    alone, helped = (replay(one, repeats=3, seed=3, prior=prior) for prior in (None, two))
    expected = [alone.random_curve, alone.curves.mean(0), helped.curves.mean(0)]
    lines = plot("search", study).axes[0].lines
    cells = search_table(study.groups[0], curves_of(study.groups[0], 3)).rows[0][2:]
    for line, cell, curve in zip(lines, cells, expected, strict=True):
        assert line.get_ydata() == pytest.approx(curve)
        assert cell.number == pytest.approx(curve[-1])


def test_a_band_is_the_confidence_interval_of_the_mean():
    runs = np.random.default_rng(0).uniform(0.4, 0.6, (12, 3))
    interval = stats.ttest_1samp(runs, 0).confidence_interval()
    assert np.array(mean_and_interval(runs)[1:]) == pytest.approx(np.array(interval))


@needs_public_data
def test_there_are_enough_runs_to_show_guided_ahead_on_the_hardest_space():
    (curves,) = curves_of(analyze(PUBLIC / "convolution/A100.json.gz").groups[0], RUNS)
    assert curves.runs["guided"][:, -1].mean() > curves.random[-1]
