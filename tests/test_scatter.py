"""scatter and scatter_along_axis."""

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
    MOVABLE,
    REALS,
    WRITABLE_LAYOUTS,
    assert_same,
    assert_same_bits,
    awkward,
    operands,
    pick,
    random_axis,
    random_bits,
    random_indices,
    random_shape,
    small_numbers,
    sprinkle,
)
from .backends import per_device

BITWISE = [np.dtype("?"), *INTEGERS]
DTYPES = {"set": MOVABLE, "sum": REALS + FLOATS + COMPLEX, "prod": REALS, "min": REALS}
DTYPES |= {"max": REALS, "and": BITWISE, "or": BITWISE, "xor": BITWISE}
ops = pytest.mark.parametrize("op", DTYPES)


def data(rng, shape, dtype, op):
    if op == "set":
        return random_bits(rng, shape, dtype)
    x = operands(rng, shape, dtype, op)
    if op == "prod" and dtype in FLOATS:
        x = np.asarray(np.sign(x) if x.size < 100 else x)  # broadcast twos would overflow
    return sprinkle(rng, x, [nan, inf, -inf], pick(rng, [0, 0, 0.02]))


def check(backend, name, target, idx, values, *axis, op="set", mode="raise", **keywords):
    expected = getattr(reference, name)(target, idx, values, *axis, op=op, mode=mode)
    result = getattr(backend, name)(target, idx, values, *axis, op=op, mode=mode, **keywords)
    assert result is target
    (assert_same_bits if op == "set" else assert_same)(target, expected)


def random_target(rng, op):
    shape = random_shape(rng, (1, 3), limit=400, empty=False)
    return awkward(rng, data(rng, shape, pick(rng, DTYPES[op]), op), WRITABLE_LAYOUTS)


def random_values(rng, shape, target, op):
    if rng.random() < 0.3:
        shape = [pick(rng, [n, 1]) for n in shape[rng.integers(len(shape) + 1) :]]
    values = data(rng, tuple(shape), target.dtype.newbyteorder("="), op)
    return awkward(rng, values, WRITABLE_LAYOUTS if op == "prod" else LAYOUTS)


def random_keywords(backend, rng, op):
    mode = pick(rng, ["raise", "raise", "wrap", "clip", "drop"])
    return {"op": op, "mode": mode, "launch": pick(rng, [None] * 6 + backend.launches())}


@ops
def test_random_scatters(backend, cases, op):
    for rng in cases:
        target, keywords = random_target(rng, op), random_keywords(backend, rng, op)
        axis = int(rng.integers(target.ndim))
        sizes = target.shape[axis : axis + pick(rng, [1, 1, 2, 3])]
        shape = random_shape(rng, (0, 2), limit=2 + 2000 * int(np.prod(sizes)) // target.size)
        idx = tuple(awkward(rng, random_indices(rng, shape, n, keywords["mode"])) for n in sizes)
        shape = target.shape[:axis] + shape + target.shape[axis + len(sizes) :]
        if len(idx) == 1:
            idx, axis = idx[0], axis - pick(rng, [0, target.ndim])
        values = random_values(rng, shape, target, op)
        check(backend, "scatter", target, idx, values, axis, **keywords)


@ops
def test_random_scatters_along_an_axis(backend, cases, op):
    for rng in cases:
        target, keywords = random_target(rng, op), random_keywords(backend, rng, op)
        axis = random_axis(rng, target.ndim)
        shape, own = list(target.shape), [pick(rng, [n, n, n, 1]) for n in target.shape]
        shape[axis] = own[axis] = pick(rng, [0, 1, 2, 5, 17])
        idx = awkward(rng, random_indices(rng, own, target.shape[axis], keywords["mode"]))
        values = random_values(rng, shape, target, op)
        check(backend, "scatter_along_axis", target, idx, values, axis, **keywords)


@ops
def test_each_dtype_with_many_duplicates(backend, rng, op):
    for dtype in DTYPES[op]:
        for row in [(), (19,)]:
            target, values = (data(rng, (n, *row), dtype, op) for n in (7, 150))
            check(backend, "scatter", target, rng.integers(0, 6, 150), values, op=op)


@pytest.mark.parametrize("op", ["set", "sum", "max"])
@pytest.mark.parametrize("keys", ["equal", "few", "skewed", "sorted", "sparse"])
@pytest.mark.parametrize("row", [(), (16,)], ids=str)
def test_large_scatters(backend, rng, op, keys, row):
    n = backend.large // 5 // int(np.prod(row))
    size = {"few": 10, "sparse": 3 * n}.get(keys, n // 3)
    idx = (size * rng.random(n) ** (8 if keys == "skewed" else 1)).astype(int)
    idx = np.sort(idx) if keys == "sorted" else idx * (keys != "equal")
    target, values = (small_numbers(rng, (rows, *row), "f4") for rows in (size, n))
    check(backend, "scatter", target, idx, values, op=op)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "c8"])
def test_without_determinism_every_update_still_lands(backend, rng, dtype):
    target, values = small_numbers(rng, (50, 3), dtype), small_numbers(rng, (2000, 3), dtype)
    idx = rng.integers(0, 50, 2000)
    check(backend, "scatter", target, idx, values, op="sum", deterministic=False)


def test_negative_indices_work_and_are_left_as_they_were(backend):
    idx = np.array([-1, 0, -1])
    assert_same(backend.scatter(np.zeros(3, int), idx, [1, 2, 4], op="sum"), [2, 0, 5])
    assert_same(idx, [-1, 0, -1])
    assert_same(backend.scatter(np.zeros(3, int), idx, [1, 2, 4], mode="drop"), [2, 0, 0])


