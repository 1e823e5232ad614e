import json
import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autotune
from autotune import AutotuneError
from autotune.results.journal import append_to_journal
from autotune.results.kernel_tuner import read_document
from autotune.results.load import load_all
from tests.results.files import (
    GRID,
    PUBLIC,
    document,
    needs_public_data,
    results_of,
    write,
    write_sweep,
)

NAN = math.nan


def test_failures_of_every_age_have_no_time_and_no_throughput():
    results = results_of(
        times=[
            {"time": 2.0, "GB/s": 5.0},
            {"__error__": "CompilationFailedConfig"},
            {"time": "InvalidConfig", "GB/s": 99.0},
            {"time": 1e20, "GB/s": 99.0},
            {"time": NAN, "GB/s": 99.0},
            {"time": 0, "GB/s": 99.0},
        ],
        objective="GB/s",
    )
    assert_array_equal(results.time_ms, [2, *[NAN] * 5])
    assert_array_equal(results.values, [5, *[NAN] * 5])
    assert results.failures[1].kind == "CompilationFailedConfig"
    assert results.failures[2].kind == "InvalidConfig"
    assert results.ranking().tolist() == [0]


def test_a_score_needs_no_time_and_may_be_negative():
    scores = [{"loss": -1.0}, {"loss": "InvalidConfig"}, {"loss": -3.0}, {"loss": 0}, None, None]
    results = results_of(times=scores, objective="loss")
    assert results.ranking().tolist() == [2, 0, 3]
    assert results.failures[1].kind == "InvalidConfig"


def test_the_objective_and_its_direction_can_be_chosen(tmp_path):
    times = [{"time": t, "merit": m} for t, m in zip(range(1, 7), [3, 9, 2, 4, 5, 6], strict=True)]
    file = write(tmp_path / "a.json", document(times=times, objective="merit"))
    with pytest.raises(AutotuneError, match="--direction"):
        autotune.load(file)
    assert autotune.load(file, direction="max").ranking()[0] == 1
    assert autotune.load(file, direction="max").fitness[1] == 1 / 9
    assert autotune.load(file, direction="min").ranking()[0] == 2
    assert autotune.load(file, objective="time").ranking()[0] == 0
    with pytest.raises(AutotuneError, match="Did you mean 'merit'"):
        autotune.load(file, objective="merrit")
    with pytest.raises(AutotuneError, match="Unknown direction"):
        autotune.load(file, direction="up")


def test_time_ranks_where_the_objective_was_never_stored():
    results = results_of(objective="GB/s")
    assert results.ranking()[0] == 4
    assert "No entry has the objective 'GB/s'" in results.notes[0]


def test_time_counts_over_its_samples_and_samples_stand_in_for_a_missing_time():
    results = results_of({"x": [1, 2]}, [{"time": 9.0, "times": [1, 2]}, {"times": [1, 2]}])
    assert results.time_ms.tolist() == [9, 1.5]
    assert "In 1 entries 'time' lies outside" in results.notes[0]


@pytest.mark.parametrize(("stored", "size"), [(7, (7,)), ([7, 2], (7, 2)), ([], ()), (None, ())])
def test_sizes_of_every_form(stored, size):
    assert results_of(problem_size=stored).size == size


@pytest.mark.parametrize(
    ("stored", "file", "label", "vendor"),
    [
        ("", "MI250X.json.gz", "MI250X", "AMD"),
        ("", "dedisp_MI250X.json", "MI250X", "AMD"),
        ("", "A100_T4.json", "A100", "NVIDIA"),
        ("gfx906+sram-ecc", "monday.v2.json", "monday.v2", "AMD"),
        ("", "monday.json", "monday", ""),
        ("NVIDIA A100-PCIE-40GB", "W6600.json", "A100", "NVIDIA"),
        ("NVIDIA H100 80GB HBM3", "a.json", "H100", "NVIDIA"),
        ("NVIDIA GH200 120GB", "a.json", "GH200", "NVIDIA"),
        ("NVIDIA RTX A4000", "a.json", "A4000", "NVIDIA"),
        ("GeForce GTX 1080 Ti", "a.json", "GTX 1080 Ti", "NVIDIA"),
        ("AMD Radeon PRO W6600", "a.json", "W6600", "AMD"),
        ("AMD Instinct MI300A", "a.json", "MI300A", "AMD"),
    ],
)
def test_devices_get_a_short_label_and_a_vendor(tmp_path, stored, file, label, vendor):
    results = autotune.load(write(tmp_path / file, document(device_name=stored)))
    assert (results.label, results.vendor) == (label, vendor)


