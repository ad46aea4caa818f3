"""Segments, segment_reduce and gather_reduce."""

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
    REALS,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_same,
    awkward,
    is_float,
    operands,
    output_for,
    pick,
    random_axis,
    random_indices,
    random_shape,
    small_numbers,
    sprinkle,
)
from .backends import per_device
from .reference import STATISTICS

OPS = ["sum", "mean", "min", "max", "argmin", "argmax", "count", "var", "std"]
ops = pytest.mark.parametrize("op", OPS)


def dtypes_for(op):
    return REALS + (COMPLEX if op in ("sum", "mean") else [])


def compare(op, actual, expected):
    if op in STATISTICS:
        assert_close(actual, expected, ulps=32)
    else:
        assert_same(actual, expected)


def random_input(rng, op, limit, empty):
    shape = random_shape(rng, (1, 3), limit, empty)
    x = operands(rng, shape, pick(rng, dtypes_for(op) + FLOATS), op)
    x = sprinkle(rng, x, [nan] if op in ("var", "std") else [nan, nan, inf], pick(rng, [0, 0, 0.2]))
    return awkward(rng, x), random_axis(rng, x.ndim)


def random_segments(backend, rng, n):
    """Segments of `n` entries, and the label of each entry."""
    size, dtype = pick(rng, [1, 2, 5, 12]), pick(rng, INTEGERS[2:])
    ids = (size * rng.random(n) ** pick(rng, [1, 4])).astype(dtype)
    if rng.random() < 0.4:
        ids.sort()
        offsets = np.searchsorted(ids, np.arange(size + 1)).astype(dtype)
        return backend.Segments(offsets=awkward(rng, offsets, WRITABLE_LAYOUTS)), ids
    mode = pick(rng, ["raise", "drop"])
    ids = awkward(rng, random_indices(rng, (n,), size, mode) if mode == "drop" else ids)
    return backend.Segments(ids=ids, size=size, mode=mode), ids


def random_options(rng, op, x, axis, n):
    options = {"axis": axis, "skipna": rng.random() < 0.4}
    if op in ("var", "std"):
        options["ddof"] = pick(rng, [0, 1])
    # With float weights, sums of huge integers would depend on the order.
    weighable = is_float(x.dtype) or (x.dtype.kind != "c" and x.itemsize < 8)
    if op in ("sum", *STATISTICS) and weighable and rng.random() < 0.4:
        dtype = x.dtype.newbyteorder("=") if is_float(x.dtype) else "f8"
        options["weights"] = awkward(rng, rng.integers(1, 4, n).astype(dtype))
    if x.dtype.kind != "b" and rng.random() < 0.3:
        options["fill_value"] = 42
    return options


def run_and_compare(backend, rng, name, args, op, options, expected):
    out = output_for(rng, expected) if rng.random() < 0.3 else None
    launch = pick(rng, [None] * 6 + backend.launches())
    result = getattr(backend, name)(*args, op, out=out, launch=launch, **options)
    assert out is None or result is out
    compare(op, result, expected)


@ops
def test_random_segment_reductions(backend, cases, op):
    for rng in cases:
        x, axis = random_input(rng, op, limit=1000, empty=True)
        segments, ids = random_segments(backend, rng, x.shape[axis])
        options = random_options(rng, op, x, axis, len(ids))
        expected = reference.segment_reduce(x, ids, segments.size, op, **options)
        run_and_compare(backend, rng, "segment_reduce", (x, segments), op, options, expected)


