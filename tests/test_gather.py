"""gather and gather_along_axis."""

import itertools

import numpy as np
import pytest

import simtops
from simtops import Launch

from . import reference
from .arrays import (
    INTEGERS,
    LAYOUTS,
    LENGTHS,
    MOVABLE,
    assert_same,
    assert_same_bits,
    awkward,
    output_for,
    pick,
    random_axis,
    random_bits,
    random_indices,
    random_shape,
)
from .backends import per_device, per_isa

MODES = ["raise", "wrap", "clip", "fill", "first"]
modes = pytest.mark.parametrize("mode", MODES)
X = np.array([5, 6, 7])


def check(backend, rng, name, x, idx, axis, mode):
    keywords = {"mode": mode}
    if mode == "fill" and x.dtype.kind in "biufcSU" and rng.random() < 0.7:
        keywords["fill_value"] = {"S": b"z", "U": "z", "b": True}.get(x.dtype.kind, 42)
    expected = getattr(reference, name)(x, idx, axis, **keywords)
    if np.ndim(expected) and rng.random() < 0.3:
        keywords["out"] = output_for(rng, expected)
    if rng.random() < 0.3:
        keywords["launch"] = pick(rng, backend.launches())
    result = getattr(backend, name)(x, idx, axis, **keywords)
    assert result is keywords.get("out", result)
    assert_same_bits(result, expected)


def source(rng, mode, ndim):
    shape = random_shape(rng, ndim, limit=500, empty=mode == "fill")
    return awkward(rng, random_bits(rng, shape, pick(rng, MOVABLE)))


