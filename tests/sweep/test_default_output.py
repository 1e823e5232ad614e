"""Problems with no reference, on the CPU device and on a GPU where there is one."""

import json
from dataclasses import replace

import numpy as np
import pytest

import autotune
from autotune import AutotuneError, InPlace, Input, Output
from autotune.measure.worker import Worker
from autotune.report.conclusions import conclusions_of
from tests.toys import DOUBLE, kinds, toy

# The launch picks the behaviour, so that one binary serves a whole test.
MODES = """
extern "C" __global__ void twice(const float* x, float* y, int n, int how) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n || (how == 1 && i >= n / 2) || how == 6) return;
  y[i] = (how == 7 || how == 8 ? y[i] : x[i]) * (how == 2 ? 3 : 2);
  if (how == 3) *(volatile float*)8 = 1;
  if (how == 4 && i == 7) y[i] = (x[i] - x[i]) / (x[i] - x[i]);
  if (how == 5) const_cast<float*>(x)[i] = 0;
}
"""
SOUND, HALF, WRONG, CRASH, NAN, SPOILS_INPUT, IDLE, IN_PLACE, IN_PLACE_TOO = range(9)


def unreferenced(modes, y=None, **changes):
    def launch(case, config):

        return autotune.Launch("twice", 16, 64, arguments=["x", "y", "n", np.int32(config["mode"])])

    return toy(
        source=MODES,
        reference=None,
        parameters={"mode": modes},
        arguments=lambda case: {"x": Input(1000), "y": y or Output(1000), "n": np.int32(1000)},
        launches=launch,
        **changes,
    )


def test_those_that_differ_from_the_default_fail_even_after_a_crash(spec, tmp_path):
    problem = unreferenced([WRONG, CRASH, HALF, SOUND, NAN], default={"mode": SOUND})
    sweep = autotune.tune(problem, device=spec, cache=tmp_path)
    assert kinds(sweep) == {
        SOUND: None,
        WRONG: "wrong_answer",
        HALF: "wrong_answer",
        CRASH: "illegal_address",
        NAN: "nan",
    }
    assert json.loads(sweep.cache.read_text())["autotune"]["checked_against"] == "default"
    assert "no reference" in " ".join(sweep.results.notes)
    (group,) = autotune.analyze(sweep.cache).groups
    assert "no reference" in conclusions_of(group)[0].text

    # Another default: all are checked again, in the same file.
    again = autotune.tune(replace(problem, default={"mode": WRONG}), device=spec, cache=tmp_path)
    assert again.cache == sweep.cache
    assert (kinds(again)[SOUND], kinds(again)[WRONG]) == ("wrong_answer", None)


def in_whole_numbers(modes, y=Output):
    """Outputs that are compared by their bits never leave the device."""
    arguments = {"x": Input(1000), "y": y(1000, np.uint32), "n": np.int32(1000)}
    ones = {"y": np.full(1000, 0x3F800000)} if y is InPlace else {}
    return replace(unreferenced(modes), arguments=arguments, inputs=lambda *_: ones)


def test_each_worker_takes_an_exact_output_itself(spec, tmp_path, monkeypatch):
    fetch, fetched = Worker.fetch, []
    monkeypatch.setattr(Worker, "fetch", lambda *given: fetched.extend(given[1]) or fetch(*given))
    problem = in_whole_numbers([SOUND, CRASH, WRONG, SPOILS_INPUT, HALF, 9])
    sweep = autotune.tune(problem, device=spec, cache=tmp_path, strategy="brute_force")
    wrong = dict.fromkeys((WRONG, HALF), "wrong_answer")
    others = {CRASH: "illegal_address", SPOILS_INPUT: "input_modified"}
    assert (kinds(sweep), fetched) == ({SOUND: None, 9: None, **wrong, **others}, [])
    half = autotune.tune(in_whole_numbers([HALF, SOUND]), device=spec, cache=tmp_path / "half")
    assert kinds(half) == {HALF: None, SOUND: "wrong_answer"}
    twice = in_whole_numbers([IN_PLACE, IN_PLACE_TOO, SOUND], InPlace)
    found = kinds(autotune.tune(twice, device=spec, cache=tmp_path / "in place"))
    assert found == {IN_PLACE: None, IN_PLACE_TOO: None, SOUND: "wrong_answer"}


