"""sum, prod, mean, min, max, minmax, argmin, argmax, var and std."""

import itertools

import numpy as np
import pytest
from numpy import inf, nan

import simtops

from . import reference
from .arrays import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    LAYOUTS,
    LENGTHS,
    REALS,
    assert_close,
    assert_same,
    assert_same_bits,
    awkward,
    operands,
    output_for,
    pick,
    random_axis,
    random_shape,
    small_numbers,
    sprinkle,
)
from .backends import per_device
from .reference import POSITIONS, STATISTICS

OPS = ["sum", "prod", "mean", "min", "max", "minmax", "argmin", "argmax", "var", "std"]
ops = pytest.mark.parametrize("op", OPS)
floats = pytest.mark.parametrize("dtype", FLOATS, ids=str)


def check(backend, op, x, axis=None, *, rng=None, **keywords):
    """With `rng`, sometimes through `out=` or under another launch."""
    function = getattr(backend, op)
    parts = ["min", "max"] if op == "minmax" else [op]
    try:
        expected = [reference.reduce(part, x, axis, **keywords) for part in parts]
    except ValueError:
        with pytest.raises(ValueError):
            function(x, axis, **keywords)
        return
    if rng and rng.random() < 0.3:
        outs = tuple(output_for(rng, part) for part in expected)
        keywords["out"] = outs if op == "minmax" else outs[0]
    if rng and rng.random() < 0.3:
        keywords["launch"] = pick(rng, backend.launches())
    result = function(x, axis, **keywords)
    compare = assert_close if op in STATISTICS else assert_same
    for found in (result, keywords.get("out", result)):
        for actual, wanted in zip(found if op == "minmax" else [found], expected, strict=True):
            compare(actual, wanted)


def random_axes(rng, ndim, op):
    if ndim == 0 or rng.random() < 0.2:
        return None
    if op in POSITIONS or rng.random() < 0.6:
        return random_axis(rng, ndim)
    chosen = rng.permutation(ndim)[: rng.integers(ndim + 1)]
    return tuple(int(axis) - pick(rng, [0, ndim]) for axis in chosen)


@ops
@pytest.mark.parametrize("skipna", [False, True], ids=["plain", "skipna"])
def test_random_reductions(backend, cases, op, skipna):
    dtypes = REALS + FLOATS + (COMPLEX if op in ("sum", "mean") else [])
    # NumPy's nanargmax cannot tell a NaN from an infinity.
    specials = [nan] if skipna and op in POSITIONS else [nan, nan, inf, -inf]
    for rng in cases:
        x = operands(rng, random_shape(rng), pick(rng, dtypes), op)
        x = sprinkle(rng, x, specials, pick(rng, [0, 0, 0.002, 0.3]))
        layouts = {k: f for k, f in LAYOUTS.items() if op != "prod" or "broadcast" not in k}
        keywords = {"keepdims": rng.random() < 0.3, "skipna": skipna}
        if op in ("var", "std"):
            keywords["ddof"] = pick(rng, [0, 1])
        axis = random_axes(rng, x.ndim, op)
        check(backend, op, awkward(rng, x, layouts), axis, rng=rng, **keywords)


@ops
def test_each_dtype_along_rows_and_down_columns(backend, rng, op):
    for dtype in REALS + (COMPLEX if op in ("sum", "mean") else []):
        x = operands(rng, (37, 70), dtype, op)
        for axis in (None, 0, 1):
            check(backend, op, x, axis)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout(backend, rng, layout):
    x = LAYOUTS[layout](small_numbers(rng, (5, 9, 17), "f4"))
    for op, axis in itertools.product(["sum", "argmax", "var"], [None, 0, 1, 2]):
        check(backend, op, x, axis)


def test_every_subset_of_axes_under_every_permutation(backend, rng):
    x = rng.integers(-99, 99, (2, 3, 5, 7), "i4")
    subsets = [axes for n in range(5) for axes in itertools.combinations(range(4), n)]
    for order, axes in itertools.product(itertools.permutations(range(4)), subsets):
        assert_same(backend.sum(x.transpose(order), axes), x.transpose(order).sum(axes))


