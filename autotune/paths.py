"""Where the shipped files are, and where a user's files go."""

import os
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path, user_data_path

_APPLICATION = "portable-autotune"


def bundled(folder: Literal["kernels", "tuning_spaces", "cache"]) -> Path:
    """A shipped folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).resolve().parent
    inside = package / "_bundled"
    return (inside if inside.is_dir() else package.parent) / folder


def results_folder() -> Path:
    """Where sweeps are stored unless the caller names a folder."""
    return Path(os.environ.get("AUTOTUNE_CACHE") or user_data_path(_APPLICATION)).expanduser()


def binaries_folder() -> Path:
    """Where compiled kernels are kept. Deleting it loses nothing but time."""
    chosen = os.environ.get("AUTOTUNE_BINARY_CACHE")
    return Path(chosen).expanduser() if chosen else user_cache_path(_APPLICATION) / "binaries"
