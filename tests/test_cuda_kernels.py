"""Shapes that reach the CUDA kernels, and the parts of them, that small random cases do not."""

import numpy as np
import pytest

import simtops

from . import reference
from .arrays import (
    REALS,
    assert_close,
    assert_same,
    assert_same_bits,
    is_float,
    shifted,
    small_numbers,
)
from .windows import BOUNDARIES, correlate


def assert_agrees(actual, expected):
    if is_float(expected.dtype):
        assert_close(actual, expected, ulps=16 if expected.dtype == "f8" else 1)
    else:
        assert_same(actual, expected)


@pytest.mark.parametrize("dtype", REALS, ids=str)
@pytest.mark.parametrize("op", ["sum", "max", "argmin", "var"])
def test_each_typed_fold_with_its_join(gpu, rng, op, dtype):
    x = small_numbers(rng, (4500, 8), dtype)
    for view, axis in [(x, None), (x, 0), (x[:, :7], 0), (x[:, 1], 0)]:
        assert_agrees(getattr(gpu, op)(view, axis), reference.reduce(op, view, axis))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "i8", "u1"])
@pytest.mark.parametrize("op", ["sum", "mean", "min", "argmax"])
@pytest.mark.parametrize("row", [(), (70,)])
def test_long_segments_among_many_short_ones(gpu, rng, op, dtype, row):
    count = 1500 if row else 20_000
    lengths = np.r_[[1] * (count // 5), count // 2, [1] * (count // 5), count // 10]
    ids = np.repeat(np.arange(len(lengths)), lengths)
    x = small_numbers(rng, (count, *row), dtype)
    segments = simtops.Segments(offsets=np.r_[0, lengths.cumsum()])
    assert_agrees(gpu.segment_reduce(x, segments, op), simtops.segment_reduce(x, segments, op))
    shuffled = simtops.Segments(ids=rng.permutation(ids))
    assert_agrees(gpu.segment_reduce(x, shuffled, op), simtops.segment_reduce(x, shuffled, op))


@pytest.mark.parametrize("size", [100, 300, 70_000, 2**24 + 1])
@pytest.mark.parametrize("count", [4096, 4097, 12_345])
def test_the_sort_over_one_to_four_passes(gpu, rng, size, count):
    idx = rng.integers(size + size // 10, size=count)
    values = rng.integers(-99, 99, count).astype("f4")
    expected = np.bincount(idx[idx < size], values[idx < size], size)
    target = simtops.to_device(np.zeros(size, "f4"))
    simtops.scatter(target, idx, values, op="sum", mode="drop")
    assert np.array_equal(target.numpy(), expected)


@pytest.mark.parametrize("size", [3, 200, 1000])
def test_the_sort_keeps_equal_ids_in_order(gpu, rng, size):
    ids = np.r_[np.arange(size), rng.integers(size, size=9000)][::-1]
    first = gpu.segment_reduce(
        np.zeros(len(ids), "f4"), simtops.Segments(ids=gpu.put(ids)), "argmax"
    )
    assert_same(first, np.unique(ids, return_index=True)[1])


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        *((op, "i4") for op in ("sum", "prod", "min", "max", "and", "or", "xor")),
        *((op, dtype) for op in ("sum", "min", "max") for dtype in ("u4", "i8", "f4", "f8")),
    ],
)
def test_a_small_target_with_gaps_gets_many_updates(gpu, rng, op, dtype):
    whole = rng.integers(99, size=(40, 5)).astype(dtype)
    idx, values = rng.integers(19, size=17_000), rng.integers(1, 99, (17_000, 2)).astype(dtype)
    expected = whole.copy()
    simtops.scatter(expected[::-2, 3:0:-2], idx, values, op=op)
    gpu.scatter(whole[::-2, 3:0:-2], idx, values, op=op, deterministic=False)
    assert_same_bits(whole, expected)


@pytest.mark.parametrize("boundary", BOUNDARIES)
@pytest.mark.parametrize("window", [(3, 3), (2, 3), (3, 1), (5, 5), (4, 2), (7, 3)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_flat_windows_have_the_bits_of_the_cpu(gpu, rng, boundary, window, dtype):
    weights = rng.standard_normal((*window, 1))
    weights[0, 0] = 0
    for shape, fill in [((2, 19, 11, 3), 0.5), ((1, 4, 1, 1), 0.1), ((1, 150, 131, 1), 2)]:
        x = rng.standard_normal(shape).astype(dtype)
        x.flat[::50] = np.inf
        keywords = {"boundary": boundary, "fill_value": fill}
        assert_same_bits(
            gpu.stencil(x, weights, **keywords), simtops.stencil(x, weights, **keywords)
        )


def test_a_window_without_zeros(gpu, rng):
    x, weights = small_numbers(rng, (21, 40), "f4"), np.arange(1.0, 10).reshape(3, 3)
    assert_same(gpu.stencil(x, weights), correlate(x, weights).astype("f4"))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c16"])
def test_whole_and_cut_tiles_of_a_transpose(gpu, rng, dtype):
    x = rng.integers(99, size=(2, 131, 70)).astype(dtype)
    for launch in gpu.launches():
        assert_same(gpu.transpose(x, (0, 2, 1), launch=launch), x.transpose(0, 2, 1))


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_aligned_maps_and_scans_with_a_tail(gpu, rng, dtype):
    a, b = (shifted(small_numbers(rng, 5003, dtype), 0) for _ in range(2))
    assert_same(gpu.add(a, b), a + b)
    assert_same(gpu.minimum(a, b), np.minimum(a, b))
    assert_same(gpu.cumsum(a), reference.cumsum(a))


def test_loops_of_more_axes_than_have_a_quick_form(gpu, rng):
    x = small_numbers(rng, (4,) * 7, "f4")[(slice(3),) * 6]
    idx = rng.integers(4, size=3)
    assert_same(gpu.gather(x, idx, -1), x.take(idx, -1))
    assert_same(gpu.add(x, 1), x + 1)
    assert_same(gpu.sum(x, tuple(range(1, 7))), x.sum(tuple(range(1, 7))))
