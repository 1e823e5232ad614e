"""Slices, held against pandas and against files that hold only the slice."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autotune
from autotune import AutotuneError, analyze, load
from autotune.landscape.summary import summary_of
from tests.results.files import (
    PUBLIC,
    document,
    needs_public_data,
    results_of,
    rugged,
    write,
    write_sweep,
)

PARAMETERS = {"kind": ["a", "b", "c"], "x": [16, 32, 48, 64, 128], "y": [1, 2, 3, 4]}
TIMES = [
    "failed" if place % 7 == 3 and time else time
    for place, time in enumerate(rugged(PARAMETERS, 1, restricted=True))
]
CLAUSES = st.sampled_from(
    ["x % 32 == 0", "kind != 'b'", "y in [1, 4]", "x * y <= 128", "16 < x < 128", "not y == 2"]
)


@settings(max_examples=25)
@given(st.lists(CLAUSES, min_size=1, max_size=3), st.sampled_from([" and ", " or "]))
def test_a_slice_is_analysed_like_a_file_that_holds_nothing_else(clauses, junction):
    whole, text = results_of(PARAMETERS, TIMES), junction.join(clauses)
    kept = whole.to_pandas().query(text).reset_index(drop=True)
    assert whole.where(text).to_pandas().equals(kept)

    times = dict(zip(itertools.product(*PARAMETERS.values()), TIMES, strict=True))
    points = set(kept[list(PARAMETERS)].itertuples(index=False, name=None))
    lists = {n: [v for v in values if v in set(kept[n])] for n, values in PARAMETERS.items()}
    alone = [times[p] if p in points else None for p in itertools.product(*lists.values())]
    sliced, own = (
        summary_of(study)["spaces"][0]
        for study in (
            analyze(whole, where=text, resamples=3),
            analyze(results_of(lists, alone), resamples=3),
        )
    )
    assert {key for key in own if own[key] != sliced[key]} == {"problem", "where"}


@needs_public_data
def test_powers_of_two_leave_the_mi250x_a_third_of_its_minima():
    whole = load(PUBLIC / "convolution/MI250X.json.gz")
    part = whole.where("block_size_x & (block_size_x - 1) == 0")
    assert [space.graph.local_minima for space in analyze([whole, part]).spaces] == [73, 24]


def test_a_slice_is_partial_only_if_its_sweep_is(tmp_path):
    for size, partial in ((6, None), (9, "it holds 6 of 9 configurations")):
        file = write_sweep(tmp_path / f"{size}.json", space_size=size)
        (space,) = analyze(file, where=["block < levels * 16", lambda block: block > 32]).spaces
        assert (len(space.results), space.partial, space.gain_over_default) == (2, partial, None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("xx > 1", "Did you mean 'x'"),
        ("kind == a", "in quotes: 'a'"),
        ("x = 1", "not an expression"),
        ("x / (y - 1) > 2", "ZeroDivisionError.* at x=16, y=1"),
        ("kind > 1", "TypeError"),
        ("__import__('os').getcwd()", "not allowed"),
    ],
)
def test_a_bad_restriction_is_named(text, words):
    with pytest.raises(AutotuneError, match=words):
        results_of(PARAMETERS, TIMES).where(text)


def test_every_command_that_reads_results_takes_where(run, tmp_path):
    file = write_sweep(tmp_path / "a.json")

    def sliced(*command, code=0):
        return run(
            *command, "--where", "block < 128", "--where", "unroll == 1", "--json", code=code
        )[0]

    best = {"block": 64, "unroll": 1}
    assert [entry["time_ms"] for entry in sliced("top", file)] == [2, 4]
    assert sliced("analyze", file)["spaces"][0]["nodes"] == 2
    assert sliced("show", file)["devices"][0]["config"] == best
    assert sliced("replay", file, "--repeats", 1)["curve"] == [0.5, 1]
    assert sliced("table", "statistics", file)["rows"] == [[2, 3, 4, pytest.approx(4 / 3), 2]]
    assert (
        "where block < 128"
        in sliced("plot", "violin", file, "-o", tmp_path / "a.svg")["problems"][0]
    )
    report = sliced("report", file, "-o", tmp_path / "report", "--repeats", 0)
    assert "2.00× as well as the default" in report["problems"][0]["conclusions"][0]["text"]
    assert sliced("compare", file, file)["comparisons"][0]["new"]["config"] == best
    assert sliced("best", file, "--device", "all")["config"] == best
    sliced("export", file, "--format", "json", "-o", tmp_path / "export.json")
    assert '"block": 64' in (exported := (tmp_path / "export.json").read_text())
    assert '"block": 128' not in exported
    for name in ("b.json", "b.t4.json"):
        sliced("convert", file, "-o", tmp_path / name)
        assert load(tmp_path / name).time_ms.tolist() == [4, 2]
        assert load(tmp_path / name).parameters == {"block": (32, 64), "unroll": (1,)}
    assert "none has block > 500" in run("analyze", file, "--where", "block > 500", code=1)[1]


def test_in_a_folder_a_file_without_the_parameter_is_passed_over(tmp_path):
    write_sweep(tmp_path / "a.json")
    other = write(tmp_path / "b.json", document({"x": [1, 2]}, [1.0, 2.0]))
    study = autotune.analyze(tmp_path, where="block == 32")
    assert (len(study.spaces), len(study.skipped)) == (1, 1)
    with pytest.raises(AutotuneError, match=r"b\.json: .*Unknown name 'block'"):
        autotune.analyze(other, where="block == 32")


def test_a_choice_for_several_devices_is_called_portable(tmp_path):
    write_sweep(tmp_path / "a.json", name="NVIDIA One")
    write_sweep(tmp_path / "b.json", [1.0, 2, 3, 4, 5, 6], name="AMD Two", kind="hip")
    assert autotune.best(tmp_path, device="all").match == "portable"
    assert autotune.best(tmp_path / "a.json", device="all").match == "device"
