"""`gather` and `gather_along_axis`."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import simtops

from ..case import Array, Case, Form, Problem
from ..inputs import IndexRecipe, Values
from .common import along, is_plain, suits_arrow, with_torch_index


def gather(table: Values, indices: IndexRecipe, axis: int = 0) -> Case:
    def build() -> Problem:
        x, idx = table.make(), indices.make(table.shape[axis])
        peers = {"numpy": _numpy, "torch": _torch, "arrow": _arrow, "numba": _numba}
        return Problem(
            inputs=(x, idx),
            bind=lambda x, idx: lambda: simtops.gather(x, idx, axis),
            expected=lambda: x[(slice(None),) * axis + (idx,)],
            peers={name: partial(peer, x, idx, axis) for name, peer in peers.items()},
            bytes_read=idx.nbytes + idx.size * x.nbytes // x.shape[axis],
            exact=True,
        )

    return Case(f"gather {table} by {indices} axis={axis}", build)


def _numpy(x: Array, idx: Array, axis: int) -> Iterator[Form]:
    key = (slice(None),) * axis + (idx,) if axis else idx
    yield Form("x[i]", lambda: x[key])
    yield Form("take", lambda: x.take(idx, axis))


def _torch(x: Array, idx: Array, axis: int) -> Iterator[Form]:
    import torch

    t, leading = torch.from_numpy(x), (slice(None),) * axis
    select = with_torch_index(idx, lambda i: t.index_select(axis, i), int32=True)
    yield Form("index_select", select)
    yield Form("x[i]", with_torch_index(idx, lambda i: t[(*leading, i)], int32=True))
    if x.ndim == 1:
        yield Form("take", with_torch_index(idx, t.take))
        yield Form("gather", with_torch_index(idx, lambda i: t.gather(0, i)))
    elif axis > 0:
        shape = [*x.shape[:axis], -1, *x.shape[axis + 1 :]]
        line = idx.reshape(along(axis, x.ndim))
        yield Form("gather", with_torch_index(line, lambda i: t.gather(axis, i.expand(shape))))
    elif x.ndim == 2:
        yield Form("embedding", with_torch_index(idx, lambda i: torch.embedding(t, i), int32=True))


def _arrow(x: Array, idx: Array, axis: int) -> Iterator[Form]:
    if axis > 0 or not suits_arrow(x):
        return
    import pyarrow as pa

    # Arrow has no second axis, but it can move each row as one wide value.
    kind = pa.from_numpy_dtype(x.dtype) if x.ndim == 1 else pa.binary(x[0].nbytes)
    column, index = pa.Array.from_buffers(kind, len(x), [None, pa.py_buffer(x)]), pa.array(idx)
    shape = (len(idx), *x.shape[1:])
    yield Form(
        "take",
        lambda: column.take(index),
        lambda taken: np.ndarray(shape, x.dtype, taken.buffers()[1]),
    )


def _numba(x: Array, idx: Array, axis: int) -> Iterator[Form]:
    # Each further combination of types costs a compilation.
    if axis == 0 and x.ndim <= 2 and is_plain(x) and x.dtype.name in ("float32", "float64"):
        from .numba_loops import gather_elements, gather_rows

        loop = gather_elements if x.ndim == 1 else gather_rows
        yield Form("loop", lambda: loop(x, idx))


def gather_along_axis(table: Values, indices: IndexRecipe, axis: int) -> Case:
    def build() -> Problem:
        x, idx = table.make(), indices.make(table.shape[axis])

        def numpy_forms() -> Iterator[Form]:
            yield Form("take_along_axis", lambda: np.take_along_axis(x, idx, axis))

        def torch_forms() -> Iterator[Form]:
            import torch

            t = torch.from_numpy(x)
            yield Form("gather", with_torch_index(idx, lambda i: t.gather(axis, i), int32=True))

        return Problem(
            inputs=(x, idx),
            bind=lambda x, idx: lambda: simtops.gather_along_axis(x, idx, axis),
            expected=lambda: np.take_along_axis(x, idx, axis),
            peers={"numpy": numpy_forms, "torch": torch_forms},
            bytes_read=idx.nbytes + idx.size * x.itemsize,
            exact=True,
        )

    return Case(f"gather_along_axis {table} by {indices} axis={axis}", build)
