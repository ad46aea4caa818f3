"""The checks that every rank runs. test_mpi.py starts this under mpiexec."""

import itertools
import math
import sys
from fractions import Fraction

import numpy as np
import pytest
from mpi4py import MPI

import simtops

from .arrays import assert_same_bits

WORLD = MPI.COMM_WORLD
LAST = WORLD.size - 1
REDUCTIONS = ["sum", "mean", "min", "max", "var", "std"]
SEGMENT_OPS = [*REDUCTIONS, "argmin", "argmax", "count"]


def random_share(rng, length):
    """This rank's slice. Cuts often coincide, which leaves ranks empty."""
    cuts = rng.choice([0, length, *rng.integers(0, length + 1, 3)], LAST)
    bounds = [0, *sorted(cuts), length]
    return slice(*bounds[WORLD.rank : WORLD.rank + 2])


def random_data(rng, shape, dtype):
    x = rng.integers(0 if dtype[0] in "u?" else -9, 9, shape).astype(dtype)
    if x.dtype.kind == "c":
        x += 1j * rng.integers(-9, 9, shape)
    if x.dtype.kind in "fc":
        x[rng.random(shape) < 0.02] = np.nan
    return x


def assert_whole(result, expected):
    assert type(result) is type(expected)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    rounding = 4 * np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
    np.testing.assert_allclose(result, expected, rtol=rounding)
    assert len(set(WORLD.allgather(result.tobytes()))) == 1


def check_reductions(rng):
    dtypes = ["f2", "f4", "f8", ">f8", "?", "i1", "u2", "i8", "u8", "c8"]
    for op, dtype, skipna in itertools.product(REDUCTIONS, dtypes, [False, True]):
        if dtype == "c8" and op not in ("sum", "mean"):
            continue
        x = random_data(rng, (rng.integers(1, 60), 3, 2), dtype)
        axis = [None, 0, 1, -1, (0, 2), (1, 2), -3][rng.integers(7)]
        result = getattr(simtops.mpi, op)(x[random_share(rng, len(x))], axis, skipna=skipna)
        assert_whole(result, getattr(simtops, op)(x, axis, skipna=skipna))


def check_segments(rng):
    for op, dtype, columns in itertools.product(SEGMENT_OPS, ["f4", "f8", "i2"], [(), (5,)]):
        x = random_data(rng, (70, *columns), dtype)
        ids = rng.integers(-1, 9, 70)
        share = random_share(rng, 70)
        options = {"skipna": rng.random() < 0.5, "ddof": rng.integers(2)}
        options["fill_value"] = 7 if rng.random() < 0.5 else None
        weighs = op in ("sum", "mean", "var") and rng.random() < 0.5
        weights = rng.integers(1, 4, 70).astype("f4") if weighs else None
        own = simtops.Segments(ids=ids[share], size=11, mode="drop")
        result = simtops.mpi.segment_reduce(
            x[share], own, op, weights=weights[share] if weighs else None, **options
        )
        whole = simtops.Segments(ids=ids, size=11, mode="drop")
        assert_whole(result, simtops.segment_reduce(x, whole, op, weights=weights, **options))


def check_accuracy(rng):
    def spread(x):
        return np.array_split(x, WORLD.size)[WORLD.rank]

    assert simtops.mpi.sum(spread(np.array([1e16, 1, 1, -1e16]))) == 2
    assert simtops.mpi.sum(spread(np.float32([2**24, 1, 1, 1, 1]))) == 2**24 + 4
    assert simtops.mpi.sum(spread(np.float16([60000, 60000, -60000, -59968]))) == 32
    assert simtops.mpi.sum(spread(np.array([np.inf, 1, 2, 3]))) == np.inf
    assert simtops.mpi.sum(spread(np.array([2**62, 1, 0, 2]))) == 2**62 + 3
    assert simtops.mpi.var(spread(1e9 + np.arange(1.0, 5))) == 1.25
    x = rng.standard_normal(4001) * 10.0 ** rng.integers(-6, 6, 4001)
    assert simtops.mpi.sum(spread(x)) == math.fsum(x)
    exact = [Fraction(value) for value in 1e7 + x[:200] % 1]
    mean = sum(exact) / 200
    variance = sum((value - mean) ** 2 for value in exact) / 199
    result = simtops.mpi.var(spread(1e7 + x[:200] % 1), ddof=1)
    assert result == pytest.approx(float(variance), rel=1e-15)


def check_emptiness(rng):
    nothing = np.empty((0, 2))
    assert_same_bits(simtops.mpi.sum(nothing, 0), np.zeros(2))
    assert np.isnan(simtops.mpi.mean(nothing))
    assert simtops.mpi.max(nothing, 1).shape == (0,)
    with pytest.raises(ValueError, match="axis 0 is empty"):
        simtops.mpi.min(nothing, 0)


class Unsendable:
    def __array__(self, dtype=None, copy=None):
        raise KeyError(lambda: "cannot be pickled")


def check_errors(rng):
    x = np.ones((4, 2))

    def on_last(bad, good=x):
        return bad if WORLD.rank == LAST else good

    with pytest.raises(TypeError):
        simtops.mpi.sum(on_last(np.array(["text"])))
    with pytest.raises(np.exceptions.AxisError):
        simtops.mpi.sum(x, on_last(5, 0))
    with pytest.raises((KeyError, RuntimeError)):
        simtops.mpi.sum(on_last(Unsendable()))
    with pytest.raises(ValueError, match="0-d"):
        simtops.mpi.sum(1.0)
    with pytest.raises(ValueError, match="cover 3 entries"):
        simtops.mpi.segment_reduce(x, simtops.Segments(ids=[0] * on_last(3, 4)))
    if LAST:
        with pytest.raises(ValueError, match="shapes must agree"):
            simtops.mpi.sum(on_last(np.ones((4, 3))))
        with pytest.raises(ValueError, match="differ in dtype"):
            simtops.mpi.sum(on_last(x.astype("f4")))
        with pytest.raises(ValueError, match="differ in dtype, operation"):
            on_last(simtops.mpi.max, simtops.mpi.min)(x)
        with pytest.raises(ValueError, match="one shared size"):
            simtops.mpi.segment_reduce(x, simtops.Segments(ids=[0, 0, 0, on_last(2, 1)]))
    assert simtops.mpi.sum(x) == 8 * WORLD.size


def check_communicators(rng):
    half = WORLD.Split(WORLD.rank % 2)
    expected = sum(range(WORLD.rank % 2, WORLD.size, 2))
    assert simtops.mpi.sum([WORLD.rank], comm=half) == expected
    threads = WORLD.allreduce(simtops.get_num_threads())
    assert threads <= max(simtops._settings.default_thread_count(), WORLD.size)


def check_gpu(rng):
    x = random_data(rng, (3000, 8), "f4")
    share = random_share(rng, len(x))
    local = simtops.to_device(x[share])
    for op in REDUCTIONS:
        result = getattr(simtops.mpi, op)(local, 0, skipna=True)
        assert result.device == "cuda:0"
        assert_whole(result.numpy(), getattr(simtops, op)(x, 0, skipna=True))
    ids = rng.integers(0, 5, len(x))
    result = simtops.mpi.segment_reduce(local, simtops.Segments(ids=ids[share], size=6), "argmax")
    assert_whole(
        result.numpy(), simtops.segment_reduce(x, simtops.Segments(ids=ids, size=6), "argmax")
    )


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[f"check_{name}"](np.random.default_rng(WORLD.size))
    if WORLD.rank == 0:
        print("passed on", WORLD.size)
