import pytest

from autotune import AutotuneError
from autotune.nightly.revisions import check_out, load_with_its_kernels, resolve
from autotune.problem.planner import Planner
from tests.nightly.repository import commit, git

PROBLEM = 'from tests.toys import toy\nproblem = toy(source="tridiagonal.cu")\n'


@pytest.fixture
def file(tmp_path):
    """A problem in a copy of this project, whose kernel has a shipped one's name."""
    root = tmp_path / "a repository"
    files = {
        "tuning_spaces/p.py": PROBLEM,
        "kernels/tridiagonal.cu": "#include <portable.cuh>\nint old_kernel;",
        "kernels/portable.cuh": "int old_header;",
        ".gitattributes": "kernels export-ignore",
    }
    commit(root, files)
    git(root, "tag", "-a", "v1", "-m", "first")
    commit(root, {"kernels/tridiagonal.cu": "int new_kernel;", "kernels/portable.cuh": ""})
    return root / "tuning_spaces/p.py"


def test_a_revision_brings_its_own_kernels_and_leaves_the_repository_alone(
    file, tmp_path, monkeypatch
):
    root = file.parents[1]
    before = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    first = git(root, "rev-list", "--max-parents=0", "HEAD")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))  # as in a hook
    revision = resolve(file, "v1")
    assert revision.commit == first == resolve(file, "HEAD~").commit
    check_out(revision, tmp_path / "tree")
    problem = load_with_its_kernels(tmp_path / "tree" / revision.file)
    source = Planner(problem, problem.case()).fixed_source
    assert "old_kernel" in source.text
    assert ["old_header" in text for _, text in source.headers] == [True]
    assert before == {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name",
    ["v2", "--all", "--output=x", "^HEAD", "v1..HEAD", "HEAD:kernels", "$(touch x)", "0" * 40],
)
def test_what_is_not_one_commit_is_refused(file, name):
    with pytest.raises(AutotuneError, match="has no commit"):
        resolve(file, name)
    assert not git(file.parent, "status", "--porcelain")


def test_an_untracked_file_has_no_revisions(file):
    (other := file.with_name("*.py")).write_text(PROBLEM)
    with pytest.raises(AutotuneError, match="does not track"):
        resolve(other, "HEAD")
