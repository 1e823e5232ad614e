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


def test_several_files_and_strategies_side_by_side(run, file, tmp_path):
    names = ["guided", "genetic_algorithm:popsize=4", "genetic_algorithm:popsize=12"]
    options = [tmp_path, "--budget", 14, "--repeats", 4, *(f"--strategy={name}" for name in names)]
    answer, _ = run("replay", *options, "--json")
    replays = answer["replays"]
    assert [each["strategy"] for each in replays] == names * 2
    assert replays[1]["curve"] != replays[2]["curve"]
    for entry in answer["scores"]:
        own = [each["score"] for each in replays if each["strategy"] == entry["strategy"]]
        assert (entry["score"], entry["scored_spaces"]) == (pytest.approx(np.mean(own)), 2)
    out, _ = run("replay", *options, "--prior", tmp_path, "-o", tmp_path / "a.png", "--log", "x")
    assert "guided with prior" in out
    assert out.splitlines()[-3].startswith("guided")
    assert "cannot use a prior" in run("replay", file, "--strategy=pso", "--prior", file, code=2)[1]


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
        (["--log", "x"], "Add -o"),
        (["--budget", 5, "--cutoff", 0.9], "only one of"),
        (["--cutoff", 95], "1 at most"),
        (["--time-limit", 5], "does not store how long"),
        (["--strategy", "pso:popsze=4"], "Did you mean 'popsize'"),
        (["--strategy", "pso:popsize=many"], "cannot be 'many'"),
        (["--strategy", "pso:w=1,w=2"], "each option once"),
        (["--strategy", "guided:x=1"], "has no options"),
    ],
)
def test_bad_input_is_named(run, file, options, words):
    answer, _ = run("replay", file, *options, "--json", code=2)
    assert words in answer["error"] + answer["remedy"]


def test_a_file_with_nothing_valid_has_no_optimum(run, tmp_path):
    file = write(tmp_path / "a.json", document({"x": [1]}, ["CompilationFailedConfig"]))
    assert "no valid configuration" in run("replay", file, code=2)[1]