@ops
def test_random_gather_reductions(backend, cases, op):
    for rng in cases:
        x, axis = random_input(rng, op, limit=300, empty=False)
        size, mode = x.shape[axis], pick(rng, ["raise", "wrap", "clip", "drop"])
        shape = random_shape(rng, (1, 1), limit=2 + 1500 * size // x.size)
        idx = awkward(rng, random_indices(rng, shape, size, mode))
        segments, ids = random_segments(backend, rng, len(idx))
        options = random_options(rng, op, x, axis, len(idx))
        places = reference.resolve(idx, size, mode)
        ids = np.where(places < 0, -1, ids.astype("i8"))
        expected = reference.segment_reduce(x.take(places, axis), ids, len(segments), op, **options)
        options["mode"] = mode
        run_and_compare(backend, rng, "gather_reduce", (x, idx, segments), op, options, expected)


@ops
def test_one_grouping_serves_each_dtype(backend, rng, op):
    ids = rng.choice([0, 0, 0, 1, 3], 150)
    segments = backend.Segments(ids=ids, size=5)
    for dtype in dtypes_for(op):
        for row in [(), (19,)]:
            x = operands(rng, (150, *row), dtype, op)
            expected = reference.segment_reduce(x, ids, 5, op)
            compare(op, backend.segment_reduce(x, segments, op), expected)


@pytest.mark.parametrize("lengths", ["giant", "tiny", "skewed", "mostly-empty"])
@pytest.mark.parametrize("row", [(), (16,)], ids=str)
@pytest.mark.parametrize("by", ["offsets", "ids"])
def test_large_and_uneven_segments(backend, rng, lengths, row, by):
    n = backend.large // 5 // int(np.prod(row))
    size = {"giant": 1, "tiny": n // 2, "skewed": n // 20, "mostly-empty": 2 * n}[lengths]
    ids = (size * rng.random(n) ** (1 if lengths == "tiny" else 8)).astype(int)
    if by == "offsets":
        ids.sort()
        segments = backend.Segments(offsets=np.searchsorted(ids, np.arange(size + 1)))
    else:
        segments = backend.Segments(ids=ids, size=size)
    table, idx = small_numbers(rng, (1000, *row), "f4"), rng.integers(0, 1000, n)
    x = table[idx]
    sums, maxima = np.zeros((size, *row), "f4"), np.full((size, *row), -inf, "f4")
    np.add.at(sums, ids, x)
    np.maximum.at(maxima, ids, x)
    firsts = np.full(maxima.shape, n)
    np.minimum.at(firsts, ids, np.where(x == maxima[ids], np.indices(x.shape)[0], n))
    assert_same(backend.segment_reduce(x, segments), sums)
    assert_same(backend.gather_reduce(table, idx, segments), sums)
    assert_same(backend.segment_reduce(x, segments, "argmax"), np.where(firsts < n, firsts, -1))


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("sum", [-6.0, 0, -7]),
        ("mean", [-3, nan, -7]),
        ("min", [-4, inf, -7]),
        ("max", [-2, -inf, -7]),
        ("argmin", [0, -1, 2]),
        ("argmax", [1, -1, 2]),
        ("count", [2, 0, 1]),
        ("var", [1, nan, 0]),
        ("std", [1, nan, 0]),
    ],
)
def test_empty_segments(backend, op, expected):
    x = np.array([-4.0, -2, -7])
    for segments in (simtops.Segments(offsets=[0, 2, 2, 3]), simtops.Segments(ids=[0, 0, 2])):
        assert_same(backend.segment_reduce(x, segments, op), expected)
        assert backend.segment_reduce(x, segments, op, fill_value=9)[1] == 9
    only_nans = simtops.Segments(ids=[0, 0, 2, 1])
    assert_same(backend.segment_reduce(np.r_[x, nan], only_nans, op, skipna=True), expected)


def test_an_empty_segment_does_not_borrow_an_element(backend):
    segments = simtops.Segments(offsets=[0, 2, 2, 3])
    assert_same(backend.segment_reduce(np.array([1, 2, 4]), segments), [3, 0, 4])
    assert_same(backend.segment_reduce(np.int8([1, 2, 4]), segments, "min"), np.int8([1, 127, 4]))


def test_a_segment_of_identities_has_a_position(backend):
    segments = simtops.Segments(ids=[1, 0, 0])
    assert_same(backend.segment_reduce(np.full(3, -inf), segments, "argmax"), [1, 0])


@per_device
def test_no_entries_and_no_segments(backend):
    nothing = np.empty(0, int)
    assert_same(backend.segment_reduce(nothing, backend.Segments(ids=nothing, size=3)), [0, 0, 0])
    for segments in (backend.Segments(ids=nothing), backend.Segments(offsets=np.array([0]))):
        assert_same(backend.segment_reduce(nothing, segments), nothing)
        assert_same(backend.gather_reduce(np.arange(3), nothing, segments), nothing)


@per_device
def test_sizes(backend):
    for keywords, size in [
        ({"offsets": np.array([0, 2, 2, 4])}, 3),
        ({"ids": np.array([4, 0])}, 5),
        ({"ids": np.array([4, 0]), "size": 9}, 9),
        ({"ids": np.array([4, -1]), "size": 2, "mode": "drop"}, 2),
        ({"ids": np.array([4, -1]), "mode": "drop"}, 5),
    ]:
        segments = backend.Segments(**keywords)
        assert len(segments) == segments.size == size


@per_device
@pytest.mark.parametrize(("by", "labels"), [("offsets", [0, 2, 3]), ("ids", [0, 0, 1])])
def test_segments_own_what_they_checked(backend, by, labels):
    labels = np.array(labels)
    segments = simtops.Segments(**{by: labels})
    labels[:] = 10**9
    assert_same(backend.segment_reduce(np.array([1, 2, 4]), segments), [3, 4])


def test_one_grouping_serves_both_devices(gpu):
    x, ids = np.array([1, 2, 4]), np.array([1, 0, 1])
    for segments in (simtops.Segments(ids=ids), gpu.Segments(ids=ids)):
        assert_same(gpu.segment_reduce(x, segments), [2, 5])
        assert_same(simtops.segment_reduce(x, segments), [2, 5])


