"""autotune.kernel on NumPy's arrays, and on device arrays under the stand-in HIP runtime."""

import dataclasses
import gc
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.linalg import solve_banded

import autotune
from tests.toys import toy

rng = np.random.default_rng(0)


def systems(shape, axis, dtype=np.float64):
    """Dominant systems whose levels lie along ``axis``, and SciPy's solutions."""
    a, c, d = rng.uniform(-1, 1, (3, *shape)).astype(dtype)
    b = rng.uniform(3, 4, shape).astype(dtype)

    def solved(abcd):
        a, b, c, d = np.split(abcd, 4)
        return solve_banded((1, 1), [np.roll(c, 1), b, np.roll(a, -1)], d)

    x = np.apply_along_axis(solved, axis, np.concatenate([a, b, c, d], axis))
    return {"a": a, "b": b, "c": c, "d": d}, x


def state(shape=(3, 40), dtype=np.float64):
    rho, theta_v = rng.uniform(0.5, 1.5, (2, *shape)).astype(dtype)
    return {"rho": rho, "theta_v": theta_v}


def exner_of(rho, theta_v):
    return (287.04e-5 * rho * theta_v) ** 0.4


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("layout", "shape", "axis"),
    [("column", (80, 37), 0), ("level", (37, 80), 1), ("level", (5, 9, 7), 2)],
)
def test_the_solver_reads_its_size_and_precision_from_the_arrays(spec, layout, shape, axis, dtype):
    given, x = systems(shape, axis, dtype)
    solver = autotune.kernel("tridiagonal", device=spec, layout=layout)
    got = solver(**given)["x"]
    assert got.dtype == dtype
    np.testing.assert_allclose(got, x, rtol=0, atol=20 * np.finfo(dtype).eps)

    mask = rng.random(np.delete(shape, axis)) < 0.5
    both = solver(**{**given, "d": np.stack([given["d"], -2 * given["d"]])}, mask=mask)["x"]
    x = x * np.expand_dims(mask, axis)
    np.testing.assert_allclose(both, [x, -2 * x], rtol=0, atol=40 * np.finfo(dtype).eps)


def test_a_given_output_is_filled_inside_the_range_alone_whatever_its_strides(spec):
    given = {name: np.asfortranarray(field) for name, field in state().items()}
    whole, expected = np.full((3, 80), -1.0), np.full((3, 80), -1.0)
    exner = autotune.kernel("exner", device=spec)
    for start, end in ((0, 5), (7, 7), (11, 40)):
        view = whole[:, ::2]
        got = exner(**given, exner=view, horizontal_start=start, horizontal_end=end, vertical_end=2)
        assert got == {"exner": view}
        expected[:2, 2 * start : 2 * end : 2] = exner_of(**given)[:2, start:end]
    np.testing.assert_allclose(whole, expected, rtol=1e-14)
    assert exner(**state((3, 0)))["exner"].shape == (3, 0)


def test_it_launches_what_was_tuned(tmp_path):
    exner = autotune.kernel("exner", cache=tmp_path)
    exner(**state())
    assert exner.choice.match == "default"
    sweep = autotune.tune("exner", size={"levels": 3}, budget=6, cache=tmp_path)
    exner = autotune.kernel("exner", cache=tmp_path)
    exner(**state())
    assert (exner.choice.match, exner.choice.config) == ("device", sweep.best.config)


