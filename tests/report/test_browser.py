"""The report in Chromium, used as a reader would use it."""

import shlex
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from autotune import analyze
from autotune.paths import bundled
from autotune.report.page import page_of
from tests.deploy.programs import tool
from tests.report import studies
from tests.results.files import results_of, write_sweep
from tests.search.landscapes import bowl, swept

SCREEN = {"width": 1366, "height": 768}
# All but the first keep Chromium itself off the network.
FLAGS = [
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = tool("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=FLAGS)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a study's report. An error, a dialog or a request fails the test."""

    @contextmanager
    def opened(study, repeats=0):
        (file := tmp_path / "index.html").write_text(page_of(study, repeats), "utf-8")
        page, faults = browser.new_page(viewport=SCREEN, offline=True), []
        page.set_default_timeout(60_000)
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("request", lambda asked: asked.url == file.as_uri() or faults.append(asked.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(file.as_uri())
        shown(page, "0 0 explore")
        yield page
        page.close()
        assert not faults

    return opened


def shown(page, place):
    expect(page.locator("body")).to_have_attribute("data-shown", place)


def drag(page, target, start, end):
    """From one point to another, each as shares of the target's width and height."""
    target.scroll_into_view_if_needed()
    box = target.bounding_box()
    start, end = (
        (box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in (start, end)
    )
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=3)
    page.mouse.up()


def selects(page, count, of):
    expect(page.locator("#count")).to_have_text(f"{count:,} of {of:,} configurations")


def first_row(page):
    return page.locator("#configurations tbody tr").first.locator("td")


def visit_every_view(page, place):
    for link in page.locator("nav a:visible").all():
        link.click()
        shown(page, f"{place} {(view := link.get_attribute('data-view'))}")
        assert page.locator("main > div:visible").get_attribute("id") == view
        assert (
            page.locator(f"#{view} figure").count()
            == page.locator(f"#{view} figure .plot-container").count()
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= SCREEN["width"]


def test_brushing_filtering_hovering_and_sorting_agree_with_pandas(opened):
    results = swept(lambda **c: "failed" if c["tile"] * c["unroll"] == 48 else bowl(**c))
    frame = results.to_pandas().assign(share=lambda frame: 1 / frame.time_ms)
    with opened(analyze(results, resamples=0)) as page:
        selects(page, len(frame), len(frame))
        axes = page.locator("#axes .axis")
        drag(page, axes.nth(1), (0.5, 0.12), (0.5, 0.38))
        selects(page, len(kept := frame.query("block in (96, 112)")), len(frame))

        page.get_by_label("Filter by algorithm").select_option("loop")
        selects(page, len(kept := kept.query("algorithm == 'loop'")), len(frame))
        rank = (frame.time_ms < kept.time_ms.min()).sum()
        assert int(first_row(page).first.inner_text()) > rank
        expect(first_row(page).nth(1)).to_have_text("1.5 ms")
        option, text = shlex.split(page.locator("#where").inner_text())
        assert (option, len(results.where(text))) == ("--where", len(kept))

        half = axes.last.get_by_text("40%").bounding_box()
        top, height = (axes.last.bounding_box()[key] for key in ("y", "height"))
        drag(
            page,
            axes.last,
            (0.5, 0.01),
            (0.5, (half["y"] + half["height"] / 2 - top) / height + 0.002),
        )
        selects(page, len(kept := kept[kept.share >= 0.4]), len(frame))
        paths = [path.get_attribute("d") for path in page.locator("#lines .shapelayer path").all()]
        assert "".join(paths[1:]).count("M") == len(kept)
        assert page.locator("#points .trace").last.locator(".point").count() == len(kept)

        page.locator("#configurations th", has_text="time").dblclick()
        expect(first_row(page).nth(1)).to_have_text(f"{kept.time_ms.max():.4g} ms")
        first_row(page).first.hover()
        assert len(page.locator("#trace polyline").get_attribute("points").split()) == axes.count()

        page.get_by_role("button", name="Clear").click()
        selects(page, len(frame), len(frame))
        axes.last.hover(position={"x": 20, "y": 0.048 * height})
        expect(page.locator("#pointed")).to_contain_text("rank: 1 · time: 1 ms")
        page.get_by_role("button", name="Next").click()
        expect(page.locator("#page")).to_have_text("Page 2 of 96")
        page.locator("#points .point").first.hover(force=True)
        expect(page.locator("#points .hovertext")).to_contain_text("algorithm: tree")
        drag(page, page.locator("#points .nsewdrag"), (0.01, 0.01), (0.99, 0.1))
        selects(page, (frame.share > 0.94).sum(), len(frame))


def test_problems_devices_and_views_can_be_navigated(opened, tmp_path):
    others = [space.results for space in studies.with_failures(studies.devices(2)).spaces]
    real = next(bundled("cache").glob("nabla2-*"))
    emulated = write_sweep(tmp_path / "a.json", kind="cpu")
    study = analyze([emulated, real, *others], resamples=5)
    with opened(study, repeats=2) as page:
        expect(page.locator("#headline .gain")).to_contain_text("the performance of the default")
        for part in (".gain", ".winner", "figure"):
            expect(page.locator(f"#headline {part}")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollHeight") <= 3 * SCREEN["height"]
        expect(page.get_by_role("link", name="Portability")).to_be_hidden()
        visit_every_view(page, "0 0")

        page.locator("#problem").select_option(index=1)
        shown(page, "1 0 method")
        page.locator("#device").select_option(index=1)
        shown(page, "1 1 method")
        space = study.groups[2].spaces[1]
        expect(page.locator("#headline")).to_contain_text(f"{space.max_over_median:.2f}×")
        expect(page.get_by_role("link", name="Portability")).to_be_visible()
        visit_every_view(page, "1 1")
        page.go_back()
        shown(page, "1 1 all")
        page.locator("#all th", has_text="problem").dblclick()
        expect(page.locator("#all td").first).to_contain_text("stencil")
        page.locator("#all td", has_text="nabla2").click()
        shown(page, "0 0 explore")

        page.locator("#problem").select_option(index=2)
        expect(page.locator("#headline .notes")).to_contain_text("say nothing of a GPU")


def test_names_stay_text_and_a_single_configuration_is_shown(opened):
    link = '<a href="#x">b</a>'
    tagged = results_of({link: [link, 2], "y": [1, 2]}, [1.0, 2.0, 3.0, "failed"], device_name=link)
    point = results_of({"x": [1]}, [1.0], kernel_name="point")
    with opened(analyze([*(s.results for s in studies.hostile().spaces), tagged, point])) as page:
        expect(page.locator("#headline")).to_contain_text("<script>alert(1)</script>")
        for problem in range(3):
            page.locator("#problem").select_option(index=problem)
            shown(page, f"{problem} 0 {'method' if problem else 'explore'}")
            visit_every_view(page, f"{problem} 0")
            assert page.locator("svg a, main script").count() == 0
        selects(page, 1, 1)
