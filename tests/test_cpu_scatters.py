"""The CPU's ways to scatter, which only certain shapes reach."""

import numpy as np
import pytest

import simtops

from . import reference
from .arrays import (
    FLOATS,
    REALS,
    WRITABLE_LAYOUTS,
    assert_same,
    assert_same_bits,
    awkward,
    operands,
    pick,
    random_bits,
    random_indices,
    small_numbers,
)
from .backends import ISAS, each_isa

OPS = ["set", "set", "sum", "sum", "min", "max"]


def check(rng, name, shape, idx, axis, *, op, dtype, mode="raise", **keywords):
    moved = idx.shape if idx.ndim > 1 else (*shape[:axis], len(idx), *shape[axis + 1 :])
    target, values = operands(rng, shape, dtype, op), awkward(rng, operands(rng, moved, dtype, op))
    expected = getattr(reference, name)(target, idx, values, axis, op=op, mode=mode)
    target = awkward(rng, target, WRITABLE_LAYOUTS)
    getattr(simtops, name)(target, idx, values, axis, op=op, mode=mode, **keywords)
    assert_same(target.astype(dtype), expected)


@each_isa
def test_slices_that_are_hit_many_times(cases):
    for rng in cases:
        shape = [pick(rng, [1, 2, 5, 19]), pick(rng, [1, 3, 8, 45, 300])]
        axis, size, count = int(rng.integers(3)), int(rng.integers(1, 12)), pick(rng, [6, 40, 150])
        dtype, op = pick(rng, REALS), pick(rng, OPS)
        mode = pick(rng, ["raise", "wrap", "drop"])
        idx = random_indices(rng, count, size, mode)
        check(
            rng, "scatter", np.insert(shape, axis, size), idx, axis, op=op, dtype=dtype, mode=mode
        )


