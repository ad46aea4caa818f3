"""`segment_reduce` and `gather_reduce`.

In a one-off case everyone's preparation is timed: `Segments` for simtops, and the sparse matrix
for SciPy. Otherwise both are made beforehand.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import simtops

from ..case import Array, Call, Case, Form, Peer, Problem
from ..datasets import read_matrix
from ..inputs import Indices, Values, resized
from .common import TORCH_REDUCTIONS, UFUNCS, along, combine_at, one_hot, widened, with_torch_index


@dataclass(frozen=True)
class Groups:
    """`size` segments, given as "offsets" or as unsorted "ids"."""

    size: int
    given_as: str = "offsets"
    spread: str = "uniform"
    one_off: bool = False

    def __str__(self) -> str:
        use = "one-off" if self.one_off else "reused"
        return f"{self.size} {self.spread} {self.given_as} {use}"

    def make(self, count: int) -> Array:
        ids = Indices((count,), spread=self.spread).make(self.size)
        if self.given_as == "ids":
            return ids
        return np.concatenate([[0], np.bincount(ids, minlength=self.size).cumsum()])


def _prepared(prepare: Call, use: Callable[[Any], Any], one_off: bool) -> Call:
    if one_off:
        return lambda: use(prepare())
    ready = prepare()
    return lambda: use(ready)


def _identity(op: str, dtype: np.dtype[Any]) -> float:
    if op in ("sum", "mean"):
        return 0
    ends = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return ends[op == "min"]


def _reduce_runs(op: str, x: Array, offsets: Array, axis: int) -> Array:
    """`reduceat`, mended where a run is empty."""
    lengths = np.diff(offsets)
    filled = np.flatnonzero(lengths)
    result: Array = UFUNCS[op].reduceat(x, offsets[filled], axis)
    if len(filled) < len(lengths):
        shape, runs = resized(x.shape, axis, len(lengths)), result
        result = np.full(shape, _identity(op, x.dtype), runs.dtype)
        result[(slice(None),) * axis + (filled,)] = runs
    return result / lengths.reshape(along(axis, x.ndim)) if op == "mean" else result


def _reduce_ids(op: str, x: Array, ids: Array, size: int, axis: int, skipna: bool) -> Array:
    shape, spread = resized(x.shape, axis, size), ids.reshape(along(axis, x.ndim))
    if skipna:
        present = ~np.isnan(x)
        x = np.where(present, x, _identity(op, x.dtype))
    if x.dtype.kind == "i" and op in ("sum", "mean"):
        x = x.astype(np.int64, copy=False)
    result = combine_at(op, np.full(shape, _identity(op, x.dtype), x.dtype), spread, x, axis)
    if op != "mean":
        return result
    if skipna:
        return result / _reduce_ids("sum", present.astype(x.dtype), ids, size, axis, False)
    return result / np.bincount(ids, minlength=size).reshape(along(axis, x.ndim))


def _as_result(wide: Array, x: Array) -> Array:
    return wide.astype(x.dtype.name) if x.dtype.kind == "f" else wide


def segment_reduce(op: str, values: Values, groups: Groups, axis: int = 0) -> Case:
    """A reduction by segment. NaNs, which are skipped, need segments given as ids."""
    skipna, by_ids, size = values.content == "nans", groups.given_as == "ids", groups.size

    def bind(x: Any, keys: Any) -> Call:
        keywords = {"ids": keys, "size": size} if by_ids else {"offsets": keys}
        return _prepared(
            lambda: simtops.Segments(**keywords),
            lambda segments: simtops.segment_reduce(x, segments, op, axis=axis, skipna=skipna),
            groups.one_off,
        )

    def build() -> Problem:
        x, keys = values.make(), groups.make(values.shape[axis])

        def by_numpy(x: Array) -> Array:
            if by_ids:
                return _reduce_ids(op, x, keys, size, axis, skipna)
            return _reduce_runs(op, x, keys, axis)

        def numpy_forms() -> Iterator[Form]:
            yield Form("flat at" if by_ids else "reduceat", lambda: by_numpy(x))
            if by_ids and op == "sum" and x.ndim == 1 and x.dtype.kind == "f" and not skipna:
                yield Form("bincount", lambda: np.bincount(keys, x, size))

        torch_forms = partial(_torch_ids, size, skipna) if by_ids else _torch_offsets
        peers: dict[str, Peer] = {
            "numpy": numpy_forms,
            "torch": partial(torch_forms, op, x, keys, axis),
            "numbagg": partial(_numbagg, op, x, keys, axis, groups),
        }
        if axis == 0 and x.ndim <= 2 and not skipna:
            peers["scipy"] = partial(_scipy_segments, op, x, keys, groups)
        return Problem(
            inputs=(x, keys),
            bind=bind,
            expected=lambda: _as_result(by_numpy(widened(x)), x),
            peers=peers,
            bytes_read=x.nbytes + keys.nbytes,
        )

    name = f"segment_reduce {op} {values} in {groups} axis={axis}"
    return Case(f"{name} skipna" if skipna else name, build)


def _torch_offsets(op: str, x: Array, offsets: Array, axis: int) -> Iterator[Form]:
    import torch

    t = torch.from_numpy(x)
    bounds = torch.from_numpy(offsets).expand(*x.shape[:axis], -1).contiguous()
    yield Form(
        "segment_reduce",
        lambda: torch.segment_reduce(t, op, offsets=bounds, axis=axis, unsafe=True),
    )
    if axis == 0 and x.ndim == 2:
        yield from _torch_bags(op, x, np.arange(len(x)), offsets, None)


def _torch_ids(size: int, skipna: bool, op: str, x: Array, ids: Array, axis: int) -> Iterator[Form]:
    import torch

    t, index, shape = torch.from_numpy(x), torch.from_numpy(ids), resized(x.shape, axis, size)
    line, identity = along(axis, x.ndim), _identity(op, x.dtype)
    full_index = index.view(line).expand_as(t)
    how = TORCH_REDUCTIONS["sum" if op == "mean" else op]

    def finished(combine: Callable[[Any, Any], Any]) -> Any:
        result = combine(t.new_full(shape, identity), t.nan_to_num(identity) if skipna else t)
        if op != "mean":
            return result
        if skipna:
            return result / combine(t.new_zeros(shape), (t == t).to(t.dtype))
        return result / index.bincount(minlength=size).view(line)

    def scatter_reduce(out: Any, source: Any) -> Any:
        return out.scatter_reduce_(axis, full_index, source, how)

    yield Form("scatter_reduce_", lambda: finished(scatter_reduce))
    if how == "sum":
        yield Form("index_add_", lambda: finished(lambda out, v: out.index_add_(axis, index, v)))


def _numbagg(op: str, x: Array, ids: Array, axis: int, groups: Groups) -> Iterator[Form]:
    if groups.given_as == "ids" and x.dtype.kind == "f":
        import numbagg

        function = getattr(numbagg, f"group_nan{op}")
        yield Form(
            f"group_nan{op}",
            lambda: function(x, ids, axis=axis, num_labels=groups.size),
            lambda result: np.moveaxis(result, -1, axis),
        )


def _scipy_segments(op: str, x: Array, keys: Array, groups: Groups) -> Iterator[Form]:
    if groups.given_as == "offsets":
        yield from _scipy_bags(op, x, np.arange(len(x)), keys, None, groups.one_off)
    elif op == "sum" and x.dtype.kind == "f":
        matrix = one_hot(keys, groups.size, x.dtype)
        yield Form("csc @", _prepared(matrix, lambda ready: ready @ x, groups.one_off))


def bags(op: str, table: Values, indices: Indices, groups: Groups) -> Case:
    def build() -> Problem:
        idx, offsets = indices.make(table.shape[0]), groups.make(indices.shape[0])
        return _gather_reduce(op, table.make(), idx, offsets, None, groups.one_off)

    return Case(f"gather_reduce {op} {table} by {indices} in {groups}", build)


def neighbours(op: str, matrix: Path, features: int, weighted: bool, one_off: bool) -> Case:
    """Aggregates each node's neighbours, in the graph whose adjacency matrix is in a file."""

    def build() -> Problem:
        offsets, idx, weights = read_matrix(matrix)
        x = Values((len(offsets) - 1, features)).make()
        return _gather_reduce(op, x, idx, offsets, weights if weighted else None, one_off)

    traits = ("weighted " if weighted else "") + ("one-off" if one_off else "reused")
    return Case(f"gather_reduce {op} {features} features over {matrix.stem} {traits}", build)