@per_device
@pytest.mark.parametrize(
    ("values", "weights", "result"),
    [("f4", "f4", "f4"), ("f4", "f8", "f8"), ("f2", "f4", "f4"), ("i1", "i1", "i8")]
    + [("i4", "f4", "f8"), ("u1", "u1", "u8"), ("f4", "i8", "f8"), ("c8", "f4", "c8")],
)
def test_the_dtype_of_a_weighted_sum(backend, values, weights, result):
    x, weights = np.array([100, 2, 4], values), np.array([3, 0, 5], weights)
    found = backend.segment_reduce(x, simtops.Segments(ids=[0, 0, 1]), weights=weights)
    assert_same(found, np.array([300, 20], result))


@per_device
def test_weighted_statistics(backend):
    x, weights = np.array([1.0, 5, 99, nan]), np.array([3.0, 1, 7, 7])
    segments = simtops.Segments(ids=[0, 0, -1, 0], size=1, mode="drop")
    for op, ddof, expected in [("sum", 0, 8), ("mean", 0, 2), ("var", 0, 3), ("std", 1, 2)]:
        found = backend.segment_reduce(x, segments, op, weights=weights, ddof=ddof, skipna=True)
        assert_close(found, [float(expected)])


@per_device
def test_dtype_chooses_the_result(backend):
    x, segments = np.float16([2048, 1, 3]), simtops.Segments(offsets=[0, 2, 3])
    assert_same(backend.segment_reduce(x, segments, dtype="f4"), np.float32([2049, 3]))
    found = backend.gather_reduce(LAYOUTS["mapped"](x), [0, 1, 1], segments, "mean", dtype="f8")
    assert_same(found, [1024.5, 1])


def test_out_may_overlap_the_input(backend):
    x = np.arange(3000)
    segments = simtops.Segments(ids=x[::-1])
    assert_same(backend.segment_reduce(x, segments, out=x), np.arange(3000)[::-1])


@per_device
@pytest.mark.parametrize(
    ("error", "keywords"),
    [
        (ValueError, {"offsets": np.array([0, 3, 1, 4])}),
        (ValueError, {"offsets": np.array([1, 4])}),
        (ValueError, {"offsets": np.array([0, -1, 4])}),
        (ValueError, {"offsets": np.uint64([0, 2**64 - 1, 4])}),
        (ValueError, {"offsets": np.array([[0, 4]])}),
        (ValueError, {"offsets": np.empty(0, int)}),
        (TypeError, {"offsets": np.array([0.0, 4.0])}),
        (TypeError, {"ids": np.array([0.0])}),
        (TypeError, {"ids": np.array([True])}),
        (IndexError, {"ids": np.array([0, -1])}),
        (IndexError, {"ids": np.array([0, -1]), "size": 3}),
        (IndexError, {"ids": np.array([0, 3]), "size": 3}),
        (IndexError, {"ids": np.array([2**32]), "size": 3}),
        (ValueError, {"ids": np.array([0]), "size": -1}),
        (ValueError, {"ids": np.array([0]), "mode": "fill"}),
        ((TypeError, ValueError), {}),
        ((TypeError, ValueError), {"ids": np.array([0]), "offsets": np.array([0, 1])}),
    ],
)
def test_bad_segments(backend, error, keywords):
    with pytest.raises(error):
        backend.Segments(**keywords)


@per_device
@pytest.mark.parametrize(
    ("error", "n", "keywords"),
    [
        (ValueError, 3, {}),
        (ValueError, 5, {}),
        (ValueError, 4, {"op": "median"}),
        (ValueError, 4, {"weights": np.ones(3)}),
        (ValueError, 4, {"weights": np.ones((4, 1))}),
        (ValueError, 4, {"weights": np.ones(4), "op": "max"}),
        (ValueError, 4, {"weights": np.ones(4), "op": "count"}),
        (np.exceptions.AxisError, 4, {"axis": 1}),
    ],
)
def test_bad_reductions(backend, error, n, keywords):
    for segments in (simtops.Segments(offsets=[0, 2, 2, 4]), simtops.Segments(ids=[0, 2, 0, 2])):
        with pytest.raises(error):
            backend.segment_reduce(np.ones(n), segments, **keywords)
        with pytest.raises(error):
            backend.gather_reduce(np.ones(4), np.zeros(n, int), segments, **keywords)


@pytest.mark.parametrize("bad", [7, -8, 2**32])
@pytest.mark.parametrize("op", ["sum", "count"])
def test_a_bad_index_in_a_bag(backend, bad, op):
    x, segments = np.ones((7, 2), int), simtops.Segments(offsets=[0, 1, 3])
    with pytest.raises(IndexError, match=rf"{bad}\b.*\b7\b"):
        backend.gather_reduce(x, np.array([0, 1, bad]), segments, op)
    assert_same(backend.gather_reduce(x, np.array([0, 1, -7]), segments, op), [[1, 1], [2, 2]])
