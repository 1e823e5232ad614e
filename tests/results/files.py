"""Made-up results for tests, and the public data where it is at hand."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest

from autotune.problem.config import config_key
from autotune.results.columns import to_results
from autotune.results.kernel_tuner import CacheDocument
from autotune.results.records import (
    FORMAT_VERSION,
    CompilerRecord,
    DeviceRecord,
    EntryMetadata,
    Failure,
    Final,
    Provenance,
    TimingRecord,
)
from autotune.results.store import Measurement, locked_store

PUBLIC = Path(__file__).parents[3] / "shared" / "data"
needs_public_data = pytest.mark.skipif(
    not PUBLIC.is_dir(), reason="the public tuning data is not in ../shared/data"
)

GRID = {"block": [32, 64, 128], "unroll": [1, 2]}
TIMES = [4.0, 3.0, 2.0, "RuntimeFailedConfig", 1.0, 8.0]


def document(parameters=GRID, times=TIMES, **header):
    """A Kernel Tuner cache. ``times`` follows the product: None leaves a configuration out,
    a list holds samples, and a dict the fields of the entry."""
    entries = {}
    for values, time in zip(itertools.product(*parameters.values()), times, strict=True):
        if isinstance(time, list):
            time = {"time": sum(time) / len(time), "times": time}
        if time is not None:
            fields = time if isinstance(time, dict) else {"time": time}
            entries[config_key(values)] = dict(zip(parameters, values, strict=True)) | fields
    return {
        "device_name": "Made-up GPU",
        "kernel_name": "stencil",
        "problem_size": [64, 32],
        "tune_params_keys": list(parameters),
        "tune_params": dict(parameters),
        **header,
        "cache": entries,
    }


def results_of(parameters=GRID, times=TIMES, **header):
    return to_results(CacheDocument(document(parameters, times, **header)), Path("made-up.json"))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1))
    return path


def rugged(parameters, seed, *, restricted=False):
    """Samples for a space that has trends, local minima and noise."""
    random = np.random.default_rng(seed)
    shape = [len(values) for values in parameters.values()]
    trends = [random.uniform(0, 0.8 / (1 + axis), size) for axis, size in enumerate(shape)]
    times = []
    for places in itertools.product(*map(range, shape)):
        time = math.exp(sum(t[p] for t, p in zip(trends, places, strict=True)))
        samples = time * random.lognormal(0, 0.1) * random.lognormal(0, 0.004 * (1 + seed), 6)
        times.append(None if restricted and sum(places) % 5 == 4 else samples.tolist())
    return times


def write_sweep(path, times=TIMES, *, kind="cuda", name="NVIDIA Made-up", finals=(), **facts):
    """One of our own files over GRID, written by the sweep's own store."""
    vendor = {"cuda": "nvidia", "hip": "amd", "cpu": "cpu"}[kind]
    provenance = {
        "format": FORMAT_VERSION,
        "problem": "solver",
        "precision": "float64",
        "layout": "column",
        "size": {"columns": 64, "levels": 8},
        "files": {},
        "timing": TimingRecord("cold", "made up"),
        "device": DeviceRecord(kind, name, vendor, "none", "0", "0", 32),
        "compiler": CompilerRecord("none", "0", ()),
        "fingerprint": "abcdef012345",
        "source_hash": "0",
        "restrictions": (),
        "space_size": 6,
        "default": {"block": 32, "unroll": 1},
    } | facts
    with locked_store(path) as store:
        store.begin(Provenance(**provenance), GRID)
        for values, time in zip(itertools.product(*GRID.values()), times, strict=True):
            config = dict(zip(GRID, values, strict=True))
            if isinstance(time, str):
                store.add(
                    Measurement(config, EntryMetadata("p", failure=Failure("wrong_answer", "off")))
                )
            elif time is not None:
                samples = tuple(time) if isinstance(time, list) else (time,) * 5
                notes = EntryMetadata("p", dropped=len(samples) < 4)
                store.add(Measurement(config, notes, float(np.median(samples)), samples))
        store.amend(finals=tuple(Final(key, time, (time,)) for key, time in dict(finals).items()))
        store.save()
    return path
