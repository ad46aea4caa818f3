"""The CPU's ways to reduce, which only certain shapes reach."""

import statistics

import numpy as np
import pytest

import simtops

from . import exact, reference
from .arrays import (
    BFLOAT16,
    REALS,
    assert_close,
    assert_same,
    assert_same_bits,
    awkward,
    is_float,
    order_sensitive,
    pick,
    random_bits,
    small_numbers,
    sprinkle,
)
from .backends import ISAS, each_isa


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
@pytest.mark.parametrize("op", ["argmin", "argmax", "min", "max"])
def test_extremes_at_every_place_of_a_line(cases, op):
    for rng in cases:
        length, dtype = int(rng.integers(12, 300)), pick(rng, REALS[1:])
        best = pick(rng, [0, np.nan, np.inf]) if is_float(dtype) else 0
        x = (
            np.where(np.tri(length, k=-1), 1, best)
            if rng.random() < 0.5
            else np.ones((length,) * 2)
        )
        np.fill_diagonal(x, best)
        x = (x if op.endswith("min") else 1 - x).astype(dtype)
        for lines, axis in ((x, 1), (x.T.copy(), 0)):
            assert_same(getattr(simtops, op)(lines, axis), reference.reduce(op, lines, axis))


@pytest.mark.parametrize("op", ["sum", "mean"])
def test_sums_of_many_short_lines_on_every_instruction_set(cases, set_isa, op):
    for rng in cases:
        shape = int(rng.integers(1, 40)), int(rng.integers(1, 200))
        x, skipna = order_sensitive(rng, shape, pick(rng, ["f4", "f8"])), rng.random() < 0.5
        x[1:, 1:] = sprinkle(rng, x[1:, 1:], [np.nan], 0.2 * skipna)
        tame = np.where(np.isnan(x), x, small_numbers(rng, shape, x.dtype))
        axis, found = pick(rng, [0, 1]), []
        for isa in ISAS:
            set_isa(isa)
            found.append(getattr(simtops, op)(x, axis, skipna=skipna))
            assert_same_bits(found[-1], found[0])
            assert_close(
                getattr(simtops, op)(tame, axis, skipna=skipna),
                reference.reduce(op, tame, axis, skipna=skipna),
            )


@pytest.mark.parametrize("op", ["sum", "argmax", "var"])
def test_rows_of_several_pieces_under_any_launch(rng, op):
    x = small_numbers(rng, (7, 70_001), "f8")
    found = getattr(simtops, op)(x, 1)
    np.testing.assert_allclose(found, reference.reduce(op, x, 1), rtol=1e-14)
    for blocks in (1, 3, 11):
        assert_same_bits(getattr(simtops, op)(x, 1, launch=simtops.Launch(blocks)), found)


@each_isa
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4"])
@pytest.mark.parametrize("length", [33, 127, 200, 300_001])
def test_sums_of_narrow_integers_at_their_limits(rng, dtype, length):
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    lines = np.full((3, length), [[low], [high], [low]], dtype)
    lines[2] = random_bits(rng, length, dtype)
    assert_same(simtops.sum(lines, 1), lines.sum(1))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_products_on_every_instruction_set(cases, set_isa, dtype):
    for rng in cases:
        shape = rng.permutation([pick(rng, [1, 3, 21, 130]), pick(rng, [33, 70, 1031])])
        x, skipna = (1 + 0.01 * rng.standard_normal(shape)).astype(dtype), rng.random() < 0.3
        x[1:, 1:][rng.random(shape - 1) < 0.1 * skipna] = np.nan
        axis, found = pick(rng, [None, 0, 1]), []
        answers = np.nanprod(x.astype("g"), axis).astype("f8")
        for isa in ISAS:
            set_isa(isa)
            found.append(simtops.prod(x, axis, skipna=skipna, out=np.empty(answers.shape)))
            assert_same_bits(found[-1], found[0])
        np.testing.assert_allclose(found[0], answers, rtol=1e-12)


@each_isa
@pytest.mark.parametrize("op", ["sum", "mean", "max", "argmin", "minmax"])
def test_three_axes_in_any_order(cases, op):
    for rng in cases:
        shape = [pick(rng, [2, 7]), pick(rng, [9, 61, 130]), pick(rng, [24, 50, 101])]
        x = small_numbers(rng, rng.permutation(shape), pick(rng, REALS))
        x = x[..., : pick(rng, [None, -1])].transpose(rng.permutation(3))
        axis = pick(rng, [0, 1, 2, None] + [(0, 2)] * (op != "argmin"))
        found = getattr(simtops, op)(x, axis)
        for name, result in (
            zip(("min", "max"), found, strict=True) if op == "minmax" else [(op, found)]
        ):
            (assert_close if op == "mean" else assert_same)(result, reference.reduce(name, x, axis))


@each_isa
@pytest.mark.parametrize("op", ["sum", "mean", "prod"])
def test_columns_of_few_rows_have_the_bits_that_each_has_alone(cases, op):
    for rng in cases:
        shape = (int(rng.integers(1, 18)), pick(rng, [16, 17, 45, 300, 2050, 4200]))
        x = order_sensitive(rng, shape, pick(rng, ["f4", "f8"]))
        x[rng.random(shape) < 0.02] = pick(rng, [np.nan, np.inf, -0.0])
        x = np.asarray(x, order=pick(rng, "CF") if shape[0] < 14 and shape[1] > 256 else "C")
        reduce, skipna = getattr(simtops, op), rng.random() < 0.3
        found = reduce(x, 0, skipna=skipna)
        for column in (0, *rng.integers(shape[1], size=4), shape[1] - 1):
            assert_same_bits(found[column], reduce(x[:, column].copy(), skipna=skipna))


@pytest.mark.parametrize("op", ["sum", "min", "argmax", "var"])
def test_interleaved_results_that_share_few_cache_lines(rng, op):
    x = np.asfortranarray(small_numbers(rng, (62, 25, 90), "i2"))
    for blocks in (1, 5):
        found = getattr(simtops, op)(x, 2, launch=simtops.Launch(blocks))
        np.testing.assert_allclose(found, getattr(np, op)(x, 2), 1e-14, strict=True)


@pytest.mark.parametrize("dtype", ["i8", "f8"])
def test_many_positions_along_a_short_middle_axis(rng, dtype):
    x = small_numbers(rng, (306, 6, 3), dtype)
    for keywords in ({}, {"device": "cpu"}):
        assert_same(simtops.argmin(x, 1, **keywords), x.argmin(1))


@pytest.mark.parametrize("op", ["sum", "max", "argmax"])
def test_all_of_many_tiny_padded_sheets(cases, op):
    for rng in cases:
        shape = (pick(rng, [2, 3]), pick(rng, [4, 130, 700]), pick(rng, [2, 5]), pick(rng, [2, 7]))
        x = small_numbers(rng, np.add(shape, 1), pick(rng, ["i2", ">i4", "f4", "f8"]))
        x = x[1:, 1:, 1:, 1:]
        assert getattr(simtops, op)(x) == getattr(np, op)(x)
