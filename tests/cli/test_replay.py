"""replay, as a user runs it."""

import numpy as np
import pytest

from tests.results.files import document, write, write_sweep

LINE = {"x": list(range(1, 61))}


@pytest.fixture
def file(tmp_path):
    times = [1.0 + abs(x - 40) for x in LINE["x"]]
    write(tmp_path / "other.json", document(LINE, [2 * time for time in times]))
    return write(tmp_path / "line.json", document(LINE, times))


def test_random_sampling_averages_to_its_exact_curve(run, file):
    before = file.read_bytes()
    options = ["--strategy", "random_sample", "--budget", 6, "--repeats", 300]
    answer, _ = run("replay", file, *options, "--json")
    fractions = answer["fractions_of_optimum"]
    assert (len(fractions), len(answer["curve"])) == (300, 6)
    assert answer["mean_fraction_of_optimum"] == pytest.approx(np.mean(fractions))
    assert abs(np.mean(fractions) - answer["random_curve"][-1]) < 3 * answer["standard_error"]
    assert (
        run("replay", file, *options, "--seed", 1, "--json")[0]["fractions_of_optimum"][:-1]
        == fractions[1:]
    )
    assert file.read_bytes() == before


def test_a_folder_is_a_prior_without_the_file_itself(run, file, tmp_path):
    answer, err = run("replay", file, "--budget", 2, "--prior", tmp_path, "--json")
    assert (answer["priors"], answer["mean_fraction_of_optimum"]) == (
        [str(tmp_path / "other.json")],
        1,
    )
    assert "own prior" not in err
    assert "own prior" in run("replay", file, "--budget", 2, "--prior", file)[1]


def test_text_and_figure_of_a_budget_above_a_partial_sweep(run, tmp_path):
    file = write_sweep(tmp_path / "a.json", kind="cpu", space_size=99)
    out, err = run("replay", file, "--repeats", 1, "-o", tmp_path / "curve.svg")
    assert "mean fraction of the optimum: 1.000 (1 run)" in out
    assert "partial" in err
    assert "emulated" in err
    assert b"<svg" in (tmp_path / "curve.svg").read_bytes()


def test_another_objective_has_another_optimum(run, tmp_path):
    file = write_sweep(tmp_path / "a.json")  # The default takes 4 ms; the others, 1 to 8.
    options = ["--budget", 1, "--json"]
    assert run("replay", file, *options)[0]["curve"] == [1 / 4]
    assert run("replay", file, "--direction", "max", *options)[0]["curve"] == [4 / 8]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--budget", 0], "budget"),
        (["--repeats", 0], "repeats"),
        (["--repeats", 10**9], "Lower"),
        (["--strategy", "guide"], "Did you mean 'guided'"),
        (["--prior", "absent.json"], "absent.json"),
        (["-o", "curve.txt"], ".png"),
    ],
)
def test_bad_input_is_named(run, file, options, words):
    answer, _ = run("replay", file, *options, "--json", code=2)
    assert words in answer["error"] + answer["remedy"]


def test_a_file_with_nothing_valid_has_no_optimum(run, tmp_path):
    file = write(tmp_path / "a.json", document({"x": [1]}, ["CompilationFailedConfig"]))
    assert "no valid configuration" in run("replay", file, code=2)[1]
