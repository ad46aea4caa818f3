"""The steps of exchanging arrays that only a library's Python interface offers."""

import sys
from typing import Any

import numpy as np

from ._native import DeviceArray


def library_of(array: object) -> Any:
    for base in type(array).__mro__:
        module = sys.modules.get(base.__module__.partition(".")[0])
        if hasattr(module, "from_dlpack"):
            return module
    return None


def export(array: Any, stream: int | None) -> object:
    """A DLPack capsule, with the data made ready for `stream`."""
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 3))
    except TypeError:  # The standard's way to learn that a producer predates versions.
        return array.__dlpack__(stream=stream)


def empty(like: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> object:
    """A new CuPy array from CuPy's own pool, which follows its streams; None for other kinds."""
    cupy = sys.modules.get("cupy")
    if cupy is None or not isinstance(like, cupy.ndarray):
        return None
    with like.device:
        return cupy.empty(shape, dtype)


def adopt(like: Any, result: DeviceArray) -> object:
    """`result` as an array of the library that `like` belongs to, if that can take it."""
    library = (
        like.__array_namespace__() if hasattr(like, "__array_namespace__") else library_of(like)
    )
    if hasattr(library, "from_dlpack"):
        return library.from_dlpack(result)
    return np.from_dlpack(result) if result.device == "cpu" else result
