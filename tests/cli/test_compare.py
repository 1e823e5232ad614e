import gzip
import json
import os

import pytest
from typer.testing import CliRunner

from autotune import AutotuneError
from autotune.cli.main import app
from autotune.paths import bundled
from autotune.results.records import CompilerRecord, DeviceRecord, FileRecord, TimingRecord
from tests.results.files import document, write, write_sweep


def compare(*arguments):
    return CliRunner().invoke(app, ["compare", *map(str, arguments)], catch_exceptions=False)


def answer(*arguments):
    result = compare(*arguments, "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == found["regression"]
    return found


def sweep(path, time_ms, **facts):
    """Its winner is block=32, unroll=2."""
    return write_sweep(path, [1000.0, time_ms, None, None, None, None], **facts)


def verdicts(found):
    return [comparison["verdict"] for comparison in found["comparisons"]]


@pytest.mark.parametrize(
    ("factor", "options", "verdict"),
    [
        (1.0, [], "same"),
        (1.02, [], "ambiguous"),
        (1.05, [], "slower"),
        (0.95, [], "faster"),
        (1.05, ["--threshold", "10%"], "same"),
    ],
)
def test_a_real_sweep_against_a_scaled_copy(tmp_path, factor, options, verdict):
    old = next(bundled("cache").glob("tridiagonal-float32-column-*H100*"))
    content = json.loads(gzip.decompress(old.read_bytes()))
    for final in content["autotune"]["finals"]:
        final["samples_ms"] = [factor * sample for sample in final["samples_ms"]]
    found = answer(old, write(tmp_path / "new.json", content), *options)
    (comparison,) = found["comparisons"]
    assert (comparison["verdict"], found["regression"]) == (verdict, verdict == "slower")
    assert comparison["change"] == pytest.approx(factor - 1)
    assert comparison["old"]["time_ms"] == pytest.approx(
        content["autotune"]["finals"][0]["time_ms"]
    )
    assert (comparison["new"]["samples"], comparison["warnings"]) == (33, [])


def test_folders_pair_by_case_and_device_whatever_the_files_are_called(tmp_path):
    cases = [
        {},
        {"name": "NVIDIA Other"},
        {"size": {"columns": 8, "levels": 64}},
        {"precision": "float32"},
        {"layout": "level"},
        {"timing": TimingRecord("warm", "made up")},
        {"files": {"grid": FileRecord("grid.nc", "ab")}},
        {"problem": "other"},
        {"kind": "cpu"},
    ]
    for number, facts in enumerate(cases):
        sweep(tmp_path / f"old/{number}.json", 2.0**number, **facts)
        sweep(tmp_path / f"new/deep/{9 - number}.json", 2.0**number, **facts)
    gone = sweep(tmp_path / "old/gone.json", 1.0, name="NVIDIA Gone")
    added = sweep(tmp_path / "new/added.json", 9.0, name="NVIDIA Added")
    found = answer(tmp_path / "old", tmp_path / "new")
    assert verdicts(found) == ["same"] * len(cases)
    assert (found["only_old"], found["only_new"]) == ([str(gone)], [str(added)])


def test_variants_of_a_case_pair_by_subfolder(tmp_path):
    for age, fast_ms in (("old", 1.0), ("new", 2.0)):
        sweep(tmp_path / age / "fast/a.json", fast_ms)
        sweep(tmp_path / age / "plain/a.json", 3.0)
    found = answer(tmp_path / "old", tmp_path / "new")["comparisons"]
    assert {c["variant"]: c["verdict"] for c in found} == {"fast": "slower", "plain": "same"}


def test_of_two_fingerprints_the_one_measured_last_counts(tmp_path):
    old = sweep(tmp_path / "old.json", 1.0)
    for name, time_ms, year, copied in (("a", 2.0, 2031, 1), ("b", 1.0, 2030, 2)):
        content = json.loads(sweep(file := tmp_path / f"new/{name}.json", time_ms).read_text())
        for entry in content["cache"].values():
            entry["timestamp"] = f"{year}-01-01 00:00:00+00:00"
        os.utime(write(file, content), (copied, copied))
    result = compare(old, tmp_path / "new")
    assert result.exit_code == 1
    assert "b.json is passed over" in result.stderr


def test_it_warns_of_another_card_driver_and_compiler(tmp_path):
    old = sweep(tmp_path / "old.json", 1.0)
    new = sweep(
        tmp_path / "new.json",
        1.0,
        device=DeviceRecord("cuda", "NVIDIA Made-up", "nvidia", "none", "GPU-7", "580", 32),
        compiler=CompilerRecord("nvrtc", "13.0", ("-G",)),
    )
    warnings = answer(old, new)["comparisons"][0]["warnings"]
    assert warnings[:4] == [
        "Another card: 0, then GPU-7.",
        "Another driver: 0, then 580.",
        "Another compiler: none 0, then nvrtc 13.0.",
        "Other compiler flags: none, then -G.",
    ]
    replaced = compare(old, sweep(tmp_path / "other.json", 1.0, name="NVIDIA Other"))
    assert "Another card: NVIDIA Made-up, then NVIDIA Other." in replaced.stderr


def test_a_kernel_that_no_longer_works_is_a_regression(tmp_path):
    good = sweep(tmp_path / "good.json", 1.0)
    broken = write_sweep(tmp_path / "broken.json", ["failed"] * 6)
    found = answer(good, broken)
    assert (verdicts(found), found["regression"]) == (["failed"], True)
    assert "wrong_answer" in str(found["comparisons"][0]["warnings"])
    assert verdicts(answer(broken, good)) == ["ambiguous"]


@pytest.mark.parametrize("old_samples", [0, 1, 2, 7])
@pytest.mark.parametrize("new_samples", [0, 1, 2, 7])
def test_a_clear_change_needs_no_samples(tmp_path, old_samples, new_samples):
    def cache(name, time, samples):
        return write(tmp_path / name, document({"block": [32]}, [[time] * samples or time]))

    old = cache("old.json", 1.0, old_samples)
    slight = "slower" if old_samples == new_samples == 7 else "ambiguous"
    for factor, verdict in {10: "slower", 1.17: "slower", 1.1: slight, 0.5: "faster"}.items():
        found = answer(old, cache("new.json", factor, new_samples))
        assert (verdicts(found), found["regression"]) == ([verdict], verdict == "slower")


def test_names_stay_text_in_markdown_and_on_a_terminal(tmp_path):
    facts = {"problem": "a|b\n# <img src=x> [c](d) \x1b[31m", "name": "*GPU*\n"}
    old = sweep(tmp_path / "old.json", 1.0, **facts)
    new = sweep(tmp_path / "new.json", 2.0, compiler=CompilerRecord("<b>\n", "`", ()), **facts)
    text = compare(old, new, "--markdown").stdout
    assert text.startswith("**Regression")
    assert r"| a\|b # \<img src=x\> \[c\](d)" in text
    assert all(line[:2] in ("**", "| ", "- ", "") for line in text.splitlines())
    assert "<b>" not in text
    assert "\x1b" not in text + compare(old, new).output


@pytest.mark.parametrize(
    ("facts", "options", "words"),
    [
        ({"precision": "float32"}, [], "no case in common.*float64.*float32"),
        ({"kind": "cpu"}, [], "no case in common.*CPU emulation"),
        ({}, ["--threshold", "-1"], "threshold"),
        ({}, ["--markdown", "--json"], "Give one"),
    ],
)
def test_bad_input(tmp_path, facts, options, words):
    with pytest.raises(AutotuneError, match=words):
        compare(sweep(tmp_path / "a.json", 1.0), sweep(tmp_path / "b.json", 1.0, **facts), *options)
