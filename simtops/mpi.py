"""Reductions of an array that is spread over MPI ranks, each holding a slice of axis 0.

Every function is collective. It returns, on every rank, what its namesake in `simtops` gives for
the ranks' slices joined in rank order. If any rank fails, all raise.
"""

from __future__ import annotations

import builtins
import itertools
import pickle
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from . import _native, _settings
from ._native import Segments

if TYPE_CHECKING:
    from mpi4py import MPI

    _Comm = MPI.Intracomm | None

__all__ = ["max", "mean", "min", "segment_reduce", "std", "sum", "var"]

_Axis = int | tuple[int, ...] | None
_Partials = NDArray[np.uint64]
_Kept = TypeVar("_Kept")
_Sent = TypeVar("_Sent")

_PLACE = 1  # The word of a Partial in csrc/core/fold.h that holds an extreme's position.
_NO_PLACE = np.uint64(2**64 - 1)


@dataclass(frozen=True)
class _Part:
    """What the other ranks learn of one rank's call."""

    recipe: tuple[object, ...]
    """The operator, dtypes and options."""
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    segments: int | None


def _mpi() -> ModuleType:
    """Importing mpi4py starts MPI, so that waits for the first call."""
    try:
        from mpi4py import MPI
    except ModuleNotFoundError as missing:
        missing.add_note("simtops.mpi needs mpi4py and an MPI library: pip install mpi4py mpich")
        raise
    return MPI


@cache
def _cores_shared_key() -> int:
    return int(_mpi().Comm.Create_keyval())


