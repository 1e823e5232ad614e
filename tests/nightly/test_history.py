import shutil
from html.parser import HTMLParser
from pathlib import Path

import msgspec
import pytest

from autotune.nightly.history import night_of
from autotune.nightly.page import page_of
from autotune.nightly.record import read_history, write_record
from autotune.nightly.summary import night_summary
from tests.nightly.nights import built, records, timed

SAMPLE = Path(__file__).parent / "formats" / "run-v1.json"


class Page(HTMLParser):
    def __init__(self, *nights, title="plan"):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page_of(night_of(records(*nights)), title))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    def all(self, tag, attribute):
        return [attributes[attribute] for name, attributes in self.tags if name == tag]


@pytest.mark.parametrize(
    ("nights", "verdicts"),
    [
        ([[timed(1)]], ["new"]),
        ([[timed(2)], [timed(1)], [timed(1)]], ["same"]),
        ([[timed(1)], [timed(None)]], ["failed"]),
        ([[timed(None)], [timed(1)]], ["new"]),
        # A night that failed, or that lacked the cell, hides nothing.
        ([[timed(1)], [timed(None)], [], [timed(2)]], ["slower"]),
        # A batch system may give another card every night.
        ([[timed(1)], [timed(2, on="Other")]], ["new"]),
        ([[timed(1)], [timed(2, on="Other")], [timed(1)]], ["same"]),
        ([[timed(1)], [timed(2, columns=128)]], ["new"]),
        ([[timed(1)], [timed(2, precision="float64")]], ["slower"]),
        ([[timed(1)], [timed(2, flags=("-G",)), timed(2, revision="v1")]], ["new", "new"]),
        ([[timed(1, retune=True)], [timed(2)]], ["new"]),
        ([[timed(1), timed(1, size="small")]] * 2, ["same", "same"]),
        ([[built(1, 1)], [built(9, 1)]], ["built"]),
    ],
)
def test_what_the_last_night_is_held_against(nights, verdicts):
    night = night_of(records(*nights))
    assert night.verdicts == verdicts
    assert night.regression == (verdicts in (["slower"], ["failed"]))


def test_slow_creep_is_a_regression_on_the_night_that_it_adds_up():
    times = [1.03**night for night in range(6)]
    nights = [night_of(records(*([timed(t)] for t in times[:count]))) for count in range(2, 7)]
    assert [night.regression for night in nights] == [False, True, False, True, False]
    assert "that of 2 runs ago" in night_summary(nights[1]).markdown()
    steady = [1, 1.01, 0.99, 1.01, 1, 1.015]
    assert not night_of(records(*([timed(time)] for time in steady))).regression


def test_the_page_shows_steps_that_add_up():
    page = Page(*([timed(1.005**day)] for day in range(20)))
    assert "+0.5% same" in page.text
    assert "+9.9% slower" in page.text
    (points,) = page.all("polyline", "points")
    xs, ys = zip(*(map(float, point.split(",")) for point in points.split()), strict=True)
    assert len(set(xs)) == 20
    assert list(xs) == sorted(xs)
    assert list(ys) == sorted(ys, reverse=True)  # In SVG, up is less.


def test_the_page_marks_each_run_and_puts_trouble_first():
    times = [1, 2, None, 1, 2]
    page = Page(*([timed(1, flags=("-a",)), timed(time)] for time in times))
    assert page.all("g", "class")[:5] == ["new", "slower", "failed", "faster", "slower"]


def test_builds_show_their_speed_up_and_a_changed_compiler():
    page = Page([built(8, 1), timed(1)], [built(10, 1, "nvrtc 2"), built(4, 4, "nvrtc 2")])
    for words in ("2.50×", "+25.0%", "nvrtc 1, then nvrtc 2", "Not in the last run"):
        assert words in page.text


def test_users_text_stays_text():
    nasty = '"><script>x</script>|\x1b'
    entry = timed(1, on=nasty, problem=nasty, flags=(nasty,), revision=nasty)
    entry = msgspec.structs.replace(entry, commit=nasty, notes=(nasty,), error=nasty, match=nasty)
    page = Page([entry], [entry], title=nasty)
    assert "script" not in {tag for tag, _ in page.tags}
    assert nasty[:-1] in page.text
    assert "\x1b" not in page.text
    assert "<script>" not in night_summary(night_of(records([entry]))).markdown()


def test_format_1_is_read_and_bad_records_are_passed_over(tmp_path):
    (folder := tmp_path / "2026-01-01T000000Z").mkdir()
    shutil.copy(SAMPLE, folder / "run.json")
    for day, text in ((2, '{"format": 1, "sta'), (3, '{"format": 2}')):
        (folder := tmp_path / f"2026-01-0{day}T000000Z").mkdir()
        (folder / "run.json").write_text(text)
    (tmp_path / "notes").mkdir()
    (record,), notes = read_history(tmp_path, 10)
    assert ["damaged" in notes[0], "later release" in notes[1], len(notes)] == [True, True, 2]
    measured, failed, build = record.entries
    assert (measured.reading.time_ms, measured.cell.flags) == (0.25, ("-DN=2",))
    assert (failed.error, build.build.wall_s) == ("It broke.", 4)
    assert night_of([record, record]).verdicts == ["same", "failed", "built"]


def test_only_the_last_runs_are_read(tmp_path):
    stored = records(*[[timed(1), built(1, 1)]] * 3)
    for record in stored:
        write_record(tmp_path / record.name, record)
    assert read_history(tmp_path, 2) == (stored[1:], [])
