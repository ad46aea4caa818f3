"""stencil, von_neumann and moore."""

import numpy as np
import pytest
from scipy import ndimage

import simtops

from .arrays import (
    LAYOUTS,
    REALS,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_same,
    assert_same_bits,
    awkward,
    output_for,
    pick,
    random_shape,
    small_numbers,
    sprinkle,
)
from .backends import ISAS, per_device
from .windows import BOUNDARIES, correlate, rounded

boundaries = pytest.mark.parametrize("boundary", BOUNDARIES)


def random_weights(rng, ndim):
    shape = np.ones(rng.integers(1, ndim + 1), int)
    shape[rng.permutation(len(shape))[:3]] = rng.choice([1, 2, 3, 3, 4, 5], min(len(shape), 3))
    return rng.integers(-4, 5, shape) * (rng.random(shape) < 0.7) / 4


@pytest.mark.parametrize("ndim", [(1, 2), (2, 3), (3, 5)], ids=str)
def test_random_stencils(backend, cases, ndim):
    for rng in cases:
        x = awkward(rng, small_numbers(rng, random_shape(rng, ndim), pick(rng, REALS)))
        weights = awkward(rng, random_weights(rng, x.ndim).astype(pick(rng, ["f4", "f8", "i1"])))
        edges = {"boundary": pick(rng, list(BOUNDARIES)), "fill_value": pick(rng, [0, -2.5])}
        expected = rounded(correlate(x, weights, **edges), x.dtype)
        out = output_for(rng, expected) if rng.random() < 0.3 else None
        launch = pick(rng, [None, *backend.launches()])
        weights = pick(rng, [weights, weights.tolist()])
        assert_same(backend.stencil(x, weights, **edges, out=out, launch=launch), expected)


@boundaries
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((9001,), (5,)),
        ((9, 2101), (3, 3)),
        ((1700, 3), (4, 3)),
        ((70, 201), (6, 2)),
        ((20, 700, 3), (3, 5, 1)),
        ((4, 70, 37), (3, 3, 3)),
        ((3, 4, 530), (2, 3, 4)),
        ((3, 4, 5, 67), (3, 2, 3, 1)),
        ((90, 5, 6), (1, 3, 3)),
        ((7, 40, 33), (3, 1, 1)),
        ((1300, 3, 2), (4, 3, 2)),
        ((700, 2, 4, 3), (3, 3, 3, 1)),
    ],
    ids=str,
)
def test_scipy_agrees_across_tiles(backend, rng, shape, window, boundary):
    x, weights = rng.standard_normal(shape, "f4"), rng.standard_normal(window)
    expected = ndimage.correlate(x, weights, mode=boundary, cval=1.5)
    assert_close(backend.stencil(x, weights, boundary=boundary, fill_value=1.5), expected, 1)


@boundaries
@pytest.mark.parametrize(
    ("shape", "window"),
    [((1,), (6,)), ((3,), (41,)), ((2, 3), (12, 15)), ((5, 4), (61, 60)), ((50,), (3300,))],
    ids=str,
)
@per_device
def test_windows_wider_than_the_axis(backend, rng, shape, window, boundary):
    x, weights = small_numbers(rng, shape, "f8"), small_numbers(rng, window, "f8")
    result = backend.stencil(x, weights.tolist(), boundary=boundary, fill_value=3)
    assert_same(result, correlate(x, weights, boundary, 3))


@pytest.mark.parametrize("layout", LAYOUTS)
@per_device
def test_colour_images_in_each_layout(backend, rng, layout):
    x = LAYOUTS[layout](small_numbers(rng, (9, 300, 3), "f4"))
    weights = small_numbers(rng, (3, 3, 1), "f8")
    out = output_for(rng, x.astype("f4"))
    backend.stencil(x, weights, boundary="wrap", out=out)
    assert_same(out, correlate(x, weights, "wrap").astype("f4"))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_nan_stays_inside_its_window(backend, bad):
    x = np.zeros((9, 300), "f4")
    x[4, 100] = bad
    expected = np.zeros_like(x)
    expected[4, 99:102] = expected[3:6, 100] = bad
    assert_same(backend.stencil(x, simtops.von_neumann(2)), expected)


def test_float32_is_added_in_float64(backend):
    x = np.tile(np.float32([1e8, 1, -1e8]), 50)
    assert_same(backend.stencil(x, np.ones(3, "f4"), boundary="wrap"), np.ones(150, "f4"))


