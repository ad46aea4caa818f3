"""Gather, scatter, reductions and other parallel patterns for CPUs and CUDA GPUs.

>>> simtops.gather([10, 20, 30], [2, 0])
array([30, 10])
"""

from . import _settings
from ._devices import Device, devices, set_device
from ._lab import *  # noqa: F403
from ._launch import Explanation, Launch, explain
from ._native import *  # noqa: F403
from ._neighbourhoods import *  # noqa: F403

__version__ = "0.1.0"

_settings.apply_environment()
