"""transpose."""

import itertools

import numpy as np
import pytest

import simtops

from .arrays import (
    MOVABLE,
    assert_same_bits,
    awkward,
    output_for,
    pick,
    random_bits,
    random_shape,
)
from .backends import per_device, per_isa


@pytest.mark.parametrize("ndim", [(0, 2), (2, 3), (3, 6)], ids=str)
def test_random_transposes(backend, cases, ndim):
    for rng in cases:
        x = awkward(rng, random_bits(rng, random_shape(rng, ndim), pick(rng, MOVABLE)))
        axes = [int(axis) - pick(rng, [0, x.ndim]) for axis in rng.permutation(x.ndim)]
        axes = pick(rng, [None, axes, tuple(axes)])
        expected = np.transpose(x, axes)
        out = output_for(rng, expected) if rng.random() < 0.3 else None
        result = backend.transpose(x, axes, out=out, launch=pick(rng, [None, *backend.launches()]))
        assert result.flags.c_contiguous if out is None else result is out
        assert_same_bits(result, expected)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c16", "S3"])
def test_matrices_around_the_tile_sizes(backend, rng, dtype):
    shapes = [(8, 8), (16, 16), (31, 33), (64, 64), (65, 130)]
    shapes += [shape for n in (2, 3, 4, 5, 7, 8, 11, 15) for shape in [(n, 301), (301, n)]]
    for shape in shapes:
        x = random_bits(rng, shape, dtype)
        assert_same_bits(backend.transpose(x), x.T)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4"])
def test_some_fields_of_small_structures(backend, rng, dtype):
    for fields, taken in itertools.product((3, 6, 10), (2, 3, 5)):
        x = random_bits(rng, (203, fields), dtype)[:, -taken:]
        assert_same_bits(backend.transpose(x), x.T)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1024, 1103), (1031, 1103), (3, 1024, 350)], ids=str)
@per_isa
def test_matrices_of_many_tiles(backend, rng, shape, dtype):
    whole = random_bits(rng, shape, dtype)
    axes = (*range(whole.ndim - 2), -1, -2)
    for x in (whole, whole[..., ::2], whole[..., ::-1], whole[..., ::-3]):
        assert_same_bits(simtops.transpose(x, axes), x.transpose(axes))


@per_isa
@pytest.mark.parametrize("shape", [(3, 301, 143, 5), (2, 1000, 7), (70, 9, 4, 130)], ids=str)
def test_short_axes_among_long_ones(backend, rng, shape):
    for axes in itertools.permutations(range(len(shape))):
        x = awkward(rng, random_bits(rng, shape, pick(rng, ["u1", "f4", "S3"])))
        launch = pick(rng, [None, *backend.launches()])
        assert_same_bits(simtops.transpose(x, axes, launch=launch), x.transpose(axes))


def test_every_permutation(backend, rng):
    x = random_bits(rng, (2, 9, 17, 3), "f4")
    for axes in itertools.permutations(range(4)):
        assert_same_bits(backend.transpose(x, axes), x.transpose(axes))


@pytest.mark.parametrize("columns", [3, 317, 1024])
def test_large_matrices(backend, rng, columns):
    x = random_bits(rng, (backend.large // columns, columns), "f4")
    assert_same_bits(backend.transpose(x), x.T)


@per_device
def test_the_identity_still_copies(backend):
    x = np.arange(6).reshape(2, 3)
    result = backend.transpose(x, (0, 1))
    assert_same_bits(result, x)
    assert not np.shares_memory(result, x)


def test_in_place(backend, rng):
    x = random_bits(rng, (70, 70), "f4")
    expected = x.T.copy()
    assert_same_bits(backend.transpose(x, out=x), expected)


@per_device
@pytest.mark.parametrize(
    ("error", "keywords"),
    [
        (ValueError, {"axes": (0,)}),
        (ValueError, {"axes": (0, 1, 2)}),
        (ValueError, {"axes": (1, -1)}),
        (np.exceptions.AxisError, {"axes": (0, 2)}),
        (TypeError, {"axes": (0.0, 1.0)}),
        (TypeError, {"out": np.zeros((3, 2), "f4")}),
    ],
)
def test_bad_arguments(backend, error, keywords):
    with pytest.raises(error):
        backend.transpose(np.zeros((2, 3)), **keywords)
