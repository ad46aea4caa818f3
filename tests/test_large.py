"""Counts and offsets past 32 bits, and the memory that large calls add."""

import os
import sys

import numpy as np
import pytest

import simtops

from .arrays import assert_same
from .backends import per_device, to_numpy

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12 << 30,
    reason="needs Linux and 12 GB of memory",
)
# These write, or read through, several gigabytes.
huge = pytest.mark.huge
N = 2**32 + 8
EDGES = [0, 7, 2**31, 2**32, -1]


@pytest.fixture
def put(backend):
    if backend.emulator:
        pytest.skip("too large to emulate")
    return simtops.to_device if backend.is_gpu else np.asarray


def ending_in_one(n):
    """Pages of zeros cost nothing until they are written."""
    x = np.zeros(n, "u1")
    x[-1] = 1
    return x


def at(x, idx):
    return to_numpy(simtops.gather(x, idx, axis=None)).tolist()


@per_device
def test_gathers_from_past_32_bits(put):
    assert at(put(ending_in_one(2**32 + 8)), [7, 2**32 + 7, -1]) == [0, 1, 1]
    cube = put(ending_in_one(2049 * 2048 * 1024).reshape(2049, 2048, 1024))
    assert to_numpy(simtops.gather(cube, np.int16([2048, 0])))[:, -1, -1].tolist() == [1, 0]
    assert to_numpy(simtops.gather(cube, tuple(np.int16([[2048], [2047], [1023]])))) == [1]


@huge
@per_device
def test_a_small_table_with_a_huge_output(put):
    table, idx = ending_in_one(2**17).reshape(2, -1), ending_in_one(2**15 + 1)
    assert at(simtops.gather(put(table), idx), [2**16 - 1, 2**31 - 1, -1]) == [0, 0, 1]


@per_device
def test_reductions_past_32_bits(put):
    assert to_numpy(simtops.argmax(put(ending_in_one(2**32 + 8)))) == 2**32 + 7
    square = put(ending_in_one(2**16 * (2**16 + 1)).reshape(-1, 2**16))
    assert_same(to_numpy(simtops.max(square, 0)), ending_in_one(2**16))


@per_device
def test_a_scatter_past_32_bits(put):
    target = put(ending_in_one(2**32 + 8))
    simtops.scatter(target, [2**32 + 7, 2**32, -1], 3, op="sum")
    assert at(target, [0, 7, 2**32, -1]) == [0, 0, 3, 7]


@per_device
def test_float32_sums_past_24_bits(put):
    assert_same(to_numpy(simtops.sum(put(np.ones((2**25, 2), "f4")), 0)), np.float32([2**25] * 2))


@per_device
def test_a_float32_bin_past_24_bits(put):
    idx, ones = put(np.zeros(2**25, "u1")), put(np.ones(2**25, "f4"))
    assert to_numpy(simtops.scatter(put(np.zeros(1, "f4")), idx, ones, op="sum")) == [2**25]


@huge
@per_device
def test_huge_gather_indices_and_output(put):
    assert at(simtops.gather(put(np.uint8([5, 6])), put(ending_in_one(N))), EDGES) == [5] * 4 + [6]


@huge
@per_device
def test_a_bad_index_at_the_end_of_huge_indices(put):
    with pytest.raises(IndexError, match="index 1 "):
        simtops.gather(put(np.uint8([5])), put(ending_in_one(N)))


@huge
@per_device
def test_huge_gather_along_an_axis(put):
    x, idx = put(np.uint8([[5, 6], [7, 8]])), put(ending_in_one(N).reshape(2, -1))
    assert at(simtops.gather_along_axis(x, idx), EDGES) == [5, 5, 5, 7, 8]


@pytest.mark.parametrize("shape", [(2, -1), (2**16 + 1, -1)], ids=["thin", "square"])
@huge
@per_device
def test_huge_transpose(put, shape):
    x = ending_in_one(2**16 * (2**16 + 1)).reshape(shape)
    x[1, -1] = 2
    assert at(simtops.transpose(put(x)), [0, 1 - len(x), -1]) == [0, x[1, -1], x[-1, -1]]


