"""On one back end, nothing but the input's values, shape and strides decides the bits."""

import numpy as np
import pytest

import simtops

from .arrays import (
    WRITABLE_LAYOUTS,
    assert_same_bits,
    awkward,
    order_sensitive,
    pick,
    random_axis,
    random_bits,
    random_shape,
    shifted,
)
from .backends import ISAS, per_device

pytestmark = per_device
dtypes = pytest.mark.parametrize("dtype", ["f4", "f8"])


@pytest.fixture
def check(backend, set_isa):
    """Runs `compute(x, **keywords)` again and again, varying all that must not matter."""

    def run(compute, x):
        expected = compute(shifted(x, 0))
        if backend.is_gpu:
            for launch, offset in zip(backend.launches()[::2], (0, 1, 3), strict=True):
                assert_same_bits(compute(shifted(x, offset * x.itemsize), launch=launch), expected)
            return
        for launch, threads in zip(backend.launches(), (1, 2, 3, 7, 2, 4), strict=True):
            simtops.set_num_threads(threads)
            assert_same_bits(compute(x), expected)
            assert_same_bits(compute(x, launch=launch), expected)
        for isa in ISAS:
            set_isa(isa)
            for offset in (0, x.itemsize, 3 * x.itemsize, 1):
                assert_same_bits(compute(shifted(x, offset)), expected)

    return run


def columns_of(backend, rng, columns, dtype):
    rows = (40_009 if backend.emulator else 300_007) // columns
    return order_sensitive(rng, (rows, columns), dtype)


@dtypes
def test_the_data_shows_a_change_of_order(backend, rng, dtype):
    x = columns_of(backend, rng, 1, dtype)
    assert len({float(backend.sum(rng.permutation(x))) for _ in range(20)}) > 1


@dtypes
@pytest.mark.parametrize("op", ["sum", "var", "cumsum"])
@pytest.mark.parametrize(("columns", "axis"), [(1, 0), (3, 0), (131, 0), (131, 1), (10_007, 1)])
def test_reductions_and_scans(backend, check, rng, dtype, op, columns, axis):
    x = columns_of(backend, rng, columns, dtype) * 2.0**-50
    check(lambda x, **keywords: getattr(backend, op)(x, axis, **keywords), x)


def test_products(backend, check, rng):
    check(backend.prod, 1 + rng.standard_normal(40_009) / 1000)


@pytest.mark.parametrize("op", ["min", "max"])
def test_the_sign_of_an_extreme_zero(backend, check, rng, op):
    check(getattr(backend, op), rng.choice([0.0, -0.0], 40_009))


@pytest.mark.parametrize("op", ["sum", "mean", "std", "cumsum"])
def test_random_shapes(backend, cases, set_isa, op):
    for rng in cases:
        x = order_sensitive(rng, random_shape(rng, (1, 3), limit=5000), pick(rng, ["f4", "f8"]))
        axis, step = random_axis(rng, x.ndim), pick(rng, [1, 1, -1, 2])
        results = []
        for _ in range(2):
            set_isa(pick(rng, ISAS))
            simtops.set_num_threads(pick(rng, [1, 2, 5]))
            moved = shifted(x, x.itemsize * rng.integers(8))[..., ::step]
            results.append(getattr(backend, op)(moved, axis, launch=pick(rng, backend.launches())))
        assert_same_bits(*results)


@pytest.mark.parametrize("op", ["mean", "var", "scatter", "gather_reduce"])
def test_the_byte_order(backend, cases, op):
    for rng in cases:
        shape = random_shape(rng, (2, 2), limit=pick(rng, [300, 5000, 40_000]), empty=False)
        dtype = np.dtype(pick(rng, ["f2", "f4", "f8"] + ["i2", "i8"] * (op in ("mean", "var"))))
        x = random_bits(rng, shape, dtype) if dtype.kind == "i" else rng.standard_normal(shape)
        axis, idx = pick(rng, [None, 0, 1]), rng.integers(min(len(x), 3), size=len(x))
        results = []
        for form in (x.astype(dtype), x.astype(dtype.newbyteorder())):
            if op == "scatter":
                result = backend.scatter(form[:3].copy(), idx, form, op="sum").astype(dtype)
            elif op == "gather_reduce":
                bags = simtops.Segments(offsets=[0, 1, 3 * len(x)])
                result = backend.gather_reduce(form, np.tile(idx, 3), bags)
            else:
                result = getattr(backend, op)(form, axis)
            results.append(result)
        assert_same_bits(*results)


@pytest.mark.parametrize("op", ["sum", "var", "segment_reduce"])
def test_the_layout_of_out(backend, cases, op):
    for rng in cases:
        shape = random_shape(rng, (1, 3), limit=pick(rng, [300, 20_000]), empty=False)
        x, axis = order_sensitive(rng, shape, "f8"), random_axis(rng, len(shape))
        groups = simtops.Segments(ids=rng.integers(2, size=shape[axis]), size=2)
        arguments = (x, groups) if op == "segment_reduce" else (x,)
        expected = np.asarray(getattr(backend, op)(*arguments, axis=axis))
        out = awkward(rng, np.zeros_like(expected), WRITABLE_LAYOUTS)
        getattr(backend, op)(*arguments, axis=axis, out=out)
        assert_same_bits(out.astype("f8"), expected)


@dtypes
@pytest.mark.parametrize(("columns", "bins"), [(1, 3), (1, 5000), (19, 40)])
@pytest.mark.parametrize("name", ["scatter", "segment_reduce", "gather_reduce"])
def test_grouped_sums(backend, check, rng, dtype, columns, bins, name):
    x = columns_of(backend, rng, columns, dtype)
    ids = (bins * rng.random(len(x)) ** 4).astype(int)
    idx, weights = rng.permutation(len(x)), rng.random(len(x)).astype(dtype)

    def compute(x, **keywords):
        if name == "scatter":
            return backend.scatter(np.ones((bins, columns), dtype), ids, x, op="sum", **keywords)
        segments = simtops.Segments(ids=ids, size=bins)
        if name == "segment_reduce":
            return backend.segment_reduce(x, segments, **keywords)
        return backend.gather_reduce(x, idx, segments, weights=weights, **keywords)

    check(compute, x)


@pytest.mark.parametrize("op", ["sum", "cumsum"])
def test_the_harmonic_series(backend, check, op):
    check(getattr(backend, op), 1 / np.arange(1, 2**16 if backend.emulator else 2**20, dtype="f4"))


def test_a_histogram_whatever_the_form_of_its_indices(backend, rng):
    values = columns_of(backend, rng, 1, "f8").ravel()
    idx = np.repeat(rng.integers(0, 50, len(values)), 40)[: len(values)]
    expected = backend.scatter(np.zeros(50), idx, values, op="sum")
    negative = np.where(np.arange(len(idx)) % 1001 == 1000, idx - 50, idx)
    for form in (idx.astype("i4"), idx.astype(">i8"), shifted(idx, 1), negative):
        assert_same_bits(backend.scatter(np.zeros(50), form, values, op="sum"), expected)
