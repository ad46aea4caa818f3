"""blur."""

import numpy as np
import pytest
from scipy import ndimage

import simtops

from .arrays import (
    REALS,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_same,
    assert_same_bits,
    awkward,
    is_float,
    output_for,
    pick,
    random_shape,
    small_numbers,
)
from .backends import ISAS, per_device
from .windows import BOUNDARIES, correlate, rounded

boundaries = pytest.mark.parametrize("boundary", BOUNDARIES)


def gaussian(x, sigma, axes=None, boundary="reflect", fill_value=0, truncate=4.0):
    return ndimage.gaussian_filter(
        x.astype("f8"), sigma, axes=axes, mode=boundary, cval=fill_value, truncate=truncate
    )


def assert_rounded_once(actual, exact, dtype):
    if is_float(dtype):
        assert_close(actual, rounded(exact, dtype), 8 if np.dtype(dtype).itemsize == 8 else 1)
    else:  # Only a tie may go either way.
        low, high = rounded(exact - 1e-9, dtype), rounded(exact + 1e-9, dtype)
        assert actual.dtype == low.dtype
        assert ((low <= actual) & (actual <= high)).all()


@pytest.mark.parametrize("ndim", [(1, 2), (2, 3), (3, 5)], ids=str)
def test_random_blurs(backend, cases, ndim):
    for rng in cases:
        x = awkward(rng, small_numbers(rng, random_shape(rng, ndim), pick(rng, REALS)))
        axes = pick(rng, [None, rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist()])
        sigmas = rng.choice([0, 0.1, 0.4, 1, 2.5], x.ndim if axes is None else len(axes))
        sigma = pick(rng, [sigmas[0], sigmas.tolist()])
        keywords = {"axes": axes, "boundary": pick(rng, list(BOUNDARIES))}
        keywords |= {"fill_value": pick(rng, [0, 2.5]), "truncate": pick(rng, [4.0, 1.5])}
        exact = gaussian(x, sigma, **keywords)
        out = output_for(rng, rounded(exact, x.dtype)) if rng.random() < 0.3 else None
        launch = pick(rng, [None, *backend.launches()])
        result = backend.blur(x, sigma, **keywords, out=out, launch=launch)
        assert_rounded_once(result, exact, x.dtype)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize(
    ("shape", "sigma"),
    [
        ((5000,), 3),
        ((40, 531), 2),
        ((900, 7), 1),
        ((23, 210, 3), (2, 2, 0)),
        ((2, 30, 33, 4), (0, 1, 1.5, 0)),
        ((12, 70, 35), 1),
        ((60, 70), 20),
        ((4, 5, 4, 6, 5), 0.6),
    ],
    ids=str,
)
def test_scipy_agrees_across_tiles(backend, rng, shape, sigma, dtype):
    x = (rng.random(shape) * (255 if dtype == "u1" else 65535)).astype(dtype)
    boundary = pick(rng, list(BOUNDARIES))
    result = backend.blur(x, sigma, boundary=boundary)
    assert_rounded_once(result, gaussian(x, sigma, boundary=boundary), dtype)


@per_device
@boundaries
@pytest.mark.parametrize(("length", "sigma"), [(1, 3), (2, 3), (5, 9), (6, 40), (1600, 420)])
def test_bells_wider_than_the_axis(backend, rng, length, sigma, boundary):
    x = rng.random(length)
    bell = np.exp(-0.5 * (np.arange(-4 * sigma, 4 * sigma + 1) / sigma) ** 2)
    expected = correlate(x, bell / bell.sum(), boundary, 2)
    assert_close(backend.blur(x, sigma, boundary=boundary, fill_value=2), expected)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "f2", "f4"])
def test_a_flat_image_stays_flat(backend, dtype):
    x = np.full((20, 70, 3), 255 if dtype == "u1" else 2047, dtype)
    assert_same(backend.blur(x, 1.7, axes=(0, 1)), x)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("picture", ["noise", "halftone"])
def test_bytes_round_as_their_float64_sums_do(backend, rng, picture, channels):
    x = rng.integers(0, 256, (150, 333, channels), "u1")
    if picture == "halftone":  # Every sum is all but a tie.
        x = (np.indices(x.shape).sum(axis=0) % 2 * 255).astype("u1")
    exact = backend.blur(x, 2, axes=(0, 1), out=np.empty(x.shape))
    assert_same(backend.blur(x, 2, axes=(0, 1)), rounded(exact, "u1"))


def test_a_nan_stays_inside_its_window(backend):
    x = np.zeros((30, 300), "f4")
    x[14, 100] = np.nan
    expected = np.zeros_like(x)
    expected[10:19, 96:105] = np.nan
    assert_same(backend.blur(x, 1), expected)


@per_device
def test_no_blur_is_a_copy(backend):
    x = np.array([2**62 + 1, 5])
    assert_same(backend.blur(x, 0), x)
    assert_same(backend.blur(x, 3, axes=()), x)
    assert_same(backend.blur(np.array(2.5), 1), np.array(2.5))
    assert_same(backend.blur(np.int16([300, 5]), 0, out=np.empty(2, "i1")), np.int8([127, 5]))


@pytest.mark.parametrize("shape", [(40, 421), (20, 21, 22)], ids=str)
@pytest.mark.parametrize("dtype", ["u1", "f4", "f8"])
def test_nothing_but_the_values_changes_the_bits(gpu, set_isa, rng, shape, dtype):
    x = (rng.random(shape) * 255).astype(dtype)
    expected = gpu.blur(x, 1.5)
    for isa in ISAS:
        set_isa(isa)
        for blocks in (1, 2, 7, 100):
            moved = awkward(rng, x, WRITABLE_LAYOUTS)
            assert_same_bits(simtops.blur(moved, 1.5, launch=simtops.Launch(blocks)), expected)


@per_device
@pytest.mark.parametrize(
    ("error", "match", "keywords"),
    [
        (ValueError, "sigma", {"sigma": -1}),
        (ValueError, "sigma", {"sigma": np.nan}),
        (ValueError, "sigma", {"sigma": (1, np.inf)}),
        (ValueError, "sigma", {"sigma": 1e300}),
        (ValueError, "each of the 2 axes", {"sigma": (1, 2, 3)}),
        (TypeError, "number", {"sigma": "wide"}),
        (TypeError, "number", {"sigma": None}),
        (ValueError, "truncate", {"truncate": -1}),
        (ValueError, "repeated", {"axes": (0, -2)}),
        (np.exceptions.AxisError, "axis", {"axes": 2}),
        (ValueError, "boundary", {"boundary": "edge"}),
        (TypeError, "complex", {"x": np.zeros(4, "c8")}),
    ],
)
def test_bad_arguments(backend, error, match, keywords):
    with pytest.raises(error, match=match):
        simtops.blur(**{"x": np.zeros((3, 4)), "sigma": 1, **keywords})
