"""What the environment says about threads, the instruction set and the default device."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from . import _native

THREAD_LIMIT = 1024


def cpu_quotas(
    membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")
) -> Iterator[int]:
    """The CPUs that this process's control group and each of its ancestors allow."""
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            own = Path(group.lstrip("/"))
            for folder in (root / controllers / level for level in (own, *own.parents)):
                with suppress(OSError, ValueError):  # No such file, or "max".
                    text = " ".join((folder / name).read_text() for name in names)
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield math.ceil(quota / period)


def usable_cpus() -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def default_thread_count() -> int:
    limits = [len(usable_cpus()), THREAD_LIMIT, *cpu_quotas()]
    openmp = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if openmp.isdecimal() and int(openmp) > 0:
        limits.append(int(openmp))
    return min(limits)


def apply_environment() -> None:
    _native.set_num_threads(default_thread_count())
    settings: dict[str, Callable[[str], object]] = {
        "SIMTOPS_NUM_THREADS": lambda text: _native.set_num_threads(int(text)),
        "SIMTOPS_ISA": _native.set_isa,
        "SIMTOPS_DEVICE": _native.set_default_device,  # Does not start CUDA.
    }
    for name, apply in settings.items():
        if text := os.environ.get(name, "").strip():
            try:
                apply(text.lower())
            except ValueError as error:
                raise ValueError(f"{name}={text!r} cannot be used: {error}") from None
