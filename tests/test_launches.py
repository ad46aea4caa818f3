"""Launch, explain and overrides."""

import numpy as np
import pytest

import simtops
from simtops import Launch

from . import reference
from .arrays import assert_same, assert_same_bits, random_bits
from .backends import per_device
from .operations import SCATTERS, arguments, as_out, every_family, every_operation, on_cpu, parts

KERNELS = {
    ("cpu", "elements"): ["scalar", "vector", "strided", "chunked"],
    ("cpu", "rows"): ["vector", "strided", "chunked"],
    ("cuda", "elements"): ["vector", "naive", "strided", "chunked"],
    ("cuda", "rows"): ["packed", "naive", "strided", "chunked"],
}


def explain_gather(n, **keywords):
    return simtops.explain(simtops.gather, np.zeros(1000, "f4"), np.zeros(n, "i4"), **keywords)


def describe(device):
    return next(found for found in simtops.devices() if found.id.startswith(device))


def test_a_launch_is_a_value():
    launch = Launch(3, 64, "strided")
    assert (launch.blocks, launch.threads, launch.kernel) == (3, 64, "strided")
    assert launch == Launch(blocks=3, threads=64, kernel="strided") != Launch(blocks=3)
    assert (Launch().blocks, Launch().threads, Launch().kernel) == (None, None, None)
    assert "blocks=3" in repr(launch)


@per_device
@pytest.mark.parametrize(
    ("error", "fields"),
    [
        (ValueError, {"blocks": 0}),
        (ValueError, {"blocks": -1}),
        (ValueError, {"threads": 0}),
        (ValueError, {"kernel": "quick"}),
        (ValueError, {"kernel": "tiled"}),
        ((ValueError, OverflowError), {"blocks": 2**64}),
        (TypeError, {"blocks": 1.5}),
        (TypeError, {"threads": "many"}),
    ],
)
def test_impossible_launches(backend, error, fields):
    with pytest.raises(error):
        backend.gather(np.arange(3), [1], launch=Launch(**fields))
    assert_same(backend.gather(np.arange(3), [1], launch=Launch()), [1])


@every_family
def test_launches_beyond_a_gpus_limits(gpu, name):
    device = describe("cuda")
    for fields in ({"blocks": device.max_blocks + 1}, {"threads": device.max_threads + 1}):
        with pytest.raises(ValueError):
            getattr(gpu, name)(*arguments(name), launch=Launch(**fields))


def test_the_cpu_ignores_threads():
    assert_same(simtops.gather([5, 6], [1], launch=Launch(threads=100_000)), [6])


@pytest.mark.parametrize("shape", ["elements", "rows"])
@pytest.mark.parametrize("mode", ["raise", "wrap", "fill"])
def test_every_gather_kernel(backend, rng, shape, mode):
    for dtype in ("u1", "f4", "f8"):
        x = random_bits(rng, (300, 5) if shape == "rows" else 300, dtype)
        idx = rng.integers(-300, 300 if mode == "raise" else 600, 1001)
        expected = reference.gather(x, idx, mode=mode)
        for kernel in KERNELS[backend.device, shape]:
            for blocks, threads in [(None, None), (1, 1), (3, 33), (40, 256)]:
                launch = Launch(None if kernel == "naive" else blocks, threads, kernel)
                assert_same_bits(backend.gather(x, idx, mode=mode, launch=launch), expected)
            assert simtops.explain(simtops.gather, x, idx, launch=launch).kernel == kernel
            with pytest.raises(IndexError):
                backend.gather(x, np.r_[idx % 300, 300], launch=Launch(kernel=kernel))


def test_the_naive_kernel_needs_a_thread_for_each_element(gpu):
    x = np.arange(1025)
    assert_same(gpu.gather(x, x, launch=Launch(5, 256, "naive")), x)
    with pytest.raises(ValueError, match="naive"):
        gpu.gather(x, x, launch=Launch(4, 256, "naive"))
    with pytest.raises(ValueError, match="naive"):
        simtops.gather(x, x, launch=Launch(kernel="naive"))


@per_device
@every_operation
def test_odd_launches_give_the_same_answer(backend, name):
    for launch in (Launch(1, 1), Launch(2, 33), Launch(50, 100), Launch(threads=1024)):
        assert_same(parts(getattr(backend, name)(*arguments(name), launch=launch)), on_cpu(name))


@per_device
@every_operation
def test_explain_describes_a_launch_that_runs(backend, name):
    found = simtops.explain(getattr(simtops, name), *arguments(name))
    assert found.device == describe(backend.device).id
    assert found.pattern and found.row is not None
    assert found.kernel in str(found)
    launch = Launch(found.blocks, found.threads, found.kernel)
    assert_same(parts(getattr(backend, name)(*arguments(name), launch=launch)), on_cpu(name))


@per_device
@every_family
def test_explain_writes_nothing(backend, name):
    args = arguments(name)
    written = [args[0]] if name in SCATTERS else [np.full_like(part, -7) for part in on_cpu(name)]
    before = np.copy(written)
    keywords = {} if name in SCATTERS else {"out": as_out(written)}
    simtops.explain(getattr(simtops, name), *args, **keywords)
    assert_same(written, before)


def test_explain_launches_nothing(gpu, emulator):
    x = simtops.to_device(np.arange(100))
    before = emulator.launched_kernels()
    assert simtops.explain(simtops.gather, x, x).device == "cuda:0"
    assert emulator.launched_kernels() == before


def test_explain_raises_what_the_call_would():
    with pytest.raises(np.exceptions.AxisError):
        simtops.explain(simtops.gather, [5, 6], [0], axis=1)
    assert_same(simtops.gather([5, 6], [0]), [5])


@per_device
def test_an_override_replaces_only_the_fields_it_sets(backend):
    table = explain_gather(10**6)
    blocks = explain_gather(10**6, launch=Launch(blocks=3))
    assert (blocks.blocks, blocks.threads, blocks.kernel) == (3, table.threads, table.kernel)
    if backend.is_gpu:
        assert explain_gather(10**6, launch=Launch(threads=96)).threads == 96


@per_device
def test_blocks_grow_from_one_to_more_than_the_cores(backend):
    simtops.set_num_threads(3)
    small, large = explain_gather(10), explain_gather(2**22 if backend.emulator else 2**25)
    assert small.blocks == 1
    cores = describe(backend.device).cores
    assert large.blocks > cores and (backend.is_gpu or large.blocks % cores == 0)


@pytest.mark.parametrize("kernel", ["vector", "naive", "strided", "chunked"])
def test_the_named_kernel_is_the_one_launched(gpu, emulator, kernel):
    before = emulator.launched_kernels()
    simtops.gather(np.arange(99), np.arange(99), device="cuda", launch=Launch(kernel=kernel))
    assert any(kernel in name for name in emulator.launched_kernels() - before)
