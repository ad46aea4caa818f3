"""A small, unforgiving client of the driver API, with which tests make mistakes on purpose."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_int, c_uint, c_uint64
from pathlib import Path

from ..builder import build, find_nvcc, run_tool
from ..control import Emulator

KERNELS = Path(__file__).with_name("kernels.cu")
LEGACY = 1
PER_THREAD = 2
WORD = 4


def build_with_faults(folder: Path) -> tuple[Path, Path]:
    """The driver and the fatbin. Its own name keeps the product from loading this driver."""
    library = build(folder, [KERNELS], "libfaults.so")
    fatbin = library.with_name("faults.fatbin")
    if not fatbin.exists() or fatbin.stat().st_mtime < KERNELS.stat().st_mtime:
        command = [find_nvcc(), "--fatbin", "--no-compress", "-std=c++17", "-arch=sm_90"]
        run_tool(*command, KERNELS, "-o", fatbin)
    return library, fatbin


class DriverError(Exception):
    def __init__(self, call: str, code: int) -> None:
        super().__init__(f"{call} returned {code}")
        self.code = code


class Arguments(ctypes.Structure):
    _fields_ = (("out", c_uint64), ("source", c_uint64), ("n", c_uint64), ("faulty", c_int))


class PoolProperties(ctypes.Structure):
    _fields_ = (
        *((name, c_int) for name in ("allocation_type", "handle_types", "location_type", "device")),
        ("rest", ctypes.c_char * 72),
    )


class Host:
    """One device's context, pool and module. Handles and addresses are ints; sizes count words."""

    def __init__(self, library: Path, fatbin: Path, device: int = 0) -> None:
        self.emulator = Emulator(library)
        self.call("cuInit", 0)
        self.context = self.create("cuDevicePrimaryCtxRetain", device)
        with self:
            self.module = self.create("cuModuleLoadData", fatbin.read_bytes())
        self.pool = self.create("cuMemPoolCreate", byref(PoolProperties(1, 0, 1, device)))

    def __enter__(self):
        self.call("cuCtxPushCurrent_v2", self.context)
        return self

    def __exit__(self, *_: object) -> None:
        self.call("cuCtxPopCurrent_v2", None)

    def call(self, name: str, *arguments: object) -> None:
        widened = [c_uint64(value) if isinstance(value, int) else value for value in arguments]
        if code := getattr(self.emulator.library, name)(*widened):
            raise DriverError(name, code)

    def create(self, name: str, *arguments: object) -> int:
        """Make a call whose first argument receives the result."""
        result = c_uint64()
        self.call(name, byref(result), *arguments)
        return result.value

    def stream(self, *, blocking: bool = False) -> int:
        return self.create("cuStreamCreate", int(not blocking))

    def record(self, stream: int) -> int:
        event = self.create("cuEventCreate", 0)
        self.call("cuEventRecord", event, stream)
        return event

    def order(self, first: int, then: int) -> None:
        event = self.record(first)
        self.call("cuStreamWaitEvent", then, event, 0)
        self.call("cuEventDestroy_v2", event)

    def synchronize(self, stream: int = LEGACY) -> None:
        self.call("cuStreamSynchronize", stream)

    def allocate(self, words: int, stream: int = LEGACY) -> int:
        return self.create("cuMemAllocFromPoolAsync", words * WORD, self.pool, stream)

    def free(self, address: int, stream: int = LEGACY) -> None:
        self.call("cuMemFreeAsync", address, stream)

    def fill(self, address: int, value: int, words: int, stream: int = LEGACY) -> None:
        self.call("cuMemsetD32Async", address, value, words, stream)

    def upload(self, values: Sequence[int]) -> int:
        """A new array, ready for any stream."""
        address = self.allocate(len(values))
        data = (c_uint * len(values))(*values)
        self.call("cuMemcpyHtoDAsync_v2", address, data, len(values) * WORD, LEGACY)
        self.synchronize()
        return address

    def download(self, address: int, words: int, stream: int = LEGACY) -> list[int]:
        data = (c_uint * words)()
        self.call("cuMemcpyDtoHAsync_v2", data, address, words * WORD, stream)
        self.synchronize(stream)
        return list(data)

    def function(self, name: str) -> int:
        return self.create("cuModuleGetFunction", self.module, name.encode())

    def launch(
        self,
        kernel: str | int,
        *,
        grid: int = 1,
        block: int = 32,
        stream: int = LEGACY,
        **fields: int,
    ) -> None:
        function = self.function(kernel) if isinstance(kernel, str) else kernel
        arguments = Arguments(**fields)
        pointers = (ctypes.c_void_p * 1)(ctypes.addressof(arguments))
        self.call("cuLaunchKernel", function, grid, 1, 1, block, 1, 1, 0, stream, pointers, None)
        ctypes.memset(byref(arguments), 0xFF, ctypes.sizeof(arguments))  # the driver has its copy

    def begin_capture(self, stream: int) -> None:
        self.call("cuStreamBeginCapture_v2", stream, 0)

    def end_capture(self, stream: int) -> int:
        """The executable graph."""
        graph = c_uint64()
        self.call("cuStreamEndCapture", stream, byref(graph))
        executable = self.create("cuGraphInstantiateWithFlags", graph, 0)
        self.call("cuGraphDestroy", graph)
        return executable
