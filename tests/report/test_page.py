import itertools
from dataclasses import replace
from html.parser import HTMLParser

from msgspec import structs

from autotune import load
from autotune.landscape.study import analyze
from autotune.report.conclusions import conclusions_of, extremes_of
from autotune.report.markup import latex, markdown
from autotune.report.number_format import percent
from autotune.report.page import page_of
from autotune.report.tables import table_of
from autotune.results.records import Ceilings
from tests.report import studies
from tests.results.files import results_of, write_sweep


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]


def test_names_from_files_stay_text():
    html = page_of(studies.hostile(), 2)
    page = Page(html.encode().decode())
    assert len(page.all("script")) == 2
    assert "<script>alert(1)</script>" in page.text
    assert "\x1b" not in html[: html.index("<script>")]


def test_a_large_study_replays_no_search_unless_asked(monkeypatch):
    monkeypatch.setattr("autotune.report.page.REPLAYED_UP_TO", 1)
    monkeypatch.setattr("autotune.report.searches.RUNS", 3)
    one, two = (analyze([results_of(device_name=name) for name in names]) for names in ("a", "ab"))
    assert "the mean of 3 runs" in page_of(one)
    assert "--repeats 30" in page_of(two)
    assert "guided, other devices as prior" in page_of(two, 2)


def sentences(sources):
    return {c.topic: c.text for c in conclusions_of(analyze(sources).groups[0])}


def test_conclusions_state_the_numbers():
    parameters = {"x": [1, 2, 3]}
    found = sentences(
        [
            results_of(parameters, [1.0, 2.0, 10.0], device_name="One"),
            results_of(parameters, [4.0, 1.25, 1.0], device_name="Two"),
        ]
    )
    assert "2.00× as well as the median on One, down to 1.25× on Two" in found["Gain"]
    assert "random search needs about 2.0 evaluations on " in found["Difficulty"]
    assert "Two's best configuration reaches only 10% of the best on One" in found["Portability"]
    assert "50% on its worst device, One" in found["Portability"]
    assert "It takes 2 configurations" in found["Portability"]
    assert "Caution" not in found


def test_one_winner_everywhere_is_said_in_one_sentence():
    found = sentences([results_of(device_name=name) for name in ("One", "Two")])
    assert found["Portability"] == "The same configuration is the best on every device."


def test_a_device_with_a_floor_missing_still_counts_its_slow_configurations(tmp_path):
    def sweep(name, ceilings):
        results = load(write_sweep(tmp_path / f"{name}.json", name=name))
        facts = {"bytes_moved": 10**6, "flops": 1, "copy_gb_per_s": 1.0, "ceilings": ceilings}
        return replace(results, provenance=structs.replace(results.provenance, **facts))

    ceilings = Ceilings(gflop_per_s=1.0, launch_ms=0.001, next_launch_ms=0.001)
    found = sentences([sweep("One", ceilings), sweep("Two", None)])
    assert "80% on One and 80% on Two are far below" in found["Bound"]


def test_several_problems_are_compared_first_and_emulation_stays_out(tmp_path):
    def sweeps(kernel, *times):
        return [
            results_of({"x": [1, 2, 3]}, some, kernel_name=kernel, device_name=name)
            for name, some in zip(("One", "Two"), times, strict=True)
        ]

    emulated = write_sweep(tmp_path / "a.json", [9.0, 9.0, 9.0, 9.0, 9.0, 0.1], kind="cpu")
    steep = sweeps("steep", [1.0, 5.0, 6.0], [1.0, 2.0, 3.0])
    fickle = sweeps("fickle", [1.0, 2.0, 4.0], [2.0, 1.5, 1.0])
    html = page_of(analyze([emulated, *steep, *fickle], resamples=0), 0)
    head = html[html.index('<div id="all"') : html.index('<div id="method"')]
    assert "gains most for “steep, 64 × 32”: on One the best configuration performs 5.00×" in head
    assert "“fickle, 64 × 32”: Two&#39;s best configuration reaches only 25%" in head
    assert len(Page(head).all("tr")) == 5
    assert "emulation" not in head
    assert html.index("<option>fickle") < html.index("<option>solver")


def test_the_gain_over_the_default_leads_wherever_there_is_one(tmp_path):
    slow_default = write_sweep(tmp_path / "a.json", [40.0, 1.0, 2.0, 2.0, 2.0, 2.0])
    slow_median = write_sweep(tmp_path / "b.json", [2.0, 1.0, 9.0, 9.0, 9.0, 9.0], problem="other")
    assert sentences(slow_default)["Gain"].startswith("The best configuration performs 40.0× as")
    study = analyze([slow_default, slow_median])
    assert "40.0× as well as the default" in extremes_of(study.groups)[0].text
    assert "<b>40.0×</b> the performance of the default" in page_of(study, 0)


def test_difficulty_leads_with_the_cheaper_search():
    axes = {name: list(range(6)) for name in "abc"}
    slope = [1.0 + sum(point) for point in itertools.product(*axes.values())]
    # Every tenth is good, and all others lie on slopes that lead away from those.
    traps = [1.0 if x % 10 == 0 else 2.0 + abs(x % 10 - 5) for x in range(200)]
    assert "best, local search needs" in sentences(results_of(axes, slope))["Difficulty"]
    found = sentences(results_of({"x": list(range(200))}, traps))
    assert "best, random search needs about 9.6 evaluations" in found["Difficulty"]


def test_emulated_and_partial_sweeps_come_with_a_caution_and_no_verdict_on_difficulty(tmp_path):
    found = sentences(write_sweep(tmp_path / "a.json", kind="cpu", space_size=99))
    assert next(iter(found)) == "Caution"
    assert "nothing of a GPU" in found["Caution"]
    assert "Only part of the space" in found["Caution"]
    assert "4.00× as well as the default on CPU emulation" in found["Gain"]
    assert "Difficulty" not in found


def test_only_the_best_reads_as_a_hundred_percent():
    assert [percent(share) for share in (1, 0.9996, 0.994)] == ["100%", "99.9%", "99%"]


def test_markdown_and_latex_keep_text_as_text():
    table = table_of("", ["block_size", "n"], [["[a](b) | <i>*_c_", 1], [r"\input{x} 5% $&#", 2]])
    assert markdown(table).splitlines()[:3] == [
        "| block_size | n |",
        "| --- | ---: |",
        r"| \[a\](b) \| \<i\>\*\_c\_ | 1 |",
    ]
    lines = latex(table).splitlines()
    assert lines[:3] == [r"\begin{tabular}{lr}", r"\hline", r"block\_size & n \\"]
    assert lines[5] == r"\textbackslash{}input\{x\} 5\% \$\&\# & 2 \\"
