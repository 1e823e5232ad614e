"""top, analyze, plot, report and convert, as a user runs them."""

import csv
import io
import os
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest

import autotune
from tests.report.studies import HOSTILE
from tests.results.files import document, write, write_sweep

ROOT = Path(__file__).parents[2]


@pytest.fixture
def folder(tmp_path):
    finals = {"128,1": 2.5, "64,1": 2.25}
    write_sweep(tmp_path / "in" / "a.json", name="NVIDIA One", finals=finals)
    write_sweep(tmp_path / "in" / "b.json", [1.0, 2, 3, 4, 5, 6], name="AMD Two", kind="hip")
    return tmp_path / "in"


def test_top_ranks_by_the_second_measurement(run, folder):
    listed, _ = run("top", folder, "-n", 2, "--json")
    assert [(Path(e["file"]).name, e["config"]["block"], e["time_ms"]) for e in listed] == [
        ("a.json", 64, 2.25),
        ("a.json", 128, 2.5),
        ("b.json", 32, 1),
        ("b.json", 32, 2),
    ]


def test_top_in_each_format(run, folder):
    def top(style):
        return run("top", folder / "a.json", "-n", 1, "--format", style, "--label", "a=A_1")[0]

    assert top("table").splitlines()[2].split() == ["A_1", "1", "2.25", "ms", "twice", "64", "1"]
    assert top("markdown").splitlines()[2] == "| A_1 | 1 | 2.25 ms | twice | 64 | 1 |"
    assert r"A\_1 & 1 & 2.25 ms & twice & 64 & 1 \\" in top("latex")
    (row,) = csv.DictReader(io.StringIO(top("csv")))
    assert (row["device"], row["time_ms"], row["block"]) == ("A_1", "2.25", "64")


def test_top_by_a_score_has_no_time(run, tmp_path):
    scores = [{"merit": merit} for merit in (1, 7, 3, 4, 5, 6)]
    file = write(tmp_path / "a.json", document(times=scores, objective="merit"))
    (best,), _ = run("top", file, "-n", 1, "--direction", "max", "--json")
    assert (best["value"], best["time_ms"], best["config"]["unroll"]) == (7, None, 2)


def test_analyze_gives_the_fixed_keys(run, folder):
    summary, err = run("analyze", folder, "--vendor", "a=Other", "--json")
    two, one = summary["spaces"]
    assert (one["device"], one["nodes"], one["valid"], one["edges"]) == ("One", 6, 5, 7)
    assert (one["local_minima"], one["max_over_median"]) == (2, 3)
    assert (len(two["centrality"]), two["best"]) == (16, {"block": 32, "unroll": 1})
    assert summary["portability"]["rows"] == ["Two", "One", "AMD", "Other", "All"]
    # On One it takes 4 ms, and the winner took 2.25 ms in the final.
    assert summary["portability"]["matrix"][0] == [1, 2.25 / 4]
    assert summary["portability"]["best_all_score"] == pytest.approx(2 / (1 + 4 / 2.25))
    assert err == ""
    summary, _ = run("analyze", folder / "b.json", "--neighbours", "hamming", "--paper", "--json")
    assert (summary["spaces"][0]["edges"], summary["paper"]) == (9, True)
    assert summary["portability"] is None


def test_analyze_prints_conclusions_and_tables_and_notes_go_apart(run, tmp_path):
    out, err = run("analyze", write_sweep(tmp_path / "a.json", kind="cpu", space_size=9))
    assert "3.00× as well as the median" in out
    assert "CPU emulation (partial)" in out
    assert "not comparable" in err


@pytest.mark.parametrize("command", ["top", "analyze", "show"])
def test_names_from_files_cannot_steer_a_terminal(run, tmp_path, command):
    content = document(
        {HOSTILE: [HOSTILE, 2]}, [1.0, 2.0], device_name=HOSTILE, kernel_name=HOSTILE
    )
    out, _ = run(command, write(tmp_path / "a.json", content))
    assert "<script>" in out
    assert "\x1b" not in out


def test_plot_and_report_write_their_files(run, folder, tmp_path):
    write(folder / "other.json", document())
    result, err = run("plot", "portability", folder, "-o", tmp_path / "new" / "a.svg", "--json")
    assert "<svg" in Path(result["file"]).read_text()
    assert len(result["problems"]) == 1
    assert "stencil, 64 × 32 has no panel" in err
    result, _ = run("report", folder / "other.json", "-o", tmp_path / "report", "--json")
    page = (tmp_path / "report" / "index.html").read_text("utf-8")
    assert result["problems"][0]["conclusions"][0]["text"] in page


@pytest.mark.parametrize("name", ["out.json", "out.t4.json.gz"])
def test_convert_picks_the_format_by_the_name(run, folder, name):
    result, _ = run("convert", folder / "b.json", "-o", folder / name, "--json")
    assert result["format"] == ("t4" if "t4" in name else "kernel-tuner")
    assert autotune.load(folder / name).time_ms.tolist() == [1, 2, 3, 4, 5, 6]


