"""The CPU's special loops, which only certain sizes reach, against NumPy and exact arithmetic."""

import statistics
import time

import numpy as np
import pytest

import simtops

from . import exact, reference
from .arrays import (
    BFLOAT16,
    FLOATS,
    INTEGERS,
    REALS,
    assert_close,
    assert_same,
    assert_same_bits,
    awkward,
    order_sensitive,
    pick,
    random_bits,
    random_indices,
    small_numbers,
    sprinkle,
)
from .backends import ISAS, each_isa


@each_isa
def test_gathers_from_short_tables(cases):
    for rng in cases:
        size = int(2 ** rng.integers(10) + rng.integers(-1, 2)) or 1
        lines, count = pick(rng, [(1, 700), (1, 2500), (3, 1100), (40, 9), (40, 90), (20, 1030)])
        x = awkward(rng, random_bits(rng, (lines, size), pick(rng, REALS)))
        mode = pick(rng, ["raise", "clip", "fill"])
        idx = rng.integers(size, size=(lines, count)).astype(pick(rng, INTEGERS[3:]))
        if rng.random() < 0.3:
            idx[rng.integers(lines), rng.integers(count)] = size - (mode == "raise")
        keywords = pick(rng, [{"mode": mode}, {}] if mode == "raise" else [{"mode": mode}])
        assert_same_bits(
            simtops.gather_along_axis(x, idx, **keywords),
            reference.gather_along_axis(x, idx, mode=mode),
        )
        for row in idx[:3]:
            assert_same_bits(
                simtops.gather(x, row, 1, **keywords), reference.gather(x, row, 1, mode=mode)
            )


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_a_streamed_gather_from_a_short_table(rng, dtype):
    x, idx = random_bits(rng, 20, dtype), rng.integers(20, size=2_000_003)
    out = np.empty(len(idx) + 1, dtype)[1:]
    assert_same_bits(simtops.gather(x, idx, out=out), x[idx])
    idx[1_500_001] = 20
    with pytest.raises(IndexError, match="index 20 "):
        simtops.gather(x, idx)


@each_isa
def test_few_rows_read_many_times(cases):
    for rng in cases:
        rows, columns = int(rng.integers(1, 60)), int(rng.integers(2, 150))
        x = awkward(rng, small_numbers(rng, (rows, columns), pick(rng, FLOATS + INTEGERS[2:5])))
        idx = random_indices(rng, 300, rows)
        assert_same_bits(simtops.gather(x, idx), x[idx])
        ids, op = np.sort(rng.integers(4, size=300)), pick(rng, ["sum", "mean", "max", "argmin"])
        segments = simtops.Segments(offsets=np.searchsorted(ids, np.arange(6)))
        compare = assert_close if op == "mean" else assert_same
        compare(
            simtops.gather_reduce(x, idx, segments, op),
            reference.segment_reduce(x[idx], ids, 5, op),
        )


def test_bags_from_a_table_in_fortran_order(rng):
    x = small_numbers(rng, (1000, 133), "f4").copy("F")
    idx, bags = rng.integers(1000, size=2400), simtops.Segments(offsets=np.arange(0, 2401, 8))
    assert_same(simtops.gather_reduce(x, idx, bags), x[idx].reshape(300, 8, 133).sum(1))


@each_isa
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2"])
def test_variances_of_small_integers(rng, dtype):
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    lines = np.full((4, 70_001), [[low], [high], [high], [low]], dtype)
    lines[2, 0] = low
    lines[3] = random_bits(rng, 70_001, dtype)
    answers = np.array([float(statistics.pvariance(line.astype(int).tolist())) for line in lines])
    np.testing.assert_allclose(simtops.var(lines, 1), answers, rtol=2.0**-49)


@each_isa
@pytest.mark.parametrize("op", ["min", "max", "argmin", "argmax"])
def test_bools_whose_answer_comes_early_or_late(cases, op):
    for rng in cases:
        x = np.full((pick(rng, [1, 3, 300]), 1500), rng.random() < 0.5)
        x[np.arange(len(x)), rng.integers(pick(rng, [5, 130, 1500]), size=len(x))] ^= True
        x = awkward(rng, x)
        for axis in (None, 1):
            for keywords in ({}, {"device": "cpu"}):
                assert_same(getattr(simtops, op)(x, axis, **keywords), getattr(np, op)(x, axis))


@pytest.mark.parametrize("count", [40_000, 200_003, 600_007])
def test_calls_that_find_the_workers_asleep(rng, count):
    x, idx = order_sensitive(rng, count, "f8"), rng.integers(count, size=count)
    simtops.set_num_threads(3)
    for call in (
        lambda **keywords: simtops.gather(x, idx, **keywords),
        lambda **keywords: simtops.var(x, **keywords),
        lambda **keywords: simtops.cumsum(x, **keywords),
        lambda **keywords: simtops.blur(x, 2, **keywords),
        lambda **keywords: simtops.scatter(np.zeros(99), idx % 99, x, op="sum", **keywords),
    ):
        time.sleep(0.002)
        assert_same_bits(call(), call(launch=simtops.Launch(1)))


