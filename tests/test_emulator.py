"""The emulated driver catches each kind of planted fault, and passes the correct twin."""

import contextlib
import ctypes
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from .emulator import find_nvcc
from .emulator.faults.host import LEGACY, PER_THREAD, WORD, DriverError, Host, build_with_faults

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64") or find_nvcc() is None,
    reason="needs x86-64 Linux and nvcc",
)

ROOT = Path(__file__).resolve().parent.parent
INVALID_VALUE, OUT_OF_MEMORY, INVALID_IMAGE, INVALID_CONTEXT = 1, 2, 200, 201
INVALID_HANDLE, NOT_FOUND, NOT_READY = 400, 500, 600
ILLEGAL_ADDRESS, ILLEGAL_INSTRUCTION, MISALIGNED_ADDRESS, LAUNCH_FAILED = 700, 715, 716, 719
CAPTURE_UNSUPPORTED, CAPTURE_INVALIDATED, CAPTURE_UNJOINED, CAPTURE_IMPLICIT = 900, 901, 904, 906

twins = pytest.mark.parametrize("faulty", [False, True], ids=["correct", "faulty"])


@pytest.fixture(scope="module")
def built():
    return build_with_faults(ROOT / "build" / "emulator")


@pytest.fixture
def gpu(built):
    with Host(*built) as host:
        host.emulator.set_seed(1)
        yield host
        host.emulator.clear_faults()
        host.call("cuCtxSynchronize")


@contextlib.contextmanager
def fails(code, *, when=True):
    if not when:
        yield
        return
    with pytest.raises(DriverError) as caught:
        yield
    assert caught.value.code == code


def check_run(gpu, faulty, code, message, stream=LEGACY):
    with fails(code, when=faulty):
        gpu.synchronize(stream)
    assert (message in gpu.emulator.last_fault()) == faulty


def run_script(built, script):
    start = f"""
import ctypes, os, pathlib, resource, sys
from {__package__}.emulator.faults.host import Host
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
gpu = Host(*map(pathlib.Path, sys.argv[1:])).__enter__()
"""
    command = [sys.executable, "-u", "-c", start + script, *built]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)


def test_only_names_in_the_fatbin_are_found(gpu):
    assert {"copy", "unknown_to_nvcc"} <= gpu.emulator.known_kernels()
    gpu.function("copy")
    for name in ("unknown_to_nvcc", "cop", "copy_"):
        with fails(NOT_FOUND):
            gpu.function(name)
    with fails(INVALID_IMAGE):
        gpu.create("cuModuleLoadData", bytes(64))


def test_host_cannot_read_device_memory(built):
    script = (
        "data = gpu.upload([7]); print(gpu.download(data, 1)); print(ctypes.string_at(data, 4))"
    )
    result = run_script(built, script)
    assert result.stdout == "[7]\n"
    assert result.returncode != 0


def test_device_memory_starts_as_garbage(gpu):
    gpu.free(gpu.upload([0] * 64))
    assert min(gpu.download(gpu.allocate(64), 64)) > 1 << 30


@twins
def test_shared_memory_starts_as_garbage_in_every_block(gpu, faulty):
    out = gpu.allocate(8)
    gpu.launch("clear_shared", grid=8, out=out, faulty=faulty)
    assert [value != 0 for value in gpu.download(out, 8)] == [faulty] * 8


@twins
@pytest.mark.parametrize("step", [-WORD, WORD])
@pytest.mark.parametrize(("field", "access"), [("out", "write"), ("source", "read")])
def test_access_just_outside_an_allocation(gpu, faulty, step, field, access):
    arrays = {"out": gpu.allocate(5), "source": gpu.allocate(5)}
    arrays[field] += step * faulty
    gpu.launch("copy", n=5, **arrays)
    check_run(gpu, faulty, ILLEGAL_ADDRESS, f"{access} of 4 bytes at offset")


@twins
def test_memcpy_in_a_kernel_is_checked(gpu, faulty):
    gpu.launch("copy_twelve_bytes", out=gpu.allocate(3), source=gpu.allocate(3 - faulty))
    check_run(gpu, faulty, ILLEGAL_ADDRESS, "out of bounds")


