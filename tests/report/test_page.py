import base64
import os
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from msgspec import structs

from autotune import load
from autotune.landscape.study import analyze
from autotune.report.conclusions import conclusions_of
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


@pytest.fixture(scope="module")
def html():
    return page_of(studies.hostile())


def test_the_page_needs_nothing_else_and_opens_with_its_conclusions(html):
    page = Page(html)
    links = [
        value for _, attrs in page.tags for key, value in attrs.items() if key in ("src", "href")
    ]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert len(page.all("img")) == 8
    assert html.index("The best configuration performs") < min(map(html.index, ("<img", "<table")))


def test_names_from_files_stay_text(html):
    page = Page(html.encode().decode())
    assert len(page.all("script")) == 1
    assert "<script>alert(1)</script>" in page.text
    assert "\x1b" not in html
    for image in page.all("img"):
        picture = ElementTree.fromstring(base64.b64decode(image["src"].partition(",")[2]))
        assert not [node for node in picture.iter() if node.tag.endswith("script")]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_browser_runs_the_sorting_script_without_complaint(html, tmp_path):
    (tmp_path / "index.html").write_text(html, "utf-8")
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --enable-logging=stderr --dump-dom"
    )
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    run = subprocess.run(
        [*command, (tmp_path / "index.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    page = Page(run.stdout)
    assert len(page.all("button")) == len(page.all("th")) > 0
    assert ":CONSOLE" not in run.stderr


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
    assert "random search: 2.0" in found["Difficulty"]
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


def test_several_problems_are_compared_first_and_emulation_stays_out(tmp_path, monkeypatch):
    def sweeps(kernel, *times):
        return [
            results_of({"x": [1, 2, 3]}, some, kernel_name=kernel, device_name=name)
            for name, some in zip(("One", "Two"), times, strict=True)
        ]

    emulated = write_sweep(tmp_path / "a.json", [9.0, 9.0, 9.0, 9.0, 9.0, 0.1], kind="cpu")
    steep = sweeps("steep", [1.0, 5.0, 6.0], [1.0, 2.0, 3.0])
    fickle = sweeps("fickle", [1.0, 2.0, 4.0], [2.0, 1.5, 1.0])
    monkeypatch.setattr("autotune.report.page._sections", lambda *_: [])
    html = page_of(analyze([emulated, *steep, *fickle], resamples=0))
    head = html[: html.index('href="#problem-1"')]
    assert "gains most for “steep, 64 × 32”: on One the best configuration performs 5.00×" in head
    assert "“fickle, 64 × 32”: Two&#39;s best configuration reaches only 25%" in head
    table = Page(html[html.index('<section id="side-by-side"') : html.index('id="problem-1"')])
    assert len(table.all("tr")) == 5
    assert "emulation" not in head + table.text


def test_emulated_and_partial_sweeps_come_with_a_caution_and_no_verdict_on_difficulty(tmp_path):
    found = sentences(write_sweep(tmp_path / "a.json", kind="cpu", space_size=99))
    assert next(iter(found)) == "Caution"
    assert "nothing of a GPU" in found["Caution"]
    assert "Only part of the space" in found["Caution"]
    assert "4.00× on CPU emulation" in found["Gain"]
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
