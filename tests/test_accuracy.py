"""Error bounds, held against exact arithmetic."""

import math

import numpy as np
import pytest
from numpy import inf, nan

import simtops

from . import exact
from .arrays import FLOATS, assert_close, assert_same, epsilon, order_sensitive, pick

EPS = 2.0**-52
LARGEST = np.finfo("f8").max
# In float32, adding each of these ones to the first term changes nothing.
STALL = np.r_[2**24, np.ones(1000)].astype("f4")
STALL_SUM = np.float32(16778216)
floats = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def hard_columns(rng, dtype):
    """Three columns of one kind: cancelling, far from zero, spread over decades, or plain."""
    shape = (pick(rng, [2, 3, 17, 100, 700]), 3)
    kind = rng.integers(4)
    if kind == 0 and dtype != "f2":
        return order_sensitive(rng, shape, dtype)
    x = rng.standard_normal(shape)
    if kind == 1:
        x += 10.0 ** rng.integers(2 if dtype == "f2" else 12)
    if kind == 2:
        x *= 10.0 ** rng.integers(-6, 2, shape)
    return x.astype(dtype)


def each_direction(function, x, **keywords):
    """The first column's result: alone, strided, down the columns and along the rows."""
    yield function(x[:, 0].copy(), **keywords)
    yield function(x[:, 0], **keywords)
    yield function(x, 0, **keywords)[0]
    yield function(x.T.copy(), 1, **keywords)[0]


def rounding(value, dtype):
    """The most that rounding `value` to `dtype` can move it."""
    return max(abs(float(value)) * epsilon(dtype) / 2, 2.0**-25 if dtype == "f2" else 0)


@floats
@pytest.mark.parametrize("op", ["sum", "mean"])
def test_sums_and_means_are_within_their_bounds(backend, cases, dtype, op):
    for rng in cases:
        x = hard_columns(rng, dtype)
        n, divisor = len(x), len(x) if op == "mean" else 1
        answer = exact.total(x[:, 0]) / divisor
        adding = n * (EPS**2 * n if dtype == "f8" else EPS) * exact.magnitude(x[:, 0]) / divisor
        bound = rounding(answer, dtype) + EPS * abs(answer) + adding
        for result in each_direction(getattr(backend, op), x):
            assert exact.error(result, answer) <= bound


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_variance_is_accurate_however_far_the_mean(backend, cases, dtype):
    for rng in cases:
        x = hard_columns(rng, dtype)
        x *= 2.0**-50 if np.abs(x).max() > 2.0**60 else 1
        ddof = pick(rng, [0, 1])
        answer = exact.variance(x[:, 0], ddof)
        for result in each_direction(backend.var, x, ddof=ddof):
            assert exact.error(result, answer) <= rounding(answer, dtype) + 16 * EPS * answer


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_long_sums_and_variances(backend, rng, dtype):
    x = rng.random(backend.large).astype(dtype)
    assert_close(backend.sum(x), np.array(math.fsum(x.tolist()), dtype), ulps=1)
    # The first element is a poor guess at the mean.
    x = x[:100_000] + 1000
    x[0] = 0
    answer = exact.variance(x)
    assert exact.error(backend.var(x), answer) <= rounding(answer, dtype) + 16 * EPS * answer


@floats
def test_running_sums_are_within_their_bounds(backend, cases, dtype):
    for rng in cases:
        x = hard_columns(rng, dtype)
        answers = exact.running_totals(x[:, 0])
        adding = len(x) * EPS * np.abs(x[:, 0].astype("f8")).cumsum()
        bounds = [rounding(answer, dtype) for answer in answers] + adding
        for result in (backend.cumsum(x[:, 0].copy()), backend.cumsum(x, 0)[:, 0]):
            assert (np.abs(result.astype("f8") - answers) <= bounds).all()


@floats
def test_grouped_sums_are_within_their_bounds(backend, cases, dtype):
    for rng in cases:
        x = hard_columns(rng, dtype)[:, 0]
        ids = rng.integers(0, 2, len(x))
        answer = exact.total(x[ids == 0])
        step = len(x) * EPS + (0 if dtype == "f8" else 32 * epsilon("f4"))
        bound = rounding(answer, dtype) + step * exact.magnitude(x[ids == 0])
        segments = simtops.Segments(ids=ids, size=2)
        assert exact.error(backend.segment_reduce(x, segments)[0], answer) <= bound
        assert (
            exact.error(backend.scatter(np.zeros(2, dtype), ids, x, op="sum")[0], answer) <= bound
        )


def test_float32_sums_do_not_stall(backend):
    assert_same(backend.sum(np.c_[STALL, STALL], 0), [STALL_SUM] * 2)
    assert_same(backend.sum(np.r_[STALL, np.float32(nan)], skipna=True), STALL_SUM)
    assert_same(backend.mean(np.r_[STALL, np.float32(nan)], skipna=True), STALL_SUM / 1001)
    assert_same(backend.sum(STALL * np.complex64(1 - 1j)), STALL_SUM * np.complex64(1 - 1j))


