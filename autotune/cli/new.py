"""``autotune new``: a kernel and a problem file to start from."""

import os
import re
import shlex
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument

from autotune.cli.output import ForceFlag, JsonFlag, print_json, say
from autotune.errors import AutotuneError
from autotune.files.output import write_outputs

_NAME = re.compile(r"[A-Za-z][\w-]{0,63}", re.ASCII)


def new(
    name: Annotated[str, Argument(metavar="NAME", help="Such as smooth, or kernels/smooth.")],
    as_json: JsonFlag = False,
    force: ForceFlag = False,
) -> None:
    """Write NAME.cu and NAME.py: a working kernel and its problem, to edit into your own."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    folder, stem = os.path.split(name)
    stem = re.sub(r"\.(py|cu)\Z", "", stem)
    _check_name(stem)
    templates = Environment(
        loader=PackageLoader("autotune.cli"), undefined=StrictUndefined, keep_trailing_newline=True
    )
    # The ending keeps the function clear of C++'s keywords and of CUDA's own functions.
    words = {"name": stem, "kernel": f"{stem.replace('-', '_').removesuffix('_kernel')}_kernel"}
    source, problem = files = [Path(folder, stem + suffix) for suffix in (".cu", ".py")]
    texts = {file: templates.get_template(f"new{file.suffix}.j2").render(words) for file in files}
    write_outputs({file: text.encode() for file, text in texts.items()}, None, force=force)

    (say if as_json else print)(
        f"Wrote {source} and {problem}. Next:\n  autotune tune {shlex.quote(str(problem))}"
    )
    if as_json:
        print_json({"name": stem, "source": str(source), "problem": str(problem)})


def _check_name(name: str) -> None:
    from autotune.frontends.catalog import built_in_files

    if not _NAME.fullmatch(name):
        raise AutotuneError(
            f"{name!r} cannot name a kernel.",
            "Start with a letter, and use up to 64 of A-Z, a-z, 0-9, _ and -.",
        )
    remedy = f"Choose another name, such as my_{name}."
    if name in built_in_files():
        raise AutotuneError(f"{name} is a built-in problem, and their results would mix.", remedy)
    if name in {*sys.stdlib_module_names, "autotune"} or _is_installed(name):
        raise AutotuneError(f"{name}.py would hide the Python module of that name.", remedy)


def _is_installed(name: str) -> bool:
    origin = getattr(find_spec(name), "origin", None) or ""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(origin).parts)
