"""Helpers that several workloads need for their peers and expected answers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..case import Array, Call

UFUNCS: dict[str, np.ufunc] = {"sum": np.add, "mean": np.add, "min": np.minimum, "max": np.maximum}
TORCH_REDUCTIONS = {"sum": "sum", "mean": "mean", "min": "amin", "max": "amax"}
OPENCV_DTYPES = ("uint8", "int8", "uint16", "int16", "int32", "float32", "float64")


def widened(x: Array) -> Array:
    """Floats as float64, so that an expected answer is better than the one it checks."""
    return x.astype(np.float64, copy=False) if x.dtype.kind == "f" else x


def is_plain(x: Array) -> bool:
    return x.flags.c_contiguous and x.dtype.isnative


def suits_opencv(x: Array) -> bool:
    # OpenCV ignores byte order rather than refusing it.
    return x.dtype.isnative and x.dtype.name in OPENCV_DTYPES


def suits_arrow(x: Array) -> bool:
    """Whether Arrow can use the array's own memory; it packs booleans into bits."""
    return is_plain(x) and x.dtype.kind != "b"


def with_torch_index(idx: Array, use: Callable[[Any], Any], int32: bool = False) -> Call:
    """Calls `use(index)`, timing a conversion only if PyTorch cannot take these indices."""
    import torch

    index = torch.from_numpy(idx)
    if idx.dtype == np.int64 or (int32 and idx.dtype == np.int32):
        return lambda: use(index)
    accepted = torch.int32 if int32 else torch.int64
    return lambda: use(index.to(accepted))


def along(axis: int, ndim: int) -> tuple[int, ...]:
    """The shape that lays a vector along one axis, for broadcasting."""
    return tuple(-1 if other == axis else 1 for other in range(ndim))


def flat_positions(shape: tuple[int, ...], idx: Array, axis: int) -> Array:
    """Where, in a flattened array, `idx` points along `axis`. It broadcasts over the others."""
    if len(shape) == 1:
        return idx
    positions: Array = idx.astype(np.intp, copy=False) * math.prod(shape[axis + 1 :])
    for other, length in enumerate(shape):
        if other != axis:
            steps = np.arange(length) * math.prod(shape[other + 1 :])
            positions = positions + steps.reshape(along(other, len(shape)))
    return positions.ravel()


def combine_at(op: str, target: Array, idx: Array, values: Array, axis: int) -> Array:
    """Scatters into a C-contiguous target by flat position: `ufunc.at` is only fast in 1-D."""
    positions = flat_positions(target.shape, idx, axis)
    if op == "set":
        target.reshape(-1)[positions] = values.reshape(-1)
    else:
        UFUNCS[op].at(target.reshape(-1), positions, values.reshape(-1))
    return target


def one_hot(labels: Array, size: int, dtype: np.dtype[Any]) -> Call:
    """A call that builds the sparse matrix whose product adds row j into row `labels[j]`."""
    from scipy.sparse import csc_array

    count = len(labels)
    return lambda: csc_array((np.ones(count, dtype), labels, np.arange(count + 1)), (size, count))
