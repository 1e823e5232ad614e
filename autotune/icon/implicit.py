"""What the two whole implicit steps share. kernels/implicit_step.cuh has the tunables."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autotune import (
    Call,
    Case,
    Dimension,
    Form,
    InPlace,
    Input,
    Launch,
    Output,
    Problem,
    Scalar,
    Scratch,
    Signature,
    icon,
)
from autotune.icon import CPD, CVD, RD, Array, Arrays, Config, mesh
from autotune.icon.vertical_solver import DT, atmosphere, step


class Field(NamedTuple):
    """``rows`` is a formula, or None for one value for each entity. ``single`` may be float32."""

    rows: str | None = "levels"
    kind: type[Input | Output] = Input
    single: bool = False
    of: str = "cells"


HALF = "levels + 1"
CORRECTION = "contravariant_correction_at_cells_on_half_levels"
TENDENCY = "predictor_vertical_wind_advective_tendency"
RHO_HALF, THETA_HALF = "rho_at_cells_on_half_levels", "theta_v_at_cells_on_half_levels"
EXPLICIT, IMPLICIT = "exner_w_explicit_weight_parameter", "exner_w_implicit_weight_parameter"
MASS_FLUX, HEAT_FLUX = (f"{name}_flux_at_edges_on_model_levels" for name in ("mass", "theta_v"))
PERTURBED = "perturbed_exner_at_cells_on_model_levels"
REFERENCE = "reference_exner_at_cells_on_model_levels"
BUOYANCY, PHYSICS = "nonhydro_buoy_at_cells_on_half_levels", "exner_tendency_due_to_slow_physics"
INCREMENT, DAMPING = "exner_dynamical_increment", "rayleigh_damping_factor"
STATE = ("w", "rho", "exner", "theta_v")

# In the kernels' order, each with the rows that a step uses. A caller's arrays may have more.
FIELDS = {
    **{f"next_{name}": Field(HALF if name == "w" else "levels", Output) for name in STATE},
    "c2e": Field("3"),
    "geofac_div": Field("3"),
    **dict.fromkeys((MASS_FLUX, HEAT_FLUX), Field(of="edges")),
    **dict.fromkeys(("current_rho", "current_exner", "current_theta_v", "current_w"), Field()),
    PERTURBED: Field(),
    RHO_HALF: Field(HALF),
    THETA_HALF: Field(),
    **dict.fromkeys((EXPLICIT, IMPLICIT), Field(None)),
    DAMPING: Field(None, of="levels"),
    CORRECTION: Field(HALF, single=True),
    **dict.fromkeys((BUOYANCY, PHYSICS, "rho_iau_increment"), Field(single=True)),
    **dict.fromkeys(("exner_iau_increment", "inv_ddqz_z_full", "ddqz_z_half"), Field(single=True)),
    **dict.fromkeys((REFERENCE, TENDENCY), Field(single=True)),
    INCREMENT: Field(kind=InPlace, single=True),
}
# What a sweep runs with: a substep in the middle, over all cells. Whole numbers are formulas.
NUMBERS: dict[str, float | str] = {
    **{"dtime": DT, "iau_wgt_dyn": 0.0, "is_iau_active": "0", "rayleigh_type": "2"},
    **{"at_first_substep": "0", "end_index_of_damping_layer": "levels // 4", "kstart_moist": "0"},
    **{"start_cell_index_nudging": "0", "end_cell_index_local": "cells"},
}
# w_solver's names for the fields of the atmosphere that both take.
ATMOSPHERE = {
    **{"current_rho": "rho", "current_exner": "exner", "current_theta_v": "theta_v"},
    **{RHO_HALF: "rho_half", THETA_HALF: "theta_v_half", IMPLICIT: "implicit_weight"},
    **{"inv_ddqz_z_full": "inv_dz", "ddqz_z_half": "dz_half", REFERENCE: "exner_reference"},
    **{"current_w": "w_explicit", PERTURBED: "exner_explicit"},
}
# The size of the other fields' random values, where it is not 0.001.
SIZES = {MASS_FLUX: 1e-6, PHYSICS: 1e-5, BUOYANCY: 1e-5, CORRECTION: 0.1}
THREADS = "block_size_x * threads_per_column"
SLOTS = "(6 + kept_fields) * levels"
EXCHANGE = "max(0, 6 * threads_per_column - 2 * levels)"


def parameters(case: Case) -> dict[str, list[Any]]:
    threads = {8} | {-(-case.size["levels"] // run) for run in (2, 3, 4, 5, 8)}
    return {
        "fused": [0, 1],
        "block_size_x": [8, 16, 32, 64],
        "threads_per_column": sorted(n for n in threads if n <= 128),
        "unroll_levels": [1, 2],
        "kept_fields": [0, 2],
        "resident_threads": [0, 640, 1024],
        "fast_division": [0, 1],
    }


def pitch_of(name: str, of: str, single: Collection[str]) -> str:
    return f"{'narrow_' * (name in single or name == 'c2e')}{of[:-1]}_pitch"


def width(pitch: str) -> str:
    """A sweep pads each row to a cache line, as GT4Py does."""
    extent = "cells" if "cell" in pitch else "edges"
    return f"(ceil({extent} / 32) * 32 + padding)" if "narrow" in pitch else icon.pitch(extent)


def fitted(array: Array, shape: tuple[int, ...]) -> Array:
    """The first rows, with more or less padding."""
    part = array[tuple(map(slice, shape))]
    more = [(0, wanted - has) for wanted, has in zip(shape, part.shape, strict=True)]
    return part if part.shape == shape else np.pad(part, more)


def divergence(fields: Arrays, piece: slice, name: str, weights: str) -> Array:
    edges, factors = fields["c2e"][:, piece], fields[weights][:, piece]
    return np.asarray(mesh.gathered(fields[name], edges, factors).sum(axis=1))


def advanced(fields: Arrays, piece: slice, tendency: Array, correction: Array) -> dict[str, Array]:
    """The new state, and the explicit mass ``flux`` on interfaces, under the sweep's NUMBERS."""
    own = {theirs: icon.piece_of(fields, piece, name)[0] for name, theirs in ATMOSPHERE.items()}
    explicit, buoyancy, physics = icon.piece_of(fields, piece, EXPLICIT, BUOYANCY, PHYSICS)
    for name in ("w_explicit", "theta_v_half", "dz_half"):
        own[name] = np.pad(own[name], [(0, 1), (0, 0)])
    flux = own["rho_half"] * (explicit * own["w_explicit"] - correction)
    heat = own["theta_v_half"] * flux
    flux[[0, -1]] = heat[[0, -1]] = 0
    outflow = divergence(fields, piece, MASS_FLUX, "geofac_div") - np.diff(flux, axis=0)
    cooling = divergence(fields, piece, HEAT_FLUX, "geofac_div") - np.diff(heat, axis=0)
    beta = DT * RD * own["exner"] * own["inv_dz"] / (CVD * own["rho"] * own["theta_v"])
    own["rho_explicit"] = own["rho"] - DT * own["inv_dz"] * outflow
    own["exner_explicit"] += DT * physics - beta * cooling
    own["w_explicit"][:-1] += DT * (tendency - CPD * buoyancy)
    own |= {"w_surface": correction[-1], "damping_factor": fields[DAMPING]}
    new = step(own, slice(None), len(beta) // 4)
    return {"flux": flux, **{f"next_{name}": new[f"out_{name}"] for name in STATE}}


@dataclass(frozen=True)
class Step:
    """``compute`` gives the outputs for some cells, and ``rows_moved`` counts the least traffic."""

    name: str
    fields: Mapping[str, Field]
    numbers: Mapping[str, float | str]
    phases: tuple[str, ...]
    compute: Callable[[Arrays, slice], Arrays]
    rows_moved: Mapping[str, str]

    def shape(self, case: Case, name: str) -> tuple[str, ...]:
        rows, _, _, of = self.fields[name]
        return (
            (of,)
            if of == "levels"
            else (*filter(None, [rows]), width(pitch_of(name, of, case.single)))
        )

    def extents(self, case: Case, name: str) -> tuple[int, ...]:
        return tuple(map(case.evaluate, self.shape(case, name)))

    def arguments(self, case: Case) -> dict[str, Any]:
        declared: dict[str, Any] = {}
        for name, field in self.fields.items():
            # Thinner layers make the system stiffer. Winds are of size 1, and so is what follows.
            error = icon.epsilons(case, 512 * max(1, case.size["levels"] / 80) ** 1.5, name)
            state = name.startswith("next_") and name != "next_w"
            tolerance = {} if field.kind is Input else {"rtol": error, "atol": error * (not state)}
            dtype = np.int32 if name == "c2e" else None
            declared[name] = field.kind(self.shape(case, name), dtype, **tolerance)
        declared["scratch"] = Scratch(f"0 if fused else {SLOTS} * ceil(cells / 32) * 32")
        declared["cells"] = Scalar("cells", np.int32)
        for of in ("cell", "edge"):
            declared[f"{of}_pitch"] = icon.pitch_argument(f"{of}s")
            if any(field.single and field.of == f"{of}s" for field in self.fields.values()):
                narrow = f"narrow_{of}_pitch"
                declared[narrow] = Scalar(width(narrow), np.int64, dense=f"{of}_pitch")
        return declared | {
            name: Scalar(value, np.int32) if isinstance(value, str) else case.dtype.type(value)
            for name, value in self.numbers.items()
        }

    def inputs(self, case: Case, rng: np.random.Generator) -> Arrays:
        air = atmosphere(case, rng, "cells")
        table = mesh.table(case, mesh.variables(case, "edge_of_cell")[0], "cells", "edges")
        known = {name: air[theirs] for name, theirs in ATMOSPHERE.items()}
        known |= {"c2e": table, EXPLICIT: 1 - known[IMPLICIT], DAMPING: air["damping_factor"]}

        def drawn(name: str, seed: np.random.Generator) -> Array:
            shape, field = self.extents(case, name), self.fields[name]
            if name in known:
                return fitted(known[name], shape)
            weight = field.rows == "3" or name == "wgtfac_c"
            size = 1 if weight else SIZES.get(name, 1e-3)
            values = icon.uniform(case, seed, -size, size, shape[0], of=field.of)
            # In place, the padding is compared too, and NaN equals nothing.
            return fitted(
                values if field.kind is Input else np.nan_to_num(values, copy=False), shape
            )

        names = [name for name, field in self.fields.items() if field.kind is not Output]
        pairs = zip(names, rng.spawn(len(names)), strict=True)
        return dict(zip(names, icon.in_threads(lambda pair: drawn(*pair), pairs), strict=True))

    def reference(self, case: Case, fields: Arrays) -> Arrays:
        written = [name for name, field in self.fields.items() if field.kind is not Input]
        outputs = {
            n: np.ma.masked_array(np.zeros(self.extents(case, n), case.dtype_of(n)), True)
            for n in written
        }

        def fill(first: int) -> None:
            piece = slice(first, min(first + 2048, case.size["cells"]))
            answers = {INCREMENT: fields[INCREMENT][:, piece], **self.compute(fields, piece)}
            for name, output in outputs.items():
                output[:, piece] = answers[name]

        icon.in_threads(fill, range(0, case.size["cells"], 2048))
        return outputs

    def signature(self, call: Call) -> Signature:
        interfaces, cells = call.shape("next_w", "levels + 1", "cells")
        call.option("vertical_start_index_model_top", 0, 0, 0)
        levels = call.option("vertical_end_index_model_surface", interfaces, 4, interfaces) - 1
        size = {
            "cells": cells,
            "edges": call.shape(MASS_FLUX, "levels", "edges")[1],
            "levels": levels,
        }
        bounds = {name: (0, cells) for name in self.numbers if "_cell_index_" in name}
        bounds["end_index_of_damping_layer"] = (-1, levels - 1)
        bounds["flat_level_index_plus1"] = (1, levels + 1)
        for name in bounds.keys() & self.numbers:
            call.option(name, bounds[name][0], *bounds[name])
        forms = {name: self.form(call, name, size) for name in self.fields}
        return Signature(size if cells else None, forms, dict.fromkeys(self.numbers))

    def form(self, call: Call, name: str, size: Mapping[str, int]) -> Form:
        rows, _, _, of = self.fields[name]
        given, levels = call.shapes.get(name, (0,))[0], size["levels"]
        if rows is None:
            return Form((max(given, levels) if of == "levels" else size[of],))
        strides = (pitch_of(name, of, call.single), 1)
        if name == "wgtfacq_c":  # ICON4Py has just the three lowest layers, or all.
            top = 0 if given > 3 else levels - 3
            shape = (max(given, levels) if given > 3 else 3, size[of])
            return Form(shape, strides, first=(levels - 3 - top, 0), origin=top)
        count = 3 if rows == "3" else max(given, levels + (rows == HALF))
        return Form((count, size[of]), strides, below=size["edges"] if name == "c2e" else None)

    def launches(self, case: Case, config: Config) -> list[Launch]:
        return [
            Launch(
                f"{self.name}<step::Phase::{phase}>",
                f"ceil(cells / ({THREADS if phase == 'solve' else 'block_size_x'}))",
                ("block_size_x", "threads_per_column"),
                shared_bytes=f"fused * ({SLOTS} + {EXCHANGE}) * block_size_x * itemsize",
            )
            for phase in (("all",) if config["fused"] else self.phases)
        ]

    def bytes_moved(self, case: Case) -> int:
        def moved(name: str, field: Field) -> int:
            rows = "0" if "iau" in name or name == INCREMENT else field.rows or "1"
            itemsize = 4 if name == "c2e" else case.dtype_of(name).itemsize
            return int(
                case.evaluate(self.rows_moved.get(name, rows)) * case.size[field.of] * itemsize
            )

        return sum(moved(*pair) for pair in self.fields.items())

    def problem(self, description: str, flops: int) -> Problem:
        """``flops`` are for one level of one cell."""
        return Problem(
            name=self.name,
            description=description,
            source=f"{self.name}.cu",
            size={
                "cells": Dimension(327_680, maximum=icon.MOST_COLUMNS),
                "edges": Dimension("ceil(1.5 * cells)"),
                "levels": Dimension(80, minimum=3, maximum=65_535),
                **icon.PADDING,
            },
            cpu_size={"cells": 93},
            named_sizes=mesh.named_sizes("cells", "edges"),
            files={"grid": None},
            file_size=mesh.file_size(("edge_of_cell",), "cells", "edges"),
            mixed=[name for name, field in self.fields.items() if field.single],
            parameters=parameters,
            restrictions=[
                f"128 <= {THREADS} <= max_threads",
                "resident_threads == 0 or resident_threads * itemsize <= 6144"
                f" and 2 * {THREADS} <= resident_threads",
                "fused or block_size_x >= 32 and threads_per_column == 8"
                " and kept_fields == resident_threads == 0",
                "not fused or 1 <= levels / threads_per_column <= 10",
                # Division's slow path splits up the loads, so it is offered in one form only.
                "fast_division or kept_fields == resident_threads == 0 and unroll_levels == 1",
            ],
            default={"fused": 0, "block_size_x": 32, "threads_per_column": 8},
            defines=lambda case, config: {
                "REAL": case.ctype,
                "LEVELS": case.size["levels"],
                **icon.single_arrays(case),
            },
            arguments=self.arguments,
            inputs=self.inputs,
            reference=self.reference,
            launches=self.launches,
            signature=self.signature,
            # The compiler fuses other products and sums when any of these changes.
            arithmetic=[
                *("fused", "block_size_x", "threads_per_column", "unroll_levels"),
                *("kept_fields", "resident_threads", "fast_division"),
            ],
            adapt=icon.adapter(parameters, {"kept_fields": 0, "resident_threads": 0}),
            bytes_moved=self.bytes_moved,
            flops=lambda case: flops * case.size["cells"] * case.size["levels"],
        )
