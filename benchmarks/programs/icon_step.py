"""A step of ICON4Py's programs on an icosahedral mesh with random data, built as the model does.

Alone it is a model to capture. With --against, each program is built as it is and from the module
`tuned`; their outputs must have the same bits, and they are timed in turns.
"""

import argparse
import importlib
import os
import statistics
import zlib

os.environ.setdefault("GT4PY_UNSTRUCTURED_HORIZONTAL_HAS_UNIT_STRIDE", "1")

import gt4py.next as gtx
import numpy as np
from icon4py.model.common import dimension, model_backends, model_options

from autotune.icon.icosahedron import bisections_for, sphere

LEVELS, TURNS = 80, 15
DYCORE, DIFFUSION = "atmosphere.dycore.stencils", "atmosphere.diffusion.stencils"
PHYSICS = "atmosphere.subgrid_scale_physics.microphysics.stencils"
# By short name: the module, the program, and the entities that it runs over.
EIGHT = {
    "predictor": (
        f"{DYCORE}.vertically_implicit_dycore_solver",
        "vertically_implicit_solver_at_predictor_step",
        "Cell",
    ),
    "advection": (
        f"{DYCORE}.compute_advection_in_horizontal_momentum_equation",
        "compute_advection_in_horizontal_momentum",
        "Edge",
    ),
    "fluxes": (
        f"{DYCORE}.compute_horizontal_velocity_quantities",
        "compute_horizontal_velocity_quantities_and_fluxes",
        "Edge",
    ),
    "damping": (
        f"{DYCORE}.compute_edge_diagnostics_for_dycore_and_update_vn",
        "apply_divergence_damping_and_update_vn",
        "Edge",
    ),
    "smagorinsky": (f"{DIFFUSION}.*", "calculate_nabla2_and_smag_coefficients_for_vn", "Edge"),
    "rbf": ("common.interpolation.stencils.*", "mo_intp_rbf_rbf_vec_interpol_vertex", "Vertex"),
    "mass_flux": (f"{DYCORE}.*", "update_mass_flux_weighted", "Cell"),
    "pressure": ("common.diagnostic_calculations.stencils.*", "diagnose_pressure", "Cell"),
}
PROGRAMS = {
    **EIGHT,
    "corrector": (EIGHT["predictor"][0], "vertically_implicit_solver_at_corrector_step", "Cell"),
    "saturation": (
        f"{PHYSICS}.saturation_adjustment_stencils",
        "compute_subsaturated_case_and_initialize_newton_iterations",
        "Cell",
    ),
    "diffusion": (f"{DIFFUSION}.*", "apply_diffusion_to_vn", "Edge"),
    "turbulence": (f"{DIFFUSION}.*", "calculate_diagnostic_quantities_for_turbulence", "Cell"),
}
# The arguments that the model compiles in.
SWITCHES = {
    **dict.fromkeys(("is_iau_active", "at_first_substep", "at_last_substep"), False),
    **dict.fromkeys(("limited_area", "apply_extra_diffusion_on_vn", "lprep_adv"), True),
    **{f"apply_{order}_order_divergence_damping": True for order in ("2nd", "4th")},
    **{"rayleigh_type": 2, "divdamp_type": 32, "divdamp_order": 24, "kstart_moist": 0},
    **{"end_index_of_damping_layer": 12, "nflatlev": 20, "flat_level_index_plus1": 21},
    **{"vertical_start_index_model_top": 0, "vertical_end_index_model_surface": LEVELS + 1},
}
STARTS = ("horizontal_start", "start_cell_index_nudging", "start_cell_index_lateral_lvl3")
ENDS = ("horizontal_end", "end_cell_index_local", "end_cell_index_halo_lvl1")
# In a calm atmosphere no point passes this limit. All other real arguments are 0.01.
REALS = {"cfl_w_limit": 1e3}


def tables_of(cells):
    """Those of the smallest sphere with so many cells. A pentagon's sixth edge is -1."""
    grid = {name: values.T for name, values in sphere(bisections_for(cells=cells)).items()}
    c2e, e2c, e2v = grid["edge_of_cell"], grid["adjacent_cell_of_edge"], grid["edge_vertices"]
    edges = np.arange(len(e2c))[:, None]
    around = c2e[e2c].reshape(-1, 6)
    e2c2e = around[around != edges].reshape(-1, 4)
    opposite = grid["vertex_of_cell"][e2c].sum(axis=2) - e2v.sum(axis=1, keepdims=True)
    degrees = np.bincount(e2v.ravel())[:, None]
    slots = degrees.cumsum()[:, None] - degrees + np.minimum(np.arange(6), degrees - 1)
    v2e = np.argsort(e2v, axis=None, kind="stable")[slots] // 2
    return {
        **{"C2E": c2e, "E2C": e2c, "E2V": e2v, "E2C2V": np.hstack([e2v, opposite])},
        **{"E2C2E": e2c2e, "E2C2EO": np.hstack([edges, e2c2e])},
        "V2E": np.where(np.arange(6) < degrees, v2e, -1),
    }