def test_threads_may_share_a_kernel():
    exner, cases = autotune.kernel("exner"), [state((4, 500 + n % 3)) for n in range(24)]
    with ThreadPoolExecutor(6) as threads:
        for given, got in zip(cases, threads.map(lambda given: exner(**given), cases), strict=True):
            np.testing.assert_allclose(got["exner"], exner_of(**given), rtol=1e-14)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"theta_v": np.ones((3, 41))}, r"'theta_v' has the shape \(3, 41\).*\(3, 40\)"),
        ({"rho": np.ones(40)}, r"'rho' has the shape \(40,\), not \(levels, columns\)"),
        (
            {"theta_v": np.ones((3, 40), np.float32)},
            "'theta_v' holds float32, but must hold float64",
        ),
        (state(dtype=np.float16), "holds float16"),
        (state(dtype=">f8"), "holds >f8"),
        ({"theta_v": None}, "'theta_v' is missing"),
        ({"rho": 1.0}, "'rho' is a number"),
        ({"theta_v": 1.0}, "'theta_v' must be an array"),
        ({"rho": [[1.0]]}, "'rho' is a list"),
        ({"rho": np.ma.masked_all((3, 40))}, "masked values"),
        ({"theta": np.ones((3, 40))}, "Did you mean 'theta_v'"),
        ({"rd_over_p0": np.ones(2)}, "must be a number"),
        ({"rd_over_p0": 1j}, "is a complex"),
        ({**state(dtype=np.float32), "rd_over_p0": 1e39}, "too large for float32"),
        ({"horizontal_end": 41}, "from 0 to 40"),
        ({"horizontal_start": 5, "horizontal_end": 4}, "from 5 to 40"),
        ({"vertical_end": 2.0}, "whole number"),
        ({"exner": read_only(np.ones((3, 40)))}, "read-only"),
    ],
)
def test_a_wrong_argument_is_named(change, message):
    exner = autotune.kernel("exner")
    exner(**state(), vertical_end=2)  # What an earlier call settled must not let a wrong one by.
    given = {name: value for name, value in {**state(), **change}.items() if value is not None}
    with pytest.raises(autotune.AutotuneError, match=message):
        exner(**given)


def test_an_output_may_interleave_with_an_input_but_not_overlap_it():
    exner, both = autotune.kernel("exner"), rng.uniform(0.5, 1.5, (3, 2, 40))
    exner(rho=both[:, 0], theta_v=both[:, 0], exner=both[:, 1])
    np.testing.assert_allclose(both[:, 1], exner_of(both[:, 0], both[:, 0]), rtol=1e-14)
    with pytest.raises(autotune.AutotuneError, match="'exner' overlaps 'rho'"):
        exner(rho=both[:, 0], theta_v=both[:, 1], exner=both[::-1, 0])


def test_a_table_that_counts_from_1_is_refused():
    table = np.arange(1, 13).reshape(3, 4) % 5
    with pytest.raises(autotune.AutotuneError, match=r"'c2e2c' holds 4; none may be above 3"):
        autotune.kernel("nabla2")(field=np.ones((2, 4)), c2e2c=table, weights=np.ones((4, 4)))


def test_a_transposed_table_is_blamed_itself():
    with pytest.raises(autotune.AutotuneError, match=r"'c2e' has the shape \(5, 3\), not \(3, c"):
        autotune.kernel("divergence")(
            flux=np.ones((2, 8)), c2e=np.ones((5, 3), int), weights=np.ones((5, 3))
        )


def test_what_cannot_be_called_says_so(monkeypatch):
    with pytest.raises(autotune.AutotuneError, match="signature"):
        autotune.kernel(toy())
    with pytest.raises(autotune.AutotuneError, match="'coefficient' is missing"):
        autotune.kernel("diffusion")(field=np.ones((1, 5, 5)))
    with pytest.raises(autotune.AutotuneError, match="value of vector_width"):
        autotune.kernel("exner", config={"vector_width": 3})(**state())
    broken = dataclasses.replace(autotune.load_problem("exner"), source="void f() { oops; }")
    with pytest.raises(autotune.AutotuneError, match=r"does not compile(?s:.*)oops"):
        autotune.kernel(broken)(**state())


def foreign(address, shape, strides=None, stream=None, typestr="<f8"):
    interface = {"version": 3, "data": (address, False), "shape": shape, "typestr": typestr}
    return SimpleNamespace(
        __cuda_array_interface__={**interface, "strides": strides, "stream": stream}
    )


