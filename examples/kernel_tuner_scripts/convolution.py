"""A tiled convolution with its filter in constant memory. --small suits the CPU device.

This is a Kernel Tuner script: to run it there, import tune_kernel from kernel_tuner.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.signal import fftconvolve

from autotune import tune_kernel

small = "--small" in sys.argv
width, height, taps = (70, 30, 5) if small else (2048, 2048, 25)

rng = np.random.default_rng(0)
image = rng.random((height + taps - 1, width + taps - 1), dtype=np.float32)
weights = rng.random((taps, taps), dtype=np.float32) / taps**2
output = np.zeros((height, width), np.float32)
expected = fftconvolve(image.astype(np.float64), weights[::-1, ::-1], mode="valid")

tune_params = {
    "block_size_x": [16] if small else [16, 32, 48, 64, 96, 128],
    "block_size_y": [4, 8] if small else [2, 4, 8, 16],
    "tile_size_x": [1, 3] if small else [1, 2, 3, 5],
    "tile_size_y": [2] if small else [1, 2, 4],
}

results, env = tune_kernel(
    "convolve",
    str(Path(__file__).with_suffix(".cu")),
    (width, height),
    [output, image],
    tune_params,
    grid_div_x=["block_size_x", "tile_size_x"],
    grid_div_y=["block_size_y", "tile_size_y"],
    restrictions=["block_size_x * block_size_y >= 64", "tile_size_x * tile_size_y <= 10"],
    cmem_args={"weights": weights},
    compiler_options=[f"-DWIDTH={width}", f"-DHEIGHT={height}", f"-DFILTER={taps}"],
    answer=[expected.astype(np.float32), None],
    atol=1e-5,
    metrics={"GFLOP/s": lambda p: 2 * width * height * taps**2 / 1e6 / p["time"]},
    objective="GFLOP/s",
    lang="cupy",
)