@huge
@per_device
def test_huge_cumsum(put):
    x = ending_in_one(N)
    x[5] = 2
    assert at(simtops.cumsum(put(x), dtype="u1"), EDGES) == [0, 2, 2, 2, 3]


@huge
@per_device
def test_huge_add(put):
    assert at(simtops.add(put(ending_in_one(N)), 2), EDGES) == [2] * 4 + [3]


@huge
@per_device
def test_huge_stencil(put):
    assert at(simtops.stencil(put(ending_in_one(N)), [1, 2, 4]), [7, -3, -2, -1]) == [0, 0, 4, 6]


@huge
@per_device
def test_huge_counts_in_reductions(put):
    ones = put(np.ones(N, "u1"))
    assert to_numpy(simtops.sum(ones)) == N
    assert to_numpy(simtops.mean(ones)) == 1
    assert to_numpy(simtops.var(put(ending_in_one(N)))) == pytest.approx((N - 1) / N**2)


@huge
@per_device
def test_a_reduction_with_a_huge_output(put):
    assert at(simtops.max(put(ending_in_one(2 * N).reshape(2, N)), 0), EDGES) == [0] * 4 + [1]


@huge
@per_device
def test_huge_scatter_indices(put):
    counts = simtops.scatter(put(np.zeros(2, "i8")), put(ending_in_one(N)), 1, op="sum")
    assert to_numpy(counts).tolist() == [N - 1, 1]


@huge
@per_device
def test_huge_segments(put):
    x, segments = put(ending_in_one(N)), simtops.Segments(offsets=[0, 3, N])
    assert to_numpy(simtops.segment_reduce(x, segments, "argmax")).tolist() == [0, N - 1]
    table = put(np.int64([1, 10]))
    assert to_numpy(simtops.gather_reduce(table, x, segments)).tolist() == [3, N + 6]


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "call",
    [
        "gather(x, few), gather(x, few, 1), gather(x, few, None), gather(x, (few, few))",
        "sum(x), var(x, 0), argmax(x), argmin(x, 1), mean(x, skipna=True), sum(x, dtype='i8')",
        "scatter(x, few, 1.0), scatter(x, (few, few), 1.0, op='sum')",
        "gather_reduce(x, np.arange(len(x)), Segments(offsets=[0, 5, len(x)]))",
        "segment_reduce(x, Segments(ids=np.arange(len(x)) % 3), 'var')",
        "cumsum(x, 0, out=x), cumsum(x, 1, out=x)",
        "add(x, x[0].copy(), out=x)",
    ],
    ids=lambda call: call.partition("(")[0],
)
def test_no_hidden_copies(python, call):
    script = f"""
        from simtops import *
        def peak():
            # Less the pages of code, which the system may map megabytes at a time.
            status = open("/proc/self/status").read()
            most, code = (int(status.split(key)[1].split()[0]) for key in ("VmHWM:", "RssFile:"))
            return (most - code) * 1024
        whole, few = np.full((4096, 8192), 0x3F00003F, "u4").view("f4"), np.array([3, 1, 3])
        before = peak()
        for x in (whole, whole.T, whole[::-1, ::2], whole.view(">f4")):
            {call}
        print((peak() - before) / whole.nbytes)
    """
    assert float(python(script, SIMTOPS_NUM_THREADS=2)) < 0.05


def test_no_hidden_copies_on_a_gpu(gpu, emulator):
    x = np.ones((600, 1000), "f4")[::-1, ::2].T
    view = gpu.put(x)
    emulator.set_memory_limit(emulator.live_bytes() + x.nbytes // 10)
    assert_same(simtops.gather(view, [3, 1]).numpy(), x[[3, 1]])
    assert_same(simtops.gather(view, [3, 1], axis=None).numpy(), x.ravel()[[3, 1]])
    assert simtops.sum(view).numpy() == x.size
    bags = simtops.gather_reduce(view, np.arange(500), simtops.Segments(offsets=[0, 500]))
    assert (bags.numpy() == 500).all()
