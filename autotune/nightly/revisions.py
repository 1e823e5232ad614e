"""A problem as it was at a git revision. The repository itself is only ever read."""

import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.frontends.catalog import load_problem
from autotune.problem.definition import Problem

# Git sets these for its hooks, where they would point every command at another repository.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")


@dataclass(frozen=True)
class Revision:
    """A commit of a problem. ``file`` is the problem's, from the top of the repository."""

    repository: Path
    commit: str
    file: Path


def resolve(file: Path, name: str) -> Revision:
    """The commit that a name stands for now, in the repository that tracks a problem's file."""
    try:
        _git(file.parent, "--literal-pathspecs", "ls-files", "--error-unmatch", "--", file.name)
        repository = Path(_git(file.parent, "rev-parse", "--show-toplevel"))
    except _Refused as refusal:
        raise AutotuneError(
            f"Git does not track {file}, so it has no revisions ({refusal}).",
            "Commit it. For a built-in problem, give the path of its file in a clone.",
        ) from None
    try:
        if name.startswith(("-", "^")):  # an option, or a commit to leave out
            raise _Refused
        found = _git(repository, "rev-parse", "--verify", "--quiet", name)
        commit = _git(repository, "rev-parse", "--verify", "--quiet", f"{found}^{{commit}}")
    except _Refused:
        raise AutotuneError(
            f"{repository} has no commit {name!r}.",
            'Give a branch, a tag, a hash, or "working tree" for the files as they are.',
        ) from None
    return Revision(repository, commit, file.resolve().relative_to(repository.resolve()))


def check_out(revision: Revision, folder: Path) -> None:
    """Write a commit's files into a new folder, through an index of its own beside that."""
    index = str(folder.with_suffix(".index"))
    try:
        for command in (
            ("read-tree", "--no-sparse-checkout", "--no-recurse-submodules", revision.commit),
            ("checkout-index", "--all", "--force", f"--prefix={folder}/"),
        ):
            _git(revision.repository, "-c", "core.splitIndex=false", *command, GIT_INDEX_FILE=index)
    except _Refused as refusal:
        raise AutotuneError(f"Cannot check out {revision.commit[:12]}: {refusal}.") from None


def load_with_its_kernels(file: Path) -> Problem:
    """Load a problem. In a copy of this project, that copy's kernels replace the installed."""
    problem, kernels = load_problem(file), file.parent.parent / "kernels"
    if not (kernels / "portable.cuh").is_file():
        return problem
    source = problem.source
    if not callable(source) and not set("{\n") & set(str(source)):
        source = source if problem.locate(source).exists() else kernels / source
    return replace(problem, source=source, include_dirs=[*problem.include_dirs, kernels])


class _Refused(Exception):
    """Git ended with an error. The message is its first line."""


def _git(folder: Path, *arguments: str, **variables: str) -> str:
    environment = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
    try:
        answer = subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env=environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError as error:
        raise AutotuneError(f"Revisions need git, which does not run: {error.strerror}.") from None
    if answer.returncode:
        raise _Refused(answer.stderr.decode(errors="replace").strip().partition("\n")[0])
    return os.fsdecode(answer.stdout).removesuffix("\n")