@pytest.mark.parametrize("op", ["sum", "minmax", "argmin", "var"])
@pytest.mark.parametrize("columns", [1, 3, 317, 20_011])
def test_large_reductions(backend, rng, op, columns):
    x = rng.integers(-(10**5), 10**5, (backend.large // columns, columns)).astype("f4")
    for axis in (0, 1):
        check(backend, op, x, axis)


@pytest.mark.parametrize("dtype", ["i1", "u2", "f4", "f8"])
def test_the_last_element_counts_at_each_length(backend, dtype):
    for n in LENGTHS:
        x = np.r_[np.ones(n - 1), 3].astype(dtype)
        assert [backend.sum(x), backend.max(x), backend.argmax(x)] == [n + 2, 3, n - 1]


@pytest.mark.parametrize("dtype", ["?", *INTEGERS], ids=str)
def test_integer_extremes_are_exact(backend, dtype):
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    # Long enough to overflow a 16-bit accumulator in each lane, or a 32-bit one in all.
    x = np.full(70_000, high, dtype)
    x[[5, 600]] = high - 1
    assert_same(backend.sum(x), x.sum())
    assert_same(backend.sum(x.reshape(-1, 35), 0), x.reshape(-1, 35).sum(0))
    assert_same(backend.minmax(x), np.array([high - 1, high], dtype))
    assert backend.argmin(x) == 5
    assert_close(backend.mean(x), reference.reduce("mean", x))
    assert backend.argmax(np.full(99, low, dtype)) == backend.argmin(np.full(99, high, dtype)) == 0


def test_any_nonzero_byte_is_true(backend):
    x = np.array([0, 2, 255, 1] * 50, "u1").view("?")
    assert [backend.sum(x), backend.argmax(x)] == [150, 1]


@floats
@pytest.mark.parametrize(
    ("op", "values", "expected"),
    [
        ("argmax", [-inf, -inf], 0),
        ("argmin", [inf, inf], 0),
        ("argmax", [1, 7, 7], 1),
        ("argmax", [1, nan, 9, nan], 1),
        ("argmin", [1, nan, -9, nan], 1),
        ("argmax", [-0.0, 0.0], 0),
        ("argmin", [0.0, -0.0], 0),
        ("max", [-4, -2, -7], -2),
        ("max", [nan, 5], nan),
        ("min", [5, nan], nan),
        ("sum", [2, inf, 3], inf),
        ("sum", [-inf, inf], nan),
        ("mean", [2, -inf, 3], -inf),
        ("prod", [0, inf], nan),
        ("var", [1, inf], nan),
    ],
)
def test_ties_nans_and_infinities(backend, dtype, op, values, expected):
    x = np.array(values, dtype)
    expected = np.array(expected, reference.result_dtype(op, dtype))
    assert_same(getattr(backend, op)(x), expected)
    assert_same(getattr(backend, op)(np.stack([x] * 40, 1), 0), np.full(40, expected))


@pytest.mark.parametrize("winner", [1, nan])
def test_the_first_position_wins_across_blocks(backend, winner):
    x = np.zeros(backend.large, "f4")
    first = len(x) // 3
    x[first::1009] = winner
    assert backend.argmax(x, launch=simtops.Launch(blocks=7)) == first
    assert backend.argmin(-x[::-1]) == np.argmin(-x[::-1])


@floats
def test_skipping_every_element(backend, dtype):
    x = np.array([[nan, 1], [nan, nan], [nan, 3]], dtype)
    answers = {"sum": [0, 4], "prod": [1, 3], "mean": [nan, 2], "min": [nan, 1], "var": [nan, 1]}
    for op, expected in answers.items():
        assert_same(getattr(backend, op)(x, 0, skipna=True), np.array(expected, dtype))
    assert backend.argmax(x, skipna=True) == 5
    assert backend.max(np.array([nan, -inf], dtype), skipna=True) == -inf
    with pytest.raises(ValueError, match="NaN"):
        backend.argmax(x, 0, skipna=True)


@pytest.mark.parametrize("op", ["sum", "prod", "mean", "var"])
def test_computed_nans_are_canonical(backend, op):
    payloads = np.array([0xFFC00123, 0x7FC00456, 0x3F800000] * 30, "u4").view("f4")
    assert_same_bits(getattr(backend, op)(payloads), np.float32(nan))


@per_device
@ops
@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (0, 0)], ids=str)
def test_empty_input(backend, op, shape):
    for axis in (None, 0, -1):
        check(backend, op, np.zeros(shape, "f4"), axis)