def test_values_that_the_header_lacks_take_their_place_in_order():
    results = results_of(tune_params={"block": [32, 128], "unroll": [1, 2]})
    assert results.parameters["block"] == (32, 64, 128)
    assert results.config(2) == {"block": 64, "unroll": 1}
    assert "block" in results.notes[0]


def test_tuples_and_none_as_values_become_text():
    results = results_of({"tile": [[1, 2], None]}, [2.0, 1.0])
    assert results.parameters["tile"] == ("[1, 2]", "None")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ([1], "'bad' is not an object"),
        ({"block": 1, "time": 1}, "no value for 'unroll'"),
        ({"block": 1, "unroll": 1, "time": "1,5"}, "the text '1,5'"),
        ({"block": 1, "unroll": 1, "times": [{}]}, "are not numbers"),
        ({"block": 32, "unroll": 1, "time": 1}, "the same configuration"),
        ({"block": 1, "unroll": 1, "time": 1, "autotune": 3}, "is damaged"),
    ],
)
def test_a_damaged_entry_is_named(tmp_path, entry, cause):
    content = document()
    content["cache"]["bad"] = entry
    with pytest.raises(AutotuneError, match=cause):
        autotune.load(write(tmp_path / "a.json", content))


def test_an_unclosed_file_is_read_with_a_note_and_left_as_it_is(tmp_path):
    file = tmp_path / "a.json"
    file.write_text(text := json.dumps(document())[:-2] + ",")
    results = autotune.load(file)
    assert (len(results), results.cut) == (6, True)
    assert "6 whole entries" in results.notes[0]
    assert read_document(file) == document()
    assert file.read_text() == text
    assert list(tmp_path.iterdir()) == [file]


def test_a_running_sweep_is_read_with_its_journal(tmp_path):
    file = write_sweep(tmp_path / "a.json", [4.0, *[None] * 5])
    append_to_journal(
        file, json.loads(file.read_text()), "64,1", {"block": 64, "unroll": 1, "time": 2.0}
    )
    assert autotune.load(file).time_ms.tolist() == [4, 2]


def test_a_folder_gives_its_sweeps_once_and_says_what_it_passed_over(tmp_path):
    sweep = write_sweep(tmp_path / "deep" / "a.json")
    append_to_journal(
        sweep, json.loads(sweep.read_text()), "32,1", {"block": 32, "unroll": 1, "time": 2.0}
    )
    write(tmp_path / "a.json.draft", document())
    write(tmp_path / ".hidden" / "b.json", document())
    write(tmp_path / "winners.json", {"format": 1, "winners": []})
    t1 = write(tmp_path / "t1.json", {"ConfigurationSpace": {}})
    loaded = load_all([tmp_path, sweep])
    assert [results.path for results in loaded.results] == [sweep]
    assert len(loaded.skipped) == 1
    assert "t1.json is a T1 input" in loaded.skipped[0]
    with pytest.raises(AutotuneError, match="T1 input"):
        load_all([sweep, t1])
    (tmp_path / "empty").mkdir()
    with pytest.raises(AutotuneError, match="No files of results"):
        load_all([tmp_path / "empty"])
    with pytest.raises(AutotuneError, match="No such file"):
        load_all([tmp_path / "absent.json"])


def test_labels_and_vendors_can_be_set_but_emulation_keeps_its_mark(tmp_path):
    write(tmp_path / "a.json", document())
    write_sweep(tmp_path / "b.json", kind="cpu", name="AMD EPYC")
    a, b = load_all([tmp_path], labels={"a": "One", "b.json": "H100"}, vendors={"*": "amd"}).results
    assert (a.label, a.vendor) == ("One", "AMD")
    assert (b.label, b.vendor) == ("H100 (CPU emulation)", "")
    with pytest.raises(AutotuneError, match="Unknown file or device 'c'"):
        load_all([tmp_path], labels={"c": "Three"})