@each_isa
@pytest.mark.parametrize("dtype", ["i8", "u8"])
@pytest.mark.parametrize("length", [33, 1000, 70_001])
def test_means_of_wide_integers(rng, dtype, length):
    lines = random_bits(rng, (4, length), dtype).copy()
    lines[0], lines[1] = np.iinfo(dtype).min, np.iinfo(dtype).max
    lines[2] = small_numbers(rng, length, dtype)
    answers = [sum(line.tolist()) / length for line in lines]
    np.testing.assert_allclose(simtops.mean(lines, 1), answers, rtol=2.0**-51)


@pytest.mark.parametrize("op", ["sum", "mean"])
def test_sums_of_halves_on_every_instruction_set(cases, set_isa, op):
    for rng in cases:
        shape = rng.permutation([pick(rng, [1, 3, 21, 130]), pick(rng, [33, 70, 1031, 9001])])
        x = (rng.standard_normal(shape) * 2.0 ** rng.integers(-24, 14, shape)).astype("f2")
        skipna, axis = rng.random() < 0.3, pick(rng, [None, 0, 1])
        x[1:, 1:][rng.random(shape - 1) < 0.1 * skipna] = np.nan
        answers = getattr(np, f"nan{op}")(x.astype("g"), axis).astype("f8")
        found = []
        for isa in ISAS:
            set_isa(isa)
            found.append(getattr(simtops, op)(x, axis, skipna=skipna, out=np.empty(answers.shape)))
            assert_same_bits(found[-1], found[0])
        assert_close(found[0], answers)


@pytest.mark.parametrize("shape", [(11, 800_003), (2999, 3001), (560_001, 16)])
def test_column_sums_of_more_than_the_cache_holds(rng, shape):
    x = rng.integers(-9, 10, shape, "i1").astype("f4")
    assert_same(simtops.sum(x, 0), x.sum(0))


@each_isa
def test_few_slices_read_many_times(cases):
    for rng in cases:
        shape = (
            int(rng.integers(1, 20)),
            *rng.permutation([pick(rng, [2, 5]), pick(rng, [3, 70])]),
        )
        x, mode = (
            awkward(rng, random_bits(rng, shape, pick(rng, REALS))),
            pick(rng, ["raise", "fill"]),
        )
        idx = random_indices(rng, 150, len(x), mode)
        found = simtops.gather(x, idx, mode=mode, launch=simtops.Launch(pick(rng, [1, 3])))
        assert_same_bits(found, reference.gather(x, idx, mode=mode))


@each_isa
def test_gathers_of_images_whose_channels_come_last(cases):
    for rng in cases:
        shape = (pick(rng, [1, 6]), pick(rng, [16, 77, 900]), pick(rng, [2, 3, 7, 18, 40]))
        x = random_bits(rng, shape, pick(rng, REALS)).transpose(0, 2, 1)
        idx = random_indices(rng, pick(rng, [1, 4]), len(x))
        assert_same_bits(simtops.gather(x, idx), x[idx])


@each_isa
@pytest.mark.parametrize("length", [2, 7, 8, 19, 33, 128, 131, 256, 1024, 1025])
def test_variances_of_short_lines(rng, length):
    lines = np.stack([1e9 + rng.random(length), np.resize([0.1, -0.1], length), rng.random(length)])
    lines[2, 0] = 1e7
    for line in (*lines, (lines[0] * 1e3).astype("i8"), lines[0].astype("i4")):
        answer = exact.variance(line.astype("f8"))
        for view in (line, np.repeat(line, 2)[::2]):
            assert exact.error(simtops.var(view), answer) <= 16 * 2.0**-52 * answer
    assert simtops.var(np.r_[0, np.full(length - 1, 1e307)]) == np.inf


@each_isa
@pytest.mark.parametrize("dtype", [np.dtype("f2"), *BFLOAT16], ids=str)
def test_extremes_of_halves(cases, dtype):
    for rng in cases:
        x = rng.random((5, pick(rng, [40, 333, 9000]))) + pick(rng, [0, -1, -0.5])
        x = sprinkle(rng, x, [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], 1 / x.shape[1])
        x, axis = awkward(rng, x.astype(dtype)), pick(rng, [None, 1])
        low, high = simtops.minmax(x, axis)
        for op, found in (("min", low), ("max", high)):
            assert_same(found, reference.reduce(op, x, axis))
            assert_same(getattr(simtops, op)(x, axis), found)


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


def test_a_pause_lengthens_the_shortcuts_and_changes_nothing(rng):
    x, idx = random_bits(rng, (300, 170), "i4"), rng.integers(170, size=100)
    for call in (
        lambda **keywords: simtops.gather(x, idx, 1, **keywords),
        lambda **keywords: simtops.gather(x, np.tile(idx, 9), **keywords),
        lambda **keywords: simtops.add(x.T, x.T[:1], **keywords),
    ):
        time.sleep(0.002)
        found, general = call(), call(device="cpu")
        assert_same_bits(found, general)
        assert found.strides == general.strides
