"""The block-count guide's two gathers, checked against NumPy and timed beside it."""

from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from time import perf_counter
from timeit import timeit

import numpy as np

from . import _native
from ._devices import Device, find_device
from ._launch import explain
from ._workloads import GUIDE_SOURCE_SIZE, Inputs, workload

GUIDE_INDEX_COUNTS = (2_097_152, 16_384)
ROUNDS = 9
TURN_SECONDS = 0.01


def median_seconds(calls: list[Callable[[], object]]) -> list[float]:
    """Of whole calls, allocation included. The calls take turns."""
    samples: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, times in zip(calls, samples, strict=True):
            end = perf_counter() + TURN_SECONDS
            turn = [timeit(call, number=1)]
            while perf_counter() < end:
                turn.append(timeit(call, number=1))
            times.append(median(turn))
    return [median(times) for times in samples]


def demo(devices: list[Device]) -> Iterator[str]:
    """The lines of the report, each as soon as it is known."""
    for count in GUIDE_INDEX_COUNTS:
        x, idx = workload("gather", count, find_device("cpu")).args
        yield f"\nGather {count:,} random uint32 indices from {GUIDE_SOURCE_SIZE:,} float32 values"
        calls = []
        for device in devices:
            arrays = map(Inputs(device).place, (x, idx))
            calls.append(partial(_native.gather, *arrays, device=device.id))
            if not np.array_equal(_native.to_numpy(calls[-1]()), x[idx]):
                raise RuntimeError(f"the result on {device} differs from NumPy's")
        numpy_seconds, *times = median_seconds([partial(x.take, idx), *calls])
        yield f"  {'NumPy take':<18}{1e6 * numpy_seconds:10.1f} us"
        for device, call, seconds in zip(devices, calls, times, strict=True):
            yield (
                f"  {f'simtops on {device}':<18}{1e6 * seconds:10.1f} us  "
                f"{numpy_seconds / seconds:.1f}x NumPy's speed, same result"
            )
            yield from (f"    {line}" for line in str(explain(call)).splitlines())
    resident = " GPU arrays stay on the GPU." if any(d.id != "cpu" for d in devices) else ""
    yield f"\nTimes are medians of whole calls.{resident} `simtops sweep` tries other launches."
