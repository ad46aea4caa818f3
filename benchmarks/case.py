"""The vocabulary shared by workloads, suites and the code that measures them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from .results import Row

Array = NDArray[Any]
Call = Callable[[], Any]


class SuiteUnavailable(Exception):
    """A suite cannot run here; the message says what it needs."""


@dataclass(frozen=True)
class Options:
    budget: float
    without: frozenset[str]
    data: Path | None
    seed: int
    count: int
    max_size: int

    def data_files(self, pattern: str) -> list[Path]:
        return sorted(self.data.glob(pattern)) if self.data else []


class Job(NamedTuple):
    """What a suite hands to the command line. Nothing is built until `measure` is called."""

    name: str
    measure: Callable[[], list[Row]]


class Form(NamedTuple):
    """One way to get the answer from a peer library."""

    name: str
    call: Call
    unpack: Callable[[Any], Any] = lambda result: result  # Untimed: to the shape simtops returns.


# A generator, which imports its library only once it knows that it has a form to offer.
Peer = Callable[[], Iterator[Form]]


@dataclass
class Problem:
    """A case's inputs, and everything that can be done with them."""

    inputs: tuple[Array, ...]
    # Takes the inputs, as arrays of any kind, and returns the simtops call. Closing over them
    # gives that call the same Python overhead as a peer's.
    bind: Callable[..., Call]
    expected: Callable[[], Any]
    peers: Mapping[str, Peer]
    bytes_read: int
    bytes_written: int | None = None  # By default, the size of the result.
    exact: bool = False  # Floats must match exactly too.
    slack: int = 0  # Allowed difference between integers, where they come from rounding.
    reset: Call = lambda: None  # Undoes a call that works in place.


@dataclass(frozen=True)
class Case:
    """A named problem, how to time it, and what it should reach."""

    name: str
    build: Callable[[], Problem]
    reach: float | None = None
    reach_against: str | None = None  # A contender's label; by default the fastest peer.
    baseline: Baseline | None = None
    tensors: bool = False
    paused: bool = False
    libraries: frozenset[str] | None = None  # None admits every peer.

    def reaching(self, ratio: float, against: str | None = None) -> Case:
        return replace(self, reach=ratio, reach_against=against)

    def within(self, limit: float, of: Case, called: str) -> Case:
        return replace(self, baseline=Baseline(of, called, limit))

    def on_tensors(self) -> Case:
        return replace(self, name=f"{self.name} tensors", tensors=True)

    def after_pause(self) -> Case:
        return replace(self, name=f"{self.name} paused", paused=True)

    def against(self, *libraries: str) -> Case:
        return replace(self, libraries=frozenset(libraries))


class Baseline(NamedTuple):
    """Another simtops case, timed in the same turns, whose time bounds this one's."""

    case: Case
    label: str
    limit: float