@pytest.mark.parametrize("op", ["sum", "min"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(("size", "count"), [(260, 520), (130, 1040)])
def test_wide_rows_of_a_large_target(rng, op, dtype, size, count):
    target, values = (small_numbers(rng, (rows, 8203), dtype) for rows in (size, count))
    idx, expected = rng.integers(size, size=count), target.astype("f8")
    for position, row in zip(idx, values, strict=True):
        reference.UFUNCS[op](expected[position], row, out=expected[position])
    assert_same(simtops.scatter(target, idx, values, op=op), expected.astype(dtype))


@each_isa
@pytest.mark.parametrize(("op", "name"), [("min", "minimum"), ("max", "maximum")])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("repeats", [1, 70])
def test_scattered_extremes_of_special_numbers(op, name, dtype, repeats):
    special = [0.0, -0.0, 1, -1, 2, -2, 2.0**-24, -(2.0**-24), np.inf, -np.inf, np.nan, -np.nan]
    old, new = (side.ravel().astype(dtype) for side in np.meshgrid(special, special))
    idx, values = np.tile(np.arange(len(old)), repeats), np.tile(new, repeats)
    assert_same_bits(
        simtops.scatter(old.copy(), idx, values, op=op), getattr(simtops, name)(old, new)
    )


@each_isa
def test_short_lines_with_indices_of_their_own(cases):
    for rng in cases:
        outer, count, inner = pick(
            rng, [(300, 7, 1), (90, 5, 6), (3, 4, 300), (1, 3000, 11), (40, 100, 2)]
        )
        size, mode = pick(rng, [1, 6, 40]), pick(rng, ["raise", "drop"])
        idx = awkward(rng, random_indices(rng, (outer, count, inner), size, mode))
        dtype = pick(rng, FLOATS)
        check(
            rng,
            "scatter_along_axis",
            (outer, size, inner),
            idx,
            1,
            op="sum",
            dtype=dtype,
            mode=mode,
        )


@each_isa
@pytest.mark.parametrize(("op", "dtype"), [("min", "f4"), ("sum", "i8"), ("sum", "f4")])
@pytest.mark.parametrize(("size", "columns"), [(50, 3), (2500, 11)])
def test_long_narrow_lines_with_indices_of_their_own(rng, op, dtype, size, columns):
    idx = random_indices(rng, (17_001, columns), size)
    check(rng, "scatter_along_axis", (size, columns), idx, 0, op=op, dtype=dtype)


@each_isa
def test_lines_that_share_their_indices(cases):
    for rng in cases:
        lines, count, size = pick(rng, [(301, 2, 5), (1001, 7, 3), (21, 40, 60), (9, 1100, 900)])
        idx = np.sort(np.repeat(random_indices(rng, count, size), 3)[:count])
        check(
            rng,
            "scatter",
            (2, lines, size),
            idx,
            2,
            op=pick(rng, OPS),
            dtype=pick(rng, REALS),
            device="cpu",
        )


@each_isa
@pytest.mark.parametrize(
    ("op", "dtype"), [("set", "i8"), ("sum", "f4"), ("sum", "f8"), ("max", "i4")]
)
@pytest.mark.parametrize("mode", ["raise", "drop"])
def test_blocks_that_share_out_one_line(rng, op, dtype, mode):
    simtops.set_num_threads(3)
    idx = rng.integers(600_000, size=70_001).astype(pick(rng, ["i4", "i8"]))
    idx[rng.integers(len(idx), size=3)] = [0, 599_999, -1]
    check(rng, "scatter", (600_000,), idx, 0, op=op, dtype=dtype, mode=mode)


@each_isa
@pytest.mark.parametrize("op", ["set", "sum", "max"])
def test_a_few_long_rows(rng, op):
    check(rng, "scatter", (5, 70_003), np.array([4, 0, 4, -1, 2, 0]), 0, op=op, dtype="f4")


@each_isa
@pytest.mark.parametrize("hits", [65, 256, 300])
@pytest.mark.parametrize("count", [1000, 40_000, 140_000])
def test_one_crowded_element_among_many_is_summed_in_float64(rng, hits, count):
    idx = rng.permutation(np.r_[np.zeros(hits, int), 1 + np.arange(count)])
    target = np.zeros(5 * count, "f4")
    target[0] = 2**24
    simtops.scatter(target, idx, np.ones(len(idx), "f4"), op="sum")
    assert target[0] == np.float32(2**24 + hits)
    assert_same(target[1:], (np.arange(len(target) - 1) < count).astype("f4"))


def test_many_lines_whose_indices_outgrow_the_cache(rng):
    idx, values = rng.integers(5, size=(9000, 500)), rng.integers(9, size=(9000, 500), dtype="i4")
    expected = np.stack([(values * (idx == k)).sum(1, dtype="i4") + 1 for k in range(5)], 1)
    target = np.ones((9000, 5), "i4")
    assert_same(simtops.scatter_along_axis(target, idx, values, op="sum"), expected)
    idx[-1, -1] = 5
    with pytest.raises(IndexError, match="index 5 "):
        simtops.scatter_along_axis(target, idx, values, op="sum")
    assert_same(target, expected)


@pytest.mark.parametrize("op", ["set", "max"])
def test_columns_with_indices_of_their_own_in_a_large_target(rng, op):
    idx = random_indices(rng, (9, 11_003), 50, "raise")
    for blocks in (1, 3):
        launch = simtops.Launch(blocks)
        check(rng, "scatter_along_axis", (50, 11_003), idx, 0, op=op, dtype="f8", launch=launch)


@each_isa
@pytest.mark.parametrize("op", ["set", "sum"])
def test_sorted_indices_that_blocks_share_out(rng, op):
    simtops.set_num_threads(3)
    size = 2_100_000
    idx, values = (
        np.sort(rng.integers(size, size=70_000) // 500 * 500),
        small_numbers(rng, 70_000, "f8"),
    )
    idx[[3, 40_001, 69_999]] = size - 1, -2, 0
    expected = reference.scatter(np.zeros(size), idx, values, 0, op=op)
    for blocks in (1, 2, 3):
        assert_same(
            simtops.scatter(np.zeros(size), idx, values, op=op, launch=simtops.Launch(blocks)),
            expected,
        )


@pytest.mark.parametrize("op", ["set", "sum", "min"])
def test_few_entries_of_values_in_fortran_order(rng, op):
    target, values = small_numbers(rng, (700, 20), "f4"), small_numbers(rng, (24, 700), "f4").T
    idx = rng.integers(-20, 20, 24)
    expected = reference.scatter(target, idx, values, 1, op=op)
    assert_same(simtops.scatter(target, idx, values, 1, op=op), expected)


@each_isa
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("size", [700, 5000])
@pytest.mark.parametrize("hot", [False, True])
def test_one_crowded_line_among_sparse_ones(rng, axis, size, hot):
    idx, values = rng.integers(-9, size + 9, (5, 400)), small_numbers(rng, (5, 400), "f4")
    target = np.zeros((5, size), "f4")
    if hot:  # In float32, each of these terms would be lost.
        idx[3, :300], idx[3, 300:], values[3, :300], target[3, 8] = 8, 9, 0.5, 2**24
    idx, values, target = (x if axis else x.T.copy() for x in (idx, values, target))
    expected = reference.scatter_along_axis(target, idx, values, axis, op="sum", mode="drop")
    assert_same(
        simtops.scatter_along_axis(target, idx, values, axis, op="sum", mode="drop"), expected
    )
    assert (target.max() == 2**24 + 150) == hot


@each_isa
def test_sums_into_far_more_elements_than_entries(cases):
    for rng in cases:
        dtype = np.dtype(pick(rng, ["f2", "f4"]))
        lines, count = pick(rng, [(1, 70), (1, 600), (1, 9000), (3, 700), (1, 70_000)])
        size, mode = 20 * count, pick(rng, ["raise", "wrap", "drop"])
        idx = random_indices(rng, (lines, count), size, mode)
        idx[:, ::2] = idx[:, :1]
        name = "scatter" if lines == 1 else "scatter_along_axis"
        check(rng, name, (lines, size), idx.squeeze(), 1, op="sum", dtype=dtype, mode=mode)


@each_isa
@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("columns", [(), (5,)])
def test_a_sparse_sum_is_rounded_once(dtype, columns):
    # Added one by one, no term would change the total.
    big, count = 2.0 ** (np.finfo(dtype).nmant + 1), 2 if dtype == "f2" else 200
    target = np.full((9000, *columns), big, dtype)
    idx = np.array([7] * count + [8, 8999])
    simtops.scatter(target, idx, np.ones((len(idx), *columns), dtype), op="sum")
    assert np.all(target[7] == big + count)
    assert np.all(np.delete(target, 7, 0) == big)


@each_isa
def test_a_bad_index_in_a_sparse_sum_changes_nothing():
    for lines in (1, 3):
        target, idx = np.ones((lines, 30_000), "f2"), np.tile(np.arange(900), (lines, 1))
        idx[-1, -1] = 30_000
        with pytest.raises(IndexError, match="30000"):
            simtops.scatter_along_axis(target, idx, np.ones(idx.shape, "f2"), op="sum")
        assert np.all(target == 1)


@each_isa
def test_rows_that_are_packed_from_several_axes(cases):
    for rng in cases:
        row = pick(rng, [(28, 4), (3, 3, 5), (4, 81), (700,), (2, 1100)])
        size, count = pick(rng, [(90, 70), (900, 40), (3, 50)])
        dtype, op = pick(rng, REALS), pick(rng, OPS)
        idx = (
            rng.permutation(size)[:count] if rng.random() < 0.5 else rng.integers(size, size=count)
        )
        launch = simtops.Launch(pick(rng, [1, 3]))
        idx = idx.astype(pick(rng, ["i1", "u1", "i8"] if size > 127 else ["i8"]))
        check(rng, "scatter", (size, *row), idx, 0, op=op, dtype=dtype, launch=launch)


def test_a_long_sparse_sum_with_many_hot_elements(rng):
    size, count = 3_000_000, 2**19
    hot = np.repeat(rng.choice(size, 5000, replace=False), 70)
    idx = np.concatenate([hot, rng.integers(size, size=count - len(hot) - 5000), np.full(5000, 9)])
    target = np.zeros(size, "f4")
    target[9] = 2**24
    simtops.scatter(target, idx, np.ones(count, "f4"), op="sum")
    expected = np.bincount(idx, minlength=size)
    assert target[9] == np.float32(2**24 + expected[9])
    assert_same(np.delete(target, 9), np.delete(expected, 9).astype("f4"))
    idx[-1] = size
    before = target.copy()
    with pytest.raises(IndexError):
        simtops.scatter(target, idx, np.ones(count, "f4"), op="sum")
    assert_same(target, before)


@each_isa
@pytest.mark.parametrize("op", ["sum", "max"])
def test_shared_ids_along_lines_that_outgrow_the_cache(rng, op):
    values, idx = small_numbers(rng, (1500, 723), "i8"), rng.integers(30, size=723)
    ids = simtops.Segments(ids=idx)
    reduce = reference.UFUNCS[op].reduce
    expected = np.stack([reduce(values[:, idx == k], 1) for k in range(30)], 1)
    assert_same(simtops.segment_reduce(values, ids, op, axis=1), expected)


@each_isa
def test_rows_that_each_take_many_entries(cases):
    for rng in cases:
        size, mode = pick(rng, [1, 7, 100]), pick(rng, ["raise", "drop"])
        idx, shape = random_indices(rng, 2100, size, mode), (size, pick(rng, [33, 64, 70]))
        op, dtype = pick(rng, ["sum", "min", "max"]), pick(rng, ["f4", "f8"])
        check(rng, "scatter", shape, idx, 0, op=op, dtype=dtype, mode=mode)


@each_isa
def test_many_lines_that_share_their_indices(cases):
    for rng in cases:
        size, mode = pick(rng, [1, 5, 40]), pick(rng, ["raise", "wrap", "drop"])
        idx = random_indices(rng, pick(rng, [45, 130]), size, mode)
        shape, op = (*pick(rng, [(95,), (3, 33)]), size), pick(rng, ["sum", "min", "max"])
        check(rng, "scatter", shape, idx, len(shape) - 1, op=op, dtype=pick(rng, REALS), mode=mode)


@pytest.mark.parametrize("op", ["sum", "max"])
def test_a_bad_index_that_many_lines_share_leaves_the_target(rng, op):
    target, idx = np.zeros((300, 20)), rng.integers(20, size=100)
    idx[-1] = 20
    with pytest.raises(IndexError, match="index 20 "):
        simtops.scatter(target, idx, np.ones((300, 100)), 1, op=op)
    assert not target.any()


@pytest.mark.parametrize("dtype", [d for d in FLOATS if d.itemsize < 8], ids=str)
def test_sums_along_many_short_lines_round_once(cases, set_isa, dtype):
    for rng in cases:
        size, count = pick(rng, [(70, 66), (97, 90), (900, 70), (4096, 512)])
        mode, lines = pick(rng, ["raise", "drop"]), pick(rng, [(9,), (3, 4)])
        idx = random_indices(rng, (*lines, count), size, mode)
        idx[..., ::3] = 5
        target, values = (
            (rng.integers(-255, 256, (*lines, n)) * 2.0 ** rng.integers(-9, 1, (*lines, n))).astype(
                dtype
            )
            for n in (size, count)
        )
        values.flat[:2] = pick(rng, [1, np.inf, np.nan])
        wide = reference.scatter_along_axis(
            target.astype("f8"), idx, values.astype("f8"), -1, op="sum", mode=mode
        )
        for isa in ISAS:
            set_isa(isa)
            found = simtops.scatter_along_axis(target.copy(), idx, values, op="sum", mode=mode)
            assert_same(found, wide.astype("f4").astype(dtype))


@each_isa
@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_elements_of_short_lines_that_get_no_term_keep_their_bits(rng, dtype):
    target, idx = random_bits(rng, (300, 101), dtype), 2 * rng.integers(51, size=(300, 80))
    target[::2, 1] = -0.0
    found = simtops.scatter_along_axis(target.copy(), idx, np.ones(idx.shape, dtype), op="sum")
    assert found[:, 1::2].tobytes() == target[:, 1::2].tobytes()
