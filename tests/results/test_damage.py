"""Whatever is wrong inside a file, the answer is a result or an error that names a cause."""

import copy
import json
import random
from contextlib import suppress

import pytest

import autotune
from autotune.landscape.summary import summary_of
from autotune.report.conclusions import conclusions_of
from autotune.report.tables import overview
from autotune.results.convert import kernel_tuner_text, results_csv, t4_text
from autotune.results.load import read_cache
from tests.results.files import document, write, write_sweep

ODD = [None, True, -1, 0, 1e308, 1e-320, 10**400, float("nan"), "", "x", "\ud800", [], [[]], {}]
TIMES = [[4.0, 4.1, 4.2, 4.3], [3.0, 3.1], 2.0, "failed", 1.0, 8.0]


def places(node):
    children = node.items() if isinstance(node, dict) else enumerate(node)
    for key, child in children:
        yield node, key
        if isinstance(child, dict | list):
            yield from places(child)


def sample(kind, folder):
    if kind == "ours":
        return json.loads(write_sweep(folder / "a.json", TIMES, finals={"64,1": 2.0}).read_text())
    file = write(folder / "a.json", document(times=TIMES, objective="time"))
    text = t4_text(read_cache(file), autotune.load(file)) if kind == "t4" else file.read_text()
    return json.loads(text)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["kernel tuner", "t4", "ours"])
def test_one_odd_value_anywhere_gives_no_traceback(tmp_path, kind):
    sound, dice, analysed = sample(kind, tmp_path), random.Random(0), 0
    for _ in range(250):
        content = copy.deepcopy(sound)
        parent, key = dice.choice(list(places(content)))
        parent[key] = dice.choice(ODD)
        if dice.random() < 0.1:
            del parent[key]
        file = write(tmp_path / "odd.json", content)
        with suppress(autotune.AutotuneError):
            cache, results = read_cache(file), autotune.load(file)
            for text in kernel_tuner_text(cache, results), t4_text(cache, results):
                json.loads(text.encode())
            results_csv(results).encode()
            study = autotune.analyze(results, resamples=2)
            json.dumps(summary_of(study), allow_nan=False)
            analysed += sum(bool(conclusions_of(g) and overview(g)) for g in study.groups)
    assert 50 < analysed < 250


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("bytes_moved", 10**400),
        ("flops", -1),
        ("copy_gb_per_s", float("nan")),
        ("copy_gb_per_s", float("inf")),
        ("ceilings", {"gflop_per_s": 1e-320, "launch_ms": 0, "next_launch_ms": 0}),
        ("ceilings", {"gflop_per_s": 1, "launch_ms": float("inf"), "next_launch_ms": 0}),
    ],
    ids=lambda value: str(value)[:14],
)
def test_a_count_or_ceiling_that_cannot_be_is_refused_by_name(tmp_path, key, value):
    content = sample("ours", tmp_path)
    content["autotune"][key] = value
    with pytest.raises(autotune.AutotuneError, match=f"damaged.*{key}"):
        autotune.load(write(tmp_path / "odd.json", content))
