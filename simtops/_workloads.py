"""A typical call of each pattern at any size, for `tune` and the command line."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from . import _native
from ._devices import Device

GUIDE_SOURCE_SIZE = 2_100_000
ROW = 16

Call = partial[Any]


class Inputs:
    """Seeded random arrays that live on one device."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.random = np.random.default_rng(0)

    def place(self, array: Any) -> Any:
        return array if self.device.id == "cpu" else _native.to_device(array, self.device.id)

    def values(self, *shape: int, dtype: Any = np.float32) -> Any:
        return self.place(self.random.random(shape, dtype))

    def grid(self, size: int) -> Any:
        """Nearly square. Lines of odd length do not all fall into the same cache sets."""
        columns = math.isqrt(size) | 1
        return self.values(max(size // columns, 2), columns)

    def indices(self, count: int, below: int) -> Any:
        return self.place(self.random.integers(below, size=max(count, 1), dtype=np.uint32))

    def segments(self, count: int, length: int) -> Any:
        count = max(count, 1)
        return _native.Segments(offsets=self.place(np.r_[0:count:length, count]))


def gather(make: Inputs, size: int, dtype: Any = np.float32) -> Call:
    source = make.values(GUIDE_SOURCE_SIZE, dtype=dtype)
    return partial(_native.gather, source, make.indices(size, GUIDE_SOURCE_SIZE))


def gather_rows(make: Inputs, size: int) -> Call:
    rows = GUIDE_SOURCE_SIZE // ROW
    return partial(_native.gather, make.values(rows, ROW), make.indices(size // ROW, rows))


def scatter(make: Inputs, size: int, slots: int, op: Literal["sum", "max"]) -> Call:
    arrays = make.values(slots), make.indices(size, slots), make.values(size)
    return partial(_native.scatter, *arrays, op=op)


def scatter_rows(make: Inputs, size: int) -> Call:
    rows = max(size // ROW, 1)
    arrays = make.values(rows, ROW), make.indices(rows, rows), make.values(rows, ROW)
    return partial(_native.scatter, *arrays)


def gather_reduce(make: Inputs, size: int) -> Call:
    arrays = gather_rows(make, size).args
    return partial(_native.gather_reduce, *arrays, make.segments(size // ROW, 32))


def matmul(make: Inputs, size: int) -> Call:
    side = math.isqrt(size)
    return partial(_native.matmul, make.values(side, side), make.values(side, side))


# One for each pattern that a launch can steer. `size` counts the elements that are worked on.
TUNED: dict[str, Callable[[Inputs, int], Call]] = {
    "gather": gather,
    "gather-float64": partial(gather, dtype=np.float64),
    "gather-rows": gather_rows,
    "copy": lambda make, size: partial(_native.transpose, make.values(size)),
    "transpose": lambda make, size: partial(_native.transpose, make.grid(size)),
    "sum": lambda make, size: partial(_native.sum, make.values(size)),
    "sum-columns": lambda make, size: partial(_native.sum, make.grid(size), axis=0),
    "gather-reduce": gather_reduce,
    "scatter-rows": scatter_rows,
    "histogram": lambda make, size: scatter(make, size, 256, "sum"),
    "cumsum": lambda make, size: partial(_native.cumsum, make.values(size)),
    "cumsum-columns": lambda make, size: partial(_native.cumsum, make.grid(size), axis=0),
    "stencil": lambda make, size: partial(_native.stencil, make.grid(size), np.ones((3, 3))),
    "add": lambda make, size: partial(_native.add, make.values(size), make.values(size)),
}
WORKLOADS = TUNED | {
    "scatter": lambda make, size: scatter(make, size, 4 * size, "max"),
    "max": lambda make, size: partial(_native.max, make.values(size)),
    "argmax": lambda make, size: partial(_native.argmax, make.values(size)),
    "var": lambda make, size: partial(_native.var, make.values(size)),
    "segment-reduce": lambda make, size: partial(
        _native.segment_reduce, make.values(size), make.segments(size, 100)
    ),
    "blur": lambda make, size: partial(_native.blur, make.grid(size), 2),
    "matmul": matmul,
    "empty": lambda make, size: partial(_native.empty_launch),
}


def workload(name: str, size: int, device: Device) -> Call:
    return partial(WORKLOADS[name](Inputs(device), size), device=device.id)