def test_a_data_frame_has_parameters_and_measurements():
    times = [{"time": 2.0, "times": [1, 3], "GB/s": 7}, "InvalidConfig"]
    frame = results_of({"device": ["a", "b"]}, times).to_pandas()
    assert frame["device"].tolist() == ["a", "b"]
    assert frame["device_"].tolist() == ["Made-up GPU"] * 2
    assert frame["samples"].tolist() == [2, 0]
    assert frame["failure"].tolist() == ["", "InvalidConfig"]
    assert_array_equal(frame["GB/s"], [7, NAN])


def t4_result(block, time, **fields):
    measurements = [{"name": "time", "value": time, "unit": ""}]
    return {
        "configuration": {"block": block},
        "times": {"runtimes": [time]},
        "measurements": measurements,
        "invalidity": "correct",
        "correctness": 1,
    } | fields


def test_t4_is_scaled_sorted_and_named_by_its_file(tmp_path):
    items = [
        t4_result(128, 2000),
        t4_result(32, 500, measurements=[]),
        t4_result(64, 1, correctness=0),
        t4_result(16, 1, invalidity="timeout"),
        t4_result(128, 9000),
    ]
    content = {"metadata": {"timeunit": "microseconds"}, "results": items}
    results = autotune.load(write(tmp_path / "stencil_MI250X.json", content))
    assert (results.device, results.parameters) == ("MI250X", {"block": (16, 32, 64, 128)})
    assert_array_equal(results.time_ms, [2, 0.5, NAN, NAN])
    assert [failure.kind for failure in results.failures.values()] == ["correctness", "timeout"]
    assert "1 results repeat" in results.notes[0]
    content["metadata"]["timeunit"] = "cycles"
    with pytest.raises(AutotuneError, match="Unknown time unit 'cycles'"):
        autotune.load(write(tmp_path / "a.json", content))


@pytest.mark.parametrize("name", ["time", "TotalDuration", "Duration", "kernel"])
@pytest.mark.parametrize("header", [{}, {"metadata": {"timeunit": "microseconds"}}])
def test_t4_honours_the_unit_on_a_measurement(tmp_path, name, header):
    def result(block, time, unit):
        measurements = [
            {"name": name, "value": time, "unit": unit},
            {"name": "copy", "value": 2, "unit": "s"},
            {"name": "power", "value": 70, "unit": "W"},
        ]
        return t4_result(block, time, objectives=[name], measurements=measurements)

    items = [result(32, 500, "Microseconds"), result(64, 0.25, "ms"), result(96, 4e5, "ns")]
    items.append(t4_result(128, 750, measurements=[]))
    items[0]["times"]["compilation_time"] = 9000
    file = write(tmp_path / "a.json", {**header, "results": items})
    results = autotune.load(file)
    assert results.time_ms.tolist() == pytest.approx([0.5, 0.25, 0.4, 0.75])
    assert np.concatenate(results.samples_ms).tolist() == pytest.approx([0.5, 0.25, 0.4, 0.75])
    assert (results.ranking().tolist(), results.notes) == ([1, 2, 0, 3], ())
    assert [results.metrics[key][0] for key in ("copy", "power", "compile_time")] == [2000, 70, 9]
    assert autotune.load(file, objective=name, direction="min").values[0] == 0.5


def test_t4_from_ktt_has_its_numbers_as_text(tmp_path):
    metadata = {"timeunit": "seconds", "autotuner": "KTT", "device": "NVIDIA Made-up"}
    content = {"metadata": metadata, "results": [t4_result("128", 2), t4_result("32", 1)]}
    results = autotune.load(write(tmp_path / "a.json", content))
    assert (results.device, results.parameters) == ("NVIDIA Made-up", {"block": (32, 128)})
    assert results.time_ms.tolist() == [2000, 1000]


