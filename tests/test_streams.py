"""Other libraries' GPU arrays on the emulator: streams, lifetimes, graphs and two GPUs."""

import functools
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import simtops
from simtops import DeviceArray

from .arrays import assert_same
from .emulator.faults.host import Host
from .operations import SCATTERS, arguments, as_out, every_family, on_cpu, parts, without_waiting
from .producers import (
    DL_CUDA,
    DLPackArray,
    ExchangeArray,
    InterfaceArray,
    Library,
    OldDLPackArray,
    capsule_name,
    tensor_in,
)

kinds = pytest.mark.parametrize(
    "kind", [InterfaceArray, DLPackArray, OldDLPackArray, ExchangeArray]
)
kinds_with_streams = pytest.mark.parametrize("kind", [InterfaceArray, ExchangeArray])
X = np.arange(1000, dtype="i4")
IDX = X[::-1].copy()


@pytest.fixture
def library(emulator):
    return Library(emulator)


@kinds
@every_family
def test_queued_writes_come_before_the_kernel(library, kind, name):
    args = arguments(name, functools.partial(kind.of, library))
    if name in SCATTERS and kind is OldDLPackArray:
        with pytest.raises(ValueError, match="read-only"):
            getattr(simtops, name)(*args)
        return
    result = parts(getattr(simtops, name)(*args))
    expected = kind if kind is ExchangeArray or name in SCATTERS else DeviceArray
    assert all(type(part) is expected for part in result)
    assert_same([part.numpy() for part in result], on_cpu(name))


@kinds
def test_a_sum_straight_after_a_fill_on_a_side_stream(library, kind):
    x = kind.of(library, np.zeros(1024))
    library.synchronize(library.current)
    assert simtops.sum(x.assign(2)).numpy() == 2048


@pytest.mark.parametrize("kind", [InterfaceArray, DLPackArray])
def test_inputs_may_come_from_different_streams(emulator, kind):
    x, idx = InterfaceArray.of(Library(emulator), X), kind.of(Library(emulator), IDX)
    assert_same(simtops.gather(x, idx, mode="clip").numpy(), IDX)


@kinds_with_streams
def test_the_producers_later_writes_come_after_the_kernel(library, kind):
    x, idx = kind.of(library, X), InterfaceArray.of(Library(library.emulator), IDX)
    result = simtops.gather(x, idx, mode="clip")
    assert not idx.assign(0).numpy().any()
    assert not x.assign(0).numpy().any()
    assert_same(result.numpy(), IDX)


@pytest.mark.parametrize("kind", [InterfaceArray, DLPackArray, ExchangeArray])
def test_out_is_ready_on_its_own_stream(library, kind):
    out = kind.of(library, X * 0)
    assert simtops.gather(simtops.to_device(X), IDX, mode="clip", out=out) is out
    assert_same(out.numpy(), IDX)


@kinds
def test_inputs_outlive_the_kernel_and_no_longer(library, kind):
    x, idx = kind.of(library, X), kind.of(library, IDX)
    watched = [weakref.ref(x), weakref.ref(idx)]
    result = simtops.gather(x, idx, mode="clip")
    del x, idx
    library.synchronize(library.current)
    assert_same(result.numpy(), IDX)
    simtops.release_memory()
    assert [reference() for reference in watched] == [None, None]


@kinds
def test_a_failed_call_lets_its_inputs_go(library, kind):
    x = kind.of(library, X)
    watched = weakref.ref(x)
    with pytest.raises(IndexError):
        simtops.gather(x, [1000])
    del x
    simtops.release_memory()
    assert watched() is None


@kinds_with_streams
def test_a_device_array_may_be_dropped_while_a_side_stream_reads_it(library, kind):
    result = simtops.gather(kind.of(library, X), simtops.to_device(IDX), mode="clip")
    assert_same(result.numpy(), IDX)


@kinds
@every_family
def test_calls_that_cannot_raise_do_not_wait(library, kind, name):
    if name in SCATTERS and kind in (DLPackArray, OldDLPackArray):
        pytest.skip("only a wait can order a write with a stream that is not named")
    function = without_waiting(name)
    args = arguments(name, functools.partial(kind.of, library))
    function(*args)
    before = library.emulator.calls()
    function(*args)
    assert not [call for call in library.emulator.calls() - before if "Synchronize" in call]
    assert library.emulator.pending_operations() > 0


@kinds_with_streams
@every_family
def test_a_graph_replays_on_new_data(library, kind, name):
    function = without_waiting(name)
    args = arguments(name, functools.partial(kind.of, library))
    outs = args[:1] if name in SCATTERS else [kind.of(library, part) for part in on_cpu(name)]
    keywords = {} if name in SCATTERS else {"out": as_out(outs)}
    function(*args, **keywords)

    library.begin_capture(library.current)
    try:
        function(*args, **keywords)
    finally:
        graph = library.end_capture(library.current)

    for step in (1, 2):
        x, *rest = arguments(name)
        x = (x + step) % 5
        args[0].assign(x)
        library.call("cuGraphLaunch", graph, library.current)
        assert_same([out.numpy() for out in outs], parts(function(x, *rest)))
    library.call("cuGraphExecDestroy", graph)


@kinds_with_streams
def test_a_call_that_must_wait_refuses_capture_and_leaves_it_whole(library, kind):
    x, idx, out = (kind.of(library, values) for values in (X, IDX, X))
    simtops.gather(x, idx, out=out)
    library.begin_capture(library.current)
    try:
        with pytest.raises(RuntimeError, match="capture"):
            simtops.gather(x, idx, out=out)
        simtops.gather(x, x, mode="fill", fill_value=7, out=out)
    finally:
        graph = library.end_capture(library.current)
    library.call("cuGraphLaunch", graph, library.current)
    assert_same(out.numpy(), X)
    library.call("cuGraphExecDestroy", graph)


