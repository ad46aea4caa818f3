"""Calling simtops on NumPy arrays so that either back end sees their strides and overlaps."""

import ctypes
import functools

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds

import simtops

ISAS = ["portable", "avx2", "avx512"]
ALIGNMENT = 64
STANDARD_TYPES = {np.dtype(code).type for code in "?bBhHiIlLqQefdFD"}

# For tests in which the instruction set plays no part.
per_device = pytest.mark.parametrize("backend", ["cpu", "cuda"], indirect=True)
# For tests that are too large for the emulator.
per_isa = pytest.mark.parametrize("backend", [f"cpu-{isa}" for isa in ISAS], indirect=True)
each_isa = pytest.mark.usefixtures("_each_isa")


class DeviceView:
    """GPU memory described by `__cuda_array_interface__`, in the layout of the array `like`."""

    def __init__(self, owner, address, like):
        self.owner = owner
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": like.shape,
            "strides": like.strides,
            "typestr": like.dtype.str,
            "data": (address if like.size else 0, not like.flags.writeable),
            "stream": 1,
        }


class Mirror:
    """A GPU copy of a span of host memory, as far from alignment as the original."""

    def __init__(self, low, high, device):
        self.low, self.lead = low, low % ALIGNMENT
        self.original = bytes(self.lead) + ctypes.string_at(low, high - low)
        self.buffer = simtops.to_device(np.frombuffer(self.original, "u1"), device)

    def view(self, x):
        start = self.buffer.__cuda_array_interface__["data"][0] + self.lead
        return DeviceView(self.buffer, start + x.ctypes.data - self.low, x)

    def holds(self, x):
        return 0 <= x.ctypes.data - self.low < len(self.original) - self.lead

    def write_back(self):
        data = self.buffer.numpy()[self.lead :]
        ctypes.memmove(self.low, data.ctypes.data, data.size)


def _mirror(arrays, device):
    """Arrays that overlap on the host share a mirror, and so overlap on the GPU."""
    spans = []
    for low, high in sorted(byte_bounds(x) for x in arrays if x.size):
        if spans and low < spans[-1][1]:
            spans[-1][1] = max(high, spans[-1][1])
        else:
            spans.append([low, high])
    return [Mirror(low, high, device) for low, high in spans]


def _view(mirrors, x):
    return next(m for m in mirrors if m.holds(x)).view(x) if x.size else DeviceView(None, 0, x)


def _arrays_in(*values):
    for value in values:
        if isinstance(value, tuple):
            yield from _arrays_in(*value)
        elif isinstance(value, np.ndarray):
            yield value


def _map(function, value):
    if isinstance(value, tuple):
        return tuple(_map(function, item) for item in value)
    return function(value)


def _gpu_libraries_have(x):
    plain = type(x) in (np.ndarray, np.memmap) and x.dtype.type in STANDARD_TYPES
    return plain and x.dtype.isnative and x.flags.aligned


def to_numpy(x):
    return x.numpy() if isinstance(x, simtops.DeviceArray) else x


class Backend:
    """`backend.gather(x, idx)` is `simtops.gather` on this back end, from NumPy to NumPy.

    On CUDA the arrays are placed on the GPU as they lie, and what the call may write is copied
    back. A call with an array that no GPU library could hold goes through the host route instead.
    """

    def __init__(self, device, emulator=None):
        self.device, self.emulator = device, emulator
        self.is_gpu = device == "cuda"
        # Enough elements for many blocks, and a prime, so that no tile divides it.
        self.large = 100_003 if emulator else 1_000_003

    def __getattr__(self, name):
        return functools.partial(self.call, getattr(simtops, name))

    def put(self, x, device="cuda"):
        """`x` where this back end's arrays live, with its strides."""
        return _view(_mirror([x], device), x) if self.is_gpu else x

    def call(self, function, *args, **keywords):
        if not self.is_gpu:
            return function(*args, **keywords)
        arrays = list(_arrays_in(*args, *keywords.values()))
        if not all(map(_gpu_libraries_have, arrays)):
            previous = simtops.get_device()
            simtops.set_device("cuda")
            try:
                return function(*args, **keywords)
            finally:
                simtops.set_device(previous)

        in_place = function.__name__.startswith("scatter")
        outputs = _arrays_in(args[0] if in_place else keywords.get("out"))
        written = [x for x in outputs if x.size and x.flags.writeable]
        mirrors = _mirror(arrays, "cuda")
        views = {id(x): _view(mirrors, x) for x in arrays}
        hosts = {id(views[id(x)]): x for x in arrays}
        place = functools.partial(_map, lambda x: views.get(id(x), x))
        try:
            result = function(*place(args), **{name: place(x) for name, x in keywords.items()})
        finally:
            for mirror in mirrors:
                if any(map(mirror.holds, written)):
                    mirror.write_back()
                elif mirror.buffer.numpy().tobytes() != mirror.original:
                    pytest.fail("the call changed an input")
        return _map(lambda x: hosts[id(x)] if id(x) in hosts else to_numpy(x), result)

    def launches(self):
        """Overrides that every operation accepts, from one block to more than there is work for."""
        pairs = [(1, 32), (2, 64), (3, 96), (7, 256), (5, 1024), (61, 128)]
        return [simtops.Launch(blocks, threads) for blocks, threads in pairs]
