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
def test_a_scan_past_31_bits(put):
    x = ending_in_one(2**31 + 8)
    x[5] = 2
    assert at(simtops.cumsum(put(x), dtype="u1"), [4, 5, 2**31, -1]) == [0, 2, 2, 3]


@per_device
def test_float32_sums_past_24_bits(put):
    assert_same(to_numpy(simtops.sum(put(np.ones((2**25, 2), "f4")), 0)), np.float32([2**25] * 2))


@per_device
def test_a_float32_bin_past_24_bits(put):
    idx, ones = put(np.zeros(2**25, "u1")), put(np.ones(2**25, "f4"))
    assert to_numpy(simtops.scatter(put(np.zeros(1, "f4")), idx, ones, op="sum")) == [2**25]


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
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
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