@twins
def test_copy_past_an_allocation(gpu, faulty):
    with fails(INVALID_VALUE, when=faulty):
        gpu.download(gpu.allocate(5), 5 + faulty)


def test_kernel_cannot_read_pageable_memory(gpu):
    value = ctypes.c_uint()
    gpu.launch("copy", out=gpu.allocate(1), source=ctypes.addressof(value), n=1)
    check_run(gpu, True, ILLEGAL_ADDRESS, "outside device memory")


@twins
@pytest.mark.parametrize(
    ("kernel", "code", "message"),
    [
        ("index_shared", ILLEGAL_ADDRESS, "shared variables"),
        ("index_local", ILLEGAL_ADDRESS, "index out of bounds"),
        ("exit_before_barrier", LAUNCH_FAILED, "only 31 of 32 threads"),
        ("split_barrier", LAUNCH_FAILED, "wait at both"),
        ("mask_without_caller", ILLEGAL_INSTRUCTION, "not in its own mask"),
        ("mask_with_absent_lanes", ILLEGAL_INSTRUCTION, "never make the same call"),
        ("mask_without_source", ILLEGAL_INSTRUCTION, "lane 15 reads lane 16"),
    ],
)
def test_faulty_kernel(gpu, faulty, kernel, code, message):
    gpu.launch(kernel, out=gpu.allocate(32), n=4, faulty=faulty)
    check_run(gpu, faulty, code, message)


@twins
def test_division_by_zero(gpu, faulty):
    gpu.launch("divide", out=gpu.allocate(1), source=gpu.upload([6]), n=int(not faulty))
    check_run(gpu, faulty, LAUNCH_FAILED, "division by zero")


@twins
@pytest.mark.parametrize("field", ["out", "source"])
@pytest.mark.parametrize(("kernel", "alignment"), [("copy", 4), ("copy_vector", 16)])
def test_misaligned_access(gpu, faulty, field, kernel, alignment):
    arrays = {"out": gpu.allocate(8), "source": gpu.allocate(8)}
    arrays[field] += alignment // 2 if faulty else alignment
    gpu.launch(kernel, n=1, **arrays)
    check_run(gpu, faulty, MISALIGNED_ADDRESS, "misaligned")


def test_fault_is_sticky_and_reported_on_stderr(gpu, built, capfd):
    gpu.launch("copy", source=64, n=1)
    check_run(gpu, True, ILLEGAL_ADDRESS, "read of 4 bytes at 0x40")
    assert "copy, block (0,0,0), thread 0" in capfd.readouterr().err
    with fails(ILLEGAL_ADDRESS):
        gpu.allocate(1)
    with Host(*built, device=1) as other:
        assert other.download(other.upload([3]), 1) == [3]


@twins
def test_missing_barrier(gpu, faulty):
    out = gpu.upload([0])
    source = gpu.upload(range(5000))
    gpu.launch("sum_with_barrier", grid=6, block=256, out=out, source=source, n=5000, faulty=faulty)
    assert (gpu.download(out, 1) != [sum(range(5000))]) == faulty


@twins
def test_missing_atomic(gpu, faulty):
    out = gpu.upload([0])
    gpu.launch("count_threads", grid=16, block=256, out=out, faulty=faulty)
    assert (gpu.download(out, 1) != [16 * 256]) == faulty


def test_warp_collectives(gpu):
    out = gpu.upload([0] * 288)
    gpu.launch("collectives", out=out)
    rules = [
        lambda lane: lane // 8 * 8 + 3,
        lambda lane: lane - 3 if lane % 16 >= 3 else lane,
        lambda lane: lane + 3 if lane % 8 < 5 else lane,
        lambda lane: lane & ~8,  # a group may read an earlier one, but not a later
        lambda lane: 0xAAAAAAAA,
        lambda lane: 15 << lane // 4 * 4,
        lambda lane: lane // 8 == 1,
        lambda lane: lane // 8 != 1,
        lambda lane: 0xFFFFF if lane < 20 else 0,
    ]
    assert gpu.download(out, 288) == [rule(lane) for rule in rules for lane in range(32)]


