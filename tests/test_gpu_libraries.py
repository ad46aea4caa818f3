"""CuPy, PyTorch and JAX on a real GPU."""

import os

import numpy as np
import pytest

import simtops

from .arrays import assert_same
from .operations import (
    SCATTERS,
    arguments,
    every_family,
    every_operation,
    on_cpu,
    parts,
    without_waiting,
)

# A few milliseconds on any GPU: long enough for a kernel on the wrong stream to overtake.
DELAY_CYCLES = 20_000_000


@pytest.fixture(autouse=True)
def _on_real_gpu(real_gpu):
    if not real_gpu:
        pytest.skip("needs a real GPU")


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch was built without CUDA")
    return torch


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jax():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX was installed without CUDA")
    return jax


@every_operation
def test_tensors_give_tensors(torch, name):
    result = parts(getattr(simtops, name)(*arguments(name, lambda x: torch.tensor(x).cuda())))
    assert all(type(part) is torch.Tensor and part.is_cuda for part in result)
    assert_same([part.cpu().numpy() for part in result], on_cpu(name))


@every_operation
def test_cupy_arrays_give_cupy_arrays(cupy, name):
    result = parts(getattr(simtops, name)(*arguments(name, cupy.asarray)))
    assert all(type(part) is cupy.ndarray for part in result)
    assert_same([part.get() for part in result], on_cpu(name))


@every_operation
def test_jax_arrays_give_jax_arrays(jax, name):
    function, args = getattr(simtops, name), arguments(name, jax.numpy.asarray)
    if name in SCATTERS:
        with pytest.raises(ValueError, match="read-only"):
            function(*args)
        return
    for part, expected in zip(parts(function(*args)), on_cpu(name), strict=True):
        assert isinstance(part, jax.Array) and part.devices() == args[0].devices()
        assert_same(part, jax.numpy.asarray(expected))


def test_bfloat16_tensors(torch):
    ones = torch.ones(3000, 2, dtype=torch.bfloat16, device="cuda")
    torch.testing.assert_close(simtops.sum(ones, 0), 3000 * ones[0], rtol=0, atol=0)


def test_a_sum_straight_after_a_fill_on_a_pytorch_stream(torch):
    x = torch.zeros(1024, device="cuda")
    simtops.sum(x).item()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        assert simtops.sum(x.fill_(2)).item() == 2048


def test_a_sum_straight_after_a_fill_on_a_cupy_stream(cupy):
    delay = cupy.ElementwiseKernel(
        "int64 cycles",
        "float64 x",
        "for (long long start = clock64(); clock64() - start < cycles;) {} x = 2;",
    )
    x = cupy.zeros(1024)
    simtops.sum(x).item()
    with cupy.cuda.Stream(non_blocking=True):
        assert simtops.sum(delay(DELAY_CYCLES, x)).item() == 2048


def test_a_result_that_jax_is_still_computing(jax):
    ones = jax.numpy.ones((4096, 4096))
    assert simtops.min(ones @ ones) == 4096


@every_family
def test_a_pytorch_graph_replays_on_new_data(torch, name):
    function, args = without_waiting(name), arguments(name, lambda x: torch.tensor(x).cuda())
    function(*args)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outs = parts(function(*args))
    for step in (1, 2):
        x, *rest = arguments(name)
        x = (x + step) % 5
        args[0].copy_(torch.from_numpy(x))
        graph.replay()
        assert_same([out.cpu().numpy() for out in outs], parts(function(x, *rest)))


def test_pytorch_borrows_a_device_array(torch):
    array = simtops.to_device(np.arange(4))
    torch.from_dlpack(array).add_(1)
    assert_same(array.numpy(), np.arange(1, 5))


def test_cupy_borrows_a_device_array(cupy):
    array = simtops.to_device(np.arange(4))
    for borrow in (cupy.asarray, cupy.from_dlpack):
        borrow(array)[...] += 1
    assert_same(array.numpy(), np.arange(2, 6))


def test_a_bad_index_leaves_the_context_usable(torch):
    x = torch.arange(3, device="cuda")
    with pytest.raises(IndexError, match="3"):
        simtops.gather(x, x + 1)
    assert x.sum().item() == 3
