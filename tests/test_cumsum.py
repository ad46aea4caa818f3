"""cumsum."""

import numpy as np
import pytest
from numpy import inf, nan

import simtops

from . import reference
from .arrays import (
    COMPLEX,
    FLOATS,
    LENGTHS,
    REALS,
    assert_same,
    assert_same_bits,
    awkward,
    operands,
    order_sensitive,
    output_for,
    pick,
    random_axis,
    random_shape,
    small_numbers,
    sprinkle,
)
from .backends import per_device

initial = pytest.mark.parametrize("include_initial", [False, True])


@initial
@pytest.mark.parametrize("ndim", [(0, 2), (2, 4)], ids=str)
def test_random_scans(backend, cases, include_initial, ndim):
    for rng in cases:
        x = operands(rng, random_shape(rng, ndim), pick(rng, REALS + FLOATS + COMPLEX), "sum")
        x = awkward(rng, sprinkle(rng, x, [nan, inf, -inf], pick(rng, [0, 0, 0.005])))
        axis = random_axis(rng, x.ndim) if x.ndim and rng.random() < 0.8 else None
        expected = reference.cumsum(x, axis, include_initial=include_initial)
        out = output_for(rng, expected) if rng.random() < 0.3 else None
        launch = pick(rng, [None] * 6 + backend.launches())
        result = backend.cumsum(x, axis, include_initial=include_initial, out=out, launch=launch)
        assert out is None or result is out
        assert_same(result, expected)


@pytest.mark.parametrize("dtype", REALS + COMPLEX, ids=str)
def test_each_dtype_and_length(backend, rng, dtype):
    for n in [*LENGTHS[::3], 4097]:
        x = operands(rng, (n, 3), dtype, "sum")
        for axis in (None, 0):
            assert_same(backend.cumsum(x, axis), reference.cumsum(x, axis))


@initial
@pytest.mark.parametrize(("columns", "axis"), [(1, 0), (3, 0), (3, 1), (317, 0), (20_011, 1)])
def test_large_scans(backend, rng, include_initial, columns, axis):
    x = small_numbers(rng, (backend.large // columns, columns), "f4")
    expected = np.cumulative_sum(x, axis=axis, include_initial=include_initial)
    assert_same(backend.cumsum(x, axis, include_initial=include_initial), expected)


@pytest.mark.parametrize("dtype", ["i8", "f4"])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("step", [1, -1], ids=["same", "reversed"])
def test_in_place(backend, rng, dtype, axis, step):
    x = small_numbers(rng, (3, backend.large // 10), dtype)
    expected = x.cumsum(axis)
    assert_same(backend.cumsum(x, axis, out=x[::step, ::step]), expected)


def test_counts_become_offsets_in_place(backend):
    x = np.ones(20_001, int)
    assert_same(backend.cumsum(x[:-1], include_initial=True, out=x), np.arange(20_001))


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        ("u1", "u1"),
        ("i8", "i1"),
        ("?", "i4"),
        ("i2", "f4"),
        ("f4", "f8"),
        ("f8", "i8"),
        ("u1", "?"),
    ],
)
def test_dtype_converts_the_elements_first(backend, source, dtype):
    x = np.array([0, 100.5, 101.5, 99.25, 3] * 20).astype(source)
    assert_same(backend.cumsum(x, dtype=dtype), np.cumsum(x, dtype=dtype))


@per_device
@pytest.mark.parametrize("columns", [1, 2, 5, 40])
def test_positive_terms_never_lower_a_sum_and_zeros_repeat_it(backend, rng, columns):
    shape = (backend.large // columns, columns)
    x = np.abs(order_sensitive(rng, shape, "f8")) * (rng.random(shape) < 0.5)
    for lines in (x, np.asfortranarray(x)):
        rises = np.diff(backend.cumsum(lines, 0), axis=0)
        assert (rises >= 0).all() and not rises[x[1:] == 0].any()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(70, 5), (70, 30), (3, 5000)], ids=str)
def test_every_nan_has_the_same_bits(backend, rng, dtype, shape):
    x = sprinkle(rng, np.ones(shape, dtype), [-nan, nan, inf, -inf], 0.05)
    for axis in (0, 1):
        result = backend.cumsum(x, axis)
        nans = result[result != result]
        assert_same_bits(nans, np.full(len(nans), nan, dtype))


@pytest.mark.parametrize("shape", [(2_500_000,), (700_000, 3)], ids=str)
def test_threads_carry_sums_from_wave_to_wave(rng, shape):
    x = order_sensitive(rng, shape, "f8")
    simtops.set_num_threads(1)
    expected = simtops.cumsum(x, 0)
    simtops.set_num_threads(2)
    assert_same_bits(simtops.cumsum(x, 0, out=x), expected)


@per_device
def test_the_layout_of_out_changes_no_bit(backend, cases):
    for rng in cases:
        x = awkward(rng, order_sensitive(rng, random_shape(rng, (2, 3), 30_000), "f8"))
        axis, dtype = random_axis(rng, x.ndim), pick(rng, [None, "f4"])
        expected = backend.cumsum(x, axis, dtype=dtype)
        out = output_for(rng, expected)
        assert_same_bits(backend.cumsum(x, axis, dtype=dtype, out=out), expected)


@pytest.mark.parametrize("rows", [31, 300])
def test_the_trip_to_the_gpu_changes_no_bit(gpu, rng, rows):
    x = order_sensitive(rng, (5, rows), "f8")
    resident = simtops.cumsum(simtops.to_device(x, "cuda"), 1)
    assert_same_bits(simtops.cumsum(x.T, 0, device="cuda").T, resident.numpy())


@per_device
@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize(
    ("source", "dtype", "written"),
    [
        ("f4", None, "f8"),
        ("f8", None, "f4"),
        ("i4", None, "i2"),
        ("i2", None, "f8"),
        ("f4", None, "c16"),
        ("c8", None, "c16"),
        ("i4", "i1", "i8"),
        ("f8", "c8", "c8"),
    ],
)
def test_out_of_another_dtype(backend, rng, axis, source, dtype, written):
    x = (small_numbers(rng, (9, 40), source) * 9).T
    expected = np.cumsum(x, axis, dtype).astype(written)
    assert_same(backend.cumsum(x, axis, dtype=dtype, out=np.empty_like(expected)), expected)


def test_a_numpy_result_keeps_the_order_of_the_axes_in_memory():
    x = np.ones((3, 4, 5)).transpose(2, 0, 1)
    assert simtops.cumsum(x, 1).strides == x.strides


@per_device
def test_edges(backend):
    assert_same(backend.cumsum([1, 2, 4]), [1, 3, 7])
    assert_same(backend.cumsum(np.array(5)), [5])
    assert_same_bits(backend.cumsum(np.full(5000, -0.0)), np.full(5000, -0.0))
    assert_same(backend.cumsum(np.zeros((2, 0)), 1, include_initial=True), np.zeros((2, 1)))
    assert_same(backend.cumsum(np.array([2, inf, 3, -inf, 1])), [2, inf, inf, nan, nan])


@per_device
@pytest.mark.parametrize(
    ("error", "keywords"),
    [
        (np.exceptions.AxisError, {"axis": 2}),
        (TypeError, {"axis": (0, 1)}),
        (TypeError, {"dtype": "S3"}),
        (TypeError, {"out": np.zeros(6, int)}),
        (ValueError, {"out": np.zeros(6), "include_initial": True}),
    ],
)
def test_bad_arguments(backend, error, keywords):
    with pytest.raises(error):
        backend.cumsum(np.zeros((2, 3)), **keywords)
