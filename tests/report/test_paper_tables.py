import io
import subprocess

import pandas as pd
import pytest

import autotune
from autotune.report.paper import KINDS
from tests.deploy.programs import tool
from tests.report.studies import HOSTILE
from tests.results.files import results_of, write_sweep

TIMES = {
    ("steep", "NVIDIA One"): [1.0, 5.0, 6.0],
    ("steep", "NVIDIA Two"): [2.0, 1.0, 3.0],
    ("flat", "NVIDIA Two"): [1.0, 4.0, 4.0],
    ("flat", "NVIDIA One"): [2.0, 1.5, 1.0],
}


def study_of(*more):
    sweeps = [
        results_of({"x": [1, 2, 3]}, times, kernel_name=kernel, device_name=device, problem_size=[])
        for (kernel, device), times in TIMES.items()
    ]
    return autotune.analyze([*sweeps, *more], resamples=0)


def frame_of(kind, study):
    return pd.read_csv(io.StringIO(autotune.table(kind, study, format="csv")))


def test_statistics_have_means_for_devices_and_vendors_and_no_constant_column():
    frame = frame_of("statistics", study_of())
    assert (frame.nunique() > 1).drop("best time in ms").all()
    assert frame["median time in ms"][:4].tolist() == [5, 2, 4, 1.5]
    means = frame[frame.problem == "mean of 2 problems"].set_index("device")["best / median"]
    assert means.to_dict() == {"One": 3.25, "Two": 3, "NVIDIA": 3.125}


@pytest.mark.parametrize(("kind", "row"), [("centrality", "margin"), ("portability", "best for")])
def test_means_over_problems_match_devices_by_name(kind, row):
    frame = frame_of(kind, study_of()).set_index(["problem", row])
    expected = frame.loc[["steep", "flat"]].groupby(row, sort=False).mean()
    pd.testing.assert_frame_equal(frame.loc["mean of 2 problems"], expected)


def test_the_numbers_are_the_studys_and_one_problem_needs_no_column():
    study = autotune.analyze([space.results for space in study_of().groups[0].spaces])
    assert frame_of("centrality", study).Two.tolist() == pytest.approx(study.spaces[1].centrality)
    assert frame_of("portability", study).to_numpy()[0].tolist() == ["One", 1, 0.5]


def test_a_problem_is_named_by_just_what_tells_it_apart(tmp_path):
    for name, facts in enumerate([{}, {"precision": "float32"}, {"problem": "other"}]):
        write_sweep(tmp_path / f"{name}.json", **facts)
    names = frame_of("statistics", autotune.analyze(tmp_path)).problem.tolist()
    assert names == ["solver, float64", "solver, float32", "other", "mean of 3 problems"]


def test_a_partial_sweep_is_listed_but_enters_no_mean(tmp_path):
    frame = frame_of("statistics", study_of(write_sweep(tmp_path / "a.json", space_size=99)))
    assert "Made-up (partial)" in set(frame.device)
    assert frame["best / median"].iloc[-1] == 3.125


def test_the_latex_compiles_whatever_the_names(tmp_path):
    odd = results_of(kernel_name=HOSTILE + r"\input{absent} 5% µs", device_name="[a] ~^#")
    tables = "\n\n".join(autotune.table(kind, study_of(odd)) for kind in KINDS)
    source = rf"\documentclass{{article}}\begin{{document}}{tables}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source, "utf-8")
    command = [tool("pdflatex"), "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0, done.stdout[-2000:]
    assert (tmp_path / "paper.pdf").read_bytes().startswith(b"%PDF")
