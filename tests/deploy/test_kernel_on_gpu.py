"""autotune.kernel on CuPy's and PyTorch's arrays."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autotune
from tests.deploy.test_kernel import RING, exner_of, state, systems

pytestmark = pytest.mark.gpu


@pytest.fixture
def cupy():
    import cupy

    return cupy


def on_gpu(cupy, arrays):
    return {name: cupy.asarray(array) for name, array in arrays.items()}


@pytest.mark.parametrize("config", [None, {"algorithm": "thomas"}])
def test_padded_views_are_solved_where_they_lie(cupy, config):
    given, x = systems((80, 1000), 0)
    padded = on_gpu(cupy, {name: np.pad(array, ((0, 0), (3, 21))) for name, array in given.items()})
    solver = autotune.kernel("tridiagonal", device="cuda", config=config)
    got = solver(**{name: array[:, 3:1003] for name, array in padded.items()})["x"]
    assert isinstance(got, cupy.ndarray)
    assert got.strides == (1024 * 8, 8)
    np.testing.assert_allclose(got.get(), x, rtol=0, atol=1e-14)
    assert config or solver.choice.match != "default"


def test_repeated_calls_follow_their_numbers_and_arrays_and_keep_none_alive(cupy):
    exner = autotune.kernel("exner", device="cuda")
    for columns in (40, 40, 41):
        given = state((3, columns))
        arrays = on_gpu(cupy, {**given, "exner": np.zeros((3, columns))})
        for power in (0.4, 0.4, 0.8, np.array(0.4), 0.4):
            arrays["exner"].fill(0)
            assert exner(**arrays, rd_over_cvd=power)["exner"] is arrays["exner"]
            expected = exner_of(**given) ** (power / 0.4)
            np.testing.assert_allclose(arrays["exner"].get(), expected, rtol=1e-14)
        watch = weakref.ref(arrays.pop("exner"))
        gc.collect()
        assert watch() is None
        assert not exner._launch_cache


@pytest.mark.parametrize("explicit", [False, True])
def test_it_launches_on_the_callers_stream(cupy, explicit):
    """A launch on a stream that is being captured goes into the graph, and does not run."""
    damp, stream = (
        autotune.kernel("rayleigh_damping", device="cuda"),
        cupy.cuda.Stream(non_blocking=True),
    )
    arrays = on_gpu(cupy, {"w": np.ones((2, 50)), "damping_factor": np.full(2, 0.5)})
    damp(**arrays)
    cupy.cuda.runtime.deviceSynchronize()
    stream.begin_capture()
    for _ in range(2):
        if explicit:
            damp(**arrays, stream=stream)
        else:
            with stream:
                damp(**arrays)
    graph = stream.end_capture()
    cupy.cuda.runtime.deviceSynchronize()
    np.testing.assert_array_equal(arrays["w"].get(), 0.5)
    graph.launch(stream)
    stream.synchronize()
    np.testing.assert_array_equal(arrays["w"].get(), 0.125)


def test_a_new_thread_can_call(cupy):
    exner, given = autotune.kernel("exner", device="cuda"), state()
    arrays = on_gpu(cupy, {**given, "exner": np.zeros((3, 40))})
    exner(**arrays)
    arrays["exner"].fill(0)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(exner, **arrays).result()
    np.testing.assert_allclose(arrays["exner"].get(), exner_of(**given), rtol=1e-14)


def test_pytorchs_tensors_give_tensors():
    torch, given = pytest.importorskip("torch"), state(dtype=np.float32)
    with torch.cuda.stream(torch.cuda.Stream()):
        tensors = {name: torch.from_numpy(array).cuda() for name, array in given.items()}
        got = autotune.kernel("exner", device="cuda")(**tensors)["exner"].cpu()
    np.testing.assert_allclose(got.numpy(), exner_of(**given), rtol=1e-5)


def mesh_fields():
    """For nabla2 on the cells of RING, which gives 4 everywhere."""
    return {"field": np.ones((2, 6)), "weights": np.ones((4, 6)), "out": np.zeros((2, 6))}


def test_a_cupy_table_is_checked_once_and_so_is_the_next_in_its_place(cupy):
    nabla2, fields = autotune.kernel("nabla2", device="cuda"), on_gpu(cupy, mesh_fields())
    memory = cupy.cuda.alloc(RING.nbytes)

    def table_of(indices):
        table = cupy.ndarray(RING.shape, np.int32, memory)
        table.set(indices)
        return table

    table = table_of(RING + 1)
    with pytest.raises(autotune.AutotuneError, match="'c2e2c' holds 6; none may be above 5"):
        nabla2(**fields, c2e2c=table)
    np.testing.assert_array_equal(fields["out"].get(), 0)
    table -= 1
    nabla2(**fields, c2e2c=table)
    np.testing.assert_array_equal(fields["out"].get(), 4)

    # Nothing can be read during a capture, so a new view must count as the same table.
    other, stream = cupy.asarray(RING), cupy.cuda.Stream(non_blocking=True)
    fields["out"].fill(0)
    cupy.cuda.runtime.deviceSynchronize()
    stream.begin_capture()
    try:
        nabla2(**fields, c2e2c=table[:, :], stream=stream)
        with pytest.raises(autotune.AutotuneError, match="while a graph is being captured"):
            nabla2(**fields, c2e2c=other, stream=stream)
    finally:
        graph = stream.end_capture()
    graph.launch(stream)
    stream.synchronize()
    np.testing.assert_array_equal(fields["out"].get(), 4)

    watch = weakref.ref(table)
    del table
    gc.collect()
    assert watch() is None
    with pytest.raises(autotune.AutotuneError, match="Indices count from 0"):
        nabla2(**fields, c2e2c=table_of(RING + 1))


def test_a_cupy_table_is_read_after_the_work_that_fills_it(cupy):
    nabla2, fields = autotune.kernel("nabla2", device="cuda"), on_gpu(cupy, mesh_fields())
    nabla2(**fields, c2e2c=cupy.asarray(RING))
    slowly_add_1 = cupy.RawKernel(
        """extern "C" __global__ void add(int* table) {
          for (const long long start = clock64(); clock64() - start < 200000000;) {}
          ++table[threadIdx.x];
        }""",
        "add",
    )
    table = cupy.asarray(RING)
    cupy.cuda.runtime.deviceSynchronize()
    with cupy.cuda.Stream(non_blocking=True):
        slowly_add_1((1,), (RING.size,), (table,))
        with pytest.raises(autotune.AutotuneError, match="Indices count from 0"):
            nabla2(**fields, c2e2c=table)


def test_a_pytorch_table_is_checked_again_after_an_edit():
    torch, nabla2 = pytest.importorskip("torch"), autotune.kernel("nabla2", device="cuda")
    arrays = {**mesh_fields(), "c2e2c": RING}
    tensors = {name: torch.from_numpy(array).cuda() for name, array in arrays.items()}
    np.testing.assert_array_equal(nabla2(**tensors)["out"].cpu().numpy(), 4)
    tensors["c2e2c"].add_(1)
    with pytest.raises(autotune.AutotuneError, match="Indices count from 0"):
        nabla2(**tensors)
