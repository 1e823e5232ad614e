"""The commands that read results open a sample of a space that is too large to list."""

import pytest

from autotune import load, tune
from autotune.problem.space import Space
from tests import fakes
from tests.toys import toy

pytestmark = pytest.mark.filterwarnings("ignore:The parameter p")


def sampled(folder, digits=12, **options):
    """A sweep of 12 configurations, of a space of about 1.8 × 10 ** ``digits``."""
    parameters = {"block": [32, 64], **{f"p{i}": range(10) for i in range(digits)}}
    problem = toy(parameters=parameters, restrictions=["p0 + p1 < 15"])
    with pytest.MonkeyPatch.context() as patch:
        fakes.install(patch, lambda gpu, config: 1 + sum(config.values()) / 100)
        return tune(problem, budget=12, cache=folder, **options).cache


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return sampled(tmp_path_factory.mktemp("huge"))


@pytest.fixture(autouse=True)
def _no_list(monkeypatch):
    listed = Space.places.fget

    def places(space):
        assert space.is_listed, "the space is being listed"
        return listed(space)

    monkeypatch.setattr(Space, "places", property(places))


def test_top_plot_and_convert_take_its_entries(run, file, tmp_path):
    assert len(run("top", file, "-n", 20, "--json")[0]) == 12
    run("plot", "centrality", file, "-o", tmp_path / "a.svg")
    for name in ("a.json", "a.t4.json", "a.csv", "a.graphml"):
        assert run("convert", file, "-o", tmp_path / name, "--json")[0]["configurations"] == 12
    assert load(tmp_path / "a.t4.json").provenance.space_size_estimated
    assert (tmp_path / "a.graphml").read_text().count("<node ") == 12


def test_its_size_is_given_as_an_estimate(run, file, tmp_path):
    words = f"12 of about {load(file).provenance.space_size:,} configurations"
    assert words in run("analyze", file)[1]
    for strategy in ("guided", "genetic_algorithm"):
        assert words in run("replay", file, "--strategy", strategy, "--repeats", 2)[1]
    run("report", file, "-o", tmp_path / "report")
    assert words in (tmp_path / "report/index.html").read_text()


@pytest.mark.parametrize("digits", [6, 12])
def test_its_graph_has_the_measured_nodes_alone(run, digits, tmp_path):
    (space,) = run("analyze", sampled(tmp_path, digits), "--json")[0]["spaces"]
    assert (space["nodes"], space["whole_product"], space["partial"]) == (12, False, True)


def test_merge_says_about_how_many_are_missing(run, tmp_path):
    shards = [sampled(tmp_path / "shards", shard=f"{number}/3") for number in (1, 2)]
    merged, remarks = run("merge", *shards, "-o", tmp_path / "merged.json", "--json")
    size = load(shards[0]).provenance.space_size
    assert (merged["configurations"], merged["missing_shards"]) == (24, [3])
    assert f"about {size} configurations of the space are in no file" in remarks


def test_a_merged_size_is_an_estimate_if_that_of_the_widest_space_is(run, file, tmp_path):
    parameters = {"block": [32, 64], **{f"p{i}": [0] for i in range(12)}}
    with pytest.MonkeyPatch.context() as patch:
        fakes.install(patch, lambda gpu, config: 1 + sum(config.values()) / 100)
        narrow = tune(toy(parameters=parameters), cache=tmp_path / "narrow").cache
    run("merge", narrow, file, "-o", tmp_path / "merged.json")
    assert load(tmp_path / "merged.json").provenance.space_size_estimated
