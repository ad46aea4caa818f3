"""What a type checker should make of calls. mypy reads this file; nothing runs it.

An ignored error that no longer occurs is itself an error.
"""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import simtops


class Tensor:
    """Like PyTorch's, it also converts to NumPy."""

    def __dlpack_device__(self) -> tuple[int, int]:
        raise NotImplementedError

    def __array__(self) -> NDArray[Any]:
        raise NotImplementedError


def results_keep_their_kind(x: NDArray[np.float32], tensor: Tensor) -> None:
    segments = simtops.Segments(ids=[0, 1], mode="drop")
    assert_type(simtops.gather(x, [0], mode="clip"), NDArray[np.float32])
    assert_type(simtops.gather(tensor, (x, x)), Tensor)
    assert_type(simtops.gather([1, 2], [0]), NDArray[Any])
    assert_type(simtops.cumsum(x, dtype=np.float64, out=x), NDArray[Any])
    assert_type(simtops.mean(tensor, (0, 1)), Tensor)
    assert_type(simtops.maximum(simtops.to_device(x), 0), simtops.DeviceArray)
    assert_type(simtops.multiply(2, tensor), Any)
    assert_type(simtops.scatter(x, [0], 1.5, op="max"), NDArray[np.float32])
    assert_type(simtops.segment_reduce(tensor, segments, "var"), Tensor)
    simtops.gather(x=x, idx=[0])


def mistakes_are_caught(x: NDArray[np.float32]) -> None:
    simtops.gather(x, [0], mode="drop")  # type: ignore[call-overload]
    simtops.scatter(x, [0], 1, op="add")  # type: ignore[arg-type]
    simtops.scatter([0.0], [0], 1)  # type: ignore[type-var]
    simtops.sum(x, keepdim=True)  # type: ignore[call-overload]
    simtops.segment_reduce(x, [0, 1])  # type: ignore[call-overload]
