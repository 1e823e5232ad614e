import itertools
from functools import cache

import matplotlib as mpl
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.colors import to_hex
from matplotlib.text import Text

from autotune import AutotuneError, load
from autotune.landscape.study import analyze
from autotune.report.figures import KINDS, figure_of, plot
from autotune.report.looks import looks_of
from autotune.report.style import house_style
from tests.report import studies
from tests.results.files import results_of, write_sweep

OF_GPUS = {"roofline", "resources"}
PAIRED = {"portability", "versus"}
STUDIES = {
    "1 device": cache(lambda: studies.devices(1)),
    "4 devices": cache(lambda: studies.devices(4)),
    "8 devices": cache(lambda: studies.devices(8)),
    "hostile": cache(studies.hostile),
    "two problems": cache(
        lambda: analyze(
            [
                results_of({"x": [1]}, [[1.0] * 4], kernel_name="one point"),
                *(space.results for space in studies.devices(2).spaces),
            ],
            resamples=5,
        )
    ),
}


@pytest.fixture(autouse=True)
def _few_replays(monkeypatch):
    monkeypatch.setattr("autotune.report.searches.RUNS", 2)


def drawn(kind, study):
    """A figure, and each text that rendering it really draws, with its box."""
    texts = {}
    draw = Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip() and isinstance(renderer, RendererAgg):
            texts[id(text)] = (text.get_text(), text.get_window_extent(renderer))

    groups = [group for group in study.groups if KINDS[kind].applies(group)]
    with house_style(), pytest.MonkeyPatch.context() as patch:
        figure = figure_of(kind, groups, looks_of(study))
        patch.setattr(Text, "draw", record)
        FigureCanvasAgg(figure).draw()
    return figure, list(texts.values())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        pair
        for pair in itertools.product(KINDS, STUDIES)
        if pair[1] != "1 device" or pair[0] not in PAIRED
    ],
)
def test_no_label_is_clipped_or_overlaps_another(kind, name):
    study = STUDIES[name]()
    change = studies.with_ceilings if kind in OF_GPUS else studies.with_failures
    figure, texts = drawn(kind, change(study) if kind in {*OF_GPUS, "failures"} else study)
    assert len(texts) > 5
    for text, box in texts:
        assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners()), text
    for (one, box), (other, other_box) in itertools.combinations(texts, 2):
        assert not box.padded(-0.5).overlaps(other_box), (one, other)


def test_each_device_has_one_colour_throughout_and_its_own_curve():
    study = STUDIES["8 devices"]()
    colours = [looks_of(study)[space.label].colour for space in study.spaces]
    assert len(set(colours)) == 8
    assert looks_of(analyze([space.results for space in reversed(study.spaces)])) == looks_of(study)
    lines = drawn("centrality", study)[0].axes[0].lines
    assert [to_hex(line.get_color()) for line in lines] == colours
    assert [list(line.get_ydata()) for line in lines] == [list(s.centrality) for s in study.spaces]
    violins = drawn("violin", study)[0].axes[0].collections
    assert [to_hex(violin.get_facecolor()[0]) for violin in violins] == colours
    bars = drawn("noise", study)[0].axes[0].patches
    assert [to_hex(bar.get_facecolor()) for bar in bars] == colours


def test_devices_of_another_problem_take_no_colour_from_a_figure():
    others = [results_of(kernel_name="other", device_name=f"AMD M{n}") for n in (41, 42)]
    study = analyze([*(space.results for space in STUDIES["8 devices"]().spaces), *others])
    assert len({looks_of(study)[space.label].colour for space in study.groups[0].spaces}) == 8


def test_the_roofline_puts_the_roof_and_the_winner_where_the_numbers_say():
    study = studies.with_ceilings(analyze(results_of({"x": [1, 2]}, [2.0, 4.0])))
    lines = {line.get_label(): line for line in drawn("roofline", study)[0].axes[0].lines}
    assert lines["measured roof"].get_xydata()[1] == pytest.approx([4, 4000])
    assert lines["winner"].get_xydata()[0] == pytest.approx([0.001, 0.5])
    assert lines["default"].get_xydata()[0] == pytest.approx([0.001, 0.25])
    assert lines["an empty launch"].get_ydata()[0] == pytest.approx(250)


def test_a_device_without_a_roof_is_named(tmp_path):
    (space,) = studies.with_ceilings(analyze(load(write_sweep(tmp_path / "a.json")))).spaces
    study = analyze([space.results, write_sweep(tmp_path / "b.json", name="NVIDIA Older")])
    assert any("stored data: Older" in text for text, _ in drawn("roofline", study)[1])


def test_resources_are_drawn_against_time_above_the_floor():
    study = studies.with_ceilings(analyze(results_of({"x": [1, 2]}, [2.0, 4.0])))
    registers, _, occupancy = drawn("resources", study)[0].axes
    assert registers.collections[0].get_offsets().tolist() == [[32, 2], [33, 4]]
    assert occupancy.collections[0].get_offsets().tolist() == [[0.125, 2], [0.25, 4]]
    assert registers.lines[-1].get_ydata()[0] == pytest.approx(1)


def test_the_heat_map_prints_the_matrix():
    study = analyze([results_of({"x": [1, 2]}, times) for times in ([1.0, 4.0], [2.0, 1.0])])
    cells = drawn("portability", study)[0].axes[0].texts
    assert [cell.get_text() for cell in cells] == ["100%", "50%", "25%", "100%", "100%", "50%"]