@per_device
@pytest.mark.parametrize("op", ["var", "std"])
@pytest.mark.parametrize("ddof", [1, 2, 0.5, 3, 4])
def test_degrees_of_freedom(backend, op, ddof):
    check(backend, op, np.array([1.0, 2, 6]), ddof=ddof)


@pytest.mark.parametrize(
    ("op", "source", "dtype"),
    [
        ("sum", "i1", "i1"),
        ("sum", "u1", "u2"),
        ("sum", "i4", "f4"),
        ("sum", "f4", "f8"),
        ("sum", "f8", "f4"),
        ("sum", "f4", "i8"),
        ("sum", "f4", "c16"),
        ("sum", "i4", "?"),
        ("prod", "u1", "u1"),
        ("prod", "i2", "f8"),
        ("mean", "i2", "f4"),
        ("mean", "f2", "f8"),
    ],
)
def test_dtype_converts_the_elements_first(backend, op, source, dtype):
    x = np.array([[100.5, 3.75], [101.5, 0], [27.25, 1], [5, 4]]).astype(source)
    for axis in (None, 0, 1):
        expected = getattr(np, op)(x, axis, dtype=dtype)
        assert_same(getattr(backend, op)(x, axis, dtype=dtype), expected)


@per_device
def test_out_takes_any_cast_of_the_same_kind(backend):
    x = np.arange(6).reshape(2, 3)
    for dtype in ("i1", "f4", ">f8", "c8"):
        assert_same(backend.sum(x, 0, out=np.zeros(3, dtype)), np.array([3, 5, 7], dtype))
    with pytest.raises(TypeError):
        backend.mean(x, 0, out=np.zeros(3, "i8"))


@pytest.mark.parametrize("axis", [0, 1])
def test_out_may_be_part_of_the_input(backend, rng, axis):
    x = small_numbers(rng, (300, 300), "f8")
    expected = x.sum(axis)
    assert_same(backend.sum(x, axis, out=x[-1]), expected)


@ops
@pytest.mark.parametrize("x", [[1.0, 2.0], 3, np.ones((2, 2), ">f4")], ids=["list", "int", "array"])
def test_a_full_reduction_is_a_numpy_scalar(backend, op, x):
    result = getattr(simtops, op)(x)
    parts = zip(["min", "max"], result, strict=True) if op == "minmax" else [(op, result)]
    for name, part in parts:
        assert type(part) is type(getattr(np, name)(x))
        assert part == getattr(np, name)(x)


@per_device
@ops
def test_bad_axes(backend, op):
    function, x = getattr(backend, op), np.zeros((2, 3))
    for axis in (2, -3):
        with pytest.raises(np.exceptions.AxisError):
            function(x, axis)
    with pytest.raises(TypeError):
        function(x, 1.0)
    with pytest.raises(TypeError if op in POSITIONS else ValueError):
        function(x, (0, -2))


@ops
@pytest.mark.parametrize("dtype", ["S3", "U1", "V4", "i4,i4"])
def test_dtypes_without_arithmetic(op, dtype):
    with pytest.raises(TypeError):
        getattr(simtops, op)(np.zeros(3, dtype))
