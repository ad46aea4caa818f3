"""add, multiply, minimum and maximum."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan

import simtops

from .arrays import (
    BFLOAT16,
    FLOATS,
    REALS,
    assert_same,
    assert_same_bits,
    awkward,
    output_for,
    pick,
    random_bits,
    random_shape,
    shifted,
    small_numbers,
)
from .backends import per_device
from .operations import MAPS

maps = pytest.mark.parametrize("name", MAPS)
NUMPY_REALS = [dtype for dtype in REALS if dtype not in BFLOAT16]


def numpy_answer(name, a, b):
    with np.errstate(all="ignore"):
        return getattr(np, name)(a, b)


@maps
def test_random_maps(backend, cases, name):
    for rng in cases:
        shape = random_shape(rng)
        dtypes = [pick(rng, REALS)] * 2 if rng.random() < 0.6 else rng.choice(NUMPY_REALS, 2)
        own = [pick(rng, [n, 1]) for n in shape[rng.integers(len(shape) + 1) :]]
        shapes = pick(rng, [(shape, shape), (shape, own), (own, shape)])
        a, b = (awkward(rng, random_bits(rng, *pair)) for pair in zip(shapes, dtypes, strict=True))
        expected = numpy_answer(name, a, b)
        out = output_for(rng, expected) if rng.random() < 0.3 else None
        result = getattr(backend, name)(
            a, b, out=out, launch=pick(rng, [None, *backend.launches()])
        )
        assert out is None or result is out
        assert_same(result, expected)


@per_device
@maps
def test_each_pair_of_dtypes(backend, rng, name):
    for first, second in itertools.product(NUMPY_REALS, repeat=2):
        a, b = random_bits(rng, 37, first), random_bits(rng, 37, second)
        assert_same(getattr(backend, name)(a, b), numpy_answer(name, a, b))


@per_device
@maps
def test_python_scalars_are_weak_and_numpy_scalars_strong(backend, rng, name):
    for dtype, scalar in itertools.product(NUMPY_REALS, [True, 3, 0.1, np.int16(3), np.float64(2)]):
        x = small_numbers(rng, 5, dtype)
        assert_same(getattr(backend, name)(x, scalar), numpy_answer(name, x, scalar))
        assert_same(getattr(backend, name)(scalar, x), numpy_answer(name, scalar, x))
    assert getattr(simtops, name)(2, 3.5) == getattr(np, name)(2, 3.5)
    with pytest.raises(OverflowError):
        getattr(backend, name)(np.zeros(2, "u1"), 256)


@maps
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_values_against_each_other(backend, name, dtype):
    x = np.array([nan, inf, -inf, 0, 1, -2, 60000, 2.0**-24, 2.0**-130], dtype)
    assert_same(getattr(backend, name)(x[:, None], x), numpy_answer(name, x[:, None], x))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("count", [1, 40])
def test_zeros_are_ordered_and_nans_alike(backend, dtype, count):
    a, b = np.tile(np.array([[0.0, -0.0, -nan], [-0.0, 0.0, 1]], dtype), count)
    for name, zero in [("minimum", -0.0), ("maximum", 0.0), ("add", 0.0), ("multiply", -0.0)]:
        expected = np.array([zero, zero, nan] * count, dtype)
        assert_same_bits(getattr(backend, name)(a, b), expected)


@pytest.mark.parametrize("dtype", [dtype for dtype in FLOATS if dtype.itemsize == 2], ids=str)
def test_extremes_of_every_half(backend, rng, dtype):
    a = np.arange(2**16, dtype="u2").view(dtype)
    b = rng.permutation(a)
    for name in ("minimum", "maximum"):
        with np.errstate(invalid="ignore"):
            expected = getattr(np, name)(a.astype("f4"), b.astype("f4")).astype(dtype)
        assert_same(getattr(backend, name)(a, b), expected)


@pytest.mark.parametrize("offset", [0, 1, 4])
def test_results_too_large_for_the_cache(rng, offset):
    a = rng.random((1100, 4099), "f4")
    for b in (a, a[0], a[:, :1]):
        assert_same(simtops.add(a, b, out=shifted(a, offset)), a + b)


@pytest.mark.parametrize("backend", ["cpu"], indirect=True)
def test_layouts_over_many_tiles(backend, cases):
    for rng in cases:
        shape = random_shape(rng, (2, 5), 300_000)
        shapes = shape, [pick(rng, [n, n, 1]) for n in shape]
        a, b = (awkward(rng, random_bits(rng, own, pick(rng, NUMPY_REALS))) for own in shapes)
        expected = numpy_answer("add", a, b)
        assert_same(backend.add(b, a, out=pick(rng, [None, output_for(rng, expected)])), expected)


@pytest.mark.parametrize("shape", [(9, 194, 13), (900, 100), (40, 50, 3), (70, 3, 500)], ids=str)
@pytest.mark.parametrize("dtype", ["i1", "f4"])
def test_short_lines_beside_a_transposed_input(rng, shape, dtype):
    a = small_numbers(rng, shape, dtype)
    for b in (a, a[:1], a[:, :1], a[..., :1]):
        for left, right in [(a, np.asfortranarray(b)), (np.asfortranarray(a), b)]:
            for order in "CF":
                assert_same(simtops.add(left, right, out=np.empty_like(a, order=order)), a + b)


def test_a_numpy_result_keeps_the_order_of_the_axes_in_memory():
    x = np.ones((3, 4, 5)).transpose(2, 0, 1)
    assert simtops.add(x, 1).strides == simtops.add(x[0], x).strides == x.strides
    assert simtops.add(x.copy(), x).flags.c_contiguous


def test_so_does_a_cpu_tensor():
    torch = pytest.importorskip("torch", "2.10")
    x = torch.arange(60.0).reshape(3, 4, 5).permute(2, 0, 1)
    for result, expected in [(simtops.add(x[0], x), x[0] + x), (simtops.cumsum(x, 1), x.cumsum(1))]:
        assert result.stride() == x.stride() and torch.equal(result, expected)


@pytest.mark.parametrize("columns", [1, 3, 317])
def test_large_maps(backend, rng, columns):
    a = rng.random((backend.large // columns, columns), "f4")
    for b in (a[::-1].copy(), a[0], a[:, :1]):
        assert_same(backend.add(a, b), a + b)


@pytest.mark.parametrize(
    "overlap",
    [
        lambda x: (x, x, x),
        lambda x: (x[:-1], x[1:], x[1:]),
        lambda x: (x[1:], x[:-1], x[:-1]),
        lambda x: (x, x[0], x),
        lambda x: (x, x.T, x),
        lambda x: (x, x, x[::-1]),
    ],
    ids=["same", "ahead", "behind", "broadcast", "transposed", "reversed"],
)
def test_out_may_overlap_the_inputs(backend, rng, overlap):
    a, b, out = overlap(rng.random((90, 90)))
    expected = a + b
    assert_same(backend.add(a, b, out=out), expected)


@per_device
def test_out_is_cast_after_the_arithmetic(backend):
    x = np.int8([100, 1])
    assert_same(backend.add(x, x, out=np.zeros(2, "f4")), np.float32([-56, 2]))
    with pytest.raises(TypeError):
        backend.add(x, 0.5, out=x)


@per_device
@maps
def test_bad_arguments(backend, name):
    with pytest.raises(ValueError):
        getattr(backend, name)(np.zeros((2, 3)), np.zeros(2))
    with pytest.raises(TypeError):
        getattr(backend, name)(np.zeros(2), np.zeros(2, "V8"))


@pytest.mark.parametrize("name", ["add", "multiply", "minimum", "maximum"])
@pytest.mark.parametrize("shape", [(70,), (3, 5), (9, 300)])
def test_inputs_that_stay_put_along_the_lines(rng, name, shape):
    full, first, second = (
        rng.standard_normal(s) for s in (shape, (*shape[:-1], 1), (*shape[:-1], 1))
    )
    first, second = np.broadcast_to(first, shape), np.broadcast_to(second, shape)
    for a, b in (full, first), (first, full), (first, second):
        assert_same(getattr(simtops, name)(a, b), getattr(np, name)(a, b))
