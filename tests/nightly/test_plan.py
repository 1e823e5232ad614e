import codecs
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune import AutotuneError
from autotune.nightly.matrix import work_of
from autotune.nightly.plan import Matrix, Settings, read_plan
from autotune.nightly.record import Cell
from autotune.nightly.task import subfolder_of

ROOT = Path(__file__).parents[2]
SAMPLE = Path(__file__).parent / "formats" / "plan-v1.toml"
SOLVER = 'problems = ["tridiagonal"]\n'


def cells_of(folder, text, **options):
    (file := folder / "plan.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return work_of(read_plan(file), **options).cells


def test_the_sample_plan_gives_its_matrix():
    plan = read_plan(SAMPLE)
    cells = work_of(plan).cells
    assert plan.output == SAMPLE.parent / "runs"
    assert (plan.settings.threshold_percent, plan.settings.search.budget) == (3, 50)
    # sizes x precisions x flags x timings, then sizes x targets x jobs
    assert [cell.device for cell in cells] == ["cuda:1"] * (2 * 2 * 2 * 2) + [None] * (2 * 2 * 3)
    assert len({cell.key for cell in cells}) == len(cells)
    assert {cell.layout for cell in cells} == {"level"}
    assert {(c.flags, c.binaries) for c in cells if c.target} == {((), 8)}


def test_problems_and_winners_may_be_globs(tmp_path):
    for name in ("b", "a", "deep/[c]"):
        (file := tmp_path / "kernels" / f"{name}.py").parent.mkdir(parents=True, exist_ok=True)
        file.write_text((ROOT / "tuning_spaces" / "exner.py").read_text())
        (tmp_path / f"{file.stem}.json").touch()
    cells = cells_of(tmp_path, 'problems = ["kernels/**/*.py"]\nwinners = ["?.json", "[c].json"]')
    assert [Path(cell.problem).stem for cell in cells] == ["a", "b", "[c]"]
    assert read_plan(tmp_path / "plan.toml").settings.winners == ("a.json", "b.json", "[c].json")
    with pytest.raises(AutotuneError, match=r"key problems: nothing matches '\*\.py'"):
        cells_of(tmp_path, 'problems = ["*.py"]')


def test_retune_applies_to_measurements_and_repeats_collapse(tmp_path):
    text = SOLVER + 'devices = ["cpu", "cpu"]\ntargets = ["sm_90"]'
    assert [cell.retune for cell in cells_of(tmp_path, text, retune=True)] == [True, False]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
    ],
)
def test_a_plan_saved_on_windows(tmp_path, saved):
    assert cells_of(tmp_path, saved(SAMPLE.read_text())) == work_of(read_plan(SAMPLE)).cells


