"""Each command still prints the JSON that the release printed. `tune` is in test_resuming.py."""

import pytest

from tests.release.comparing import differences, printed
from tests.release.scenarios import COMMANDS
from tests.toolchains import compiler_or_skip

# Sentences may be reworded.
PROSE = {"description", "error", "explanation", "notes", "remedy", "text", "warnings"}
# What depends on the machine, its compilers or the clock.
VARYING = {
    "best-of-winners": {"stale"},
    "devices": {"memory_bytes", "free_bytes"},
    "doctor": {"checks"},
    "inspect": {"kernels"},
    "nightly": {"exit_code", "folder", "regression", "config", "time_ms"}
    | {"verdict", "change", "interval"},
    "replay": {"proposal_ms"},
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_prints_what_the_release_printed(upgraded, name):
    if name == "inspect":
        compiler_or_skip("sm_90")
    then, now = printed(name), upgraded.autotune(COMMANDS[name])
    if name == "devices":
        now["json"] = [device for device in now["json"] if device["kind"] == "cpu"]
    if name == "list":
        today = {problem["name"]: problem for problem in now["json"]}
        now["json"] = [today.get(problem["name"]) for problem in then["json"]]
        (fused,) = (problem for problem in then["json"] if problem["name"] == "fused_map")
        fused["layouts"] = ["column", "level"]  # It had the first alone, which needed no name.
        for old, new in zip(then["json"], now["json"], strict=True):  # Value lists may grow.
            for key, values in old["parameters"].items():
                new["parameters"][key] = [v for v in new["parameters"][key] if v in values]
    if name == "nightly":
        then["json"]["cells"][0]["warnings"] = []  # It warns if another configuration wins.
    assert not list(differences(then, now, PROSE | VARYING.get(name, set())))


@pytest.mark.parametrize(
    ("now", "same"),
    [
        ({"count": 1, "times": [2.5], "new": 0}, True),
        ({"count": 2, "times": [0.5]}, False),
        ({"count": 1.0, "times": [0.5]}, False),
        ({"count": 1, "times": ["0.5"]}, False),
        ({"count": 1, "times": []}, False),
        ({"times": [0.5]}, False),
    ],
)
def test_the_comparison_allows_only_new_keys_and_varying_values(now, same):
    found = list(differences({"count": 1, "times": [0.5, 0.7]}, now, {"times"}))
    assert (not found) == same
