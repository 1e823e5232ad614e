import os
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from autotune import analyze, replay
from tests.report import studies
from tests.results.files import results_of

ROOT = Path(__file__).parents[2]


def test_the_example_notebook_runs_and_shows_tables_and_a_figure(tmp_path):
    notebook = nbformat.read(ROOT / "examples/explore.ipynb", 4)
    client = NotebookClient(notebook, resources={"metadata": {"path": ROOT / "examples"}})
    client.execute(env=os.environ | {"PYTHONPATH": str(ROOT), "IPYTHONDIR": str(tmp_path)})
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert sum("<table" in data.get("text/html", "") for data in shown) == 3
    assert sum("image/png" in data for data in shown) == 1
    assert max(len(data.get("text/plain", "")) for data in shown) < 2000


def test_every_repr_is_short_however_much_there_is():
    study = analyze([results_of(problem_size=size) for size in range(2, 60)])
    (group,) = studies.devices(8).groups
    space = group.spaces[0]
    for each in (study, group, space, space.results, space.graph, replay(space.results, repeats=1)):
        assert len(repr(each)) < 1000
    assert "and 48 more" in repr(study)
    assert study._repr_html_().count("<tr") == 11


def test_names_stay_text_in_html():
    study = studies.hostile()
    for each in (study, study.groups[0], study.spaces[0], study.spaces[0].results):
        assert "<script" not in each._repr_html_()
        assert "&lt;script&gt;" in each._repr_html_()


def test_the_frame_has_a_row_of_measures_for_each_space():
    frame = analyze([results_of(device_name=name) for name in "ab"]).to_pandas()
    columns = ["device", "valid", "best", "median", "max_over_median", "local_minima"]
    assert frame[columns].to_numpy().tolist() == [[name, 5, 1, 3, 3, 2] for name in "ab"]
