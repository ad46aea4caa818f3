"""Choosing the launches of a sweep, and checking that they agree."""

import copy
import math
from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import Any, TypeVar

import numpy as np

from . import _native
from ._devices import Device, find_device
from ._launch import Launch
from ._stopwatch import Kernel, WholeCall, take_turns
from ._sweep_result import Sweep, Timing

T = TypeVar("T")
Comparison = Callable[[Any, Any], object]
DLPACK_CUDA = 2
OWN_KERNEL_THREADS = 256


def block_counts(device: Device, waves: int = 64) -> list[int]:
    """Powers of two up to the core count, then that count times powers of two up to `waves`."""
    below = [2**power for power in range((device.cores - 1).bit_length())]
    return below + [device.cores * 2**power for power in range(waves.bit_length())]


def as_list(given: T | Iterable[T] | None, default: Iterable[T], name: str) -> list[Any]:
    if given is None:
        return list(default)
    values = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not values:
        raise ValueError(f"{name} is empty, so there is nothing to sweep")
    return values


def launch_grid(
    subject: Kernel | WholeCall,
    blocks: int | Iterable[int] | None,
    threads: int | Iterable[int] | None,
    kernels: str | Iterable[str] | None,
) -> list[Launch]:
    on_gpu = subject.device.id != "cpu"
    pattern = subject.table_choice.pattern if isinstance(subject, Kernel) else None
    own_threads = OWN_KERNEL_THREADS if on_gpu else 1
    grid = product(
        as_list(kernels, _native.kernels(on_gpu)[pattern] if pattern else [None], "kernels"),
        as_list(threads, [None if pattern else own_threads], "threads"),
        as_list(blocks, block_counts(subject.device), "blocks"),
    )
    # A naive kernel has no loop, so the work decides its number of blocks.
    loopless = {"naive"} if pattern not in (None, "empty") else set()
    return [
        Launch(None if kernel in loopless else count, size, kernel) for kernel, size, count in grid
    ]


def is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def snapshot(result: Any) -> list[Any]:
    """A copy of each part of a result, on the host: the next call may reuse its buffers."""
    if isinstance(result, tuple | list):
        return [part for item in result for part in snapshot(item)]
    if isinstance(result, dict):
        return snapshot(list(result.items()))
    if isinstance(result, np.ndarray | np.generic | float):
        return [np.array(result)]
    return [_native.to_numpy(result) if is_array(result) else copy.deepcopy(result)]