def test_the_last_duplicate_wins_with_its_whole_row(backend):
    assert_same(backend.scatter(np.zeros(2, int), [1, 1, 1], [4, 5, 6]), [0, 6])
    values = np.arange(500)[:, None].repeat(67, 1)
    idx = np.array([1, -1] * 250)
    result = backend.scatter(np.zeros((2, 67), int), idx, values, launch=simtops.Launch(blocks=9))
    assert_same(result, [[0] * 67, [499] * 67])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("target", "idx", "values", "expected"),
    [
        ([-inf, -inf], [0, 0, 1], [nan, 5, 2], [nan, 2]),
        ([nan, 9], [0, 1], [5, 2], [nan, 9]),
        ([-inf] * 3, [0, 0, 2], [-4, -2, -7], [-2, -inf, -7]),
    ],
)
@pytest.mark.parametrize(("op", "sign"), [("max", 1), ("min", -1)])
def test_extremes(backend, dtype, target, idx, values, expected, op, sign):
    target, values, expected = (
        np.multiply(sign, x).astype(dtype) for x in (target, values, expected)
    )
    assert_same(backend.scatter(target, np.array(idx), values, op=op), expected)


@pytest.mark.parametrize("op", ["sum", "prod", "min", "max"])
def test_other_elements_keep_their_bits(backend, op):
    bits = np.array([0x80000000, 0, 0xFF800123], "u4")
    target = backend.scatter(bits.view("f4").copy(), np.ones(100, int), 1, op=op)
    assert_same(target.view("u4")[::2], bits[::2])


@per_device
def test_values_are_cast_within_their_kind(backend):
    assert_same(backend.scatter(np.zeros(2, "u1"), [1], 200), np.uint8([0, 200]))
    assert_same(backend.scatter(np.ones(2, "f2"), [1, 1], 0.5, op="sum"), np.float16([1, 2]))
    assert_same(backend.scatter(np.zeros(2, "i1"), [0], np.int64([-3])), np.int8([-3, 0]))
    assert_same(backend.scatter(np.zeros(2, "f4"), [0], np.int64([3])), np.float32([3, 0]))
    assert_same(backend.scatter(np.zeros(2), 1, np.float32(3), op="max"), [0.0, 3])
    with pytest.raises(OverflowError):
        backend.scatter(np.zeros(2, "u1"), [0], 256)
    for values in (1.5, np.array([1.0]), np.array([1j])):
        with pytest.raises(TypeError):
            backend.scatter(np.zeros(2, int), [0], values)


@ops
@pytest.mark.parametrize("bad", [40, -41, 2**32])
@pytest.mark.parametrize("name", ["scatter", "scatter_along_axis"])
@per_device
def test_a_bad_index_leaves_the_target_untouched(backend, rng, op, bad, name):
    target, idx = np.arange(40), np.r_[rng.integers(0, 40, 3000), bad]
    with pytest.raises(IndexError, match=rf"{bad}\b.*\b40\b"):
        getattr(backend, name)(target, idx, 7, op=op)
    assert_same(target, np.arange(40))
    check(backend, name, target, idx[:9], 7, op=op)


@per_device
def test_other_bad_indices(backend):
    target = np.zeros((3, 4))
    for idx in (np.uint64([0, 2**64 - 1]), (np.array([0, 0]), np.array([0, 4]))):
        with pytest.raises(IndexError):
            backend.scatter(target, idx, 1.0, op="sum")
    assert not target.any()
    for mode in ("raise", "wrap", "clip"):
        with pytest.raises(IndexError):
            backend.scatter(np.zeros(0), [0], 1.0, mode=mode)
    assert backend.scatter(np.zeros(0), [0], 1.0, mode="drop").shape == (0,)


@per_device
def test_no_updates(backend):
    assert_same(backend.scatter(np.zeros(3, int), np.empty(0, int), 1, op="sum"), [0, 0, 0])


@pytest.mark.parametrize("op", ["set", "sum", "max"])
def test_values_and_indices_may_overlap_the_target(backend, rng, op):
    target = rng.permutation(3000)
    check(backend, "scatter", target, np.arange(1, 3000), target[:-1], op=op)
    target = rng.permutation(3000)
    check(backend, "scatter", target, target, np.arange(3000), op=op)


@per_device
@pytest.mark.parametrize("name", ["scatter", "scatter_along_axis"])
@pytest.mark.parametrize("layout", ["read-only", "mapped", "broadcast-rows"])
def test_a_read_only_target(backend, name, layout):
    target = LAYOUTS[layout](np.zeros(3))
    with pytest.raises(ValueError, match="read-only"):
        getattr(backend, name)(target, np.array([0]), 1.0, op="sum")
    assert not target.any()


@per_device
@pytest.mark.parametrize(
    ("error", "changes"),
    [
        (TypeError, {"target": [0.0, 0.0, 0.0]}),
        (TypeError, {"idx": np.array([0.0, 1.0])}),
        (TypeError, {"idx": np.array([True, False])}),
        (TypeError, {"op": "xor"}),
        (TypeError, {"out": np.zeros(3)}),
        (ValueError, {"values": np.ones(3)}),
        (ValueError, {"values": np.ones((2, 2))}),
        (ValueError, {"op": "median"}),
        (ValueError, {"mode": "fill"}),
        (ValueError, {"mode": "first"}),
        (np.exceptions.AxisError, {"axis": 1}),
    ],
)
@pytest.mark.parametrize("name", ["scatter", "scatter_along_axis"])
def test_bad_arguments(backend, name, error, changes):
    keywords = {"target": np.zeros(3), "idx": np.array([0, 1]), "values": np.ones(2)} | changes
    with pytest.raises(error):
        getattr(backend, name)(keywords.pop("target"), **keywords)