@pytest.mark.parametrize(("grid", "block"), [(64, 1), (1, 64)])
def test_order_of_blocks_and_threads_follows_the_seed(gpu, grid, block):
    def order(seed):
        out = gpu.upload([0] * 65)
        gpu.emulator.set_seed(seed)
        gpu.launch("record_order", grid=grid, block=block, out=out)
        return gpu.download(out, 65)[1:]

    assert order(1) == order(1) != order(2)
    assert order(1) != sorted(order(1)) == list(range(64))


def test_spinning_on_the_clock_ends(gpu):
    gpu.launch("spin", block=1, n=10**10)
    gpu.synchronize()


@pytest.mark.parametrize(("grid", "block"), [(0, 32), (1 << 31, 32), (1, 0), (1, 257), (1, 1025)])
def test_launch_limits_and_bounds(gpu, grid, block):
    gpu.launch("copy", block=256)
    with fails(INVALID_VALUE):
        gpu.launch("copy", grid=grid, block=block)


def test_host_sees_results_only_after_a_wait(gpu):
    address = gpu.create("cuMemHostAlloc", WORD, 3)
    mapped, pageable, source = ctypes.c_uint.from_address(address), ctypes.c_uint(), gpu.upload([9])
    mapped.value = 0
    gpu.launch(
        "copy", out=gpu.create("cuMemHostGetDevicePointer_v2", address, 0), source=source, n=1
    )
    gpu.call("cuMemcpyDtoHAsync_v2", ctypes.byref(pageable), source, WORD, LEGACY)
    gpu.synchronize(gpu.stream())
    assert (mapped.value, pageable.value) == (0, 0)
    gpu.synchronize()
    assert (mapped.value, pageable.value) == (9, 9)


@twins
def test_missing_wait_between_streams(gpu, faulty):
    data, producer, consumer = gpu.upload([0]), gpu.stream(), gpu.stream()
    gpu.fill(data, 1, 1, producer)
    if not faulty:
        gpu.order(producer, consumer)
    assert gpu.download(data, 1, consumer) == [0 if faulty else 1]


def test_legacy_stream_orders_itself_with_blocking_streams_only(gpu):
    for other, ordered in [(gpu.stream(blocking=True), 1), (PER_THREAD, 1), (gpu.stream(), 0)]:
        for producer, consumer in [(other, LEGACY), (0, other)]:
            data = gpu.upload([0])
            gpu.fill(data, 1, 1, producer)
            assert gpu.download(data, 1, consumer) == [ordered]


def test_each_thread_has_its_own_context_stack_and_stream(gpu):
    data = gpu.upload([0])
    gpu.fill(data, 1, 1, PER_THREAD)

    def read():
        with fails(INVALID_CONTEXT):
            gpu.allocate(1)
        with gpu:
            return gpu.download(data, 1, PER_THREAD)

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(read).result() == [0]


@twins
def test_early_free(gpu, faulty):
    out, data, reader = gpu.upload([0]), gpu.upload([1]), gpu.stream()
    gpu.launch("copy", stream=reader, out=out, source=data, n=1)
    if not faulty:
        gpu.order(reader, LEGACY)
    gpu.free(data)
    check_run(gpu, faulty, ILLEGAL_ADDRESS, "freed", reader)
    with fails(ILLEGAL_ADDRESS if faulty else INVALID_VALUE):
        gpu.free(data)


@twins
def test_use_before_the_allocating_stream_gets_there(gpu, faulty):
    data, writer = gpu.allocate(1), gpu.stream()
    if not faulty:
        gpu.order(LEGACY, writer)
    gpu.fill(data, 1, 1, writer)
    check_run(gpu, faulty, ILLEGAL_ADDRESS, "before its stream", writer)


def test_events_finish_for_a_caller_that_keeps_asking(gpu):
    start = gpu.record(LEGACY)
    gpu.launch("copy")
    end = gpu.record(LEGACY)
    with fails(NOT_READY):
        gpu.create("cuEventElapsedTime", start, end)
    answers = [gpu.emulator.library.cuEventQuery(ctypes.c_uint64(end)) for _ in range(10)]
    assert (answers[0], answers[-1]) == (NOT_READY, 0)
    assert gpu.create("cuEventElapsedTime", start, end) != 0