def test_graphml_reads_back_with_names_as_text(run, tmp_path):
    content = document({HOSTILE: [HOSTILE, "b", "c"]}, [1.0, 2.0, None], device_name=HOSTILE)
    run("convert", write(tmp_path / "a.json", content), "-o", tmp_path / "a.graphml")
    graph = nx.read_graphml(tmp_path / "a.graphml", node_type=int)
    assert set(graph.edges) == {(1, 0), (2, 1)}
    assert any("<script>" in str(value) for value in graph.nodes[0].values())


@pytest.mark.parametrize(
    "command", [["top"], ["analyze"], ["report", "-o", "out"], ["plot", "violin", "-o", "out.png"]]
)
def test_nothing_valid_is_the_answer_no(run, tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    file = write(tmp_path / "a.json", document(times=["InvalidConfig"] * 6))
    _, err = run(*command, file, "--json", code=1)
    assert "no valid configuration" in err
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("top absent.json", "No such file"),
        ("top a.json -n 1 -n 2", "-n is given more than once"),
        ("tune tridiagonal --budget 1 --budget=2", "--budget is given more than once"),
        ("inspect tridiagonal --config a=1 --config b=2", "--config is given more than once"),
        ("top a.json --label a=One --label a=Two", "names 'a' twice"),
        ("show a.json --config block=32,block=64", "gives block twice"),
        ("show a.json --config block=33", "Unknown value of block"),
        ("plot importance a.json -o a.png --log x", "None of its axes"),
        ("plot violin a.json -o a.png --size 3", "Write it as 3.4x2.5"),
        ("plot violin a.json -o a.png --size nanx2", "from 1 to 100 inches"),
        ("plot violin a.json -o a.png --style ggplt", "Did you mean 'ggplot'"),
        ("table portability a.json", "two or more devices"),
        ("analyze a.json --label One", "--label FILE=NAME"),
        ("analyze a.json --objective GB/s", "Unknown objective"),
        ("report a.json -o b.json", "is not a folder"),
        ("convert a.json -o a.json", "the file being read"),
        ("convert a.json -o a.xlsx", "Cannot tell a format"),
        ("convert . -o c.csv", "is a folder"),
    ],
)
def test_bad_input_names_its_cause(run, folder, monkeypatch, arguments, cause):
    monkeypatch.chdir(folder)
    assert cause in run(*arguments.split(), code=2)[1]


def test_the_version(run):
    assert run("--version")[0] == f"autotune {autotune.__version__}\n"
    assert run("--version", "--json")[0] == {"version": autotune.__version__}


def test_show_gives_rank_samples_and_neighbours_on_every_device(run, folder):
    two, one = run("show", folder, "--config", "block=64", "--json")[0]["devices"]
    assert one["config"] == two["config"] == {"block": 64, "unroll": 1}
    assert (one["rank"], one["value"], one["samples_ms"]) == (1, 2.25, [2.0] * 5)
    assert (two["rank"], two["efficiency"], two["local_minimum"]) == (3, 1 / 3, False)
    assert [(n["parameter"], n["to"], n["value"], n["failure"]) for n in one["neighbours"]] == [
        ("block", 32, 4, None),
        ("block", 128, 2.5, None),
        ("unroll", 2, None, "wrong_answer"),
    ]
    lines = [line.split() for line in run("show", folder, "--config", "block=64")[0].splitlines()]
    assert lines[-1] == ["unroll=2", "25.0%", "wrong_answer"]
    assert "wrong_answer: off" in run("show", folder, "--config", "block=64,unroll=2")[0]
    far = run("show", folder / "b.json", "--neighbours", "hamming", "--json")[0]["devices"]
    assert [near["to"] for near in far[0]["neighbours"]] == [64, 128, 2]


def test_show_needs_every_value_where_there_is_no_default_and_says_no_if_unmeasured(run, tmp_path):
    file = write(tmp_path / "a.json", document(times=[1.0, None, 2.0, 3.0, 4.0, 5.0]))
    assert "no value for unroll" in run("show", file, "--config", "block=32", code=2)[1]
    assert "not measured" in run("show", file, "--config", "block=32,unroll=2", code=1)[0]


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "autotune", *map(str, arguments)]
    log = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_help_is_light_and_analysis_loads_no_device(folder):
    assert not imported("report", "--help") & {"numpy", "scipy", "matplotlib"}
    modules = imported("analyze", folder)
    assert "scipy" in modules
    assert not modules & {"kernel_tuner", "cupy", "autotune.devices", "matplotlib"}


def test_an_ascii_locale_does_not_stop_the_output(folder):
    command = [sys.executable, "-m", "autotune", "analyze", folder]
    out = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert b"Noise: standard deviation" in out
