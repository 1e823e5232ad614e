"""No command replaces a file that it did not make."""

from pathlib import Path

import pandas as pd
import pytest

import autotune
from tests.deploy.sweeps import H100, store, winning
from tests.results.files import TIMES, document, write, write_sweep

COMMANDS = {
    "out.json": "convert a.json -o out.json",
    "out.json.gz": "convert a.json -o out.json.gz",
    "out.t4.json": "convert a.json -o out.t4.json",
    "out.csv": "convert a.json -o out.csv",
    "out.graphml": "convert a.json -o out.graphml",
    "merged.json": "merge a.json -o merged.json",
    "out.png": "plot violin a.json --resamples 0 -o out.png",
    "out.svg": "plot violin a.json --resamples 0 -o out.svg",
    "out.pdf": "plot violin a.json --resamples 0 -o out.pdf",
    "curve.svg": "replay a.json --strategy random_sample --budget 2 --repeats 1 -o curve.svg",
    "index.html": "report a.json --resamples 0 -o .",
    "out.h": "export a.json --format c -o out.h",
    "out.f90": "export a.json --format fortran -o out.f90",
    "tuned.json": "export a.json --format json -o .",
    "out.py": "export a.json --format gt4py -o out.py",
    "out.wisdom": "export a.json --format wisdom -o out.wisdom",
}


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", COMMANDS)
def test_only_earlier_output_is_replaced_without_force(run, name):
    command, file = COMMANDS[name].split(), Path(name)
    sweep = write_sweep(Path("a.json"), [4.0, 3.0, 2.0, 5.0, None, 8.0], name=H100)
    another = write_sweep(Path("b.json"), name=H100, problem="other").read_bytes()
    for theirs in (b"<!DOCTYPE html>\n<title>My work</title>\n", another):
        file.write_bytes(theirs)
        assert "--force" in run(*command, code=2)[1]
        assert file.read_bytes() == theirs
    run(*command, "--force")
    first = file.read_bytes()
    assert first != another
    with_more = write_sweep(sweep, [None, None, None, None, 1.0, None], name=H100)
    assert len(autotune.load(with_more)) == 6
    run(*command)
    assert file.read_bytes() != first
    assert not list(Path().glob(".*draft"))


@pytest.mark.parametrize("name", ["out.json", "out.t4.json"])
@pytest.mark.parametrize("other", [{"kernel_name": "gemm"}, {"times": [4.5, *TIMES[1:]]}])
def test_a_converted_sweep_is_not_replaced_by_another(run, name, other):
    run("convert", write(Path("a.json"), document()), "-o", name)
    before = Path(name).read_bytes()
    _, remarks = run("convert", write(Path("b.json"), document(**other)), "-o", name, code=2)
    assert "holds measurements" in remarks
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz"])
def test_a_csv_is_replaced_by_its_own_sweep_alone(run, name):
    sweep = write_sweep(Path("a.json"), [4.0, 3.0, *[None] * 4], finals={"32,2": 3.1})
    run("convert", sweep, "-o", name)
    run("convert", sweep, "-o", name)
    write_sweep(sweep, [None, None, 2.0, None, None, None], finals={"32,2": 3.2, "64,1": 2.1})
    run("convert", sweep, "-o", name)
    assert pd.read_csv(name)["final_time_ms"].tolist()[1:] == [3.2, 2.1]
    before = Path(name).read_bytes()
    other = write_sweep(Path("b.json"), [4.5, *TIMES[1:]])
    assert "--force" in run("convert", other, "-o", name, code=2)[1]
    assert Path(name).read_bytes() == before
    run("convert", other, "-o", name, "--force")
    assert pd.read_csv(name)["time_ms"][0] == 4.5


@pytest.mark.parametrize(
    "edit",
    [
        lambda data: data + b"# ask about row 3\n",
        lambda data: data.replace(b"Made-up\n", b"Made-up,suspect\n", 1),
        lambda data: data.replace(b",device\n", b",remark,device\n"),
        lambda data: data.replace(b",4.0,,", b",4.0,to do,"),
        lambda data: data.replace(b"wrong_answer", "\xe0 revoir".encode("cp1252")),
    ],
    ids=["a line", "a cell", "a column", "an empty cell", "another encoding"],
)
def test_an_annotated_csv_is_kept(run, edit):
    command, file = COMMANDS["out.csv"].split(), Path("out.csv")
    write_sweep(Path("a.json"))
    run(*command)
    ours = file.read_bytes()
    file.write_bytes(edit(ours))
    assert "was edited" in run(*command, code=2)[1]
    assert file.read_bytes() == edit(ours)
    run(*command, "--force")
    assert file.read_bytes() == ours


def test_wisdom_that_kernel_launcher_added_to_is_kept(run):
    command = COMMANDS["out.wisdom"].split()
    write_sweep(Path("a.json"), name=H100)
    run(*command)
    with Path("out.wisdom").open("a") as file:
        file.write('{"config": [64, 1], "problem_size": [9], "time": 1, "environment": {}}\n')
    assert "exists already" in run(*command, code=2)[1]


def test_an_export_is_all_or_nothing_and_drops_its_old_kernels(run):
    def export(folder, precision, **options):
        request = ["--problem", "tridiagonal", "--device", "H100", "--precision", precision]
        run("export", *request, "--size", "columns=999", "--format=c", "-o", folder, **options)
        return {file.name: file.read_bytes() for file in Path(folder).iterdir()}

    old, new = export("tuned", "float32"), export("fresh", "float64")
    assert any(name.endswith(".cu") for name in old.keys() - new.keys())
    mine = {"tridiagonal_kernel_00000000.cu": b"mine", "tridiagonal_build.mk": b"mine"}
    for name, data in mine.items():
        Path("tuned", name).write_bytes(data)
    assert export("tuned", "float64", code=2) == old | mine
    Path("tuned/tridiagonal_build.mk").unlink()
    assert export("tuned", "float64") == mine | new


def test_an_empty_file_is_written(run):
    Path("out.json").touch()
    run("export", store(Path("results"), H100, winning(96)), "--format=json", "-o", "out.json")
    assert "problems" in Path("out.json").read_text()


def test_plot_in_python_has_the_same_rule():
    study = autotune.analyze(write(Path("a.json"), document()), resamples=0)
    Path("logo.svg").write_text("<svg/>")
    with pytest.raises(autotune.AutotuneError, match="exists already"):
        autotune.plot("violin", study, "logo.svg")
    assert autotune.plot("violin", study, "logo.svg", force=True)


def test_new_needs_force_for_its_own_files(run):
    run("new", "smooth")
    Path("smooth.cu").write_text("edited")
    run("new", "smooth", code=2)
    assert Path("smooth.cu").read_text() == "edited"
    run("new", "smooth", "--force")
    assert "__global__" in Path("smooth.cu").read_text()


def test_nightly_refuses_a_foreign_page_before_it_measures(run):
    Path("plan.toml").write_text('problems = ["tridiagonal"]\ndevices = ["cpu"]\noutput = "."')
    Path("index.html").write_text("my site")
    assert "exists already" in run("nightly", "plan.toml", code=2)[1]
    assert sorted(file.name for file in Path().iterdir()) == ["index.html", "plan.toml"]
