"""The floating-point types of kernels. NumPy knows bfloat16 only through ml_dtypes."""

from typing import Any

import ml_dtypes
import numpy as np

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
HALVES = (np.dtype(np.float16), BFLOAT16)
finfo: Any = ml_dtypes.finfo


def is_inexact(dtype: np.dtype[Any]) -> bool:
    """Real or complex, and so compared within a tolerance."""
    return dtype.kind in "fc" or dtype == BFLOAT16
