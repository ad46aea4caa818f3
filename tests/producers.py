"""A small GPU array library on the emulator, which offers each exchange protocol on its own."""

import ctypes
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_void_p, py_object
from types import SimpleNamespace

import numpy as np

from .emulator.faults.host import LEGACY, WORD, Host, PoolProperties

DL_CUDA = 2
VERSIONED_HEADER = 32
EXCHANGE_NAME = b"dlpack_exchange_api"


def _python_function(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


capsule_name = _python_function("PyCapsule_GetName", c_char_p, py_object)
_capsule_pointer = _python_function("PyCapsule_GetPointer", c_void_p, py_object, c_char_p)
_rename_capsule = _python_function("PyCapsule_SetName", c_int, py_object, c_char_p)
_new_capsule = _python_function("PyCapsule_New", py_object, c_void_p, c_char_p, c_void_p)
_add_reference = _python_function("Py_IncRef", None, py_object)


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        *((name, c_int32) for name in ("device_type", "device_id", "ndim")),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def tensor_in(capsule):
    name = capsule_name(capsule)
    header = VERSIONED_HEADER if name == b"dltensor_versioned" else 0
    return Tensor.from_address(_capsule_pointer(capsule, name) + header)


class Library(Host):
    """Works on one device and one non-blocking stream, and leaves no context current."""

    def __init__(self, emulator, device=0):
        self.emulator, self.device = emulator, device
        self.call("cuInit", 0)
        self.context = self.create("cuDevicePrimaryCtxRetain", device)
        self.pool = self.create("cuMemPoolCreate", byref(PoolProperties(1, 0, 1, device)))
        self.current = self.stream()

    def call(self, name, *arguments):
        if not hasattr(self, "context"):
            return super().call(name, *arguments)
        super().call("cuCtxPushCurrent_v2", self.context)
        try:
            return super().call(name, *arguments)
        finally:
            super().call("cuCtxPopCurrent_v2", None)

    def read(self, address, shape, dtype, stream=None):
        host, stream = np.empty(shape, dtype), stream or self.current
        self.call("cuMemcpyDtoHAsync_v2", host.ctypes.data, address, host.nbytes, stream)
        self.synchronize(stream)
        return host


class Array:
    """Its memory goes back on its library's stream as soon as the last reference is gone."""

    def __init__(self, library, shape, dtype):
        self.library, self.shape, self.dtype = library, tuple(shape), np.dtype(dtype)
        self.words = -(-int(np.prod(shape)) * self.dtype.itemsize // WORD)
        self.address = library.allocate(self.words, library.current)
        self.read_only = False
        weakref.finalize(self, library.free, self.address, library.current).atexit = False

    @classmethod
    def of(cls, library, x):
        return cls(library, np.shape(x), np.asarray(x).dtype).assign(x)

    def assign(self, x):
        """Queues the write; it happens only when something waits for the library's stream."""
        x, library = np.ascontiguousarray(np.broadcast_to(x, self.shape), self.dtype), self.library
        library.call("cuMemcpyHtoDAsync_v2", self.address, x.ctypes.data, x.nbytes, library.current)
        return self

    def numpy(self):
        return self.library.read(self.address, self.shape, self.dtype)

    def _description(self):
        data = (self.address, self.read_only)
        return {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "data": data}

    def _capsule(self, **keywords):
        """NumPy builds the capsule and its deleter, and never reads the address."""
        holder = SimpleNamespace(__array_interface__=self._description(), owner=self)
        capsule = np.asarray(holder).__dlpack__(**keywords)
        tensor = tensor_in(capsule)
        tensor.device_type, tensor.device_id = DL_CUDA, self.library.device
        tensor.data, tensor.byte_offset = tensor.data - 256, 256
        return capsule


class InterfaceArray(Array):
    """As CuPy and Numba: names its stream, and trusts the consumer to keep to it."""

    @property
    def __cuda_array_interface__(self):
        return self._description() | {"stream": self.library.current}


class DLPackArray(Array):
    """As JAX: makes the consumer's stream wait, and tells nothing of its own."""

    def __dlpack_device__(self):
        return DL_CUDA, self.library.device

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert stream != 0
        if stream != -1:
            self.library.order(self.library.current, stream or LEGACY)
        return self._capsule(max_version=max_version)


class OldDLPackArray(DLPackArray):
    """From before DLPack had versions."""

    def __dlpack__(self, stream=None):
        return super().__dlpack__(stream=stream)


class ExchangeArray(Array):
    """As PyTorch: DLPack's C table, with a current stream and an allocator for each device."""

    libraries = {}
    allocated = {}

    def __init__(self, library, shape, dtype):
        super().__init__(library, shape, dtype)
        self.libraries[library.device] = library

    def managed(self):
        capsule = self._capsule(max_version=(1, 0))
        address = _capsule_pointer(capsule, b"dltensor_versioned")
        _rename_capsule(capsule, b"used_dltensor_versioned")
        return address


@ctypes.PYFUNCTYPE(c_int, POINTER(Tensor), POINTER(c_void_p), c_void_p, c_void_p)
def _allocate(prototype, out, context, set_error):
    tensor = prototype.contents
    dtype = f"{'iuf  cb'[tensor.code]}{tensor.bits // 8}"
    library = ExchangeArray.libraries[tensor.device_id]
    array = ExchangeArray(library, tensor.shape[: tensor.ndim], dtype)
    out[0] = array.managed()
    ExchangeArray.allocated[out[0]] = array
    return 0


@ctypes.PYFUNCTYPE(c_int, py_object, POINTER(c_void_p))
def _from_object(array, out):
    out[0] = array.managed()
    return 0


@ctypes.PYFUNCTYPE(c_int, c_void_p, POINTER(c_void_p))
def _to_object(managed, out):
    array = ExchangeArray.allocated.pop(managed)
    deleter = c_void_p.from_address(managed + 16).value
    ctypes.PYFUNCTYPE(None, c_void_p)(deleter)(managed)
    _add_reference(array)
    out[0] = id(array)
    return 0


@ctypes.PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
def _current_stream(device_type, device_id, out):
    out[0] = ExchangeArray.libraries[device_id].current
    return 0


_VERSION_1_3 = 1 | 3 << 32
_FUNCTIONS = (None, _allocate, _from_object, _to_object, None, _current_stream)
_TABLE = (c_void_p * 7)(_VERSION_1_3, *(ctypes.cast(entry, c_void_p) for entry in _FUNCTIONS))
ExchangeArray.__dlpack_c_exchange_api__ = _new_capsule(_TABLE, EXCHANGE_NAME, None)
