"""The parallel gather that a user could write in a few minutes. It checks no bounds."""

import numba
import numpy as np

from ..case import Array


def _gather_elements(x: Array, idx: Array) -> Array:
    out = np.empty(len(idx), x.dtype)
    for i in numba.prange(len(idx)):
        out[i] = x[idx[i]]
    return out


def _gather_rows(x: Array, idx: Array) -> Array:
    out = np.empty((len(idx), x.shape[1]), x.dtype)
    for i in numba.prange(len(idx)):
        row = idx[i]
        for j in range(x.shape[1]):
            out[i, j] = x[row, j]
    return out


gather_elements = numba.njit(parallel=True, cache=True)(_gather_elements)
gather_rows = numba.njit(parallel=True, cache=True)(_gather_rows)
