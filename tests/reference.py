"""What each operation must return, in plain NumPy with wide accumulators."""

import warnings

import numpy as np

from .arrays import is_float

UFUNCS = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
STATISTICS = ("mean", "var", "std")
POSITIONS = ("argmin", "argmax")


def _widened(x):
    wide = "g" if is_float(x.dtype) else "G" if x.dtype.kind == "c" else x.dtype.newbyteorder("=")
    return np.array(x, wide)


def _rounded(x, dtype):
    x = np.asarray(x)
    with np.errstate(all="ignore"):
        return (x.astype("f8") if x.dtype.char == "g" else x).astype(dtype)


def result_dtype(op, dtype):
    dtype = np.dtype(dtype).newbyteorder("=")
    if op in (*POSITIONS, "count"):
        return np.dtype("i8")
    if dtype.kind not in "biu" or op in ("min", "max"):
        return dtype
    return np.dtype("f8" if op in STATISTICS else "u8" if dtype.kind == "u" else "i8")


def resolve(idx, size, mode):
    """Positions on an axis of `size`, with -1 for those that `mode` leaves out."""
    shape, idx = np.shape(idx), np.ravel(idx)
    idx = idx.astype(object if idx.dtype.kind == "u" and idx.itemsize == 8 else "i8")
    if mode == "raise" and ((idx < -size) | (idx >= size)).any():
        raise IndexError(f"an index is out of bounds for size {size}")
    if mode in ("raise", "wrap"):
        idx = idx % max(size, 1)
    elif mode == "clip":
        idx = np.clip(idx, 0, size - 1)
    else:
        idx = np.where((idx >= 0) & (idx < size), idx, 0 if mode == "first" else -1)
    return idx.astype("i8").reshape(shape)


def _with_spare(x, axes, value):
    """`x` with one more element on each of `axes`, which is where position -1 leads."""
    shape = [n + (axis in axes) for axis, n in enumerate(x.shape)]
    padded = np.empty(shape, x.dtype)
    padded[...] = np.zeros((), x.dtype) if value is None else value
    padded[tuple(map(slice, x.shape))] = x
    return padded


def _index(shape, idx, axis, mode):
    arrays = idx if isinstance(idx, tuple) else (idx,)
    axis %= len(shape)
    positions = [resolve(array, shape[axis + k], mode) for k, array in enumerate(arrays)]
    return range(axis, axis + len(arrays)), (*[slice(None)] * axis, *positions)


def _index_along(shape, idx, axis, mode):
    index = list(np.indices(shape, sparse=True))
    index[axis] = resolve(idx, shape[axis], mode)
    return [axis % len(shape)], tuple(index)


def gather(x, idx, axis=0, *, mode="raise", fill_value=None, locate=_index):
    x, axis = (np.ravel(x), 0) if axis is None else (np.asarray(x), axis)
    axes, index = locate(x.shape, idx, axis, mode)
    return _with_spare(x, axes, fill_value)[index]


def gather_along_axis(x, idx, axis=-1, **keywords):
    return gather(x, idx, axis, locate=_index_along, **keywords)


def scatter(target, idx, values, axis=0, *, op="set", mode="raise", locate=_index):
    """The target's new contents; the target itself is left alone."""
    axes, index = locate(target.shape, idx, axis, mode)
    result = _with_spare(target if op == "set" else _widened(target), axes, None)
    places = np.arange(result.size).reshape(result.shape)[index]
    values = np.broadcast_to(np.asarray(values).astype(target.dtype), np.shape(places)).ravel()
    if op == "set":
        places, last = np.unique(np.ravel(places)[::-1], return_index=True)
        result.reshape(-1)[places] = values[::-1][last]
        return result[tuple(map(slice, target.shape))]
    with np.errstate(all="ignore"):
        UFUNCS[op].at(result.reshape(-1), np.ravel(places), _widened(values))
    return _rounded(result[tuple(map(slice, target.shape))], target.dtype)


def scatter_along_axis(target, idx, values, axis=-1, **keywords):
    return scatter(target, idx, values, axis, locate=_index_along, **keywords)


def reduce(op, x, axis=None, *, skipna=False, **keywords):
    x = np.asarray(x)
    wide = x.astype("g") if op in STATISTICS and x.dtype.kind in "biu" else _widened(x)
    with warnings.catch_warnings(action="ignore"):
        result = getattr(np, f"nan{op}" if skipna else op)(wide, axis=axis, **keywords)
    return _rounded(result, result_dtype(op, x.dtype))


def cumsum(x, axis=None, *, include_initial=False):
    x, axis = (np.ravel(x), 0) if axis is None else (np.asarray(x), axis)
    with np.errstate(all="ignore"):
        result = np.cumulative_sum(_widened(x), axis=axis, include_initial=include_initial)
    return _rounded(result, result_dtype("sum", x.dtype))


def _identity(op, dtype):
    if dtype.kind == "b":
        return op == "min"
    low, high = (-np.inf, np.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return high if op == "min" else low


def _extremes(op, rows, used, places):
    """The least or greatest of the used entries in each column, or its place."""
    identity = np.array(_identity(op[-3:], rows.dtype), rows.dtype)
    best = UFUNCS[op[-3:]].reduce(np.where(used, rows, identity), 0, initial=identity)
    if op not in POSITIONS:
        return best
    winners = used & ((rows == best) | (rows != rows))
    return np.where(used.any(0), places[winners.argmax(0)], -1) if len(rows) else -1


def _moments(op, rows, weights, ddof):
    total = (rows * weights).sum(0)
    if op == "sum":
        return total
    mean = total / weights.sum(0)
    if op == "mean":
        return mean
    variance = (weights * (rows - mean) ** 2).sum(0) / np.maximum(weights.sum(0) - ddof, 0)
    return variance if op == "var" else np.sqrt(variance)


def segment_reduce(
    x, ids, size, op="sum", *, axis=0, weights=None, skipna=False, ddof=0, fill_value=None
):
    """`ids` labels each entry along `axis`; a label outside [0, size) counts nowhere."""
    dtype = result_dtype(op, x.dtype)
    if op == "sum" and weights is not None:
        dtype = np.result_type(dtype, weights.dtype)
    x = _widened(np.moveaxis(x, axis, 0))
    columns = x.reshape(len(x), int(np.prod(x.shape[1:])))
    if op in ("sum", *STATISTICS):
        columns = _widened(columns.astype(dtype)) if x.dtype.kind in "biu" else columns
        weights = np.ones(len(x), "u1") if weights is None else weights
        weights = _widened(weights).astype(columns.dtype)[:, None]
    elif x.dtype.char == "g":
        columns = columns.astype("f8")
    result = np.empty((size, columns.shape[1]), dtype)
    for segment in range(size):
        places = np.flatnonzero(ids == segment)
        rows = columns[places]
        used = (rows == rows) | (not skipna)
        with np.errstate(all="ignore"):
            if op == "count":
                value = used.sum(0)
            elif op in ("sum", *STATISTICS):
                value = _moments(op, np.where(used, rows, 0), weights[places] * used, ddof)
            else:
                value = _extremes(op, rows, used, places)
        result[segment] = _rounded(value, dtype)
        if fill_value is not None:
            result[segment, ~used.any(0)] = fill_value
    return np.moveaxis(result.reshape(size, *x.shape[1:]), 0, axis)