@modes
def test_random_gathers(backend, cases, mode):
    for rng in cases:
        x = source(rng, mode, (0, 4))
        axis = random_axis(rng, x.ndim) if x.ndim and rng.random() < 0.85 else None
        size = x.size if axis is None else x.shape[axis]
        shape = random_shape(rng, (0, 2), limit=2 + 3000 * size // max(x.size, 1))
        idx = awkward(rng, random_indices(rng, shape, size, mode))
        check(backend, rng, "gather", x, idx, axis, mode)


@modes
def test_random_gathers_by_tuples(backend, cases, mode):
    for rng in cases:
        x = source(rng, mode, (2, 4))
        axis = int(rng.integers(x.ndim))
        shape = random_shape(rng, (1, 2), limit=40)
        idx = []
        for size in x.shape[axis : axis + rng.integers(1, 4)]:
            own = [n if rng.random() < 0.8 else 1 for n in shape]
            idx.append(awkward(rng, random_indices(rng, own, size, mode)))
        check(backend, rng, "gather", x, tuple(idx), axis, mode)


@modes
def test_random_gathers_along_an_axis(backend, cases, mode):
    for rng in cases:
        x = source(rng, mode, (1, 4))
        axis = random_axis(rng, x.ndim)
        shape = [n if rng.random() < 0.8 else 3 if n == 1 else 1 for n in x.shape]
        shape[axis] = pick(rng, [0, 1, 2, 5, 33])
        idx = awkward(rng, random_indices(rng, shape, x.shape[axis], mode))
        check(backend, rng, "gather_along_axis", x, idx, axis, mode)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_matches_numpy(backend, rng, layout):
    x = LAYOUTS[layout](random_bits(rng, (5, 9, 17), "f4"))
    for axis in (0, 1, 2, -1, None):
        idx = LAYOUTS[layout](rng.integers(-5, 5, (3, 4)))
        assert_same_bits(backend.gather(x, idx, axis), np.take(x, idx, axis))
    idx = LAYOUTS[layout](rng.integers(-5, 5, x.shape))
    for axis in range(3):
        assert_same_bits(backend.gather_along_axis(x, idx, axis), np.take_along_axis(x, idx, axis))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c16"])
@pytest.mark.parametrize("index_dtype", ["i4", "u4", "i8"])
def test_each_length_of_element_gather(backend, rng, dtype, index_dtype):
    x = random_bits(rng, 1000, dtype)
    for n in LENGTHS:
        # The last element tempts a vector load to run off the table.
        idx = np.r_[rng.integers(0, 1000, n - 1), 999].astype(index_dtype)
        assert_same_bits(backend.gather(x, idx), x[idx])


def test_each_width_of_row(backend, rng):
    idx = rng.integers(-20, 20, 37)
    for width in [*range(1, 70), 96, 127, 128, 129, 256, 1000, 4097]:
        x = random_bits(rng, (20, width), "u1")
        assert_same_bits(backend.gather(x, idx), x[idx])


@pytest.mark.parametrize("row", [(), (3,), (64,)], ids=str)
@pytest.mark.parametrize("mode", ["raise", "fill"])
def test_large_gathers(backend, rng, row, mode):
    n = backend.large // int(np.prod(row))
    x = random_bits(rng, (4 * n, *row), "f4")
    idx = rng.integers(-len(x), len(x), n)
    assert_same_bits(backend.gather(x, idx, mode=mode), reference.gather(x, idx, mode=mode))


@pytest.mark.parametrize("layout", ["contiguous", "fortran", "strided", "reversed"])
@pytest.mark.parametrize(
    ("shape", "count"), [((1500, 700), 900), ((3, 70_000), 5), ((90_000, 5), 3)], ids=str
)
@pytest.mark.parametrize("mode", ["raise", "fill"])
def test_gathers_that_are_cut_into_strips(rng, shape, count, layout, mode):
    x = LAYOUTS[layout](random_bits(rng, shape, pick(rng, ["u1", "f4", "f8"])))
    for axis, low in itertools.product((0, 1), (0, -2)):
        launch = pick(rng, [None, Launch(1), Launch(7)])
        idx = rng.integers(low, shape[axis], count).astype(pick(rng, ["i4", "i8", ">i4"]))
        result = simtops.gather(x, idx, axis, mode=mode, launch=launch)
        assert_same_bits(result, reference.gather(x, idx, axis, mode=mode))
        idx = rng.integers(low, shape[axis], np.where(np.arange(2) == axis, count, shape))
        result = simtops.gather_along_axis(x, idx, axis, mode=mode, launch=launch)
        assert_same_bits(result, reference.gather_along_axis(x, idx, axis, mode=mode))


@pytest.mark.parametrize(("size", "row"), [(1000, ()), (2**22, ()), (1000, (16,))], ids=str)
@per_isa
def test_results_too_large_for_the_cache(backend, rng, size, row):
    x = random_bits(rng, (size, *row), "f8")
    idx = rng.integers(0, size, 2**21 // x[0].size + 3)
    assert_same_bits(simtops.gather(x, idx), x[idx])
    idx[-100_000] = size
    with pytest.raises(IndexError):
        simtops.gather(x, idx)


@per_isa
def test_random_small_plain_gathers(backend, cases):
    for rng in cases:
        x = random_bits(rng, random_shape(rng, (1, 3), limit=100, empty=False), pick(rng, MOVABLE))
        axis = random_axis(rng, x.ndim)
        idx = rng.integers(0, x.shape[axis], rng.integers(20)).astype(pick(rng, INTEGERS))
        x, idx = awkward(rng, x), awkward(rng, idx)
        assert_same_bits(simtops.gather(x, idx, axis), x.take(idx.astype(int), axis))
        assert_same_bits(simtops.gather(x, np.array([0, -1]), axis), x.take([0, -1], axis))
        with pytest.raises(IndexError):
            simtops.gather(x, np.array([0, x.shape[axis]]), axis)


@per_isa
def test_random_picks_of_channels(backend, cases):
    for rng in cases:
        shape = (rng.integers(40, 300), rng.integers(1, 6), rng.integers(1, 3))
        x = awkward(rng, random_bits(rng, shape, pick(rng, ["u1", "u2", "f4", "S3"])))
        mode = pick(rng, MODES)
        idx = awkward(rng, random_indices(rng, (rng.integers(1, 7),), shape[1], mode))
        check(backend, rng, "gather", x, idx, 1, mode)


def test_columns_of_a_fortran_array_stay_contiguous(rng):
    x = np.asfortranarray(rng.random((30, 20)))
    assert simtops.gather(x, [3, 1, 2], 1).flags.f_contiguous
    assert simtops.gather(x, [3, 1, 2], 0).flags.c_contiguous


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("wrap", [7, 7, 5, 7, 5, 6]),
        ("clip", [5, 5, 5, 7, 7, 7]),
        ("fill", [0, 0, 5, 7, 0, 0]),
        ("first", [5, 5, 5, 7, 5, 5]),
    ],
)
def test_what_each_mode_means(backend, mode, expected):
    assert_same(backend.gather(X, np.array([-4, -1, 0, 2, 3, 2**63 - 1]), mode=mode), expected)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_each_index_dtype_up_to_its_limits(backend, dtype):
    assert_same(backend.gather(X, np.array([2], dtype)), [7])
    limits = np.iinfo(dtype)
    idx = np.array([limits.min, limits.max] * 20, dtype)
    assert_same(backend.gather(X, idx, mode="wrap"), X[[int(i) % 3 for i in idx]])
    assert_same(backend.gather(X, idx, mode="clip"), [5, 7] * 20)
    with pytest.raises(IndexError):
        backend.gather(X, idx)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2"])
def test_narrow_indices_on_a_longer_axis(backend, dtype):
    x = np.arange(40_000)
    idx = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0], dtype)
    assert_same(backend.gather(x, idx), x[idx])