def test_devices_keep_apart(gpu, built):
    data, function, stream = gpu.upload([1]), gpu.function("copy"), gpu.stream()
    with Host(*built, device=1) as other:
        out = other.allocate(1)
        assert [gpu.create("cuPointerGetAttribute", 9, array) for array in (data, out)] == [0, 1]
        with fails(INVALID_HANDLE):
            other.launch(function)
        with fails(INVALID_HANDLE):
            other.launch("copy", stream=stream)
        other.launch("copy", out=out, source=data, n=1)
        check_run(other, True, ILLEGAL_ADDRESS, "on another device")


def test_forked_child_is_refused(built):
    script = """
if os.fork() == 0:
    print(gpu.emulator.library.cuInit(0), gpu.emulator.library.cuCtxSynchronize())
    os._exit(0)
os.wait()
print(gpu.emulator.library.cuCtxSynchronize())
"""
    assert run_script(built, script).stdout == "3 3\n0\n"


def test_any_call_fails_on_demand(gpu):
    with gpu.emulator.failing_call(2, OUT_OF_MEMORY):
        gpu.synchronize()
        with fails(OUT_OF_MEMORY):
            gpu.synchronize()
        gpu.synchronize()


def test_counts_and_memory_limit(gpu):
    emulator = gpu.emulator
    count, size = emulator.live_allocations(), emulator.live_bytes()
    calls, launches = emulator.calls(), emulator.launched_kernels()
    data = gpu.allocate(10)
    gpu.launch("copy")
    assert (emulator.live_allocations(), emulator.live_bytes()) == (count + 1, size + 40)
    assert emulator.launched_kernels() - launches == {"copy": 1}
    assert (emulator.calls() - calls).total() == 3
    emulator.set_memory_limit(39)
    with fails(OUT_OF_MEMORY):
        gpu.allocate(10)
    emulator.set_memory_limit()
    gpu.free(data)
    assert (emulator.live_allocations(), emulator.live_bytes()) == (count, size)


def test_graph_replays_with_its_own_scratch(gpu):
    out, source, stream = gpu.upload([0]), gpu.upload([0]), gpu.stream()
    gpu.begin_capture(stream)
    scratch = gpu.allocate(1, stream)
    gpu.launch("copy", stream=stream, out=scratch, source=source, n=1)
    gpu.launch("copy", stream=stream, out=out, source=scratch, n=1)
    gpu.free(scratch, stream)
    graph = gpu.end_capture(stream)
    for value in (4, 5):
        gpu.fill(source, value, 1, stream)
        gpu.call("cuGraphLaunch", graph, stream)
        assert gpu.download(out, 1, stream) == [value]
    gpu.call("cuGraphExecDestroy", graph)


@pytest.mark.parametrize(
    ("mistake", "code"),
    [
        (lambda gpu, stream, _: gpu.synchronize(stream), CAPTURE_UNSUPPORTED),
        (lambda gpu, *_: gpu.call("cuCtxSynchronize"), CAPTURE_UNSUPPORTED),
        (lambda gpu, *_: gpu.create("cuMemAlloc_v2", 4), CAPTURE_UNSUPPORTED),
        (lambda gpu, stream, _: gpu.call("cuEventQuery", gpu.record(stream)), 907),
        (lambda gpu, *_: gpu.launch("copy", stream=LEGACY), CAPTURE_IMPLICIT),
        (lambda gpu, stream, older: gpu.free(older, stream), INVALID_VALUE),
    ],
    ids=["sync", "context sync", "plain allocation", "query", "legacy stream", "foreign free"],
)
def test_mistake_spoils_a_capture(gpu, mistake, code):
    older, stream = gpu.upload([0]), gpu.stream(blocking=True)
    gpu.begin_capture(stream)
    with fails(code):
        mistake(gpu, stream, older)
    with fails(CAPTURE_INVALIDATED):
        gpu.end_capture(stream)


@twins
def test_side_stream_must_rejoin_a_capture(gpu, faulty):
    stream, side = gpu.stream(), gpu.stream()
    gpu.begin_capture(stream)
    gpu.order(stream, side)
    gpu.launch("copy", stream=side)
    if not faulty:
        gpu.order(side, stream)
    with fails(CAPTURE_UNJOINED, when=faulty):
        gpu.end_capture(stream)
