"""Calling the functions of a problem file, so that a mistake in one is reported as such."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from autotune.errors import AutotuneError

T = TypeVar("T")


def call(what: str, function: Callable[..., T], *arguments: Any) -> T:
    try:
        return function(*arguments)
    except AutotuneError:
        raise
    except Exception as error:
        raise AutotuneError(f"{what} raised {explain(error)}") from error


def explain(error: BaseException) -> str:
    """An exception, with the last line of the user's own code on its way."""
    package = str(Path(__file__).parents[1]) + "/"
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((package, "<")) and "site-packages" not in frame.filename
    ]
    where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"
