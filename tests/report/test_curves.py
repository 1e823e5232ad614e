"""The report's search curves."""

import pytest

from autotune import analyze, replay
from autotune.report.curves import RUNS, search_table
from autotune.report.figures import figure_of
from autotune.report.style import house_style, looks_of
from tests.search.landscapes import PARAMETERS, bowl, swept


def test_the_figure_and_the_table_show_what_replay_finds():
    parameters = {name: PARAMETERS[name] for name in ("block", "tile", "shared")}
    one = swept(parameters=parameters, device_name="One")
    two = swept(lambda **c: bowl(**c) + c["tile"] % 3, parameters, device_name="Two")
    study = analyze([one, two], seed=3)
    alone, helped = (replay(one, repeats=RUNS, seed=3, prior=prior) for prior in (None, two))
    expected = [alone.random_curve, alone.curves.mean(0), helped.curves.mean(0)]
    with house_style():
        lines = figure_of("search", study.groups, looks_of(study)).axes[0].lines
    cells = search_table(study.groups[0]).rows[0][2:]
    for line, cell, curve in zip(lines, cells, expected, strict=True):
        assert line.get_ydata() == pytest.approx(curve)
        assert cell.number == pytest.approx(curve[-1])
