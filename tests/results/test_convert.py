import csv
import gzip
import io
import json

import jsonschema
import pytest
from numpy.testing import assert_array_equal

import autotune
from autotune import AutotuneError
from autotune.files.atomic import write_file
from autotune.results.convert import csv_text, kernel_tuner_text, results_csv, t4_text
from autotune.results.load import read_cache
from tests.results.files import document, results_of, write, write_sweep


def converted(file, writer, name):
    write_file(file.with_name(name), writer(read_cache(file), autotune.load(file)).encode())
    return file.with_name(name)


@pytest.fixture(params=["old", "ours", "score"])
def source(request, tmp_path):
    file = tmp_path / "source.json"
    if request.param == "ours":
        times = [[4.0, 4.5], 3.0, 2.0, "failed", 1.0, 8.0]
        return write_sweep(file, times, kind="cpu", finals={"128,1": 1.25})
    if request.param == "score":
        times = [{"time": t, "GB/s": 8 / t} for t in (4, 3, 2, 1e20, 1, 8)]
        return write(file, document(times=times, objective="GB/s"))
    parameters = {"block": [128, 32, 64], "mode": ["b", "a"]}
    times = [[4.0, 4.5], 1e20, "InvalidConfig", 2.0, 1.0, None]
    return write(file, document(parameters, times, problem_size=64))


@pytest.mark.parametrize("writer", [kernel_tuner_text, t4_text])
def test_a_round_trip_loses_nothing(source, writer):
    before = autotune.load(source)
    after = autotune.load(converted(converted(source, writer, "a.gz"), kernel_tuner_text, "b"))
    for field in ("problem", "label", "size", "parameters", "objective", "provenance"):
        assert getattr(after, field) == getattr(before, field)
    for field in ("indices", "values", "time_ms", "final_time_ms", "dropped"):
        assert_array_equal(getattr(after, field), getattr(before, field))
    assert list(map(list, after.samples_ms)) == list(map(list, before.samples_ms))


def test_t4_obeys_the_schema_that_kernel_tuner_ships(source):
    from kernel_tuner.file_utils import output_file_schema

    content = json.loads(converted(source, t4_text, "a.json").read_text())
    jsonschema.validate(content, output_file_schema("results")[1])
    failed = [item["invalidity"] != "correct" for item in content["results"]]
    assert failed == (~autotune.load(source).valid).tolist()


@pytest.mark.filterwarnings("ignore")
def test_kernel_tuner_replays_what_came_through_t4(source):
    from kernel_tuner.interface import tune_cache

    file = converted(converted(source, t4_text, "a.json"), kernel_tuner_text, "b.json")
    replayed, _ = tune_cache(str(file), quiet=True)
    results = autotune.load(source)
    assert sorted(r["time"] for r in replayed) == sorted(results.time_ms[results.valid])


def test_csv_has_exact_numbers_and_empty_cells_for_failures():
    rows = list(csv.DictReader(io.StringIO(results_csv(results_of({"x": [-1, 2]}, [1 / 3, "No"])))))
    assert (rows[0]["x"], float(rows[0]["time_ms"])) == ("-1", 1 / 3)
    assert (rows[1]["time_ms"], rows[1]["failure"]) == ("", "No")


def test_text_in_csv_is_never_a_formula():
    text = csv_text(["=A1"], [["+1"], ["\t@SUM(1)"], ["-O3"], ['a,"b"\n=c'], [-3]])
    cells = [row[0] for row in csv.reader(io.StringIO(text))]
    assert cells == ["'=A1", "'+1", "' @SUM(1)", "'-O3", 'a,"b" =c', "-3"]


def test_writing_makes_folders_packs_by_name_and_names_its_failures(tmp_path):
    write_file(tmp_path / "new" / "a.gz", b"data")
    assert [gzip.decompress(file.read_bytes()) for file in (tmp_path / "new").iterdir()] == [
        b"data"
    ]
    with pytest.raises(AutotuneError, match=r"Cannot write .* directory"):
        write_file(tmp_path / "new", b"data")
