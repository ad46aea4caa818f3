"""What the benchmarks run on: hardware, versions and measured memory bandwidth."""

import platform
import shlex
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib import metadata
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

import simtops

from .case import Array
from .timing import time_once

DISTRIBUTIONS = (
    *("simtops", "numpy", "torch", "scipy", "pyarrow", "bottleneck", "numbagg", "numba"),
    *("opencv-python", "opencv-python-headless", "cupy", "cupy-cuda12x", "cupy-cuda13x", "jax"),
)
PROBE_BYTES = 1 << 29  # Beyond any last-level cache.


class Bandwidth(NamedTuple):
    """Bytes a second. A copy counts both the bytes it reads and those it writes."""

    read: float
    copy: float

    def least_seconds(self, bytes_read: int, bytes_written: int) -> float:
        copied = min(bytes_read, bytes_written)
        return (copied + bytes_written) / self.copy + (bytes_read - copied) / self.read


@cache
def find_device(identifier: str) -> Any:
    return next((device for device in simtops.devices() if device.id == identifier), None)


@cache
def bandwidth() -> Bandwidth:
    """The best of a few NumPy passes on every core; NumPy releases the GIL for both loops."""
    cores = find_device("cpu").cores
    shares = np.ones((cores, 2, PROBE_BYTES // 16 // cores), np.float64)

    def best_rate(work: Callable[[Array], object]) -> float:
        with ThreadPoolExecutor(cores) as pool:
            seconds = min(time_once(lambda: list(pool.map(work, shares)))[0] for _ in range(10))
        return shares.nbytes / seconds

    return Bandwidth(best_rate(np.max), best_rate(lambda share: np.copyto(share[0], share[1])))


def describe(with_gpu: bool) -> dict[str, str]:
    cpu, rates = find_device("cpu"), bandwidth()
    hardware = (
        f"{cpu.name}, {cpu.cores} cores, {cpu.isa}, "
        f"read {rates.read / 1e9:.1f} GB/s, copy {rates.copy / 1e9:.1f} GB/s"
    )
    if with_gpu:
        gpu = find_device("cuda:0")
        hardware = f"{gpu.name}, {gpu.cores} SMs; host {hardware}"
    versions = [f"Python {platform.python_version()}"]
    for name in DISTRIBUTIONS:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    command = shlex.join(["python", "-m", "benchmarks", *without_paths(sys.argv[1:])])
    return {"command": command, "hardware": hardware, "versions": ", ".join(versions)}


def without_paths(arguments: list[str]) -> list[str]:
    """The command gets published, and one machine's folders mean nothing on another."""
    placeholders = {"--data": "PATH", "--csv": "FILE"}
    pairs = pairwise(["", *arguments])
    return [placeholders.get(before, argument) for before, argument in pairs]