def test_the_cpu_device_refuses_device_arrays():
    with pytest.raises(autotune.AutotuneError, match="other than the kernel's device, cpu"):
        autotune.kernel("exner")(rho=foreign(256, (3, 40)), theta_v=foreign(4096, (3, 40)))
    with pytest.raises(autotune.AutotuneError, match="not both on the host or both on a GPU"):
        autotune.kernel("exner")(rho=foreign(256, (3, 40)), theta_v=np.ones((3, 40)))


@pytest.fixture
def amd(stand_in):
    """The caller's own device, and with it a stream that the kernel's device does not know."""
    from autotune.deploy.launch.loaded import _kernels_of
    from autotune.devices.discovery import open_device

    yield open_device("hip")
    _kernels_of.cache_clear()


def test_device_arrays_are_used_where_they_lie_on_the_callers_stream(amd, stand_in):
    given, padded = state(), np.full((3, 3, 48), -1.0)
    padded[:2, :, 1:41] = list(given.values())
    amd.upload(start := amd.allocate(padded.nbytes), padded)
    stream = int(amd._stream)
    views = {
        name: foreign(start + n * padded[0].nbytes + 8, (3, 40), (48 * 8, 8), stream)
        for n, name in enumerate(("rho", "theta_v", "exner"))
    }
    exner = autotune.kernel("exner", device="hip", config={"vector_width": 2})
    release = threading.Event()
    stand_in._enqueue(stream, release.wait)
    assert exner(**views) == {"exner": views["exner"]}
    untouched = np.ctypeslib.as_array(
        (np.ctypeslib.ctypes.c_double * 432).from_address(start)
    ).copy()
    release.set()
    np.testing.assert_array_equal(untouched, padded.ravel())

    expected = padded.copy()
    expected[2, :, 1:41] = exner_of(**given)
    amd.download(start, padded)
    np.testing.assert_allclose(padded, expected, rtol=1e-14)
    np.testing.assert_allclose(exner(**given)["exner"], exner_of(**given), rtol=1e-14)


@pytest.mark.parametrize(
    ("theta_v", "message"),
    [
        (foreign(8192, (3, 40), (384, 8)), "'theta_v' has a pitch of 48 values, but 'rho' of 40"),
        (foreign(8192, (3, 40), (8, 24)), "pitch of 1 values"),
        (foreign(8192, (3, 40), (320, 4)), "unaligned view"),
        (foreign(8192, (3, 40), (0, 8)), "broadcast"),
        (foreign(8192, (3, 40), (-320, 8)), "reversed"),
        (foreign(8196, (3, 40)), "does not start on a multiple"),
        (foreign(8192, (3, 40), stream=64), "on different streams"),
        (foreign(8192, (3, 40), typestr="<i8"), "holds int64"),
    ],
)
def test_a_device_array_that_cannot_be_used_as_it_lies_is_refused(amd, theta_v, message):
    others = {"rho": foreign(256, (3, 40), stream=32), "exner": foreign(4096, (3, 40))}
    with pytest.raises(autotune.AutotuneError, match=message):
        autotune.kernel("exner", device="hip")(**others, theta_v=theta_v)


def test_fortran_order_on_a_device_is_refused(amd):
    views = {name: foreign(4096 * n, (3, 40), (8, 24)) for n, name in enumerate(state(), 1)}
    with pytest.raises(
        autotune.AutotuneError, match=r"stride of 3 values along axis 1(?s:.*)C order"
    ):
        autotune.kernel("exner", device="hip")(**views)


@pytest.mark.parametrize(("callers", "kernels"), [(1, "hip:0"), (0, "hip:1")])
def test_the_callers_current_gpu_stays_current(amd, stand_in, monkeypatch, callers, kernels):
    from autotune.deploy.launch.loaded import _kernels_of
    from autotune.devices.hip_runtime import call

    def current_after_each_step():
        call("hipSetDevice", callers)
        exner, given = autotune.kernel("exner", device=kernels), state()
        np.testing.assert_allclose(exner(**given)["exner"], exner_of(**given), rtol=1e-14)
        yield call("hipGetDevice")
        with monkeypatch.context() as patch:
            patch.setattr(stand_in, "failures", {"hipModuleLaunchKernel": 719})
            with pytest.raises(autotune.AutotuneError, match="hipErrorLaunchFailure"):
                exner(**given)
        yield call("hipGetDevice")
        del exner
        _kernels_of.cache_clear()
        gc.collect()  # This gives the device's streams and modules back.
        yield call("hipGetDevice")

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(list, current_after_each_step()).result() == [callers] * 3
    assert call("hipGetDevice") == 0


