"""The matrix product c = a @ b.T on tensor cores. kernels/gemm.cu describes the tunables."""

from typing import Any

import numpy as np

from autotune import (
    Call,
    Case,
    Dimension,
    Form,
    Input,
    Launch,
    Output,
    Problem,
    Scalar,
    Scratch,
    Signature,
    TensorMap,
)
from autotune.icon import Array, Arrays, Config

MATRICES = {"a": ("m", "k"), "b": ("n", "k"), "c": ("m", "n")}
# Primes, so that no tile lines up with the repetition.
DISTINCT_ROWS = {"a": 509, "b": 503}
EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10}
# Whose rows do not all start at multiples of 16 bytes: 0 is for none, 1 for c, 2 for a or b,
# or if those are empty.
UNALIGNED = "2 if (k + padding) % 8 or not k else 1 if (n + padding) % 8 else 0"
MOST = 2**31 - 1024


def arguments(case: Case) -> dict[str, Any]:
    rows = {name: (count, f"{length} + padding") for name, (count, length) in MATRICES.items()}
    return {
        "a": Input(rows["a"]),
        "b": Input(rows["b"]),
        "c": Output(rows["c"], rtol=2 * EPSILONS[case.precision]),
        "parts": Scratch("split_k * m * n if split_k > 1 else 0", np.float32),
        **{f"{name}_pitch": Scalar(rows[name][1], np.int64, dense=rows[name][1]) for name in rows},
        **{f"{name}_count": Scalar(name, np.int32) for name in "mnk"},
    }


def inputs(case: Case, rng: np.random.Generator) -> Arrays:
    """Normal random values. Rows repeat, which changes no timing and keeps the reference quick."""
    k, drawn = case.size["k"], {}
    for name, period in DISTINCT_ROWS.items():
        count = case.size[MATRICES[name][0]]
        rows = np.full((min(count, period), k + case.size["padding"]), np.nan, case.dtype)
        rows[:, :k] = rng.standard_normal((len(rows), k), np.float32)
        drawn[name] = rows[np.arange(count) % period]
    return drawn


def distinct(matrix: Array) -> tuple[Array, list[int]]:
    """Its different rows in float64, and which of those each row is."""
    numbers: dict[bytes, int] = {}
    which = [numbers.setdefault(row.tobytes(), len(numbers)) for row in matrix]
    return matrix[np.unique(which, return_index=True)[1]].astype(np.float64), which


def reference(case: Case, given: Arrays) -> Arrays:
    (a, down), (b, across) = (distinct(given[name][:, : case.size["k"]]) for name in "ab")
    c = (a @ b.T).astype(case.dtype).take(across, axis=1).take(down, axis=0)
    if not (padding := case.size["padding"]):
        return {"c": c}
    beside = [(0, 0), (0, padding)]
    untouched = np.pad(np.zeros(c.shape, bool), beside, constant_values=True)
    return {"c": np.ma.masked_array(np.pad(c, beside), untouched)}


def tasks(rows: str, columns: str) -> str:
    """No memory holds a c with more tasks than the limit, which lets an export take any m and n."""
    return f"min(ceil(m / ({rows})) * ceil(n / ({columns})) * split_k, 2**29)"


CLUSTER = "cluster_m * cluster_n"
BOX = "(32 if tile_n % 64 else 64)"
BAND = Scalar("band", np.int32)
REST: list[Any] = ["c", "parts", "c_pitch", "m_count", "n_count", "k_count", BAND]


def tensor_map(name: str, rows: str | int, columns: str) -> TensorMap:
    strides, swizzle = [f"{name}_pitch"], f"2 * {columns}"
    return TensorMap(name, MATRICES[name], box=(rows, columns), strides=strides, swizzle=swizzle)


def on_hopper(config: Config) -> Launch:
    a = tensor_map("a", "tile_m // cluster_n", "tile_k")
    b = tensor_map("b", "tile_n // cluster_m", "tile_k")
    c = a if config["epilogue"] == "direct" else tensor_map("c", 16, BOX)  # Then it is not used.
    return Launch(
        "gemm",
        grid=f"{tasks('tile_m * cluster_m', 'tile_n * cluster_n')} * {CLUSTER}",
        block="32 * warps + 128",
        cluster=CLUSTER,
        blocks_per_multiprocessor=1,
        arguments=[a, b, c, *REST],
        shared_bytes="1024 + stages * ((tile_m + tile_n) * 128 + 16)"
        f" + (epilogue != 'direct') * warps * 64 * {BOX}",
    )