def identical(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and not a.dtype.hasobject:
        return (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())
    return bool(np.array_equal(a, b))


def equal_but_for_rounding(a: Any, b: Any) -> bool:
    if a.dtype.kind in "biu":
        return identical(a, b)
    # Half of the digits, of the largest element: sums that cancel have no relative accuracy.
    tolerance = 2.0 ** -(2 * a.real.dtype.itemsize)
    a, b = (part.astype(np.complex128 if part.dtype.kind == "c" else float) for part in (a, b))
    largest = np.abs(b[np.isfinite(b)]).max(initial=0)
    return np.allclose(a, b, rtol=0, atol=tolerance * largest, equal_nan=True)


def check_results(subject: Kernel | WholeCall, launches: list[Launch], same: Comparison) -> None:
    first, *others = launches
    expected = snapshot(subject.run(first)[0])
    for launch in others:
        found = snapshot(subject.run(launch)[0])
        if len(found) != len(expected) or not all(map(same, found, expected)):
            raise RuntimeError(
                f"{launch} gives a different result from {first}. If only the rounding may "
                "differ, sweep with check=np.allclose"
            )


def describe(call: "partial[object]") -> str:
    """Such as `sum(float32[300, 20], axis=0)`."""

    def brief(value: Any) -> str:
        if hasattr(value, "dtype") and getattr(value, "shape", None):
            return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
        if isinstance(value, tuple) and len(value) <= 8:
            return f"({', '.join(map(brief, value))})"
        plain = isinstance(value, int | float | str | None)
        return repr(value) if plain else type(value).__name__

    named = [f"{name}={brief(value)}" for name, value in call.keywords.items() if name != "device"]
    name = getattr(call.func, "__name__", type(call.func).__name__)
    return f"{name}({', '.join([*map(brief, call.args), *named])})"


def device_of_arrays(call: "partial[object]") -> str | None:
    for value in (*call.args, *call.keywords.values()):
        if hasattr(value, "__dlpack_device__"):
            kind, ordinal = value.__dlpack_device__()
            if kind == DLPACK_CUDA:
                return f"cuda:{ordinal}"
        if hasattr(value, "__cuda_array_interface__"):
            return "cuda"
    return None


def check_seconds(seconds: float) -> None:
    if not 0 <= seconds < math.inf:
        raise ValueError(f"seconds must be finite and not negative, not {seconds}")


def sweep(
    operation: Callable[..., object],
    /,
    *args: Any,
    blocks: int | Iterable[int] | None = None,
    threads: int | Iterable[int] | None = None,
    kernels: str | Iterable[str] | None = None,
    launches: Iterable[Launch] | None = None,
    cold: bool = False,
    device: str | Device | None = None,
    seconds: float = 1.0,
    check: bool | Comparison = True,
    **kwargs: Any,
) -> Sweep:
    """Measure the Task Duration of `operation(*args, **kwargs)` under a range of launches.

    Every combination of `blocks`, `threads` and `kernels` runs, or else just `launches`. By
    default that is every kernel, from one block to 64 a core. The table's own choice is always
    included. `cold` empties the caches before each run. `seconds` is roughly the time to spend.

    For a simtops operation only the kernels are timed, and neither `out` nor a scatter's target
    changes. Any other callable receives `launch=` and is timed whole, on `device`.

    Each launch must return the same bits. `check` can be another comparison, or False.

    >>> s = simtops.sweep(simtops.gather, np.arange(9), [4, 2], kernels="scalar", device="cpu")
    >>> simtops.gather(np.arange(9), [4, 2], launch=s.best, device="cpu")
    array([4, 2])
    """
    check_seconds(seconds)
    call = partial(operation, *args, **kwargs)  # This also unwraps a partial.
    if "launch" in call.keywords:
        raise TypeError("sweep chooses the launch; to name some, pass launches=[...]")
    if launches is not None and any(axis is not None for axis in (blocks, threads, kernels)):
        raise TypeError("pass either launches, or blocks, threads and kernels")

    subject: Kernel | WholeCall
    if getattr(call.func, "__module__", None) == _native.gather.__module__:
        subject = Kernel(call if device is None else partial(call, device=device), cold)
    else:
        subject = WholeCall(call, find_device(device or device_of_arrays(call)), cold)
    chosen = as_list(launches, launch_grid(subject, blocks, threads, kernels), "launches")
    if not all(isinstance(launch, Launch) for launch in chosen):
        raise TypeError("launches must hold simtops.Launch objects")
    default, same = None, identical
    if isinstance(subject, Kernel):
        default = subject.table_choice.launch
        chosen = [default, *map(subject.resolve, chosen)]
        if subject.table_choice.pattern == "matmul" or not call.keywords.get("deterministic", True):
            same = equal_but_for_rounding
    chosen = list(dict.fromkeys(chosen))

    if check:
        check_results(subject, chosen, check if callable(check) else same)
    samples = take_turns(subject, chosen, seconds)
    chosen.sort(key=lambda launch: (launch.kernel or "", launch.blocks or 0, launch.threads or 0))
    return Sweep(
        label=describe(call),
        device=subject.device.id,
        hardware=subject.device.name,
        cores=subject.device.cores,
        cold=bool(cold),
        timings=tuple(Timing.of(launch, samples[launch]) for launch in chosen),
        default=default,
    )