@pytest.mark.parametrize("kind", sorted(set(KINDS) - PAIRED - OF_GPUS))
def test_emulation_and_a_partial_sweep_are_marked(tmp_path, kind):
    file = write_sweep(tmp_path / "a.json", kind="cpu", space_size=99)
    words = " ".join(" ".join(text.split()) for text, _ in drawn(kind, analyze(file))[1])
    assert "CPU emulation" in words
    assert "(partial)" in words


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")]
)
def test_each_format_is_repeatable_and_leaves_the_users_settings(tmp_path, suffix, start):
    settings = dict(mpl.rcParams.copy())
    files = [tmp_path / f"{name}.{suffix}" for name in "ab"]
    for file in files:
        plot("violin", STUDIES["hostile"](), file)
    assert files[0].read_bytes().startswith(start)
    assert files[0].read_bytes() == files[1].read_bytes()
    assert dict(mpl.rcParams.copy()) == settings


@pytest.mark.parametrize(
    ("kind", "name", "cause"),
    [
        ("violins", "a.png", "Did you mean 'violin'"),
        ("violin", "a.jpg", "Cannot tell an image format"),
        ("portability", "a.png", "needs two or more devices"),
        ("noise", "a.png", "four or more timings"),
        ("roofline", "a.png", "gives bytes_moved and flops"),
        ("resources", "a.png", "stores each configuration's registers"),
    ],
)
def test_what_cannot_be_drawn_is_named(tmp_path, kind, name, cause):
    with pytest.raises(AutotuneError, match=cause):
        plot(kind, analyze(results_of()), tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_too_many_panels_or_devices_are_refused_and_one_problem_can_be_chosen(tmp_path):
    sizes = analyze([results_of(problem_size=size) for size in range(2, 27)])
    with pytest.raises(AutotuneError, match="25 problems and sizes"):
        plot("violin", sizes, tmp_path / "a.png")
    assert plot("violin", sizes, tmp_path / "a.png", problem="stencil, 7") == ["stencil, 7"]
    with pytest.raises(AutotuneError, match="Unknown problem"):
        plot("violin", sizes, tmp_path / "a.png", problem="stencils")
    with pytest.raises(AutotuneError, match="has 33 files"):
        plot(
            "violin",
            analyze([results_of(device_name=str(n)) for n in range(33)]),
            tmp_path / "a.png",
        )


def test_a_figure_is_returned_in_the_callers_style_with_its_size_title_and_scale():
    study, colours = STUDIES["4 devices"](), ["#111111", "#222222", "#333333", "#444444"]
    style = {"font.size": 14, "font.family": "serif", "axes.prop_cycle": mpl.cycler(color=colours)}
    with mpl.rc_context({**style, "axes.facecolor": "#eeeeee"}):
        figure = plot("centrality", study, size=(8, 5), title="Mine", log="y")
    (axes,) = figure.axes
    assert (list(figure.get_size_inches()), figure.subfigs[0].get_suptitle()) == ([8, 5], "Mine")
    assert (axes.get_xscale(), axes.get_yscale()) == ("linear", "log")
    assert 0 < axes.get_ylim()[0] < min(space.centrality[0] for space in study.spaces)
    for text in (axes.xaxis.label, *axes.get_yticklabels(), *axes.get_legend().get_texts()):
        assert (text.get_fontsize(), text.get_fontfamily()) == (14, ["serif"])
    assert sorted(to_hex(line.get_color()) for line in axes.lines) == colours
    assert to_hex(axes.get_facecolor()) == "#eeeeee"
    assert not plot("violin", study, title="").subfigs[0].get_suptitle()


@pytest.mark.filterwarnings("error", "ignore:Glyph")
@pytest.mark.parametrize("kind", [name for name, kind in KINDS.items() if kind.log])
def test_a_returned_figure_with_log_axes_draws_any_name_outside_our_style(kind):
    figure = plot(kind, STUDIES["hostile"](), log=KINDS[kind].log)
    assert figure._repr_png_().startswith(b"\x89PNG")
    for name in KINDS[kind].log:
        assert {getattr(axes, f"get_{name}scale")() for axes in figure.axes} == {"log"}


def test_the_maps_of_interactions_and_failures_and_two_devices_show_the_numbers():
    square = {"a": [0, 1], "b": [0, 1]}
    crossing = analyze(results_of(square, [1.0, 2.0, 2.0, 1.0]))
    cells = plot("interactions", crossing).axes[0].texts
    assert [cell.get_text() for cell in cells] == ["0%", "", "100%", "0%"]
    cells = plot("failures", analyze(results_of(square, [1.0, "failed", None, 2.0]))).axes[0].texts
    assert [cell.get_text() for cell in cells] == ["0%", "100%", "", "0%"]
    times = {"One": [1.0, 2.0, 4.0], "Two": [4.0, 2.0, 1.0]}
    both = analyze([results_of({"x": [1, 2, 3]}, t, device_name=n) for n, t in times.items()])
    (axes,) = plot("versus", both).axes
    assert axes.collections[0].get_offsets().tolist() == [[1, 0.25], [0.5, 0.5], [0.25, 1]]
    assert axes.get_title() == "Rank correlation: -1.00"
