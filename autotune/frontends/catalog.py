"""Finding problems: the built-in ones are loaded by path, exactly as a user's own."""

import os
import sys
import types
from dataclasses import replace
from pathlib import Path

from autotune.errors import AutotuneError, unknown
from autotune.paths import bundled
from autotune.problem.callbacks import explain
from autotune.problem.definition import PathLike, Problem

FILE_KINDS = ("FILE.py", "FILE.json")


def is_problem_file(name: PathLike) -> bool:
    """By its ending alone."""
    return Path(name).suffix in (".py", ".kernel") or Path(name).suffix.lower() == ".json"


def built_in_files() -> dict[str, Path]:
    return {file.stem: file for file in sorted(bundled("tuning_spaces").glob("[!_]*.py"))}


def problems() -> list[Problem]:
    """The built-in problems."""
    return [load_problem(name) for name in built_in_files()]


def load_problem(name: PathLike) -> Problem:
    """A built-in problem by its name, or the one in a file. Only a Python file is run."""
    if not isinstance(name, str | os.PathLike):
        raise AutotuneError(f"A problem is given by its name or its file, not as {name!r}.")
    built_in = built_in_files()
    file = built_in.get(str(name), Path(name).expanduser())
    if not is_problem_file(file):
        if (file / "kernels").is_dir():
            raise AutotuneError(f"{file} is a folder.", f"Give one of {file}/kernels/*.kernel.")
        if file.is_file():
            raise AutotuneError(
                f"{file} is not a problem file.",
                "Give a .py file that has one, or a T1 .json file.",
            )
        raise unknown("problem", str(name), [*built_in, *FILE_KINDS])
    if not file.is_file():
        raise AutotuneError(f"The problem file {file} does not exist.")
    if file.suffix == ".kernel":
        from autotune.frontends.gt4py.problem import problem_of

        return problem_of(file)
    if file.suffix != ".py":
        from autotune.frontends.t1.reader import read_t1

        return read_t1(file)
    names = _run(file.resolve())
    found = [value for value in names.values() if isinstance(value, Problem)]
    chosen = names.get("problem", found[0] if len(found) == 1 else None)
    if not isinstance(chosen, Problem):
        raise AutotuneError(
            f"{file} defines {len(found) or 'no'} problems, and none called 'problem'.",
            "Write: problem = autotune.Problem(...)",
        )
    return chosen if chosen.folder else replace(chosen, folder=file.resolve().parent)


def _run(file: Path) -> dict[str, object]:
    """Run a file as a module that may import its neighbours, and leave no bytecode beside it."""
    module = types.ModuleType(f"autotune_problem_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    sys.path.append(str(file.parent))
    try:
        exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    except AutotuneError as error:
        raise AutotuneError(f"{file}: {error.cause}", error.remedy) from error
    except (Exception, SystemExit) as error:
        raise AutotuneError(f"Loading {file} raised {explain(error)}") from error
    finally:
        sys.path.remove(str(file.parent))
    return vars(module)
