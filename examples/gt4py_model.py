"""A small GT4Py model: horizontal diffusion, and implicit vertical mixing. It knows no tuner.

    autotune capture -o step -- python examples/gt4py_model.py
    autotune tune step
    autotune export step --format gt4py -o tuned.py
    PYTHONPATH=. python examples/gt4py_model.py --tuned

It prints a checksum of its result, which the tuned kernels do not change.
"""

import argparse
import zlib

import gt4py.next as gtx
import numpy as np
from gt4py.next import exp, minimum
from gt4py.next.program_processors.runners.dace import run_dace_gpu

X, Y = gtx.Dimension("X"), gtx.Dimension("Y")
K = gtx.Dimension("K", kind=gtx.DimensionKind.VERTICAL)
Field = gtx.Field[gtx.Dims[X, Y, K], gtx.float64]
Surface = gtx.Field[gtx.Dims[X, Y], gtx.float64]


@gtx.field_operator
def laplacian(field: Field) -> Field:
    return field(X - 1) + field(X + 1) + field(Y - 1) + field(Y + 1) - 4.0 * field


@gtx.field_operator
def diffused(field: Field, rate: Surface) -> Field:
    return field - minimum(exp(rate) / 100.0, 0.02) * laplacian(laplacian(field))


@gtx.program
def diffusion(field: Field, rate: Surface, out: Field, nx: gtx.int32, ny: gtx.int32, nz: gtx.int32):
    diffused(field, rate, out=out, domain={X: (2, nx - 2), Y: (2, ny - 2), K: (0, nz)})


@gtx.scan_operator(axis=K, forward=True, init=(0.0, 0.0))
def eliminated(above: tuple[float, float], value: float) -> tuple[float, float]:
    pivot = 1.2 + 0.1 * above[0]
    return -0.1 / pivot, (value + 0.1 * above[1]) / pivot


@gtx.scan_operator(axis=K, forward=False, init=0.0)
def substituted(below: float, upper: float, side: float) -> float:
    return side - upper * below


@gtx.field_operator
def mixed(field: Field) -> Field:
    upper, side = eliminated(field)
    return substituted(upper, side)


@gtx.program
def mixing(field: Field, out: Field):
    mixed(field, out=out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=3, default=[512, 512, 80])
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--tuned", action="store_true")
    options = parser.parse_args()
    if options.tuned:
        import tuned  # noqa: F401  (the one line)

    rng, size = np.random.default_rng(0), options.size
    state = rng.uniform(280, 300, size)
    field, smooth = (gtx.as_field([X, Y, K], state.copy(), allocator=run_dace_gpu) for _ in "12")
    rate = gtx.as_field([X, Y], rng.uniform(0, 1, size[:2]), allocator=run_dace_gpu)
    diffuse, mix = (program.with_backend(run_dace_gpu) for program in (diffusion, mixing))
    for _ in range(options.steps):
        diffuse(field, rate, smooth, *map(gtx.int32, size), offset_provider={})
        mix(smooth, field, offset_provider={})
    print(f"checksum {zlib.crc32(np.ascontiguousarray(field.asnumpy())):08x}")


if __name__ == "__main__":
    main()
