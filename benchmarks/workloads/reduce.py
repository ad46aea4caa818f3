"""The reductions, from `sum` to `std`."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import simtops

from ..case import Array, Call, Case, Form, Problem
from ..inputs import Values
from .common import is_plain, suits_arrow, suits_opencv, widened

Axis = int | tuple[int, ...] | None
ROUNDED = ("sum", "prod", "mean", "var", "std")
OPERATIONS = (*ROUNDED, "min", "max", "minmax", "argmin", "argmax")


def reduction(op: str, values: Values, axis: Axis = None) -> Case:
    """A reduction, which skips NaNs if its input holds them."""
    skipna = values.content == "nans"

    def bind(x: Any) -> Call:
        function = getattr(simtops, op)
        return (lambda: function(x, axis, skipna=True)) if skipna else lambda: function(x, axis)

    def build() -> Problem:
        x = values.make()
        peers = {
            "numpy": _numpy,
            "torch": _torch,
            "bottleneck": _bottleneck,
            "arrow": _arrow,
            "opencv": _opencv,
            "numbagg": _numbagg,
        }
        return Problem(
            inputs=(x,),
            bind=bind,
            expected=lambda: _expected(op, x, axis, skipna),
            peers={name: partial(peer, op, x, axis, skipna) for name, peer in peers.items()},
            bytes_read=x.nbytes,
            exact=op not in ROUNDED,
        )

    name = f"{op} {values} axis={str(axis).replace(' ', '')}"
    return Case(f"{name} skipna" if skipna else name, build)


def _expected(op: str, x: Array, axis: Axis, skipna: bool) -> Any:
    rounded = op in ROUNDED and x.dtype.kind == "f"
    result = next(_numpy(op, widened(x) if rounded else x, axis, skipna)).call()
    return result.astype(x.dtype.name) if rounded else result


def _call(op: str, lookup: Callable[[str], Any], *arguments: Any) -> Call:
    """Calls the function that `lookup` finds for `op`, or two of them for "minmax"."""
    if op == "minmax":
        least, greatest = lookup("min"), lookup("max")
        return lambda: (least(*arguments), greatest(*arguments))
    function = lookup(op)
    return lambda: function(*arguments)


def _numpy(op: str, x: Array, axis: Axis, skipna: bool) -> Iterator[Form]:
    if skipna:
        yield Form(f"nan{op}", _call(op, lambda name: getattr(np, f"nan{name}"), x, axis))
    else:
        yield Form(op, _call(op, lambda name: getattr(x, name), axis))


def _torch(op: str, x: Array, axis: Axis, skipna: bool) -> Iterator[Form]:
    if skipna and op not in ("sum", "mean"):
        return
    import torch

    t = torch.from_numpy(x)
    renamed = {"min": "amin", "max": "amax", "minmax": "aminmax"}
    name = f"nan{op}" if skipna else renamed.get(op, op)
    function = getattr(torch, name)
    keywords: dict[str, Any] = {} if axis is None else {"dim": axis}
    if op in ("var", "std"):
        keywords["correction"] = 0
    if op in ("mean", "var", "std") and x.dtype.kind != "f":  # It refuses to average integers.
        yield Form(name, lambda: function(t.double(), **keywords))
    else:
        yield Form(name, lambda: function(t, **keywords))
    if op == "minmax":
        yield Form("amin+amax", lambda: (t.amin(**keywords), t.amax(**keywords)))
    elif op in ("min", "max") and axis is None:
        yield Form(op, getattr(t, op))
    elif op in ("argmin", "argmax") and axis is not None:
        with_positions = getattr(t, op[3:])
        yield Form(f"{op[3:]}.indices", lambda: with_positions(axis).indices)


def _bottleneck(op: str, x: Array, axis: Axis, skipna: bool) -> Iterator[Form]:
    # It hands other inputs to NumPy, and its int32 sums overflow where NumPy's widen.
    dtypes = ("float32", "float64", "int64") + (() if op == "sum" else ("int32",))
    if op != "prod" and x.dtype.name in dtypes and x.dtype.isnative and not isinstance(axis, tuple):
        import bottleneck

        yield Form(f"nan{op}", _call(op, lambda name: getattr(bottleneck, f"nan{name}"), x, axis))


def _arrow(op: str, x: Array, axis: Axis, skipna: bool) -> Iterator[Form]:
    whole = axis is None or x.ndim == 1
    if not whole or skipna or op.startswith("arg") or not suits_arrow(x):
        return
    import pyarrow as pa
    import pyarrow.compute

    renamed = {"prod": "product", "var": "variance", "std": "stddev", "minmax": "min_max"}
    name = renamed.get(op, op)
    function, column = getattr(pyarrow.compute, name), pa.array(x.ravel())
    form = Form(name, lambda: function(column))
    yield form._replace(unpack=lambda pair: tuple(pair.values())) if op == "minmax" else form


def _opencv(op: str, x: Array, axis: Axis, skipna: bool) -> Iterator[Form]:
    if skipna or op == "prod" or not suits_opencv(x):
        return
    if axis is None and is_plain(x):
        yield from _opencv_whole(op, x.reshape(1, -1))
    elif x.ndim == 2 and isinstance(axis, int) and op not in ("var", "std"):
        yield from _opencv_lines(op, x, axis)


def _opencv_whole(op: str, row: Array) -> Iterator[Form]:
    import cv2

    if op == "sum":
        yield Form("sumElems", lambda: cv2.sumElems(row)[0])
    elif op == "mean":
        yield Form("mean", lambda: cv2.mean(row)[0])
    elif op in ("var", "std"):
        power = 2 if op == "var" else 1
        yield Form("meanStdDev", lambda: cv2.meanStdDev(row)[1].item() ** power)
    elif op in ("argmin", "argmax"):
        yield Form("minMaxLoc", lambda: cv2.minMaxLoc(row)[2:][op == "argmax"][0])
    else:
        part = {"min": slice(0, 1), "max": slice(1, 2), "minmax": slice(0, 2)}[op]
        yield Form("minMaxLoc", lambda: cv2.minMaxLoc(row)[part])


def _opencv_lines(op: str, x: Array, axis: int) -> Iterator[Form]:
    import cv2

    if op in ("argmin", "argmax"):
        function = cv2.reduceArgMin if op == "argmin" else cv2.reduceArgMax
        yield Form(function.__name__, lambda: function(x, axis))
        return
    codes = {
        "sum": cv2.REDUCE_SUM,
        "mean": cv2.REDUCE_AVG,
        "min": cv2.REDUCE_MIN,
        "max": cv2.REDUCE_MAX,
    }
    depth = cv2.CV_64F if op in ROUNDED and x.dtype.kind != "f" else -1
    yield Form(
        "reduce", _call(op, lambda name: partial(cv2.reduce, x, axis, codes[name], None, depth))
    )


def _numbagg(op: str, x: Array, axis: Axis, skipna: bool) -> Iterator[Form]:
    # Each function takes seconds to compile, so it is entered only for the job it was made for.
    if skipna and op in ("sum", "mean", "var", "std"):
        import numbagg

        function = getattr(numbagg, f"nan{op}")
        keywords = {"ddof": 0} if op in ("var", "std") else {}
        yield Form(f"nan{op}", lambda: function(x, axis=axis, **keywords))
