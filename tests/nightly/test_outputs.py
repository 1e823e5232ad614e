import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.nightly.outputs import OutputMeans, changed_outputs, means_of
from autotune.problem.tolerance import Tolerance
from autotune.problem.workload import Buffer


def changed(old, new, rtol=0.0):
    tolerance = Tolerance(rtol=rtol)
    before, after = (means_of([Buffer("y", expected=v, tolerance=tolerance)]) for v in (old, new))
    stored = msgspec.json.decode(msgspec.json.encode(before), type=dict[str, OutputMeans])
    return changed_outputs(stored, after) == ["y"]


@given(st.integers(1, 5000), st.integers(-300, 300))
def test_rounding_within_the_tolerance_is_no_change_and_halving_is(count, exponent):
    rng = np.random.default_rng(count)
    values = rng.normal(size=count) * 10.0**exponent
    assert not changed(values, values * (1 + rng.uniform(-0.99e-6, 0.99e-6, count)), rtol=1e-6)
    assert changed(values, values / 2, rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.complex64, np.int32, np.bool_])
def test_values_that_change_places_are_a_change(dtype):
    values = (np.arange(640) % 2).astype(dtype)
    assert (changed(values, values), changed(values, values[::-1].copy())) == (False, True)


def test_infinities_hide_nothing():
    values = np.tile([1.0, np.inf], 64)
    assert (changed(values, values), changed(values, values / 2)) == (False, True)
