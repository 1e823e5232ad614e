"""Our implicit steps against ICON4Py's, on a mesh with boundaries: icon_solvers.py DEVICE WAY...

A way is `kernel`, for autotune.kernel on GT4Py's fields, or `tuned`, for the exported module.
It prints the largest error of each way.
"""

import importlib
import itertools
import json
import sys
import types
import warnings

import gt4py.next as gtx
import numpy as np
from icon4py.model.atmosphere.dycore.stencils import vertically_implicit_dycore_solver as solvers
from icon4py.model.common import dimension as dims

import autotune
from autotune.icon.icosahedron import sphere

CELLS, EDGES, LEVELS = 75, 120, 11
SWITCHES = {
    **dict.fromkeys(("is_iau_active", "at_first_substep"), (False, True)),
    **dict.fromkeys(("lprep_adv", "at_last_substep"), (False, True)),
    **{"rayleigh_type": (1, 2), "divdamp_type": (2, 32)},
}
NUMBERS = {
    **{"dtime": 7.0, "iau_wgt_dyn": 0.3, "r_nsubsteps": 0.2, "ndyn_substeps_var": 5.0},
    **{"advection_explicit_weight_parameter": 0.25, "advection_implicit_weight_parameter": 0.75},
    **{"end_index_of_damping_layer": 3, "kstart_moist": 2, "flat_level_index_plus1": 5},
    **{"start_cell_index_lateral_lvl3": 4, "start_cell_index_nudging": 9},
    **{"end_cell_index_local": 66, "end_cell_index_halo_lvl1": 71},
    **{"vertical_start_index_model_top": 0, "vertical_end_index_model_surface": LEVELS + 1},
}
HALF = ("_w", "tendency", "half_levels", "z_half", "wgtfac_c")
# By a part of the name, the first that fits: the range of a field's values.
VALUES = {
    **{"iau": (-1e-3, 1e-3), "physics": (-1e-4, 1e-4), "buoy": (-1e-4, 1e-4)},
    **{"theta_v_flux": (-3, 3), "mass_flux_at_edges": (-0.01, 0.01), "geofac": (-1e-3, 1e-3)},
    **{"perturbed": (-1e-3, 1e-3), "weight": (0.3, 0.7), "theta": (280, 320), "rho": (0.8, 1.2)},
    **{"exner": (0.9, 1), "inv_": (1 / 400, 1 / 200), "z_half": (200, 400), "damping": (0.5, 1)},
    "": (-1, 1),
}
CONFIGS = [
    {"fused": 0},
    {"fused": 1, "block_size_x": 16, "threads_per_column": 8, "fast_division": 1},
    {"fused": 1, "block_size_x": 32, "threads_per_column": 4, "fast_division": 1, "kept_fields": 2},
]


def field(name, kind, allocator):
    """With the domain that ICON4Py's model gives it."""
    half = name.endswith(HALF) and "buoy" not in name
    extents = {"Cell": (0, CELLS), "Edge": (0, EDGES), "C2E": (0, 3), "K": (0, LEVELS + half)}
    extents["K"] = (LEVELS - 3, LEVELS) if name == "wgtfacq_c" else extents["K"]
    domain = gtx.domain({axis: extents[axis.value] for axis in kind.dims})
    bounds = next(bounds for part, bounds in VALUES.items() if part in name)
    values = np.random.default_rng([*name.encode()]).uniform(*bounds, domain.shape)
    return gtx.as_field(domain, values.astype(kind.dtype.kind.name.lower()), allocator=allocator)


def stand_in_for_cupy(tuned):
    """The little of CuPy that the module uses, on the CPU device."""
    from autotune.compile.compiler import compiler_for
    from autotune.devices.discovery import open_device
    from autotune.problem.launch import ResolvedLaunch
    from autotune.problem.source import CompileUnit

    device = open_device("cpu")

    def module(code, options, name_expressions):
        unit = CompileUnit(code, (), tuple(name_expressions), (), "")
        kernels = device.load(compiler_for(device.info.target).compile(unit))

        def function(name):
            return lambda grid, block, values, shared_mem: device.bind(
                kernels[name], ResolvedLaunch(name, (*grid, 1, 1), block, (), shared_mem), values
            )()

        return types.SimpleNamespace(get_function=function)

    runtime = types.SimpleNamespace(is_hip=False, getDevice=lambda: 0)
    runtime.getDeviceProperties = lambda _: {"name": b"NVIDIA H100 80GB HBM3"}
    sys.modules["cupy"] = cupy = types.ModuleType("cupy")
    vars(cupy).update(ndarray=np.ndarray, empty=np.empty, RawModule=module)
    cupy.cuda, tuned._address = types.SimpleNamespace(runtime=runtime), lambda a: a.ctypes.data


