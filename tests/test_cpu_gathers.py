"""The CPU's ways to gather, which only certain shapes reach."""

import numpy as np
import pytest

import simtops

from . import reference
from .arrays import (
    FLOATS,
    INTEGERS,
    REALS,
    assert_close,
    assert_same,
    assert_same_bits,
    awkward,
    pick,
    random_bits,
    random_indices,
    small_numbers,
)
from .backends import each_isa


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
@pytest.mark.parametrize("layout", ["C", "F"])
def test_long_lines_from_a_source_that_outgrows_the_cache(rng, layout):
    x = np.asarray(random_bits(rng, (3, 1_200_001), "i4"), order=layout)
    idx = rng.integers(x.shape[1], size=(3, 20_003))
    idx[1, 9000] = -5
    assert_same(simtops.gather(x, idx[0], 1), x[:, idx[0]])
    assert_same(simtops.gather_along_axis(x, idx), np.take_along_axis(x, idx, 1))
    idx[2, -1] = x.shape[1]
    with pytest.raises(IndexError, match="index 1200001 "):
        simtops.gather_along_axis(x, idx)


@each_isa
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("fields", [2, 3, 4, 5])
def test_one_field_of_many_records(rng, dtype, fields):
    x = random_bits(rng, (2, 1003, fields), dtype)[..., -1]
    assert_same_bits(simtops.gather(x, [1]), x[[1]])


@pytest.mark.parametrize("mode", ["raise", "fill"])
def test_slices_that_are_interleaved_in_the_source(rng, mode):
    x, idx = random_bits(rng, (90, 40, 50), "i4").copy("F"), random_indices(rng, 33, 90, mode)
    for blocks in (1, 7):
        found = simtops.gather(x, idx, mode=mode, launch=simtops.Launch(blocks))
        assert_same_bits(found, reference.gather(x, idx, 0, mode=mode))


@each_isa
def test_narrow_strided_rows_that_come_many_times(cases):
    for rng in cases:
        x = random_bits(rng, (pick(rng, [1, 9]), pick(rng, [3, 4])), pick(rng, REALS)).copy("F")
        idx = rng.integers(len(x), size=pick(rng, [400, 9000])).astype(pick(rng, INTEGERS))
        assert_same_bits(simtops.gather(x, idx), x[idx])


@each_isa
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
@pytest.mark.parametrize("columns", [2, 3, 4])
@pytest.mark.parametrize("rows", [120, 1_100_000])
def test_short_strided_rows(rng, dtype, columns, rows):
    x = random_bits(rng, (columns, rows), dtype).T
    for index_dtype in ("i1", "u2", "i4", "i8"):
        idx = rng.integers(
            min(rows, np.iinfo(index_dtype).max), size=max(rows // 20, 99), dtype=index_dtype
        )
        assert_same_bits(simtops.gather(x, idx), x[idx])
    idx[len(idx) // 2] = -1
    assert_same_bits(simtops.gather(x, idx), x[idx])
    idx[-1] = rows
    with pytest.raises(IndexError, match=f"index {rows} "):
        simtops.gather(x, idx)


@each_isa
def test_gathers_along_an_axis_of_one_element(cases):
    for rng in cases:
        x = awkward(rng, random_bits(rng, (pick(rng, [47, 48, 90, 3000]), 1), pick(rng, REALS)))
        mode = pick(rng, ["raise", "raise", "wrap", "fill"])
        idx = np.zeros(pick(rng, [2, 5, 17, 35, 200]), pick(rng, ["i1", "i4", "i8"]))
        idx[-1] = pick(rng, [0, -1])
        assert_same_bits(
            simtops.gather(x, idx, 1, mode=mode), reference.gather(x, idx, 1, mode=mode)
        )
        idx[1] = 1
        with pytest.raises(IndexError):
            simtops.gather(x, idx, 1)


@each_isa
@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ((9, 2, 4), 60),
        ((1, 300, 6), 4),
        ((2, 700, 11), 3),
        ((45, 13_000), 100),
        ((20_000, 5), 45_000),
    ],
)
def test_rows_of_a_fortran_table(rng, shape, count):
    x = np.asfortranarray(random_bits(rng, shape, pick(rng, ["u1", "i2", "f4"])))
    for low in (0, -shape[0]):
        idx = rng.integers(low, shape[0], count)
        assert_same_bits(simtops.gather(x, idx), x[idx])


def test_an_axis_of_one_element_keeps_its_place_in_the_result():
    x, idx = np.arange(600.0).reshape(20, 30), np.zeros(4, int)
    padded = np.lib.stride_tricks.as_strided(x, (20, 1, 27), (240, 8, 8))
    for keywords in {}, {"device": "cpu"}:
        assert simtops.gather(padded, idx, 1, **keywords).flags.c_contiguous
        assert simtops.gather(x.reshape(1, 20, 30).T, idx, 2, **keywords).flags.f_contiguous


@each_isa
def test_a_good_part_of_the_rows_of_a_fortran_table(cases):
    for rng in cases:
        shape = pick(rng, [(17, 700), (65, 130), (300, 33), (1000, 13)])
        x = np.asfortranarray(random_bits(rng, shape, pick(rng, REALS)))
        mode = pick(rng, ["raise", "raise", "fill"])
        count = pick(rng, [len(x) // 2, len(x), 11 * len(x)])
        idx = rng.integers(len(x), size=count).astype(pick(rng, ["i2", "u4", "i8"]))
        if idx.dtype.kind == "i":
            idx[rng.integers(count)] = pick(rng, [0, -1])
        keywords = pick(rng, [{}, {"launch": simtops.Launch(3)}])
        assert_same_bits(
            simtops.gather(x, idx, mode=mode, **keywords), reference.gather(x, idx, mode=mode)
        )
        idx[rng.integers(count)] = len(x)
        with pytest.raises(IndexError, match=f"index {len(x)} "):
            simtops.gather(x, idx, **keywords)


@each_isa
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8"])
def test_every_choice_of_fields_that_fits_a_shuffle(rng, dtype):
    most = 16 // np.dtype(dtype).itemsize
    for fields, count in np.ndindex(most, most):
        x = random_bits(rng, (int(rng.integers(2048, 2100)), fields + 1), dtype)
        idx = rng.integers(fields + 1, size=count + 1)
        assert_same_bits(simtops.gather(x, idx, 1, launch=simtops.Launch(1)), x[:, idx])


@pytest.mark.parametrize("axis", [1, 2])
def test_many_tiny_strided_slices(rng, axis):
    x, idx = random_bits(rng, (80, 3, 8), "i2")[:, :, ::2], np.array([2, 0, 0, 1])
    assert_same_bits(simtops.gather(x, idx, axis), x.take(idx, axis))