@per_device
def test_lists_and_scalars(backend):
    x = np.arange(12).reshape(3, 4)
    assert_same(backend.gather([5, 6, 7], [[2], [-3]]), [[7], [5]])
    assert_same(backend.gather(x, 1), x[1])
    assert_same(backend.gather(x, np.int8(-1), axis=1), x[:, -1])
    assert_same(backend.gather(x, []), x[[]])
    assert_same(backend.gather(x, range(2)), x[:2])
    assert_same(backend.gather(x, ([0, 2], [1, -1])), x[[0, 2], [1, -1]])
    assert_same(backend.gather(x, (1, [1, 2])), x[1, [1, 2]])
    assert_same(backend.gather_along_axis(x, np.array([11, 0]), None), [11, 0])
    assert_same(backend.gather_along_axis(x, [[3], [0], [1]]), [[3], [4], [9]])


@pytest.mark.parametrize("bad", [1000, -1001, 2**31, 2**32, 2**32 + 1, -(2**63), 2**63 - 1])
@pytest.mark.parametrize("row", [(), (5,)], ids=str)
def test_a_bad_index_is_named_and_the_next_call_works(backend, rng, bad, row):
    x = random_bits(rng, (1000, *row), "i4")
    good = rng.integers(0, 1000, 777)
    for place in (0, 400, 776):
        idx = good.copy()
        idx[place] = bad
        with pytest.raises(IndexError, match=rf"{bad}\b.*\b1000\b"):
            backend.gather(x, idx, launch=Launch(blocks=3))
    assert_same(backend.gather(x, good), x[good])


@per_device
def test_other_bad_indices(backend):
    x = np.zeros((3, 4))
    with pytest.raises(IndexError, match=r"\b3\b.*\b3\b"):
        backend.gather(X, [3])
    with pytest.raises(IndexError, match=str(2**64 - 1)):
        backend.gather(X, np.uint64([2**64 - 1]))
    with pytest.raises(IndexError, match=r"\b4\b.*\b4\b"):
        backend.gather(x, (np.array([0]), np.array([4])))
    with pytest.raises(IndexError, match=r"-5\b.*\b4\b"):
        backend.gather_along_axis(x, np.array([[0], [-5], [0]]))
    with pytest.raises(IndexError):
        backend.gather(np.zeros((3, 0)), np.array([3]))


@per_device
@pytest.mark.parametrize("mode", ["raise", "wrap", "clip", "first"])
def test_an_empty_axis_has_nothing_to_read(backend, mode):
    assert_same(backend.gather(np.zeros((0, 2)), np.zeros(0, int), mode=mode), np.zeros((0, 2)))
    with pytest.raises(IndexError):
        backend.gather(np.zeros((0, 2)), np.array([0]), mode=mode)


@per_device
@pytest.mark.parametrize(
    ("error", "name", "idx", "keywords"),
    [
        (TypeError, "gather", np.array([1.0]), {}),
        (TypeError, "gather", [1.0], {}),
        (TypeError, "gather", np.array([True, False, True]), {}),
        (TypeError, "gather", [True, False, True], {}),
        (TypeError, "gather", None, {}),
        (TypeError, "gather_along_axis", np.zeros((3, 1)), {}),
        (TypeError, "gather", [0], {"axis": 1.0}),
        (np.exceptions.AxisError, "gather", [0], {"axis": 2}),
        (np.exceptions.AxisError, "gather", [0], {"axis": -3}),
        (np.exceptions.AxisError, "gather_along_axis", [[0]], {"axis": 2}),
        (ValueError, "gather", [0], {"mode": "drop"}),
        (ValueError, "gather", [0], {"mode": "nearest"}),
        (ValueError, "gather_along_axis", np.array([0]), {}),
        (IndexError, "gather_along_axis", np.zeros((2, 1), int), {}),
        (IndexError, "gather", ([0, 1], [0, 1, 2]), {}),
        (IndexError, "gather", ([0], [0], [0]), {}),
        (TypeError, "gather", [0], {"out": np.zeros((1, 4), "f4")}),
    ],
)
def test_bad_arguments(backend, error, name, idx, keywords):
    with pytest.raises(error):
        getattr(backend, name)(np.zeros((3, 4)), idx, **keywords)


@per_device
def test_fill_values_must_fit(backend):
    assert_same(backend.gather(np.ones(2), [-1, 1], mode="fill", fill_value=np.nan), [np.nan, 1])
    with pytest.raises(OverflowError):
        backend.gather(np.ones(2, "u1"), [5], mode="fill", fill_value=256)


def test_out_may_overlap_the_source_or_the_indices(backend, rng):
    order = rng.permutation(5000)
    x = np.arange(5000) * 3
    assert_same(backend.gather(x, order, out=x), order * 3)
    idx = order.copy()
    assert_same(backend.gather(np.arange(5000) * 3, idx, out=idx), order * 3)
    both = np.r_[order, 0]
    assert_same(backend.gather(np.arange(5000), both[:-1], out=both[1:]), order)


@per_device
@pytest.mark.parametrize("layout", ["read-only", "mapped"])
def test_a_read_only_source_gives_a_plain_writable_result(backend, layout):
    result = backend.gather(LAYOUTS[layout](X), [2, 0])
    assert type(result) is np.ndarray
    assert result.flags.writeable
    assert_same(result, [7, 5])