def _gather_reduce(
    op: str, x: Array, idx: Array, offsets: Array, weights: Array | None, one_off: bool
) -> Problem:
    def bind(x: Any, idx: Any, offsets: Any, weights: Any = None) -> Call:
        return _prepared(
            lambda: simtops.Segments(offsets=offsets),
            lambda segments: simtops.gather_reduce(x, idx, segments, op, weights=weights),
            one_off,
        )

    def by_numpy(rows: Array) -> Array:
        return _reduce_runs(op, rows if weights is None else rows * weights[:, None], offsets, 0)

    def numpy_forms() -> Iterator[Form]:
        yield Form("take+reduceat", lambda: by_numpy(x.take(idx, 0)))

    indexing = (idx, offsets) if weights is None else (idx, offsets, weights)
    return Problem(
        inputs=(x, *indexing),
        bind=bind,
        expected=lambda: _as_result(by_numpy(widened(x[idx])), x),
        peers={
            "numpy": numpy_forms,
            "torch": partial(_torch_bags, op, x, idx, offsets, weights),
            "scipy": partial(_scipy_bags, op, x, idx, offsets, weights, one_off),
        },
        bytes_read=idx.size * x[0].nbytes + sum(array.nbytes for array in indexing),
    )


def _torch_bags(
    op: str, x: Array, idx: Array, offsets: Array, weights: Array | None
) -> Iterator[Form]:
    if op == "min":
        return
    import torch

    t, bounds = torch.from_numpy(x), torch.from_numpy(offsets)
    scale = None if weights is None else torch.from_numpy(weights)
    mode = ("sum", "mean", "max").index(op)

    def embedding_bag(index: Any) -> Any:
        return torch.embedding_bag(t, index, bounds, False, mode, False, scale, True)[0]

    def sparse_product(index: Any) -> Any:
        entries = t.new_ones(len(idx)) if scale is None else scale
        matrix = torch.sparse_csr_tensor(bounds, index, entries, (len(offsets) - 1, len(x)))
        return torch.sparse.mm(matrix, t, TORCH_REDUCTIONS[op])

    yield Form("embedding_bag", with_torch_index(idx, embedding_bag, int32=True))
    yield Form("sparse.mm", with_torch_index(idx, sparse_product))


def _scipy_bags(
    op: str, x: Array, idx: Array, offsets: Array, weights: Array | None, one_off: bool
) -> Iterator[Form]:
    if op not in ("sum", "mean") or x.dtype.kind != "f":
        return
    from scipy.sparse import csr_array

    def matrix() -> Any:
        entries = np.ones(len(idx), x.dtype.name) if weights is None else weights
        if op == "mean":
            lengths = np.diff(offsets)
            entries = np.repeat((1 / lengths).astype(entries.dtype), lengths)
        return csr_array((entries, idx, offsets), (len(offsets) - 1, len(x)))

    yield Form("csr @", _prepared(matrix, lambda ready: ready @ x, one_off))
