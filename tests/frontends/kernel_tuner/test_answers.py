"""The verdict on an output is numpy.allclose's, whichever of device and host gives it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune import AutotuneError
from autotune.compile.compiler import compiler_for
from autotune.devices.cpu import CpuDevice
from autotune.frontends.kernel_tuner.answers import Answers
from autotune.frontends.kernel_tuner.arrays import Arguments
from autotune.measure.memory import Memory
from autotune.measure.support import SupportKernels, support_unit
from autotune.measure.verification import Verifier

TYPES = ["f2 f2", "f2 f4", "f4 f4", "f4 f8", "f8 f8", "c8 c8", "u1 u1", "i4 i8", "i4 f8"]


@pytest.fixture(scope="module")
def support():
    return SupportKernels(CpuDevice(), compiler_for("cpu32").compile(support_unit()))


@given(
    types=st.sampled_from(TYPES).map(str.split),
    value=st.sampled_from([1.0, 7.5, 165.0, 166.0, np.nan, np.inf]),
    error=st.sampled_from([0, 0, 1e-7, 1e-3, 0.08, 1, 3]),
    atol=st.sampled_from([0, 1e-6, 0.1, 2]),
    order=st.sampled_from("CF"),
)
def test_the_verdict_is_that_of_allclose(support, types, value, error, atol, order):
    if types[0][0] in "iuc" and not np.isfinite(value):
        value = 9
    wanted = np.array([[1, 2, 3], [value, 5, 6]]).astype(types[1])
    got = wanted.astype(types[0], order=order)
    got[1, 0] += np.array(error * (1 + 1j) if types[0] == "c8" else error).astype(types[0])

    answers = Answers(Arguments([np.zeros_like(got)], None), [wanted.ravel()], atol)
    memory = Memory(support, answers.buffers(), {})
    (live,) = memory.live.values()
    failure = Verifier(support, memory).verify(
        lambda: support.device.upload(live.address, got.ravel(order="K"))
    )
    memory.free()
    if answers.wanted(failure):
        failure = answers.judge({0: got})
    assert (failure is None) == np.allclose(wanted, got, atol=atol, equal_nan=True)


def test_an_array_that_is_only_read_is_not_copied_for_each_run(support):
    answers = Answers(
        Arguments([np.zeros(3), np.ones(99), np.ones(5)], None), [np.ones(3)] + [None] * 2
    )
    memory = Memory(support, answers.buffers(), {})
    verifier, (y, x, _) = Verifier(support, memory), memory.live.values()

    def work():
        support.device.copy(y.address, x.address, y.nbytes)

    assert verifier.verify(work) is None
    assert memory.only_read == {"arguments[1]", "arguments[2]"}
    support.device.upload(x.address, np.zeros(1))  # as a timed run might
    assert verifier.verify(work) is None
    assert memory.only_read == {"arguments[2]"}
    memory.free()


def test_verify_gets_copies_and_only_the_arrays_with_an_answer():
    def verify(answer, result, atol):
        answer[0].sort()
        seen.append((answer[1], result[1], atol))

    seen, answer = [], np.array([2, 1])
    answers = Answers(Arguments([np.zeros(2), np.zeros(2)], None), [answer, None], 0.5, verify)
    assert answers.wanted(None) == [0]
    assert answers.judge({0: np.ones(2)}).kind == "wrong_answer"
    assert (seen, list(answer)) == ([(None, None, 0.5)], [2, 1])


def test_an_answer_that_proves_nothing_or_does_not_fit_is_named():
    arguments = Arguments([np.ones(4)], None)
    with pytest.warns(UserWarning, match="does nothing passes"):
        Answers(arguments, [np.ones(4)]).buffers()
    with pytest.raises(AutotuneError, match="has 3 values, but its argument 4"):
        Answers(arguments, [np.ones(3)]).buffers()
    with pytest.raises(AutotuneError, match="holds float32, and its argument float64"):
        Answers(arguments, [np.ones(4, np.float32)]).buffers()
