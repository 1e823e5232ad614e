"""The icosahedral mesh, ICON grid files, and the stencils on both."""

import json
import sys

import numpy as np
import pytest
from scipy.sparse import coo_array

import autotune
from autotune.icon.icosahedron import sphere
from tests.cli.test_tune import autotune as command
from tests.kernels import bare
from tests.kernels.harness import planner_for

STENCILS = ["divergence", "nabla2", "nabla4"]
PROBLEMS = {name: autotune.load_problem(name) for name in STENCILS}


def inputs(name, **request):
    case = PROBLEMS[name].case(**request)
    return case, PROBLEMS[name].inputs(case, np.random.default_rng(0))


@pytest.mark.parametrize("bisections", [0, 1, 4])
def test_the_mesh_tiles_the_sphere(bisections):
    mesh, cells = sphere(bisections), 20 * 4**bisections
    assert mesh["cell_area"].shape == (cells,)
    assert mesh["cell_area"].min() > 0
    assert mesh["cell_area"].sum() == pytest.approx(4 * np.pi, rel=1e-12)
    degrees = np.bincount(mesh["edge_vertices"].ravel())
    assert sorted(degrees) == [5] * 12 + [6] * (cells // 2 - 10)
    corners = mesh["vertex_of_cell"]
    shared = corners[:, None, None] == corners[None, :, mesh["neighbor_cell_index"]]
    assert (shared.sum(axis=(0, 1)) == 2).all()


def test_the_stencils_approximate_their_operators():
    """z is an eigenfunction of the sphere's Laplacian, which is the divergence of its gradient."""
    mesh, size = sphere(4), {"cells": 5120, "levels": 1}
    z = mesh["centres"][2][None]
    length, distance, area = (
        np.median(mesh[n]) for n in ("edge_length", "dual_edge_length", "cell_area")
    )
    fields = inputs("nabla2", size=size)[1]
    laplacian = (
        autotune.kernel("nabla2")(**{**fields, "field": z})["out"] * length / distance / area
    )
    assert np.median(abs(laplacian + 2 * z)) < 0.02  # 1%: the mesh is coarse, and not smoothed

    gradient = np.diff(z[0][mesh["adjacent_cell_of_edge"]], axis=0) / mesh["dual_edge_length"]
    fields = inputs("divergence", size=size)[1]
    divergence = autotune.kernel("divergence")(**{**fields, "flux": gradient})["out"]
    np.testing.assert_allclose(divergence * length / area, laplacian, rtol=0, atol=1e-10)


def test_a_diamond_is_an_edge_and_the_two_triangles_on_it():
    mesh, diamonds = sphere(2), inputs("nabla4", size={"edges": 480})[1]["e2c2v"]
    triangles = {frozenset(corners) for corners in mesh["vertex_of_cell"].T}
    assert all(
        {frozenset([a, b, c]), frozenset([a, b, d])} <= triangles for a, b, c, d in diamonds.T
    )
    assert (diamonds[2] != diamonds[3]).all()


def test_missing_neighbours_contribute_nothing(spec):
    rng = np.random.default_rng(0)
    c2e, weights = rng.integers(-25, 25, (3, 90), np.int32), rng.random((3, 90))
    c2e[c2e == 0], flux = -1, rng.random((7, 25))
    slot, cell = np.nonzero(c2e >= 0)
    expected = flux @ coo_array((weights[slot, cell], (c2e[slot, cell], cell)), shape=(25, 90))
    weights[c2e < 0], flux[:, 0] = np.nan, np.inf
    assert (c2e < 0).all(axis=0).any()
    got = autotune.kernel("divergence", device=spec)(flux=flux, c2e=c2e, weights=weights)["out"]
    np.testing.assert_allclose(got, expected, rtol=1e-14)


@pytest.mark.parametrize("numbering", ["the mesh's", "scattered", "crowded", "mixed"])
def test_staging_keeps_the_bits_however_vertices_are_numbered(spec, numbering):
    """Scattered ones outnumber a block's threads, and crowded ones collide in its hash table."""
    case, fields = inputs("nabla4", size={"edges": 300, "vertices": 163_842, "levels": 7})
    rng, e2c2v = np.random.default_rng(0), fields["e2c2v"]
    other = {
        "scattered": rng.integers(163_842, size=e2c2v.shape),
        "crowded": 32 * 128 * rng.integers(40, size=e2c2v.shape),
        "mixed": np.where(
            np.arange(e2c2v.shape[1]) < 128, e2c2v, rng.integers(9000, size=e2c2v.shape)
        ),
    }
    e2c2v[...] = np.where(e2c2v < 0, -1, other.get(numbering, e2c2v))
    e2c2v[:, 5], e2c2v[1, 200:210] = -1, -1
    config = {"block_size_x": 128, "block_size_y": 1, "levels_per_thread": 20, "unroll_levels": 4}
    config |= {"levels_first": 1, "resident_threads": 512, "prefetch_levels": 0}
    planner = planner_for(spec, PROBLEMS["nabla4"], size=case.size)
    fields["out"] = np.zeros_like(fields["nabla2"])
    plain, staged = (
        bare.run(spec, planner.plan({**config, "staged": n}), fields)["out"] for n in (0, 1)
    )
    np.testing.assert_array_equal(staged, plain)
    expected = PROBLEMS["nabla4"].reference(case, fields)["out"]
    np.testing.assert_allclose(staged, np.ma.filled(expected, 0), atol=1e-12)


@pytest.mark.parametrize(("name", "table"), [("nabla2", "c2e2c"), ("nabla4", "e2c2v")])
def test_a_region_has_a_rim_of_missing_neighbours(name, table):
    case, fields = inputs(name, size="MeteoSwiss,levels=1")
    assert 0 < np.mean(fields[table][:, : case.size["horizontal_end"]] < 0) < 0.02


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    """Those of R02B01, from an independent generator."""
    generator, netcdf = pytest.importorskip("grid_generator"), pytest.importorskip("netCDF4")
    generator.generate_grid("R2B1").to_netcdf(file := tmp_path_factory.mktemp("grid") / "grid.nc")
    with netcdf.Dataset(file) as data:
        return file, {n: (v.dimensions, np.array(v[...])) for n, v in data.variables.items()}


def write(file, variables, form="NETCDF4"):
    import netCDF4

    with netCDF4.Dataset(file, "w", format=form) as data:
        for name, (dimensions, values) in variables.items():
            for dimension, extent in zip(dimensions, values.shape, strict=True):
                if dimension not in data.dimensions:
                    data.createDimension(dimension, extent)
            data.createVariable(name, values.dtype, dimensions)[...] = values
    return file


@pytest.mark.parametrize("name", STENCILS)
def test_a_stencil_runs_on_a_grid_file(variables, name):
    bare.check("cpu", name, most=2, files={"grid": variables[0]}, size={"levels": 3})


def test_a_files_tables_count_from_0_and_its_fluxes_cancel(variables):
    file, stored = variables
    case, fields = inputs("divergence", files={"grid": file})
    assert (case.size["cells"], case.size["edges"]) == (320, 480)
    np.testing.assert_array_equal(fields["c2e"], stored["edge_of_cell"][1] - 1)
    out = autotune.kernel("divergence")(**fields)["out"] * stored["cell_area"][1]
    assert abs(out.sum(axis=1)).max() < 1e-12 * abs(out).sum()


@pytest.mark.parametrize("way", ["classic", "int64", "transposed"])
def test_a_file_reads_alike_however_it_was_saved(variables, tmp_path, way):
    file, stored = variables
    if way == "int64":
        stored = {
            n: (d, v.astype(np.int64) if v.dtype.kind == "i" else v) for n, (d, v) in stored.items()
        }
    if way == "transposed":
        stored = {n: (d[::-1], v.T) for n, (d, v) in stored.items()}
    other = write(
        tmp_path / "my grid.nc", stored, "NETCDF3_CLASSIC" if way == "classic" else "NETCDF4"
    )
    for name in STENCILS:
        np.testing.assert_equal(*(inputs(name, files={"grid": f})[1] for f in (file, other)))


@pytest.mark.parametrize("name", STENCILS)
def test_entries_of_0_or_less_are_missing(variables, tmp_path, name):
    stored = {n: (d, v.copy()) for n, (d, v) in variables[1].items()}
    for table in ("edge_of_cell", "neighbor_cell_index", "adjacent_cell_of_edge"):
        stored[table][1][1, :30] = [0, -1, -2147483647] * 10
    stored["dual_edge_length"][1][:30] = 0
    files = {"grid": write(tmp_path / "region.nc", stored)}
    table = next(f for f in inputs(name, files=files)[1].values() if f.dtype == np.int32)
    assert np.sum(table < 0) == 30
    bare.check("cpu", name, most=1, files=files, size={"levels": 3})


def test_a_wrong_file_is_refused_by_name(variables, tmp_path, monkeypatch):
    file, stored = variables

    def refused(message, grid, **size):
        with pytest.raises(autotune.AutotuneError, match=message):
            inputs("divergence", files={"grid": grid}, size=size)

    def changed(**changes):
        kept = {name: entry for name, entry in {**stored, **changes}.items() if entry}
        return write(tmp_path / "changed.nc", kept)

    dimensions, table = stored["edge_of_cell"]
    refused("no variable 'edge_of_cell'", changed(edge_of_cell=None))
    refused("edges from 1 to 480, but holds 481", changed(edge_of_cell=(dimensions, table + 1)))
    refused(r"shape \(320,\), not \(3, 320\)", changed(edge_of_cell=(dimensions[1:], table[0])))
    refused("cells=5, but the input file has 320", file, cells=5)
    for content in (b"", b"cell,area\n", file.read_bytes()[:5000]):
        (tmp_path / "other.nc").write_bytes(content)
        refused("cannot be read as NetCDF", tmp_path / "other.nc")
    monkeypatch.setitem(sys.modules, "netCDF4", None)
    refused("extra 'grid'", file)


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda table: table - 1, "count edges from 0"), (lambda table: 0 * table, "only missing")],
)
def test_a_table_that_is_not_icons_is_refused(variables, tmp_path, change, message):
    dimensions, table = variables[1]["edge_of_cell"]
    file = write(tmp_path / "g.nc", {**variables[1], "edge_of_cell": (dimensions, change(table))})
    with pytest.raises(autotune.AutotuneError, match=f"'edge_of_cell'.*{message}"):
        inputs("divergence", files={"grid": file})


def test_a_classic_file_that_is_cut_short_is_refused(variables, tmp_path):
    names = ("cell_area", "edge_length", "orientation_of_normal", "edge_of_cell")
    file = write(tmp_path / "g.nc", {n: variables[1][n] for n in names}, "NETCDF3_CLASSIC")
    file.write_bytes(file.read_bytes()[:-2000])
    with pytest.raises(autotune.AutotuneError, match="cut short"):
        inputs("divergence", files={"grid": file})


def test_the_command_line_takes_a_grid(variables, tmp_path):
    options = ["--grid", variables[0], "--budget", 2, "--cache", tmp_path, "--json"]
    answer = command("tune", "nabla4", *options)
    facts = autotune.load(json.loads(answer.stdout)["cache"]).provenance
    assert (facts.size["edges"], facts.size["vertices"]) == (480, 162)
    assert facts.files["grid"].name == "grid.nc"