def neighbours(table, allocator):
    return {"C2E": gtx.as_connectivity(dims.C2E.target, dims.EdgeDim, table, allocator=allocator)}


def built(step, table):
    """This only starts the build, so that the two go on side by side."""
    program = getattr(solvers, f"vertically_implicit_solver_at_{step}_step")
    return program.with_backend(gtx.gtfn_cpu).compile(offset_provider=neighbours(table, None))


def errors(step, program, device, ways, table):
    kinds = {str(each.id): each.type for each in program.past_stage.past_node.params}
    own = gtx.gtfn_cpu if device == "cpu" else gtx.gtfn_gpu
    kernels = [autotune.kernel(f"implicit_{step}", device=device, config=c) for c in CONFIGS]

    def run(call, switches, allocator):
        given = {n: field(n, kind, allocator) for n, kind in kinds.items() if hasattr(kind, "dims")}
        numbers = {
            n: gtx.int32(v) if type(v) is int else v for n, v in (NUMBERS | switches).items()
        }
        numbers = {n: numbers[n] for n in kinds if n in numbers}
        call(**given, **numbers, offset_provider=neighbours(table, allocator))
        return {name: values.asnumpy() for name, values in given.items()}

    names = [name for name in SWITCHES if name in kinds]
    for number, values in enumerate(itertools.product(*map(SWITCHES.get, names))):
        switches = dict(zip(names, values, strict=True))
        before = run(lambda **_: None, switches, None)
        wanted = run(lambda **given: ORIGINAL(program, **given), switches, None)
        for way in ways:
            found = run(program if way == "tuned" else kernels[number % 3], switches, own)
            for name, array in wanted.items():
                kept = array == before[name]
                assert (found[name][kept] == array[kept]).all(), (
                    f"{name} is written where it may not"
                )
                yield way, name, np.abs(found[name] - array).max() / np.abs(array).max()

    def with_levels_fastest(current_rho, **given):
        values = np.ascontiguousarray(current_rho.ndarray)
        program(current_rho=gtx.common._field(values, domain=current_rho.domain), **given)

    if "tuned" in ways:  # Such a call is left to GT4Py, and the user is told.
        with warnings.catch_warnings(record=True, action="always") as told:
            found = run(with_levels_fastest, switches, None)
        assert any("runs as built, since" in str(each.message) for each in told)
        np.testing.assert_equal(found, wanted)


ORIGINAL = type(solvers.vertically_implicit_solver_at_predictor_step).__call__


def check_that_other_fields_are_refused():
    solve, axis = autotune.kernel("tridiagonal", device="cpu"), gtx.Dimension("J")
    for extents, words in [
        ({dims.CellDim: 4, axis: 4, dims.KDim: 4}, "take for columns"),
        ({dims.KDim: 4, dims.CellDim: 4}, "take for columns"),
        ({dims.CellDim: 4, dims.KDim: (1, 5)}, "begins at K = 1"),
    ]:
        try:
            solve(**{name: gtx.ones(extents) for name in "abcd"})
        except autotune.AutotuneError as error:
            if words in error.cause:
                continue
        raise SystemExit(f"A field over {extents} was not refused.")


def main():
    check_that_other_fields_are_refused()
    device, *ways = sys.argv[1:]
    warnings.filterwarnings("error", "tuned:")
    if "tuned" in ways:
        tuned = importlib.import_module("tuned")
        if device == "cpu":
            stand_in_for_cupy(tuned)
    table = np.ascontiguousarray(sphere(1)["edge_of_cell"].T[:CELLS], np.int32)
    table[:4, 1] = table[71:, 2] = -1
    worst = {}
    programs = {step: built(step, table) for step in ("predictor", "corrector")}
    for step, program in programs.items():
        for way, name, error in errors(step, program, device, ways, table):
            worst[way] = max(worst.get(way, (0, "")), (float(np.nan_to_num(error, nan=1)), name))
    print(json.dumps(worst))


if __name__ == "__main__":
    main()