def test_ktt_counts_microseconds_and_its_failures_never_win(tmp_path):
    def result(block, duration, status="Ok", kernel="Stencil"):
        pairs = [{"Name": "BLOCK", "Value": block, "ValueType": "UnsignedInt"}]
        return {
            "Configuration": pairs,
            "Status": status,
            "TotalDuration": duration,
            "KernelName": kernel,
        }

    items = [result(32, 1500.0), result(64, 0.0, "ComputationFailed"), result(96, 1, "Wrong")]
    content = {"Metadata": {"Device": "Made-up", "TimeUnit": "Microseconds"}, "Results": items}
    results = autotune.load(write(tmp_path / "a.json", content))
    assert (results.problem, results.device) == ("Stencil", "Made-up")
    assert_array_equal(results.time_ms, [1.5, NAN, NAN])
    (tmp_path / "cut.json").write_text(json.dumps(content)[:-30])
    assert len(autotune.load(tmp_path / "cut.json")) == 2
    items.append(result(32, 1.0, kernel="Other"))
    with pytest.raises(AutotuneError, match="mixes the kernels 'Stencil', 'Other'"):
        autotune.load(write(tmp_path / "a.json", content))


def test_our_own_file_keeps_its_facts(tmp_path):
    times = [4.0, [9.0, 9.0], 2.0, "failed", 1.0, 8.0]
    results = autotune.load(write_sweep(tmp_path / "a.json", times, finals={"128,1": 1.5}))
    assert results.parameters == {name: tuple(values) for name, values in GRID.items()}
    assert np.flatnonzero(results.dropped).tolist() == [1]
    assert results.failures[3].kind == "wrong_answer"
    assert (results.time_ms[4], results.settled_time_ms[4]) == (1, 1.5)
    assert (results.vendor, results.emulated, results.notes) == ("NVIDIA", False, ())


@needs_public_data
def test_public_ktt_and_kernel_tuner_runs_of_one_kernel_agree_on_its_time():
    ktt = autotune.load(PUBLIC / "formats/ktt-pnpoly-RTX3090.json.gz")
    old = autotune.load(PUBLIC / "formats/old-pnpoly-RTX3090.json.gz")
    assert (len(ktt), len(ktt.failures), len(old), len(old.failures)) == (4092, 274, 4092, 318)
    assert ktt.label == old.label == "RTX 3090"
    assert np.nanmedian(ktt.time_ms) == pytest.approx(np.nanmedian(old.time_ms), rel=0.5)


@pytest.mark.parametrize(
    ("stored", "name"),
    [("AMD Radeon Graphics", "runs/conv_MI250X.json"), ("", "MI250X/cache.json")],
)
def test_the_path_names_a_card_that_the_file_does_not(stored, name, tmp_path):
    results = autotune.load(write(tmp_path / name, document(device_name=stored)))
    assert (results.label, results.vendor) == ("MI250X", "AMD")


def test_an_invalidity_that_t4_does_not_define_fails_with_a_note(tmp_path):
    entries = [
        {"configuration": {"x": x}, "invalidity": word, "times": {"runtimes": [1.0]}}
        for x, word in enumerate(["correct", "Correct", "runtime"])
    ]
    results = autotune.load(
        write(tmp_path / "a.json", {"metadata": {"timeunit": "ms"}, "results": entries})
    )
    assert results.valid.tolist() == [True, False, False]
    assert results.notes == ("T4 has no invalidity 'Correct'; such results count as failures.",)


def test_values_that_stand_only_in_keys_are_read_from_there(tmp_path):
    lists = {"block": [32, 64], "order": ["rows"], "share": [0.5]}
    entries = {"32,rows,0.5": {"time": 2}, "64,rows,0.5": {"time": 1}}
    results = autotune.load(write(tmp_path / "a.json", {"tune_params": lists, "cache": entries}))
    assert results.config(results.ranking()[0]) == {"block": 64, "order": "rows", "share": 0.5}
    entries["96,rows"] = {"time": 3}
    with pytest.raises(AutotuneError, match="'96,rows' has no value"):
        autotune.load(write(tmp_path / "a.json", {"tune_params": lists, "cache": entries}))
