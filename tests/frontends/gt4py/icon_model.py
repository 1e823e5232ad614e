"""One of ICON4Py's programs, set up as the model does: icon_model.py VERTICES START [--tuned]."""

import importlib
import sys
import zlib

import gt4py.next as gtx
import numpy as np
from icon4py.model.common import dimension as dims
from icon4py.model.common import model_backends, model_options
from icon4py.model.common.interpolation.stencils.mo_intp_rbf_rbf_vec_interpol_vertex import (
    mo_intp_rbf_rbf_vec_interpol_vertex,
)

LEVELS = 13


def main():
    if "--tuned" in sys.argv:
        importlib.import_module("tuned").GPU = "Stand-in"
    model_backends.GPU = model_backends.DeviceType.CUDA  # With no CuPy there would be none.
    vertices, start, rng = int(sys.argv[1]), int(sys.argv[2]), np.random.default_rng(0)
    table = np.asfortranarray(rng.integers(0, 3 * vertices, (vertices, 6), np.int32))
    table[::9, 5] = -1  # Pentagons, as in ICON4Py's own grids.
    v2e = gtx.as_connectivity(dims.V2E.target, dims.EdgeDim, table, skip_value=-1)
    call = model_options.setup_program(
        program=mo_intp_rbf_rbf_vec_interpol_vertex,
        backend={"device": model_backends.GPU},
        horizontal_sizes={
            "horizontal_start": np.int32(start),
            "horizontal_end": np.int32(vertices),
        },
        vertical_sizes={"vertical_start": np.int32(1), "vertical_end": np.int32(LEVELS)},
        offset_provider={"V2E": v2e},
    )

    def field(*axes):
        values = rng.uniform(1, 2, [extent for _, extent in axes])
        return gtx.as_field([dimension for dimension, _ in axes], values)

    own, levels = (dims.VertexDim, vertices), (dims.KDim, LEVELS)
    outputs = {name: field(own, levels) for name in ("p_u_out", "p_v_out")}
    weights = {f"ptr_coeff_{n}": field(own, (dims.V2EDim, 6)) for n in (1, 2)}
    call(p_e_in=field((dims.EdgeDim, 3 * vertices), levels), **weights, **outputs)
    print("checksum", zlib.crc32(np.array([each.asnumpy() for each in outputs.values()])))
