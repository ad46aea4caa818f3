"""Gather, scatter, reductions and other parallel patterns for CPUs and CUDA GPUs.

>>> simtops.gather([10, 20, 30], [2, 0])
array([30, 10])
"""

# A module-level __getattr__ for `mpi` would slow every look-up of `simtops.gather`.
from . import _settings
from . import mpi as mpi
from ._devices import Device, devices, set_device
from ._launch import Explanation, Launch, explain
from ._native import (
    DeviceArray,
    Segments,
    add,
    argmax,
    argmin,
    blur,
    cumsum,
    empty_launch,
    gather,
    gather_along_axis,
    gather_reduce,
    get_device,
    get_num_threads,
    matmul,
    max,
    maximum,
    mean,
    min,
    minimum,
    minmax,
    multiply,
    prod,
    release_memory,
    scatter,
    scatter_along_axis,
    segment_reduce,
    set_num_threads,
    std,
    stencil,
    sum,
    to_device,
    to_numpy,
    transpose,
    var,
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
    "Segments",
    "Sweep",
    "TableWarning",
    "Timing",
    "Tuning",
    "add",
    "argmax",
    "argmin",
    "blur",
    "cumsum",
    "devices",
    "empty_launch",
    "explain",
    "gather",
    "gather_along_axis",
    "gather_reduce",
    "get_device",
    "get_num_threads",
    "matmul",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "minmax",
    "moore",
    "multiply",
    "prod",
    "release_memory",
    "reset_tuning",
    "scatter",
    "scatter_along_axis",
    "segment_reduce",
    "set_device",
    "set_num_threads",
    "std",
    "stencil",
    "sum",
    "sweep",
    "table_path",
    "to_device",
    "to_numpy",
    "transpose",
    "tune",
    "var",
    "von_neumann",
]

_settings.apply_environment()