class Model:
    """On a sphere's first cells. A neighbour that lies beyond them becomes the last one."""

    def __init__(self, cells, start, allocator, regional=False):
        self.start, self.allocator, self.tables = start, allocator, {}
        self.sizes = {"Cell": cells, "Edge": cells * 3 // 2, "Vertex": cells // 2, "K": LEVELS + 1}
        for name, table in tables_of(cells).items():
            offset, self.sizes[name] = getattr(dimension, name), table.shape[1]
            count, last = self.sizes[offset.target[0].value], self.sizes[offset.source.value] - 1
            values = np.minimum(table[:count], last).astype(np.int32)
            if regional and name.startswith("E2C2E"):  # These are only summed over.
                values[table[:count] > last] = -1
            # As ICON4Py's grids declare them.
            skips = name == "V2E" or (regional and name.startswith("E2C"))
            self.tables[name] = gtx.as_connectivity(
                offset.target,
                offset.source,
                values,
                allocator=allocator,
                skip_value=-1 if skips else None,
            )

    def describe(self, name):
        """The program, the arguments that are compiled in, and the types of the others."""
        module, function, entities = PROGRAMS[name]
        module = importlib.import_module(f"icon4py.model.{module.replace('*', function)}")
        program = getattr(module, function)
        types = {str(each.id): each.type for each in program.past_stage.past_node.params}
        known = {
            **SWITCHES,
            **dict.fromkeys(STARTS, self.start),
            **dict.fromkeys(ENDS, self.sizes[entities]),
            "start_2nd_nudge_line_idx_e": self.start + 1000,
            "vertical_start": int(name == "turbulence"),
            "vertical_end": LEVELS + (name == "fluxes"),
        }
        static = {
            n: v if isinstance(v, bool) else gtx.int32(v) for n, v in known.items() if n in types
        }
        return program, static, {n: kind for n, kind in types.items() if n not in static}

    def set_up(self, name, backend="dace_gpu"):
        """The program as a function of its remaining arguments, and their types."""
        program, static, types = self.describe(name)
        call = model_options.setup_program(
            program=program,
            backend=dict(model_backends.BACKENDS[backend]),
            constant_args=static,
            offset_provider=self.tables,
        )
        return call, types

    def arguments(self, types):
        """Programs that have a field of one name get the same values in it."""
        import cupy

        given = {}
        for name, kind in types.items():
            if not hasattr(kind, "dims"):
                given[name] = np.dtype(kind.kind.name.lower()).type(REALS.get(name, 0.01))
                continue
            shape = {each: self.sizes[each.value] for each in kind.dims}
            dtype = np.dtype(kind.dtype.kind.name.lower())
            given[name] = field = gtx.zeros(shape, dtype=dtype, allocator=self.allocator)
            if dtype.kind == "f":
                values = cupy.random.default_rng(zlib.crc32(name.encode())).random(field.shape)
                field.ndarray[...] = (values + 0.5) * (280 if "temperature" in name else 1)
        return given


def compare(calls, given):
    """Each call's median in µs, with the L2 flushed, and how far its fields lie from the first's.

    That is over each field's largest value, and 0 only for the same bits.
    """
    import cupy

    fields = [each.ndarray for each in given.values() if hasattr(each, "ndarray")]
    first = [field.copy(order="K") for field in fields]
    noise, times, errors, answer = cupy.ones(2**28, "f4"), [[] for _ in calls], [], []
    for turn in range(TURNS + 1):
        for call, samples in zip(calls, times, strict=True):
            for field, values in zip(fields, first, strict=True):
                field[...] = values
            for _ in range(8):  # Meanwhile the host gets ahead of the GPU.
                noise.sum()
            (start := cupy.cuda.Event()).record()
            call(**given)
            (stop := cupy.cuda.Event()).record()
            stop.synchronize()
            samples.append(1000 * cupy.cuda.get_elapsed_time(start, stop))
            if turn == 0:
                answer = answer or [field.copy(order="K") for field in fields]
                errors.append(max(map(distance, fields, answer)))
    if not any(map(distance, answer, first)):
        raise SystemExit("The program writes nothing.")
    return [statistics.median(samples[1:]) for samples in times], errors


def distance(got, want):
    if (got.ravel().view("u1") == want.ravel().view("u1")).all():
        return 0.0
    error = float(abs(got.astype("f8") - want).max() / abs(want.astype("f8")).max())
    return error if error > 0 else np.inf


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=327_680)
    parser.add_argument("--start", type=int, default=0, help="of the horizontal ranges")
    parser.add_argument("--regional", action="store_true", help="tables as a limited area has")
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=[*EIGHT])
    parser.add_argument("--against", action="store_true", help="the module `tuned`")
    parser.add_argument("--build-only", action="store_true", help="only fill GT4Py's cache")
    options = parser.parse_args()
    allocator = model_backends.get_allocator(model_backends.GPU)
    model = Model(options.cells, options.start, allocator, options.regional)
    built = {name: model.set_up(name) for name in options.programs}
    if not options.against:
        for call, types in () if options.build_only else built.values():
            given = model.arguments(types)
            for _ in range(3):
                call(**given)
        return gtx.wait_for_compilation()

    importlib.import_module("tuned")
    tuned, sums = {name: model.set_up(name)[0] for name in built}, np.zeros(2)
    gtx.wait_for_compilation()
    print("| program | as built | tuned | gain | same bits |\n| --- | ---: | ---: | ---: | --- |")
    for name, (call, types) in built.items():
        times, errors = compare([call, tuned[name]], model.arguments(types))
        sums += times
        figures = f"{times[0]:,.0f} | {times[1]:,.0f} | {times[0] / times[1]:.3f}×"
        print(f"| {name} | {figures} | {'NO' if any(errors) else 'yes'} |", flush=True)
    return print(f"| all | {sums[0]:,.0f} | {sums[1]:,.0f} | {sums[0] / sums[1]:.3f}× | |")


if __name__ == "__main__":
    main()
