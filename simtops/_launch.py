"""Overriding a launch, and seeing which one a call would make."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from . import _native
from ._table_format import COUNT_LIMIT, Row


@dataclass(frozen=True)
class Launch:
    """Overrides the launch table, field by field. It never changes a result.

    The CPU ignores `threads`, and runs no more blocks than it has work for.

    >>> simtops.gather([10, 20, 30], [2, 0], launch=simtops.Launch(blocks=2, kernel="strided"))
    array([30, 10])
    """

    blocks: int | None = None
    threads: int | None = None
    kernel: str | None = None

    def __post_init__(self) -> None:
        for name in ("blocks", "threads"):
            if (given := getattr(self, name)) is None:
                continue
            if isinstance(given, bool) or not hasattr(given, "__index__"):
                raise TypeError(f"{name} must be an integer or None, not {given!r}")
            count = operator.index(given)
            if not 1 <= count <= COUNT_LIMIT:
                raise ValueError(f"{name} must be from 1 to {COUNT_LIMIT}, not {count}")
            object.__setattr__(self, name, count)
        if not isinstance(self.kernel, str | None):
            raise TypeError(f"kernel must be a name or None, not {self.kernel!r}")


def launch_numbers(launch: object) -> tuple[int, int, int]:
    """A Launch as the extension takes it. Any name may be a kernel of the user's own until here."""
    if not isinstance(launch, Launch):
        raise TypeError(f"launch must be a simtops.Launch or None, not {type(launch).__name__}")
    names = _native.KERNEL_NAMES
    if launch.kernel is not None and launch.kernel not in names[1:]:
        raise ValueError(
            f"there is no kernel {launch.kernel!r}; simtops has {', '.join(names[1:])}"
        )
    return launch.blocks or 0, launch.threads or 0, names.index(launch.kernel or "")


@dataclass(frozen=True)
class Explanation:
    """The launch that a call would make, and what chose it."""

    device: str
    pattern: str
    kernel: str
    blocks: int
    threads: int
    width: int
    """Bytes in an element; with `bytes`, what the table was searched by."""
    bytes: int
    row: Row
    override: Launch | None = None

    @property
    def launch(self) -> Launch:
        return Launch(self.blocks, self.threads, self.kernel)

    def __str__(self) -> str:
        threads = "" if self.device == "cpu" else f" of {self.threads} threads"
        blocks = f"{self.blocks} block{'s' * (self.blocks > 1)}{threads}"
        override = f"{self.override}, over " if self.override else ""
        return (
            f"{self.pattern} on {self.device}: kernel {self.kernel!r}, {blocks}\n"
            f"chosen by {override}{self.row}"
        )


def explain(operation: Callable[..., object], /, *args: Any, **kwargs: Any) -> Explanation:
    """Which launch `operation(*args, **kwargs)` would make. Its kernel does not run.

    >>> simtops.explain(simtops.gather, [10, 20, 30], [2, 0], device="cpu").blocks
    1
    """
    call = partial(operation, *args, **kwargs)  # This also unwraps a partial.
    _, launch, _ = _native.watch_call(call, False, False)
    if launch is None:
        raise ValueError("the call launches no simtops kernel; is its result empty?")
    return Explanation(**launch, override=call.keywords.get("launch"))
