"""The CPU's ways to reduce segments, which only certain shapes reach."""

import numpy as np
import pytest

import simtops

from . import reference
from .arrays import (
    FLOATS,
    INTEGERS,
    assert_close,
    assert_same,
    awkward,
    pick,
    random_indices,
    small_numbers,
)
from .backends import each_isa


def test_bags_from_a_table_in_fortran_order(rng):
    x = small_numbers(rng, (1000, 133), "f4").copy("F")
    idx, bags = rng.integers(1000, size=2400), simtops.Segments(offsets=np.arange(0, 2401, 8))
    assert_same(simtops.gather_reduce(x, idx, bags), x[idx].reshape(300, 8, 133).sum(1))


@each_isa
def test_bags_of_wide_rows(cases):
    for rng in cases:
        x = small_numbers(rng, (pick(rng, [9, 700]), pick(rng, [29, 61, 200])), pick(rng, FLOATS))
        x, op = awkward(rng, x), pick(rng, ["sum", "max"])
        idx, ids = random_indices(rng, 400, len(x)), np.sort(rng.integers(9, size=400))
        bags = simtops.Segments(offsets=np.searchsorted(ids, np.arange(10)))
        found = simtops.gather_reduce(x, idx, bags, op)
        assert_same(found, reference.segment_reduce(x[idx], ids, 9, op))


@each_isa
@pytest.mark.parametrize("op", ["sum", "mean", "min", "argmax", "var", "count"])
@pytest.mark.parametrize("size", [2, 6, 7])
def test_long_lines_in_a_few_segments(rng, op, size):
    x, ids = small_numbers(rng, (9001, 2), "f4"), rng.integers(-1, size + 1, 9001)
    found = simtops.segment_reduce(x, simtops.Segments(ids=ids, size=size, mode="drop"), op)
    compare = assert_close if op in ("mean", "var") else assert_same
    compare(found, reference.segment_reduce(x, ids, size, op))


