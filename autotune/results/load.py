"""Finding and opening files of results."""

import os
from pathlib import Path

from autotune.results.kernel_tuner import read_document, to_results
from autotune.results.table import Results


def load(path: str | os.PathLike[str]) -> Results:
    """Read one file of results, a running sweep's included. The file is never changed."""
    file = Path(path)
    return to_results(read_document(file), file)