def test_integers_round_to_nearest_and_saturate(backend):
    white = np.full(9, 255, "u1")
    assert_same(backend.stencil(white, np.full(7, 1 / 7)), white)
    assert_same(backend.stencil(np.tile(np.uint8([1, 3, 5]), 30), [0.5]), np.uint8([0, 2, 2] * 30))
    for dtype in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"):
        limits, x = np.iinfo(dtype), np.ones(70, dtype)
        assert_same(backend.stencil(x, [1e30]), np.full(70, limits.max, dtype))
        assert_same(backend.stencil(x, [-1e30]), np.full(70, limits.min, dtype))
        assert_same(backend.stencil(x, [np.nan]), np.zeros(70, dtype))


@per_device
def test_out_may_have_a_wider_dtype(backend):
    out = backend.stencil(np.uint8([0, 255, 0]), [-0.5, 0, 0.5], out=np.empty(3, "f4"))
    assert_same(out, np.float32([127.5, 0, -127.5]))


@per_device
def test_in_place(backend, rng):
    x = small_numbers(rng, (20, 300), "f8")
    expected = correlate(x, simtops.moore(2))
    assert_same(backend.stencil(x, simtops.moore(2), out=x), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2"])
def test_nothing_but_the_values_changes_the_bits(gpu, set_isa, rng, dtype):
    x = sprinkle(rng, rng.standard_normal((30, 421)).astype(dtype), [np.nan, np.inf, -np.inf], 0.01)
    weights = rng.standard_normal((3, 4))
    expected = gpu.stencil(x, weights)
    for isa in ISAS:
        set_isa(isa)
        for blocks in (1, 2, 7, 100):
            launch = simtops.Launch(blocks)
            assert_same_bits(
                simtops.stencil(awkward(rng, x, WRITABLE_LAYOUTS), weights, launch=launch), expected
            )


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i2", "i4"])
@pytest.mark.parametrize("weight_dtype", ["f4", "f8"])
@pytest.mark.parametrize("fill", [1.5, 0.1])
def test_only_exact_products_are_fused(set_isa, rng, dtype, weight_dtype, fill):
    x = (rng.uniform(-1, 1, (20, 301)) * (2**31 if dtype == "i4" else 2**15)).astype(dtype)
    weights = (rng.random((3, 3)) * 2.0 ** rng.integers(-20, 20, (3, 3))).astype(weight_dtype)
    found = []
    for isa in ISAS:
        set_isa(isa)
        out = np.empty(x.shape)
        found.append(simtops.stencil(x, weights, boundary="constant", fill_value=fill, out=out))
        assert_same_bits(found[-1], found[0])


def test_neighbourhoods():
    for ndim in (1, 2, 3):
        cross, box = (ndimage.generate_binary_structure(ndim, n) for n in (1, ndim))
        assert_same(simtops.von_neumann(ndim), cross.astype("f8"))
        assert_same(simtops.von_neumann(ndim, 3), ndimage.iterate_structure(cross, 3).astype("f8"))
        assert_same(simtops.moore(ndim), box.astype("f8"))
        assert_same(simtops.moore(ndim, radius=0), np.ones((1,) * ndim))


@pytest.mark.parametrize("function", [simtops.von_neumann, simtops.moore])
def test_bad_neighbourhoods(function):
    for error, args in [(ValueError, (0,)), (ValueError, (2, -1)), (TypeError, (2, 1.5))]:
        with pytest.raises(error):
            function(*args)


@per_device
@pytest.mark.parametrize(
    ("error", "match", "keywords"),
    [
        (ValueError, "dimension", {"weights": 2.0}),
        (ValueError, "dimension", {"weights": np.ones((1,) * 5)}),
        (ValueError, "empty", {"weights": np.ones((3, 0))}),
        (ValueError, "at most 3", {"weights": np.ones((2,) * 4)}),
        (TypeError, "complex", {"weights": [1j]}),
        (TypeError, "complex", {"x": np.zeros(4, "c8")}),
        (ValueError, "'reflect', 'mirror'", {"boundary": "edge"}),
        (TypeError, "boundary", {"boundary": 1}),
        (TypeError, "number", {"fill_value": "none"}),
        (TypeError, "out", {"out": np.zeros((2,) * 4, "i4")}),
    ],
)
def test_bad_arguments(backend, error, match, keywords):
    with pytest.raises(error, match=match):
        simtops.stencil(**{"x": np.zeros((2,) * 4), "weights": [1, 1], **keywords})
