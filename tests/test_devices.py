"""Choosing a device, DeviceArray, and running out of its memory."""

import itertools

import numpy as np
import pytest

import simtops
from simtops import DeviceArray

from .arrays import LAYOUTS, MOVABLE, assert_same, assert_same_bits, random_bits
from .backends import ISAS, to_numpy
from .operations import SCATTERS, arguments, as_out, every_family, every_operation, on_cpu, parts


def test_the_list_of_devices(gpu):
    cpu, *gpus = simtops.devices()
    assert cpu.id == "cpu" and cpu.isa in ISAS
    assert [device.id for device in gpus] == [f"cuda:{k}" for k in range(max(len(gpus), 1))]
    for device in (cpu, *gpus):
        assert device.name and min(device.cores, device.max_threads, device.max_blocks) >= 1
    if gpu.emulator:
        assert [(device.cores, device.max_threads) for device in gpus] == [(4, 1024), (6, 1024)]


def test_the_active_instruction_set_is_reported(gpu, set_isa):
    for cap in ISAS:
        active = set_isa(cap)
        assert ISAS.index(active) <= ISAS.index(cap)
        assert simtops.devices()[0].isa == active


def test_the_default_device_is_for_host_arrays(gpu):
    def device_for(x, **keywords):
        return simtops.explain(simtops.gather, x, [0], **keywords).device

    x = np.arange(3)
    assert (simtops.get_device(), device_for(x)) == ("cpu", "cpu")
    assert device_for(x, device="cuda") == device_for(simtops.to_device(x)) == "cuda:0"
    simtops.set_device("cuda")
    assert simtops.get_device().startswith("cuda")
    assert (device_for(x), device_for(x, device="cpu")) == ("cuda:0", "cpu")


@pytest.mark.parametrize("device", ["", "gpu", "cuda:", "cuda:-1", "cuda:x", "cuda:0 ", "cuda0"])
def test_malformed_device_names(device):
    with pytest.raises(ValueError):
        simtops.set_device(device)
    with pytest.raises(ValueError):
        simtops.gather([5], [0], device=device)
    assert simtops.get_device() == "cpu"


def test_a_missing_gpu_is_named(gpu):
    missing = f"cuda:{len(simtops.devices()) - 1}"
    with pytest.raises(RuntimeError, match=missing):
        simtops.gather([5], [0], device=missing)
    with pytest.raises(RuntimeError, match=missing):
        simtops.to_device([5], missing)


def test_without_a_gpu_nothing_falls_back(python, real_gpu):
    script = """
        import pytest
        if len(simtops.devices()) == 1:
            with pytest.raises(RuntimeError, match="driver|CUDA|cuInit"):
                simtops.gather([5], [0], device="cuda")
            with pytest.raises(RuntimeError):
                simtops.to_device([5])
            print(simtops.gather([5], [0]))
    """
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if real_gpu else {"LD_LIBRARY_PATH": ""}
    assert python(script, **hidden) == "[5]"


@every_operation
def test_numpy_in_gives_numpy_out(gpu, name):
    before = gpu.emulator and gpu.emulator.launched_kernels()
    result = parts(getattr(simtops, name)(*arguments(name), device="cuda"))
    assert all(type(part) is np.ndarray for part in result)
    assert_same(result, on_cpu(name))
    assert not gpu.emulator or gpu.emulator.launched_kernels() - before


@every_family
@pytest.mark.parametrize("layout", ["fortran", "reversed", "strided", "unaligned"])
def test_the_round_trip_honours_host_strides(gpu, name, layout):
    expected, args = on_cpu(name), arguments(name, LAYOUTS[layout])
    outs = [LAYOUTS[layout](np.full_like(part, -7)) for part in expected]
    keywords = {} if name in SCATTERS else {"out": as_out(outs)}
    getattr(simtops, name)(*args, device="cuda", **keywords)
    assert_same(args[:1] if name in SCATTERS else outs, expected)


@every_operation
@pytest.mark.parametrize("rest", ["resident", "on the host"])
def test_device_arrays_stay_resident(gpu, name, rest):
    x, *others = arguments(name, simtops.to_device if rest == "resident" else np.asarray)
    result = parts(getattr(simtops, name)(simtops.to_device(x), *others))
    assert all(type(part) is DeviceArray and part.device == "cuda:0" for part in result)
    assert_same([part.numpy() for part in result], on_cpu(name))


def test_the_result_lives_with_the_first_argument(gpu):
    x, idx = np.array([5, 6, 7]), np.array([2])
    from_host = simtops.gather(x, simtops.to_device(idx))
    assert type(from_host) is np.ndarray
    assert_same(from_host, [7])
    assert_same(to_numpy(simtops.gather(simtops.to_device(x), idx, device="cuda:0")), [7])


@pytest.mark.parametrize("dtype", MOVABLE, ids=str)
def test_each_dtype_goes_up_and_comes_back(gpu, rng, dtype):
    for shape in [(), (0,), (3, 0), (5, 7)]:
        x = random_bits(rng, shape, dtype)
        array = simtops.to_device(x)
        for name in ("shape", "dtype", "ndim", "size", "nbytes"):
            assert getattr(array, name) == getattr(x, name)
        assert_same_bits(array.numpy(), x)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_goes_up_and_comes_back(gpu, rng, layout):
    x = LAYOUTS[layout](rng.random((3, 5, 7)))
    assert (simtops.to_device(x).numpy() == x).all()


def test_a_device_array_shares_nothing_with_the_host(gpu):
    x = np.arange(5)
    array = simtops.to_device(x)
    x[:] = 9
    array.numpy()[:] = 9
    assert_same(array.numpy(), np.arange(5))
    assert "cuda:0" in repr(array)


@pytest.mark.parametrize("x", [np.array([None]), np.ma.array([1], mask=[1])], ids=["O", "masked"])
def test_what_cannot_go_to_a_device(gpu, x):
    with pytest.raises(TypeError):
        simtops.to_device(x)


def test_memory_is_freed_with_the_last_reference(emulator):
    before = emulator.live_bytes()
    array = simtops.to_device(np.zeros(10**5, "u1"))
    assert emulator.live_bytes() >= before + 10**5
    del array
    assert emulator.live_bytes() == before


@every_family
def test_running_out_of_device_memory(emulator, name):
    function, expected = getattr(simtops, name), on_cpu(name)
    for room in itertools.count(0, 32):
        emulator.set_memory_limit(emulator.live_bytes() + room)
        try:
            result = function(*arguments(name), device="cuda")
        except MemoryError:
            assert room < 2**16
        else:
            break
    assert room > 0
    assert_same(parts(result), expected)


def test_a_result_too_large_for_any_memory(gpu):
    x = np.broadcast_to(np.uint8(1), (2, 2**40))
    for array in (x, gpu.put(x)):
        with pytest.raises(MemoryError):
            simtops.gather(array, np.zeros(2**10, int))
