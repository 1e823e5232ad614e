import os

import pytest

from autotune import AutotuneError
from autotune.compile.compiler import compiler_for


def compiler_or_skip(target, offline=False):
    """CI names the toolchains that it installs in REQUIRE_*; those may not be missing."""
    try:
        return compiler_for(target, offline)
    except AutotuneError as error:
        tool = "nvcc" if target.startswith("sm_") else "hipcc"
        name, required = (tool, "REQUIRE_TOOLS") if offline else (target[:2], "REQUIRE_TARGETS")
        if name in os.environ.get(required, "") and "ROCm 7" not in error.remedy:
            raise
        pytest.skip(error.cause)