def test_running_sums_do_not_stall(backend):
    assert_same(backend.cumsum(STALL), np.cumsum(STALL, dtype="f8").astype("f4"))
    assert_same(backend.cumsum(np.ones((3000, 2), "f2"), 0)[-1], np.float16([3000, 3000]))


def test_half_precision_bins_do_not_stall(backend):
    ones, ids = np.ones(3000, "f2"), np.zeros(3000, int)
    assert backend.scatter(np.zeros(1, "f2"), ids, ones, op="sum") == [3000]
    assert backend.segment_reduce(ones, simtops.Segments(ids=ids), "sum") == [3000]
    assert backend.segment_reduce(ones, simtops.Segments(ids=ids), "mean") == [1]


def test_narrow_floats_are_rounded_once(backend):
    # By way of float32 the sum would land on a tie, and round down.
    assert backend.sum(np.float16([2048, 1, 2.0**-20])) == 2050
    assert backend.mean(np.float16([60000, 60000])) == 60000
    assert backend.sum(np.float32([3e38, 3e38, -3e38])) == np.float32(3e38)


@pytest.mark.parametrize("gap", [1, 8, 1000])
def test_float64_sums_are_compensated(backend, gap):
    x = np.zeros((3 * gap, 2))
    x[::gap, 0] = 1e16, 1, -1e16
    assert list(each_direction(backend.sum, x)) == [1] * 4
    assert list(each_direction(backend.sum, x, skipna=True)) == [1] * 4
    assert list(each_direction(backend.mean, x)) == [1 / len(x)] * 4
    assert backend.sum(x[:, 0] * (1 + 1j)) == 1 + 1j


@pytest.mark.parametrize(
    ("values", "expected"),
    [([2, inf, 3], inf), ([-inf, 1], -inf), ([inf, -inf], nan), ([LARGEST, LARGEST, 1], inf)],
)
def test_compensation_keeps_infinities(backend, values, expected):
    x = np.ones((500, 2))
    x[100 : 100 + len(values), 0] = values
    assert_same(list(each_direction(backend.sum, x)), [expected] * 4)


def test_grouped_sums_keep_infinities(backend):
    ids, x = np.array([0, 0, 0, 1]), np.array([2, inf, 3, 4])
    assert_same(backend.scatter(np.zeros(2), ids, x, op="sum"), [inf, 4])
    assert_same(backend.segment_reduce(x, simtops.Segments(ids=ids)), [inf, 4])


def test_variance_far_from_zero(backend):
    assert backend.var(1e9 + np.arange(1.0, 5)) == 1.25
    for value in (0.1, 1e9 + 0.1, 1e150):
        assert list(each_direction(backend.std, np.full((1001, 2), value))) == [0] * 4
    # Built like NIST's NumAcc4, whose standard deviation is 0.1.
    x = np.r_[10000000.2, [10000000.1, 10000000.3] * 500]
    assert_close(backend.std(x, ddof=1), math.sqrt(exact.variance(x, 1)), ulps=4)


def test_grouped_variance_far_from_zero(backend):
    x = np.c_[1e9 + np.arange(1.0, 5), np.arange(1.0, 5), np.full(4, 1e9 + 0.1)].ravel()
    segments = simtops.Segments(ids=np.arange(12) % 3)
    assert_same(backend.segment_reduce(x, segments, "var"), [1.25, 1.25, 0])


@floats
def test_subnormals_add_exactly(backend, dtype):
    bits = np.ones((100, 2), f"u{dtype.itemsize}")
    for result in each_direction(backend.sum, bits.view(dtype)):
        assert np.asarray(result).view(bits.dtype) == 100


def test_a_wider_out_gets_the_unrounded_result(backend):
    x = np.float32([[2**24, 1], [1, 1]])
    assert_same(backend.sum(x, 0, out=np.empty(2)), [2.0**24 + 1, 2])
    assert_same(backend.cumsum(x, 0, out=np.empty((2, 2)))[1], [2.0**24 + 1, 2])
    whole = simtops.Segments(offsets=[0, 2])
    assert_same(backend.segment_reduce(x, whole, out=np.empty((1, 2))), [[2.0**24 + 1, 2]])
    assert_same(backend.sum(x, 0, dtype="f4", out=np.empty(2)), [2.0**24, 2])


def test_weights_that_cancel_on_the_way(backend):
    x, weights = np.array([1.0, 3, 2, 8]), np.array([1.0, -1, 4, 4])
    result = backend.segment_reduce(x, simtops.Segments(offsets=[0, 4]), "var", weights=weights)
    mean = weights @ x / 8
    assert_close(result, [weights @ (x - mean) ** 2 / 8], ulps=8)