def test_without_a_number_the_current_amd_gpu_runs_the_kernel(amd):
    from autotune.deploy.launch.loaded import kernels_on
    from autotune.devices.hip_runtime import on_device

    with on_device(1), kernels_on("hip", None) as loaded:
        assert loaded.device.info.spec == "hip:1"
    with pytest.raises(autotune.AutotuneError, match="There is no hip:2"):
        autotune.kernel("exner", device="hip:2")(**state())


RING = (np.arange(6, dtype=np.int32) + np.array([[1], [3], [5]], np.int32)) % 6


class Watchable(SimpleNamespace):
    """Unlike its base, it takes weak references, as libraries' arrays do."""


@pytest.fixture(params=[Watchable, SimpleNamespace])
def mesh(amd, request):
    """nabla2 on six cells in rows of eight. Its table is always at the same address."""
    stream, address = int(amd._stream), amd.allocate(3 * 8 * 4)
    fields = {}
    for name, rows in (("field", 2), ("weights", 4), ("out", 2)):
        amd.upload(start := amd.allocate(rows * 8 * 8), np.ones((rows, 8)))
        fields[name] = foreign(start, (rows, 6), (64, 8), stream)

    def fill(indices):
        amd.upload(address, np.pad(indices, ((0, 0), (0, 2)), constant_values=99))

    def table():
        return request.param(**vars(foreign(address, (3, 6), (32, 4), stream, "<i4")))

    def result():
        amd.download(fields["out"].__cuda_array_interface__["data"][0], got := np.empty((2, 8)))
        return got[:, :6]

    nabla2 = autotune.kernel("nabla2", device="hip")
    return SimpleNamespace(
        call=lambda c2e2c: nabla2(**fields, c2e2c=c2e2c), fill=fill, table=table, result=result
    )


def test_a_table_on_the_device_is_checked_once_and_so_is_the_next_in_its_place(mesh, stand_in):
    mesh.fill(RING + 1)
    table = mesh.table()
    for _ in range(2):
        with pytest.raises(autotune.AutotuneError, match="'c2e2c' holds 6; none may be above 5"):
            mesh.call(table)
    np.testing.assert_array_equal(mesh.result(), 1)

    mesh.fill(RING)
    mesh.call(table)
    stand_in.called.clear()
    mesh.call(table)
    assert stand_in.called == {"hipGetDevice", "hipModuleLaunchKernel"}
    np.testing.assert_array_equal(mesh.result(), 4)

    del table
    mesh.fill(RING + 1)
    with pytest.raises(autotune.AutotuneError, match="Indices count from 0"):
        mesh.call(mesh.table())


def test_a_table_is_read_after_the_work_that_fills_it(mesh, amd, stand_in):
    mesh.fill(RING)
    mesh.call(mesh.table())
    table, from_1 = mesh.table(), np.pad(RING + 1, ((0, 0), (0, 2)))
    stand_in._enqueue(int(amd._stream), lambda: threading.Event().wait(0.2))
    amd.copy(table.__cuda_array_interface__["data"][0], from_1.ctypes.data, from_1.nbytes)
    with pytest.raises(autotune.AutotuneError, match="Indices count from 0"):
        mesh.call(table)


def test_only_a_table_that_was_checked_can_be_captured(mesh, amd):
    mesh.fill(RING)
    table = mesh.table()
    with pytest.raises(autotune.AutotuneError, match="'c2e2c' cannot be checked while a graph"):
        amd.capture(lambda: mesh.call(table))
    mesh.call(table)
    amd.capture(lambda: mesh.call(table))()
    np.testing.assert_array_equal(mesh.result(), 4)