def test_a_device_array_may_be_dropped_during_a_capture(library):
    x, idx, out = (InterfaceArray.of(library, values) for values in (X, IDX, X))
    simtops.gather(x, idx, out=out, mode="clip")
    unrelated = simtops.to_device(X)
    library.begin_capture(library.current)
    try:
        simtops.gather(x, x, out=out, mode="clip")
        del unrelated
    finally:
        graph = library.end_capture(library.current)
    library.call("cuGraphLaunch", graph, library.current)
    assert_same(out.numpy(), X)
    library.call("cuGraphExecDestroy", graph)


@pytest.mark.parametrize("kind", [InterfaceArray, DLPackArray, ExchangeArray])
def test_a_read_only_out_is_refused(library, kind):
    x = kind.of(library, X)
    x.read_only = True
    assert_same(simtops.gather(x, IDX).numpy(), IDX)
    with pytest.raises(ValueError, match="read-only"):
        simtops.gather(simtops.to_device(X), IDX, out=x)


@kinds
def test_the_second_gpu_while_the_first_is_current(emulator, kind):
    first, second = Library(emulator, 0), Library(emulator, 1)
    x, idx = kind.of(second, [5, 6]), kind.of(second, [1])
    Host.call(first, "cuCtxSetCurrent", first.context)
    try:
        result = simtops.gather(x, idx)
        assert_same(result.numpy(), [6])
        assert kind is ExchangeArray or result.device == "cuda:1"
        current = np.zeros(1, "u8")
        Host.call(first, "cuCtxGetCurrent", current.ctypes.data)
        assert current == first.context
    finally:
        Host.call(first, "cuCtxSetCurrent", 0)


@every_family
def test_each_operation_on_the_second_gpu(emulator, name):
    args = arguments(name, lambda x: simtops.to_device(x, "cuda:1"))
    result = parts(getattr(simtops, name)(*args))
    assert {part.device for part in result} == {"cuda:1"}
    assert_same([part.numpy() for part in result], on_cpu(name))
    assert_same(parts(getattr(simtops, name)(*arguments(name), device="cuda:1")), on_cpu(name))


@kinds
def test_arrays_on_different_gpus(emulator, kind):
    here, there = simtops.to_device(X, "cuda:0"), kind.of(Library(emulator, 1), X)
    with pytest.raises(ValueError, match="cuda:1"):
        simtops.gather(here, there)
    with pytest.raises(ValueError):
        simtops.gather(here, here, out=there)


def test_to_device_moves_between_gpus(library):
    moved = simtops.to_device(InterfaceArray.of(library, X), "cuda:1")
    assert moved.device == "cuda:1"
    assert_same(simtops.to_device(moved, "cuda:0").numpy(), X)


def test_an_array_may_die_on_another_thread(emulator):
    before = emulator.live_allocations()
    arrays = [simtops.to_device(X, "cuda:1")]
    with ThreadPoolExecutor(1) as pool:
        pool.submit(arrays.clear).result()
    assert emulator.live_allocations() == before


def pending_result():
    return simtops.gather(simtops.to_device(X.reshape(50, 20)), np.arange(50)[::-1], mode="clip")


def test_exporting_the_array_interface(library):
    result = pending_result()
    interface = result.__cuda_array_interface__
    assert (interface["version"], interface["shape"], interface["typestr"]) == (3, (50, 20), "<i4")
    address, read_only = interface["data"]
    assert not read_only and interface["strides"] in (None, (80, 4))
    found = library.read(address, (50, 20), "i4", interface["stream"])
    assert_same(found, X.reshape(50, 20)[::-1])


@pytest.mark.parametrize(
    ("version", "name"), [(None, b"dltensor"), ((1, 0), b"dltensor_versioned")]
)
def test_exporting_dlpack_to_a_side_stream(library, version, name):
    result = pending_result()
    assert result.__dlpack_device__() == (DL_CUDA, 0)
    capsule = result.__dlpack__(stream=library.current, max_version=version)
    del result
    tensor = tensor_in(capsule)
    assert capsule_name(capsule) == name
    assert (tensor.device_type, tensor.code, tensor.bits, tensor.lanes) == (DL_CUDA, 0, 32, 1)
    assert (tensor.shape[: tensor.ndim], tensor.strides[: tensor.ndim]) == ([50, 20], [20, 1])
    found = library.read(tensor.data + tensor.byte_offset, (50, 20), "i4")
    assert_same(found, X.reshape(50, 20)[::-1])


def test_what_dlpack_cannot_export(gpu):
    array = simtops.to_device(X)
    with pytest.raises(ValueError):
        array.__dlpack__(stream=0)
    with pytest.raises(BufferError):
        array.__dlpack__(max_version=(1, 0), dl_device=(1, 0), copy=False)
    assert_same(np.from_dlpack(array, device="cpu"), X)


@pytest.mark.parametrize(
    "changes",
    [
        {"stream": 0},
        {"shape": None},
        {"shape": (-1,)},
        {"shape": (2**62, 2**62)},
        {"strides": (4, 4)},
        {"typestr": "|O"},
        {"data": None},
        {"mask": X},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_a_malformed_array_interface(gpu, changes):
    array = simtops.to_device(X)
    broken = SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__ | changes)
    with pytest.raises((TypeError, ValueError, MemoryError)):
        simtops.gather(broken, [0])
