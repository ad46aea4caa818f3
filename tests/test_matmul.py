"""matmul."""

import numpy as np
import pytest

import simtops
from simtops import Launch

from .arrays import assert_same, assert_same_bits, awkward, output_for, pick, small_numbers
from .backends import per_device


@per_device
def test_random_products(backend, cases):
    for rng in cases:
        rows, terms, columns = rng.choice([0, 1, 1, 2, 3, 5, 15, 16, 17, 33, 64, 65, 70], 3)
        a = awkward(rng, small_numbers(rng, (rows, terms), pick(rng, ["f4", "f4", "f8"])))
        b = awkward(rng, small_numbers(rng, (terms, columns), pick(rng, ["f4", "f4", "f8"])))
        expected = np.asarray(a @ b)
        out = output_for(rng, expected) if rng.random() < 0.3 else None
        naive = [Launch(kernel="naive")] * 3 if backend.is_gpu else []
        launch = pick(rng, [None, *naive, *backend.launches()])
        assert_same(backend.matmul(a, b, out=out, launch=launch), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_gpu_kernels_give_the_same_bits(gpu, rng, dtype):
    a, b = rng.standard_normal((70, 37), dtype), rng.standard_normal((37, 131), dtype)
    a[3, 36] = np.inf
    expected = gpu.matmul(a, b, launch=Launch(kernel="naive"))
    np.testing.assert_allclose(expected, a.astype("f8") @ b, atol=100 * np.finfo(dtype).eps)
    for launch in (None, Launch(3, 96)):
        assert_same_bits(gpu.matmul(a, b, launch=launch), expected)


@per_device
def test_the_kernel_that_runs(backend):
    found = simtops.explain(simtops.matmul, np.eye(3), np.eye(3))
    assert found.kernel == ("tiled" if backend.is_gpu else "blas")


@per_device
def test_in_place(backend, rng):
    a = small_numbers(rng, (70, 70), "f8")
    expected = a @ a
    assert_same(backend.matmul(a, a, out=a), expected)


@per_device
@pytest.mark.parametrize("dtype", ["f2", "f4", ">f4", ">f8", "c16"])
def test_out_of_another_dtype(backend, dtype):
    a = np.arange(6.0).reshape(2, 3)
    assert_same(backend.matmul(a, a.T, out=np.empty((2, 2), dtype)), (a @ a.T).astype(dtype))


@per_device
@pytest.mark.parametrize(
    ("error", "match", "b"),
    [
        (ValueError, r"\(2, 3\) and \(2, 3\)", np.ones((2, 3))),
        (ValueError, "2-D", np.ones(3)),
        (ValueError, "2-D", np.ones((1, 3, 2))),
        (TypeError, "int32", np.ones((3, 2), "i4")),
        (TypeError, "float16", np.ones((3, 2), "f2")),
    ],
)
def test_bad_arguments(backend, error, match, b):
    with pytest.raises(error, match=match):
        backend.matmul(np.ones((2, 3)), b)


@per_device
@pytest.mark.parametrize("shape", [(3, 1), (1, 3), (3, 3)], ids=str)
def test_a_reversed_out(backend, shape):
    a, b = np.arange(4.0 * shape[0]).reshape(-1, 4), np.arange(4.0 * shape[1]).reshape(4, -1)
    room = np.zeros((9, 9))
    out = room[4 : 4 - shape[0] : -1, 4 : 4 - shape[1] : -1]
    assert_same(backend.matmul(a, b, out=out), a @ b)
    assert room.sum() == (a @ b).sum()