def _share_cores(comm: MPI.Intracomm) -> None:
    """Lower the thread count to this rank's share of the cores that it may run on."""
    if comm.Get_attr(_cores_shared_key()):
        return
    machine = comm.Split_type(_mpi().COMM_TYPE_SHARED)
    own = _settings.usable_cpus()
    neighbours = machine.allgather(own)
    machine.Free()
    users = Counter(itertools.chain.from_iterable(neighbours))
    limits = [
        int(builtins.sum(1 / users[cpu] for cpu in own) + 1e-6),
        _native.get_num_threads(),
        *(quota // len(neighbours) for quota in _settings.cpu_quotas()),
    ]
    _native.set_num_threads(builtins.max(builtins.min(limits), 1))
    comm.Set_attr(_cores_shared_key(), True)


def _portable(error: Exception) -> Exception:
    """The error, or a stand-in if it would not survive the trip to another rank."""
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")
    return copy


def _everywhere(
    comm: MPI.Intracomm, step: Callable[[], tuple[_Kept, _Sent]]
) -> tuple[_Kept, list[_Sent]]:
    """Run `step` and exchange the second half of its result, or raise on every rank."""
    try:
        kept, sent = step()
    except Exception as error:
        comm.allgather(_portable(error))
        raise
    received = comm.allgather(sent)
    for rank, item in enumerate(received):
        if isinstance(item, Exception):
            item.add_note(f"raised on rank {rank}")
            raise item
    return kept, received


def _check_agreement(parts: list[_Part]) -> None:
    first = parts[0]
    for rank, part in enumerate(parts):
        if not part.shape:
            raise ValueError(f"rank {rank} holds a 0-d array, which is no slice of axis 0")
        if part.shape[1:] != first.shape[1:]:
            raise ValueError(
                f"shapes must agree after axis 0, but rank 0 has {first.shape} "
                f"and rank {rank} has {part.shape}"
            )
        if part.segments != first.segments:
            raise ValueError(
                f"Segments need one shared size, but rank 0 has {first.segments} "
                f"and rank {rank} has {part.segments}; pass size="
            )
        if (part.recipe, part.axes) != (first.recipe, first.axes):
            raise ValueError(f"ranks 0 and {rank} differ in dtype, operation, axis or options")


def _exchange(comm: MPI.Intracomm, partials: _Partials, parts: list[_Part]) -> _Partials:
    """Join the ranks' partials, or line them up where axis 0 is not reduced."""
    lengths = [part.shape[0] for part in parts]
    joins = 0 in parts[0].axes
    shape = partials.shape if joins else (builtins.sum(lengths), *partials.shape[1:])
    whole = partials if joins else _everywhere(comm, lambda: (np.empty(shape, np.uint64), None))[0]
    if whole.size == 0:
        return whole
    item = _mpi().UINT64_T.Create_contiguous(shape[-1]).Commit()
    join = _mpi().Op.Create(
        lambda earlier, later, _: _native.join_partials(parts[0].recipe, earlier, later),
        commute=False,  # Joining in rank order keeps the bits the same from run to run.
    )
    try:
        if joins:
            comm.Allreduce(_mpi().IN_PLACE, [whole, item], join)
        else:
            per_row = whole[0].size // shape[-1]
            comm.Allgatherv([partials, item], [whole, [n * per_row for n in lengths], item])
    finally:
        join.Free()
        item.Free()
    return whole


def _collective(
    local: Any, op: str, comm: _Comm, step: Callable[[], tuple[_Partials, _Part]]
) -> Any:
    comm = _mpi().COMM_WORLD if comm is None else comm
    _share_cores(comm)
    partials, parts = _everywhere(comm, step)
    _check_agreement(parts)
    lengths = [part.shape[0] for part in parts]
    part = parts[0]
    shape = (builtins.sum(lengths), *part.shape[1:])
    for axis in part.axes:
        if shape[axis] == 0 and op in ("min", "max") and part.segments is None:
            raise ValueError(f"axis {axis} is empty, so it has no least or greatest element")
    if op in ("argmin", "argmax"):
        places = partials[..., _PLACE]
        places[places != _NO_PLACE] += np.uint64(builtins.sum(lengths[: comm.rank]))
    whole = _exchange(comm, partials, parts)
    return _everywhere(comm, lambda: (_native.finish_partials(local, whole, part.recipe), None))[0]


def _reduce(local: Any, op: str, axis: _Axis, comm: _Comm, **options: Any) -> Any:
    def step() -> tuple[_Partials, _Part]:
        report: list[Any] = []
        partials = _native.partial_reduce(local, op, axis, report=report, **options)
        recipe, shape = report[0]
        every = range(len(shape))
        axes = every if axis is None or not shape else normalize_axis_tuple(axis, len(shape))
        return partials, _Part(recipe, shape, tuple(sorted(axes)), None)

    return _collective(local, op, comm, step)


def sum(local: Any, axis: _Axis = None, *, comm: _Comm = None, skipna: bool = False) -> Any:
    """`simtops.sum` of the whole array. `comm` defaults to `MPI.COMM_WORLD`."""
    return _reduce(local, "sum", axis, comm, skipna=skipna)


def mean(local: Any, axis: _Axis = None, *, comm: _Comm = None, skipna: bool = False) -> Any:
    """`simtops.mean` of the whole array."""
    return _reduce(local, "mean", axis, comm, skipna=skipna)


def min(local: Any, axis: _Axis = None, *, comm: _Comm = None, skipna: bool = False) -> Any:
    """`simtops.min` of the whole array."""
    return _reduce(local, "min", axis, comm, skipna=skipna)


def max(local: Any, axis: _Axis = None, *, comm: _Comm = None, skipna: bool = False) -> Any:
    """`simtops.max` of the whole array."""
    return _reduce(local, "max", axis, comm, skipna=skipna)


def var(
    local: Any, axis: _Axis = None, *, comm: _Comm = None, skipna: bool = False, ddof: float = 0
) -> Any:
    """`simtops.var` of the whole array."""
    return _reduce(local, "var", axis, comm, skipna=skipna, ddof=ddof)


def std(
    local: Any, axis: _Axis = None, *, comm: _Comm = None, skipna: bool = False, ddof: float = 0
) -> Any:
    """`simtops.std` of the whole array."""
    return _reduce(local, "std", axis, comm, skipna=skipna, ddof=ddof)


def segment_reduce(
    local: Any,
    segments: Segments,
    op: str = "sum",
    *,
    comm: _Comm = None,
    weights: Any = None,
    skipna: bool = False,
    ddof: float = 0,
    fill_value: Any = None,
) -> Any:
    """`simtops.segment_reduce` along axis 0 of the whole array.

    `segments` and `weights` describe this rank's entries, and `segments.size` is the same on every
    rank. Positions count along the whole array.
    """

    def step() -> tuple[_Partials, _Part]:
        report: list[Any] = []
        options = {"weights": weights, "skipna": skipna, "ddof": ddof, "fill_value": fill_value}
        partials = _native.partial_segment_reduce(local, segments, op, report=report, **options)
        recipe, shape = report[0]
        return partials, _Part(recipe, shape, (0,), segments.size)

    return _collective(local, op, comm, step)
