"""Several cards of this machine, and what becomes of a sweep when they differ, fail or go."""

import json
import socket
import time
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest

from autotune import AutotuneError, tune
from autotune.devices.cpu import describe_cpu
from autotune.sweep.cluster import ray_transport
from autotune.sweep.cluster.agent import Opened
from autotune.sweep.cluster.pool import GpuPool
from autotune.sweep.cluster.transport import Reply, Starting
from tests import fakes
from tests.fakes import BEST, TOTAL, numbered, true_ms
from tests.sweep.test_interruptions import Sweeps, session, wait_until
from tests.toys import kinds, toy, with_variants


def entries(sweep):
    return {int(k): entry for k, entry in json.loads(sweep.cache.read_text())["cache"].items()}


def assert_true_times(sweep, total=TOTAL):
    expected = {number: true_ms(number) for number in range(total)}
    assert {n: e["time"] for n, e in entries(sweep).items()} == pytest.approx(expected, rel=1e-4)


def test_unequal_cards_give_the_times_of_one_and_one_holds_the_final(tmp_path, monkeypatch):
    slowness = [1.0, 1.2, 0.8]
    timings = fakes.install_gpus(monkeypatch, slowness)
    sweep = tune(numbered(), device="cpu,cpu,cpu", cache=tmp_path)
    assert_true_times(sweep)
    assert (sweep.best.config, sweep.measured) == ({"number": BEST}, TOTAL)
    assert [1 / card.scale for card in sweep.cards] == pytest.approx(slowness, rel=1e-4)
    signed = Counter(entry["autotune"]["card"] for entry in entries(sweep).values())
    assert signed == {card.card: card.measured for card in sweep.cards}
    assert len(signed) == 3
    assert {card for card, _ in timings[-9:]} == {0}


def test_a_sweep_resumed_on_other_cards_keeps_its_scale(tmp_path, monkeypatch):
    fakes.install_gpus(monkeypatch, [1.0, 1.1, 1.5, 0.9])
    tune(numbered(40), device="cpu,cpu", cache=tmp_path)
    sweep = tune(numbered(), device="cpu,cpu", cache=tmp_path)
    assert (sweep.reused, sweep.measured) == (40, TOTAL - 40)
    assert_true_times(sweep)
    assert sweep.best.time_ms == pytest.approx(0.9 * true_ms(BEST))


def test_the_best_of_a_card_that_calibration_wrongs_reaches_the_final(tmp_path, monkeypatch):
    """The second card is slow at all but the calibration, so its results are stored too slow."""
    on_second = set()

    def biased(gpu, config):
        if gpu == 1 and config["number"]:
            on_second.add(config["number"])
        return true_ms(config["number"]) * (1.12 if gpu == 1 and config["number"] else 1)

    fakes.install(monkeypatch, biased)
    sweep = tune(numbered(), device="cpu,cpu", cache=tmp_path)
    finals = json.loads(sweep.cache.read_text())["autotune"]["finals"]
    assert on_second & {int(final["key"]) for final in finals}
    assert sweep.best.config == {"number": BEST}


@pytest.mark.parametrize("when", ["calibrating", "searching", "in the final"])
def test_the_work_of_a_lost_card_is_done_by_another(tmp_path, monkeypatch, when):
    seen, own = set(), []

    def before(card, number):
        final = len(seen) == TOTAL and number == BEST
        seen.add(number)
        own.extend([number] * (card == 0))
        now = {"calibrating": True, "searching": len(own) == 10, "in the final": final}[when]
        if card == 0 and now:
            fakes.lose()

    fakes.install_gpus(monkeypatch, [1.0, 1.0], before)
    with pytest.warns(UserWarning, match="is lost: its node went down"):
        sweep = tune(numbered(), device="cpu,cpu", cache=tmp_path)
    assert_true_times(sweep)
    assert (sweep.measured, sweep.failed, sweep.best.config) == (TOTAL, 0, {"number": BEST})


def test_with_every_card_lost_the_sweep_stops_and_blames_no_configuration(tmp_path, monkeypatch):
    seen = set()

    def before(card, number):
        seen.add(number)
        if card < 2 and len(seen) > 70:
            fakes.lose()

    fakes.install_gpus(monkeypatch, [1.0] * 4, before)
    with pytest.raises(AutotuneError, match="No GPU is left"), pytest.warns(match="is lost"):
        tune(numbered(), device="cpu,cpu", cache=tmp_path)
    sweep = tune(numbered(), device="cpu,cpu", cache=tmp_path)
    assert sweep.reused > 0
    assert_true_times(sweep)


def test_a_card_that_computes_wrongly_is_left_out(tmp_path, monkeypatch):
    fakes.install_gpus(monkeypatch, [1.0, 1.0], lambda card, _: fakes.WRONG if card else None)
    with pytest.warns(UserWarning, match="is left out.*a bad memory chip"):
        sweep = tune(numbered(), device="cpu,cpu", cache=tmp_path)
    assert [card.measured for card in sweep.cards] == [TOTAL, 0]
    assert not sweep.failed


def test_cards_are_calibrated_even_if_the_default_fails(tmp_path, monkeypatch):
    fakes.install_gpus(monkeypatch, [1.0, 2.0], lambda _, number: None if number else fakes.WRONG)
    sweep = tune(numbered(), device="cpu,cpu", cache=tmp_path)
    assert [card.scale for card in sweep.cards] == [1, 0.5]
    assert (sweep.failed, sweep.default) == (1, None)


