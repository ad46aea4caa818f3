"""Folds and scatters on lopsided arrays, large enough for each of the CPU's ways through them."""

import numpy as np
import pytest

from . import reference
from .arrays import (
    BFLOAT16,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_same,
    assert_same_bits,
    awkward,
    output_for,
    pick,
    sprinkle,
)
from .backends import ISAS

on_cpus = pytest.mark.parametrize("backend", [f"cpu-{isa}" for isa in ISAS], indirect=True)
DTYPES = [np.dtype(name) for name in ("f4", "f4", "f8", "f2", "i4", "i8", "i1")] + BFLOAT16


def log_uniform(rng, high):
    return int(max(high, 1) ** rng.random() + 0.5)


def lopsided(rng, size=60_000):
    shape = []
    for _ in range(rng.integers(3)):
        shape.append(log_uniform(rng, size / np.prod(shape) / 2))
    return tuple(int(n) for n in rng.permutation([*shape, size // int(np.prod(shape))]))


def signs(rng, shape, dtype):
    """Their sums are exact in any order."""
    return rng.integers(-1, 2, shape).astype(dtype)


def keys(rng, shape, size):
    idx = (size * rng.random(shape) ** pick(rng, [1, 1, 5])).astype(pick(rng, ["i8", "i4", "u4"]))
    return np.sort(idx) if rng.random() < 0.2 else idx


@on_cpus
@pytest.mark.parametrize("name", ["scatter", "scatter_along_axis"])
def test_random_scatters(backend, cases, name):
    for rng in cases:
        shape, dtype, op = lopsided(rng), pick(rng, DTYPES), pick(rng, ["set", "sum", "sum", "max"])
        axis, mode = int(rng.integers(len(shape))), pick(rng, ["raise", "drop"])
        size = log_uniform(rng, 6 * shape[axis])
        idx = keys(rng, shape if name == "scatter_along_axis" else shape[axis], size)
        if idx.dtype.kind == "i":
            idx = sprinkle(rng, idx.astype("f8"), [-1], pick(rng, [0, 0.01])).astype(idx.dtype)
        values = signs(rng, shape, dtype) if op == "sum" else rng.integers(99, size=shape)
        values, idx = awkward(rng, values.astype(dtype)), awkward(rng, idx, WRITABLE_LAYOUTS)
        target = signs(rng, (*shape[:axis], size, *shape[axis + 1 :]), dtype)
        target = awkward(rng, target, WRITABLE_LAYOUTS)
        expected = getattr(reference, name)(target, idx, values, axis, op=op, mode=mode)
        assert_same(getattr(backend, name)(target, idx, values, axis, op=op, mode=mode), expected)

        idx = idx.copy()
        idx.flat[rng.integers(idx.size)] = size
        with pytest.raises(IndexError, match=str(size)):
            getattr(backend, name)(target, idx, values, axis, op=op)
        assert_same(target, expected)


@on_cpus
@pytest.mark.parametrize("gathers", [False, True])
def test_random_segments(backend, cases, gathers):
    for rng in cases:
        shape, dtype = lopsided(rng, 30_000), pick(rng, DTYPES)
        op = pick(rng, ["sum", "sum", "mean", "min", "max", "argmax"])
        axis = pick(rng, [0, int(rng.integers(len(shape)))])
        count, size = shape[axis], log_uniform(rng, min(shape[axis], 300))
        ids = keys(rng, count, size).astype("i8")
        if rng.random() < 0.5:
            ids.sort()
            segments = backend.Segments(offsets=np.searchsorted(ids, np.arange(size + 1)))
        else:
            segments = backend.Segments(ids=ids, size=size)
        options = {"axis": axis, "fill_value": pick(rng, [None, None, 5])}
        if op == "sum" and dtype.kind != "i" and rng.random() < 0.4:
            options["weights"] = signs(rng, count, dtype)
        x = awkward(rng, signs(rng, shape, dtype))
        idx = rng.integers(-1, count, count) if gathers else np.arange(count)
        ids = np.where(idx < 0, -1, ids)
        expected = reference.segment_reduce(x.take(idx, axis), ids, size, op, **options)
        options["out"] = output_for(rng, expected) if rng.random() < 0.3 else None
        if gathers:
            result = backend.gather_reduce(x, idx, segments, op, mode="drop", **options)
        else:
            result = backend.segment_reduce(x, segments, op, **options)
        (assert_close if op == "mean" else assert_same)(result, expected)


@on_cpus
@pytest.mark.parametrize("op", ["min", "max", "argmin", "argmax"])
def test_random_extremes_with_ties(backend, cases, op):
    for rng in cases:
        shape, dtype = lopsided(rng, 90_000), pick(rng, ["f4", "f8", "?", "u1", "i1", "i2", "u4"])
        x = rng.integers(0, 256, shape) * (rng.random(shape) < pick(rng, [1e-4, 0.02, 1]))
        x = x.astype("u1").view("?") if dtype == "?" and op.startswith("arg") else x.astype(dtype)
        x = sprinkle(rng, x, [np.nan, np.inf, -np.inf], pick(rng, [0, 1e-4]))
        axis = pick(rng, [None, *range(x.ndim)])
        expected = getattr(np, op)(x.view("u1") != 0 if x.dtype == "?" else x, axis)
        assert_same(getattr(backend, op)(x, axis), expected)


@on_cpus
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [2, 19, 300, 7000])
def test_the_first_zero_wins_along_a_line(backend, rng, dtype, length):
    for _ in range(8):
        x = rng.choice([0.0, -0.0], length).astype(dtype)
        for result in (backend.min(x), backend.max(x), *backend.minmax(x)):
            assert_same_bits(result, x[0])


@on_cpus
@pytest.mark.parametrize("columns", [2, 7, 16, 100, 129, 300])
def test_bags_have_the_same_bits_in_any_byte_order_and_output(backend, rng, columns):
    x = rng.standard_normal((500, columns), "f4")
    idx, bags = rng.integers(0, 500, 5000), backend.Segments(offsets=[0, 0, 3, 67, 200, 5000])
    for op in ("sum", "mean"):
        expected = backend.gather_reduce(x, idx, bags, op)
        assert_same_bits(backend.gather_reduce(x.astype(">f4"), idx, bags, op), expected)
        out = np.empty_like(expected, order="F")
        assert_same_bits(backend.gather_reduce(x, idx, bags, op, out=out), expected)


@on_cpus
@pytest.mark.parametrize("op", ["sum", "mean", "max", "argmax", "count", "var"])
def test_a_hot_id_among_others(backend, rng, op):
    ids = np.where(rng.random(40_000) < 0.5, 3, rng.integers(-1, 200, 40_000))
    x = sprinkle(rng, rng.integers(9, size=len(ids)).astype("f8"), [np.nan], 0.1)
    segments = backend.Segments(ids=ids, size=200, mode="drop")
    for skipna in (False, True):
        expected = reference.segment_reduce(x, ids, 200, op, skipna=skipna)
        result = backend.segment_reduce(x, segments, op, skipna=skipna)
        np.testing.assert_allclose(result, expected, rtol=1e-14)


@on_cpus
@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("place", [None, 0, 300_000, 1_400_000, -1])
@pytest.mark.parametrize("rest", [False, True])
def test_one_odd_bool_in_many(backend, rest, place, step):
    x = np.full(3_000_000, rest)[::step]
    if place is not None:
        x[place] = x[-1] = not rest
    for op in ("min", "max", "argmin", "argmax"):
        assert getattr(backend, op)(x) == getattr(np, op)(x)
    assert backend.minmax(x) == (x.min(), x.max())
