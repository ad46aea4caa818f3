"""`scatter` and `scatter_along_axis`. Every contender updates the same target, over and over."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import simtops

from ..case import Array, Call, Case, Form, Problem
from ..inputs import IndexRecipe, Values, resized
from .common import TORCH_REDUCTIONS, UFUNCS, along, combine_at, one_hot, widened, with_torch_index

# With more axes than one `ufunc.at` is ten times slower, and wins only by its low overhead.
SMALL_UPDATE = 1 << 16


def scatter(
    op: str, target: Values, indices: IndexRecipe, axis: int = 0, layout: str = "C"
) -> Case:
    """Updates whole slices of `target`, from values that have the given layout."""
    shape = resized(target.shape, axis, indices.shape[0])
    return _case("scatter", op, target, indices, replace(target, shape=shape, layout=layout), axis)


def scatter_along_axis(
    op: str, target: Values, indices: IndexRecipe, axis: int, layout: str = "C"
) -> Case:
    updates = replace(target, shape=indices.shape, layout=layout)
    return _case("scatter_along_axis", op, target, indices, updates, axis)


def _case(
    operation: str, op: str, start: Values, indices: IndexRecipe, updates: Values, axis: int
) -> Case:
    def bind(target: Any, idx: Any, values: Any) -> Call:
        function = getattr(simtops, operation)
        return lambda: function(target, idx, values, axis, op=op)

    def build() -> Problem:
        initial, idx, values = start.make(), indices.make(start.shape[axis]), updates.make()
        target = initial.copy()

        def expected() -> Array:
            wide = widened(initial).copy()
            result = combine_at(op, wide, _spread(idx, axis, target.ndim), widened(values), axis)
            return result.astype(target.dtype, copy=False)

        peers = {"numpy": _numpy, "torch": _torch, "scipy": _scipy}
        touched = min(target.nbytes, values.nbytes)
        return Problem(
            inputs=(target, idx, values),
            bind=bind,
            expected=expected,
            peers={
                name: partial(peer, op, target, idx, values, axis) for name, peer in peers.items()
            },
            bytes_read=idx.nbytes + values.nbytes + (0 if op == "set" else touched),
            bytes_written=touched,
            exact=op != "sum",
            reset=lambda: np.copyto(target, initial),
        )

    return Case(f"{operation} {op} {updates} by {indices} into {start} axis={axis}", build)


def _spread(idx: Array, axis: int, ndim: int) -> Array:
    return idx if idx.ndim == ndim else idx.reshape(along(axis, ndim))


def _numpy(op: str, target: Array, idx: Array, values: Array, axis: int) -> Iterator[Form]:
    key: Any = (slice(None),) * axis + (idx,) if axis else idx
    if idx.ndim > 1:
        grid = np.indices(idx.shape, sparse=True)
        key = (*grid[:axis], idx, *grid[axis + 1 :])

    def the_target(_: None) -> Array:
        return target

    if op == "set":
        yield Form("x[i]=", lambda: target.__setitem__(key, values), the_target)
        if target.ndim == 1:
            yield Form("put", lambda: target.put(idx, values), the_target)
        return
    at = UFUNCS[op].at
    if target.ndim == 1 or values.size <= SMALL_UPDATE:
        yield Form("at", lambda: at(target, key, values), the_target)
    if target.ndim > 1:
        spread = _spread(idx, axis, target.ndim)
        yield Form("flat at", lambda: combine_at(op, target, spread, values, axis))
    elif op == "sum" and target.dtype.kind == "f":
        size = len(target)
        yield Form("bincount", lambda: np.add(target, np.bincount(idx, values, size), out=target))


def _torch(op: str, target: Array, idx: Array, values: Array, axis: int) -> Iterator[Form]:
    import torch

    t, v = torch.from_numpy(target), torch.from_numpy(values)
    spread, how = _spread(idx, axis, target.ndim), TORCH_REDUCTIONS.get(op, "")

    if idx.ndim == target.ndim:
        if op == "set":
            yield Form("scatter_", with_torch_index(idx, lambda i: t.scatter_(axis, i, v)))
        else:
            reduce = with_torch_index(idx, lambda i: t.scatter_reduce_(axis, i, v, how))
            yield Form("scatter_reduce_", reduce)
    elif op != "set":
        reduce = with_torch_index(spread, lambda i: t.scatter_reduce_(axis, i.expand_as(v), v, how))
        yield Form("scatter_reduce_", reduce)
    if idx.ndim > 1:
        return
    if op == "set":
        yield Form("index_copy_", with_torch_index(idx, lambda i: t.index_copy_(axis, i, v)))
        if axis == 0:
            yield Form("index_put_", with_torch_index(idx, lambda i: t.index_put_((i,), v), True))
    elif op == "sum":
        yield Form("index_add_", with_torch_index(idx, lambda i: t.index_add_(axis, i, v), True))
    else:
        reduce = with_torch_index(idx, lambda i: t.index_reduce_(axis, i, v, how), int32=True)
        yield Form("index_reduce_", reduce)


def _scipy(op: str, target: Array, idx: Array, values: Array, axis: int) -> Iterator[Form]:
    if op == "sum" and (target.ndim, idx.ndim, axis) == (2, 1, 0) and target.dtype.kind == "f":
        matrix = one_hot(idx, len(target), target.dtype)
        yield Form("csc @", lambda: np.add(target, matrix() @ values, out=target))