def test_a_later_worker_must_get_the_same_exact_output(tmp_path):
    problem = in_whole_numbers([SOUND, CRASH, 9])
    by_address = MODES.replace("if (how == 3)", "*(long long*)y = (long long)y; if (how == 3)")
    with pytest.raises(AutotuneError, match="Two runs of the default configuration disagree"):
        autotune.tune(replace(problem, source=by_address), cache=tmp_path)


@pytest.mark.parametrize(
    ("y", "words"), [(Output, "writes nothing to 'y'"), (InPlace, "does nothing would pass")]
)
def test_an_exact_output_must_be_written(y, words, tmp_path):
    with pytest.raises(AutotuneError, match=words):
        autotune.tune(in_whole_numbers([IDLE, SOUND], y), cache=tmp_path)


def test_what_the_default_leaves_unwritten_must_stay_so(tmp_path):
    with pytest.warns(UserWarning, match="leaves 500 of the 1,000 values of 'y' unwritten"):
        sweep = autotune.tune(unreferenced([HALF, SOUND]), cache=tmp_path)
    assert kinds(sweep) == {HALF: None, SOUND: "out_of_bounds"}


def test_an_in_place_argument_starts_afresh_in_every_run(tmp_path):
    problem = unreferenced([IN_PLACE, IN_PLACE_TOO, IDLE], InPlace(1000))
    sweep = autotune.tune(problem, cache=tmp_path)
    assert kinds(sweep) == {IN_PLACE: None, IN_PLACE_TOO: None, IDLE: "wrong_answer"}


@pytest.mark.parametrize(
    ("mode", "y", "words"),
    [
        (CRASH, None, r"\(mode=3\).* fails with illegal_address"),
        (NAN, None, r"NaN in 1 values of 'y', first at y\[7\]"),
        (SPOILS_INPUT, None, "fails with input_modified"),
        (IDLE, None, "writes nothing to 'y'"),
        (IDLE, InPlace(1000), "does nothing would pass"),
        (IN_PLACE, None, "must be InPlace"),
    ],
)
def test_a_default_that_cannot_serve_stops_the_sweep(mode, y, words, tmp_path):
    with pytest.raises(AutotuneError, match=words):
        autotune.tune(unreferenced([mode, SOUND], y), cache=tmp_path)
    assert not list(tmp_path.iterdir())


def test_rounding_that_differs_between_runs_resumes_and_more_is_refused(tmp_path):
    source = "#include <unistd.h>\n" + DOUBLE.replace("2 * x[i]", "2 + 1e-7f * (getpid() % 64)")
    problem = toy(source=source, reference=None)
    first = autotune.tune(problem, cache=tmp_path)
    second = autotune.tune(problem, cache=tmp_path)
    assert (first.failed, second.measured, second.best) == (0, 0, first.best)
    with pytest.raises(AutotuneError, match=r"Two runs .* disagree"):
        autotune.tune(
            replace(problem, source=source.replace("1e-7f * (getpid() % 64)", "getpid()"))
        )


def test_with_no_declared_default_the_first_that_compiles_serves(tmp_path):
    problem = toy(source=f"static_assert(block > 32);\n{DOUBLE}", reference=None)
    problem = replace(problem, parameters={"block": [32, 64]})
    assert autotune.tune(problem, cache=tmp_path).default.config == {"block": 64}
    with pytest.raises(AutotuneError, match="fails with compile_error"):
        autotune.tune(replace(problem, default={"block": 32}), cache=tmp_path)


def test_a_reference_added_later_keeps_the_timings(tmp_path):
    first = autotune.tune(toy(reference=None), cache=tmp_path)
    second = autotune.tune(toy(), cache=tmp_path)
    assert (second.cache, second.measured) == (first.cache, 0)
    assert (second.results.checked_against, second.results.notes) == ("reference", ())
