"""Gather, scatter, reductions and other parallel patterns for CPUs and CUDA GPUs.

>>> simtops.gather([10, 20, 30], [2, 0])
array([30, 10])
"""

from . import _settings
from ._devices import Device, devices, set_device
from ._launch import Explanation, Launch, explain
from ._native import (
    DeviceArray,
    add,
    blur,
    cumsum,
    empty_launch,
    gather,
    gather_along_axis,
    get_device,
    get_num_threads,
    matmul,
    maximum,
    minimum,
    multiply,
    release_memory,
    set_num_threads,
    stencil,
    to_device,
    to_numpy,
    transpose,
)
from ._neighbourhoods import moore, von_neumann
from ._sweep import sweep
from ._sweep_result import Sweep, Timing
from ._tables import TableWarning, table_path
from ._tune import Tuning, reset_tuning, tune

__version__ = "0.1.0"
__all__ = [
    "Device",
    "DeviceArray",
    "Explanation",
    "Launch",
    "Sweep",
    "TableWarning",
    "Timing",
    "Tuning",
    "blur",
    "add",
    "cumsum",
    "maximum",
    "minimum",
    "multiply",
    "devices",
    "empty_launch",
    "explain",
    "gather",
    "gather_along_axis",
    "get_device",
    "get_num_threads",
    "matmul",
    "moore",
    "release_memory",
    "reset_tuning",
    "set_device",
    "set_num_threads",
    "stencil",
    "sweep",
    "table_path",
    "to_device",
    "to_numpy",
    "transpose",
    "tune",
    "von_neumann",
]

_settings.apply_environment()