@each_isa
@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8"])
@pytest.mark.parametrize(("rows", "columns"), [(5, 3), (40, 77), (450, 210)])
def test_bags_from_strips_of_a_strided_table(rng, dtype, rows, columns):
    x = small_numbers(rng, (rows, columns), dtype).copy("F")
    idx, ids = rng.integers(-rows, rows, 9000), np.sort(rng.integers(12, size=9000) ** 2 // 50)
    bags = simtops.Segments(offsets=np.searchsorted(ids, np.arange(5)))
    for op in ("sum", "max"):
        expected = reference.segment_reduce(x[idx], ids, 4, op)
        for blocks in (1, 2, 40):
            found = simtops.gather_reduce(x, idx, bags, op, launch=simtops.Launch(blocks))
            assert_same(found, expected)


@each_isa
def test_narrow_rows_in_long_segments(cases):
    for rng in cases:
        count, size = pick(rng, [700, 9000]), pick(rng, [1, 2, 9])
        shape = (*pick(rng, [(), (3,)]), count, int(rng.integers(2, 6)))
        x = awkward(rng, small_numbers(rng, shape, pick(rng, FLOATS + INTEGERS[2:5])))
        ids, op = np.sort(rng.integers(size, size=count)), pick(rng, ["sum", "mean", "argmin"])
        segments = simtops.Segments(offsets=np.searchsorted(ids, np.arange(size + 2)))
        launch = simtops.Launch(int(rng.integers(1, 8)))
        (assert_close if op == "mean" else assert_same)(
            simtops.segment_reduce(x, segments, op, axis=-2, launch=launch),
            reference.segment_reduce(x, ids, size + 1, op, axis=x.ndim - 2),
        )


@pytest.mark.parametrize("size", [2000, 3000, 16_000, 17_000])
def test_many_lines_that_share_many_ids(rng, size):
    x, ids = small_numbers(rng, (19, 9000), "f4"), rng.integers(size, size=9000)
    expected = np.zeros((19, size), "f4")
    np.add.at(expected, (slice(None), ids), x)
    assert_same(simtops.segment_reduce(x, simtops.Segments(ids=ids, size=size), axis=1), expected)


@each_isa
def test_short_segments_along_the_last_axis(cases):
    for rng in cases:
        lines, count = pick(rng, [(33, 5), (700, 6), (150, 90), (40, 700)])
        x = awkward(rng, small_numbers(rng, (lines, count), pick(rng, FLOATS)))
        size, op = int(rng.integers(1, count)), pick(rng, ["sum", "mean", "max"])
        ids = np.sort(rng.integers(size, size=count))
        segments = simtops.Segments(offsets=np.searchsorted(ids, np.arange(size + 1)))
        launch = simtops.Launch(int(rng.integers(1, 30)))
        (assert_close if op == "mean" else assert_same)(
            simtops.segment_reduce(x, segments, op, axis=1, launch=launch),
            reference.segment_reduce(x, ids, size, op, axis=1),
        )


@each_isa
@pytest.mark.parametrize("place", [0, 700, 2990, 2999])
@pytest.mark.parametrize("length", [3, 100, 3000])
def test_one_index_among_plain_ones_that_needs_its_rule(rng, place, length):
    x, idx = small_numbers(rng, (50, 20), "f4"), rng.integers(50, size=3000)
    bags, weights = (
        simtops.Segments(offsets=np.arange(0, 3001, length)),
        small_numbers(rng, 3000, "f4"),
    )
    for index, mode, row in ((-3, "raise", 47), (53, "wrap", 3), (2**62, "clip", 49)):
        idx[place] = row
        expected = (x[idx] * weights[:, None]).reshape(-1, length, 20).sum(1)
        idx[place] = index
        assert_same(simtops.gather_reduce(x, idx, bags, weights=weights, mode=mode), expected)
    with pytest.raises(IndexError, match=str(2**62)):
        simtops.gather_reduce(x, idx, bags)


@pytest.mark.parametrize("size", [9, 5000])
def test_grouping_ids_that_come_in_runs(rng, size):
    ids = np.repeat(rng.integers(-1, size, 60), rng.integers(1, 70, 60))
    x, segments = (
        small_numbers(rng, (len(ids), 8), "f4"),
        simtops.Segments(ids=ids, size=size, mode="drop"),
    )
    assert_same(
        simtops.segment_reduce(x, segments, "argmax"),
        reference.segment_reduce(x, ids, size, "argmax"),
    )
    expected = reference.scatter(
        np.zeros((size, 8), "f2"), ids, x.astype("f2"), 0, op="sum", mode="drop"
    )
    assert_same(
        simtops.scatter(np.zeros((size, 8), "f2"), ids, x.astype("f2"), op="sum", mode="drop"),
        expected,
    )


@each_isa
@pytest.mark.parametrize("op", ["sum", "mean", "min", "argmax", "var", "count"])
def test_narrow_rows_by_unsorted_ids(cases, op):
    for rng in cases:
        count, size = pick(rng, [(40, 7), (700, 300), (9000, 5), (9000, 2000)])
        shape = (*pick(rng, [(), (), (3,)]), count, int(rng.integers(2, 7)))
        x = awkward(rng, small_numbers(rng, shape, pick(rng, FLOATS + INTEGERS)))
        ids = np.repeat(rng.integers(-1, size + 1, count), pick(rng, [1, 1, 21]))[:count]
        segments, keywords = simtops.Segments(ids=ids, size=size, mode="drop"), {"axis": x.ndim - 2}
        if op in ("sum", "mean") and rng.random() < 0.3:
            keywords["weights"] = rng.integers(1, 4, count).astype("f4")
        launch = simtops.Launch(int(rng.integers(1, 8)))
        (assert_close if op in ("mean", "var") else assert_same)(
            simtops.segment_reduce(x, segments, op, launch=launch, **keywords),
            reference.segment_reduce(x, ids, size, op, **keywords),
            *([64] if op == "var" else []),
        )