@pytest.mark.parametrize(
    ("text", "key", "words"),
    [
        ("", "problems", "missing"),
        ('problem = ["tridiagonal"]', "problem", "Did you mean 'problems'"),
        ('problems = "tridiagonal"', "problems", "Expected list, got text"),
        ('problems = ["tridiagonal", "tridiagnal"]', "problems[1]", "Did you mean"),
        ('problems = ["absent.py"]', "problems[0]", "does not exist"),
        (SOLVER + "sizes = [{ columns = 5 }, { colums = 5 }]", "sizes[1]", "colums"),
        (SOLVER + "sizes = [{ levels = 0 }]", "sizes[0]", "levels=0"),
        (SOLVER + "sizes = [{ levels = 1.5 }]", "sizes[0]", "whole number"),
        (SOLVER + 'sizes = ["R99B99"]', "sizes[0]", "R99B99"),
        (SOLVER + 'precisions = ["half"]', "precisions[0]", "float32"),
        (SOLVER + 'layouts = ["row"]', "layouts[0]", "column"),
        (SOLVER + 'timings = ["hot"]', "timings[0]", "warm"),
        (SOLVER + 'files = { mesh = "a" }', "files", "mesh"),
        (SOLVER + 'devices = ["gpu"]', "devices[0]", "cuda"),
        (SOLVER + "devices = []", "devices", "nothing to do"),
        (SOLVER + 'targets = ["sm90"]', "targets[0]", "sm_90"),
        (SOLVER + 'targets = ["sm_90"]\njobs = [1, 0]', "jobs[1]", ">= 1"),
        (SOLVER + "jobs = [1]", "jobs", "targets"),
        (SOLVER + 'flags = ["-O3"]', "flags[0]", "list of lists"),
        (SOLVER + 'flags = [[], ["-I/x"]]', "flags[1]", "include_dirs"),
        (SOLVER + 'flags = [["-DA\\n"]]', "flags[0][0]", "line break"),
        (SOLVER + "revisions = []", "revisions", "length"),
        (SOLVER + "threshold_percent = nan", "threshold_percent", ">= 0"),
        (SOLVER + 'output = "plan.toml/x"', "output", "not a folder"),
        (SOLVER + 'winners = ["absent"]', "winners[0]", "does not exist"),
        (SOLVER + 'winners = ["."]', "winners[0]", "output folder"),
        (SOLVER + "format = 2\nnovelty = 1", "format", "later release"),
        (SOLVER + "[search]\nbudgets = 5", "search.budgets", "'budget'"),
        (SOLVER + "[search]\nbudget = true", "search.budget", "whole number"),
        (SOLVER + "[matrix]", "matrix", "[[matrix]]"),
        (SOLVER + '[[matrix]]\n[[matrix]]\nlayouts = ["row"]', "matrix[1].layouts[0]", "row"),
        (SOLVER + 'layouts = ["row"]\n[[matrix]]', "layouts[0]", "row"),
        (SOLVER + '[[matrix]]\noutput = "x"', "matrix[0].output", "above the first"),
    ],
)
def test_a_mistake_is_reported_with_its_key(tmp_path, text, key, words):
    with pytest.raises(AutotuneError) as caught:
        cells_of(tmp_path, text)
    assert f"plan.toml, key {key}: " in caught.value.cause
    assert words in str(caught.value)
    assert [path.name for path in tmp_path.iterdir()] == ["plan.toml"]


def test_bad_toml_is_reported_with_its_line(tmp_path):
    with pytest.raises(AutotuneError, match=r"(?s)line 2.*devices = \[cuda\]"):
        cells_of(tmp_path, SOLVER + "devices = [cuda]\n")


toml_values = st.recursive(
    st.sampled_from(["1", "-1", "0.5", "inf", "true", '""', '"x"', '"~x"', "2020-01-01", "9" * 30]),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | inner.map(lambda item: f"{{ columns = {item} }}")
    ),
    max_leaves=3,
)


@given(
    st.sampled_from([*Matrix.__struct_fields__, *Settings.__struct_fields__, "matrix"]), toml_values
)
def test_no_value_gives_a_traceback(tmp_path_factory, key, value):
    with suppress(AutotuneError):
        text = f"{SOLVER if key != 'problems' else ''}{key} = {value}"
        cells_of(tmp_path_factory.getbasetemp(), text)


@given(st.lists(st.text(min_size=1), min_size=2, max_size=2, unique=True))
def test_any_revision_or_flag_gets_a_folder_of_its_own_inside_the_run(names):
    one, other = (
        subfolder_of(Cell(problem="p", revision=n, flags=(n,), device="cpu")) for n in names
    )
    assert one.parts[1] != other.parts[1]
    assert one.parts[2] != other.parts[2]
    assert len(one.parts) == 4
    assert not any(part.startswith(".") for part in one.parts)


def test_the_manual_shows_the_example_and_every_key():
    manual = (ROOT / "docs/nightly.md").read_text()
    assert (ROOT / "examples/nightly.toml").read_text() in manual
    for key in (*Matrix.__struct_fields__, *Settings.__struct_fields__):
        assert f"`{key}`" in manual


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="the example names a git revision")
def test_the_example_is_sound():
    work = work_of(read_plan(ROOT / "examples/nightly.toml"))
    assert (len(work.cells), work.notes) == (8 + 2 + 6, ())