def test_a_budget_and_a_time_limit_hold(tmp_path, monkeypatch):
    fakes.install_gpus(monkeypatch, [1.0] * 4, lambda *_: time.sleep(0.02))
    options = {"device": "cpu,cpu", "cache": tmp_path}
    sweep = tune(numbered(), strategy="simulated_annealing", budget=12, **options)
    assert sweep.measured == len(entries(sweep)) == 12
    sweep = tune(numbered(2000), time_limit=0.5, **options)
    assert sweep.best
    assert 12 + sweep.measured == len(entries(sweep)) < 2000


def test_a_kernel_that_the_time_limit_cuts_off_is_named(tmp_path):
    problem = with_variants({"sound": "", "endless": "for (volatile int on = 1; on;) {}"})
    tune(problem, cache=tmp_path / "compiled ahead", kernel_timeout=0.5)
    with pytest.warns(UserWarning, match=r"cut off \(variant=endless\)"):
        tune(problem, device="cpu,cpu", cache=tmp_path, time_limit=5, kernel_timeout=600)


def test_each_model_gets_the_file_that_it_would_alone(tmp_path):
    both = tune(toy(), device="cpu,cpu:64", cache=tmp_path)
    alone = tune(toy(), device="cpu:64", cache=tmp_path)
    (other,) = both.others
    assert (both.measured, other.measured) == (3, 3)
    assert both.cache != other.cache == alone.cache
    assert alone.reused == 3


def test_with_no_reference_every_card_checks_against_the_defaults_output(tmp_path):
    problem = with_variants({"default": "", "same": "y[i] += 0;", "other": "y[i] += 1;"})
    sweep = tune(replace(problem, reference=None), device="cpu,cpu,cpu", cache=tmp_path)
    assert kinds(sweep) == {"default": None, "same": None, "other": "wrong_answer"}
    assert sum(card.scale is not None for card in sweep.cards) == 3


@pytest.mark.filterwarnings("ignore:.*kept but not reused")  # Its two models share a name.
def test_hip_all_uses_both_of_the_stand_ins_cards(tmp_path, stand_in):
    sweep = tune(toy(), device="hip:all", cache=tmp_path)
    sweeps = [sweep, *sweep.others]
    assert [s.device.architecture for s in sweeps] == ["gfx942", "gfx1100"]
    assert [(s.measured, s.failed) for s in sweeps] == [(3, 0)] * 2
    assert len(list(tmp_path.glob("*.json"))) == 2


def test_two_numbers_for_one_gpu_are_refused_before_anything_is_stored(
    tmp_path, stand_in, monkeypatch
):
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "0,0")
    with pytest.raises(AutotuneError, match=r"hip:\d and hip:\d are one physical GPU"):
        tune(toy(), device="hip:0,hip:1", cache=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_late_worker_on_a_busy_gpu_is_left_out_and_one_on_a_freed_gpu_joins():
    gpu = Opened(replace(describe_cpu(32), spec="cuda:0"), None, 1, 8, ("machine", "", "GPU-1"))
    replies = []
    pool = GpuPool(SimpleNamespace(exchange=lambda *_: replies.pop() if replies else []), ["auto"])

    def arrive(number):
        replies.append([Reply(number, Starting(f"GPU {number}")), Reply(number, gpu)])

    arrive(0)
    pool.wait_for_gpus()
    arrive(1)
    with pytest.warns(UserWarning, match="GPU 1 is left out: GPU 0 and GPU 1 are one physical"):
        pool.poll()
    assert [card.number for card in pool.alive()] == [0]
    pool.dismiss(pool.gpus[0])
    arrive(2)
    pool.poll()
    assert [card.number for card in pool.alive()] == [2]


def test_sigterm_in_the_middle_of_kernels_leaves_no_process(tmp_path, monkeypatch):
    monkeypatch.setenv("AUTOTUNE_DEVICE", "cpu,cpu")
    sweeps = Sweeps(tmp_path)
    sweeps.hold.touch()
    process = sweeps.start()
    try:
        wait_until(lambda: any("calibration" in f.read_text() for f in tmp_path.glob("*/*.json")))
        time.sleep(1)
        process.terminate()
        _, errors = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == 143, errors
    wait_until(lambda: not session(process))
    assert not list(sweeps.temporary.iterdir())
    sweeps.finish()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"device": "cpu:all"}, "Unknown device 'cpu:all'"),
        ({"device": "cpu,"}, "Unknown device ''"),
        ({"device": "cpu,auto"}, "cannot be one of a list"),
        ({"device": "cuda,cuda:0"}, "names cuda:0 twice"),
        ({"device": "cuda:98,cuda:99"}, "There is no cuda:9"),
        ({"device": "cuda:1", "ray": "local"}, "each node has its own numbers"),
        ({"ray": "head"}, "--ray cannot read 'head'"),
        ({"ray": "127.0.0.1:70000"}, "--ray cannot read"),
        *(({"shard": text}, "--shard cannot read") for text in ("3", "4/3", "0/0", "-1/2", "")),
        ({"shard": "1/4"}, "3 configurations cannot fill 4 shards"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is left out")
def test_bad_options_are_refused(tmp_path, options, words):
    with pytest.raises(AutotuneError, match=words):
        tune(toy(), cache=tmp_path, **options)


def test_a_closed_port_and_a_missing_ray_are_told_before_ray_starts(monkeypatch):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # It never listens.
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        monkeypatch.setattr(ray_transport, "find_spec", lambda _: True)
        with pytest.raises(AutotuneError, match="No Ray cluster answers"):
            tune(toy(), ray=address)
        monkeypatch.setattr(ray_transport, "find_spec", lambda _: None)
        with pytest.raises(AutotuneError, match=r"\.\[ray\]"):
            tune(toy(), ray=address)
