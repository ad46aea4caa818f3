"""The devices that operations can run on."""

import platform
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import _native


@dataclass(frozen=True)
class Device:
    """A CPU or a GPU. It can be passed wherever its `id` can."""

    id: str
    name: str
    cores: int
    """SMs on a GPU; on the CPU, the threads that a call may use."""
    max_threads: int
    """In one block."""
    max_blocks: int
    memory_bytes: int
    compute_capability: int
    """90 for 9.0; 0 for the CPU."""
    isa: str | None
    """The CPU's instruction set in use; None for a GPU."""

    def __str__(self) -> str:
        return self.id


@cache
def cpu_name() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as info:
        if model := re.search(r"^model name\s*:\s*(.+)", info.read(4096), re.MULTILINE):
            return model[1].strip()
    return platform.machine()


def find_device(device: str | Device | None = None) -> Device:
    """The device that a name stands for; by default, the one that host arrays run on."""
    fields = _native.describe_device(device)
    if fields["id"] == "cpu":
        fields["name"] = cpu_name()
    return Device(**fields)


def devices() -> list[Device]:
    """The CPU, then each usable GPU. This starts CUDA if there is a driver.

    >>> simtops.devices()[0].id
    'cpu'
    """
    try:
        gpus = _native.count_gpus()
    except RuntimeError:
        gpus = 0
    return [find_device(name) for name in ["cpu", *(f"cuda:{n}" for n in range(gpus))]]


def set_device(device: str | Device) -> None:
    """Choose where host arrays run by default. Raises if there is no such device."""
    _native.set_default_device(find_device(str(device)))