TILED = Launch(
    "gemm",
    grid=tasks("tile_m", "tile_n"),
    block="warps * warp_size",
    arguments=["a", "b", "a_pitch", "b_pitch", *REST],
    shared_bytes="stages * (tile_m + tile_n) * (tile_k + 8) * 2",
)
SUM = Launch("gemm_sum", "ceil(m * n / 256)", 256, arguments=REST[:5])


def launches(case: Case, config: Config) -> list[Launch]:
    product = on_hopper(config) if config["path"] == "hopper" else TILED
    return [product, SUM] if config["split_k"] > 1 else [product]


def signature(call: Call) -> Signature:
    (m, k), (n, _) = call.shape("a", "m", "k"), call.shape("b", "n", "k")
    size = {"m": m, "n": n, "k": k}
    forms = {
        name: Form((size[count], size[length]), (f"{name}_pitch", 1))
        for name, (count, length) in MATRICES.items()
    }
    odd = {name for name in MATRICES if call.alignment(name) % 16 or size[MATRICES[name][1]] % 8}
    size["unaligned"] = 2 if odd - {"c"} or not k else len(odd)
    return Signature(size if m and n else None, forms)


SUMS = "tile_m * tile_n / (warps * warp_size)"  # in each thread's registers

problem = Problem(
    name="gemm",
    description="The matrix product c = a @ b.T on tensor cores, summed in float32.",
    source="gemm.cu",
    size={
        "m": Dimension(4096, maximum=MOST),
        "n": Dimension(4096, maximum=MOST),
        "k": Dimension(4096, minimum=0, maximum=MOST),
        "padding": Dimension(0, minimum=0),
        "unaligned": Dimension(UNALIGNED, minimum=UNALIGNED, maximum=2, structural=True),
    },
    cpu_size={"m": 70, "n": 72, "k": 72},
    precisions=list(EPSILONS),
    parameters={
        "path": ["tiled", "hopper"],
        "tile_m": [64, 128, 192, 256],
        "tile_n": [64, 128, 160, 192, 224, 256],
        "tile_k": [32, 64],
        "stages": [1, 2, 3, 4, 6],
        "warps": [4, 8, 12],
        "cluster_m": [1, 2],
        "cluster_n": [1, 2],
        "band": [1, 8, 16],
        "epilogue": ["direct", "tma", "deferred"],
        "split_k": [1, 2, 4, 8],
    },
    restrictions=[
        # Parts of a sum seldom pay, so they are offered in few forms.
        f"split_k == 1 or epilogue == 'direct' and band == 8 and {CLUSTER} == 1"
        " and stages in (2, 4) and tile_m <= 128 and tile_n <= 128",
        "path == 'hopper' or stages <= 2 and warps <= 8 and band <= 8 and epilogue == 'direct'"
        f" and {CLUSTER} == 1 and tile_m != 192 and tile_n in (64, 128, 256) and {SUMS} <= 128",
        "path == 'tiled' or architecture == 'sm_90' and unaligned <= (epilogue == 'direct')",
        f"path == 'tiled' or tile_k == 64 and stages >= 3 and {CLUSTER} <= 2",
        # A warpgroup takes 64 rows, or in the largest tile 128.
        "path == 'tiled' or warps == (8 if tile_m == 256 else tile_m / 16)",
        f"path == 'tiled' or {SUMS} * (1.5 if epilogue == 'deferred' else 1)"
        " <= (128 if warps == 12 else 192)",
        "warps < 12 or tile_n <= 192",
    ],
    default={"path": "tiled", "tile_m": 64, "tile_n": 64},
    defines=lambda case, config: {
        "BFLOAT": case.precision == "bfloat16",
        "HOPPER": config["path"] == "hopper",
    },
    flags=lambda case, config: ["-arch=sm_90a"] * (config["path"] == "hopper"),
    arguments=arguments,
    inputs=inputs,
    reference=reference,
    launches=launches,
    signature=signature,
    arithmetic=["path", "tile_k", "split_k"],
    adapt=lambda case, config, measured: [{}, {"epilogue": "direct"}],
    bytes_moved=lambda case: int(case.evaluate("(m * k + n * k + m * n) * itemsize")),
    flops=lambda case: int(case.evaluate("2 * m * n * k")),
)
