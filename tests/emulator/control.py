"""Steering and observing the emulated driver from a test."""

import contextlib
import ctypes
from collections import Counter
from collections.abc import Iterator
from os import PathLike

MEMORY_BYTES = 4 << 30
ERROR_UNKNOWN = 999


class Emulator:
    """The emulator in this process. By default, the library that the product finds.

    `library` is the ctypes handle, for making driver calls.
    """

    def __init__(self, path: str | PathLike[str] = "libcuda.so.1") -> None:
        self.library = ctypes.CDLL(str(path))
        for name in ("last_fault", "statistics", "calls", "launches"):
            getattr(self.library, f"emulator_{name}").restype = ctypes.c_char_p

    def set_seed(self, seed: int) -> None:
        """Fix the garbage, and the order of streams, blocks and threads, from here on."""
        self.library.emulator_set_seed(ctypes.c_uint64(seed))

    def set_memory_limit(self, size: int = MEMORY_BYTES) -> None:
        """Refuse allocations that would take a device's live bytes above `size`."""
        self.library.emulator_set_memory_limit(ctypes.c_size_t(size))

    def fail_call(self, n: int, error: int = ERROR_UNKNOWN) -> None:
        """Make the n-th driver call from now do nothing and return `error`. 1 is next, 0 none."""
        self.library.emulator_fail_call(ctypes.c_uint64(n), error)

    @contextlib.contextmanager
    def failing_call(self, n: int, error: int = ERROR_UNKNOWN) -> Iterator[None]:
        """As `fail_call`, but a failure that the block does not reach is called off."""
        self.fail_call(n, error)
        try:
            yield
        finally:
            self.fail_call(0)

    def last_fault(self) -> str:
        """What broke a context, or "" if nothing has."""
        return self.library.emulator_last_fault().decode()

    def clear_faults(self) -> None:
        """Mend broken contexts, dropping their queued work. Hardware cannot do this."""
        self.library.emulator_clear_faults()

    def live_allocations(self) -> int:
        """Device allocations for which no free has been called."""
        return self._statistic("live_allocations")

    def live_bytes(self) -> int:
        return self._statistic("live_bytes")

    def live_events(self) -> int:
        return self._statistic("live_events")

    def pending_operations(self) -> int:
        """Queued work that nothing has waited for yet."""
        return self._statistic("pending_operations")

    def failures_injected(self) -> int:
        return self._statistic("failures_injected")

    def calls(self) -> Counter[str]:
        """Driver calls so far, by exported name."""
        return _parse_counts(self.library.emulator_calls())

    def launched_kernels(self) -> Counter[str]:
        """Launches so far, by kernel name."""
        return +_parse_counts(self.library.emulator_launches())

    def known_kernels(self) -> set[str]:
        return set(_parse_counts(self.library.emulator_launches()))

    def _statistic(self, name: str) -> int:
        return _parse_counts(self.library.emulator_statistics())[name]


def _parse_counts(text: bytes) -> Counter[str]:
    return Counter({name: int(n) for name, n in map(str.split, text.decode().splitlines())})
