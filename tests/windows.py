"""What the tests of stencil and blur share."""

import numpy as np

from .arrays import is_float

# Each boundary's name in np.pad.
BOUNDARIES = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "wrap": "wrap",
    "nearest": "edge",
    "constant": "constant",
}


def correlate(x, weights, boundary="reflect", fill_value=0):
    """The float64 answer. SciPy's differs where a window is several times as long as its axis."""
    x, weights = np.asarray(x).astype("f8"), np.asarray(weights).astype("f8")
    weights = weights.reshape((1,) * (x.ndim - weights.ndim) + weights.shape)
    total = np.zeros(x.shape)
    if x.size:
        fill = {"constant_values": fill_value} if boundary == "constant" else {}
        margins = [(n // 2, (n - 1) // 2) for n in weights.shape]
        padded = np.pad(x, margins, BOUNDARIES[boundary], **fill)
        for corner in np.argwhere(weights):
            window = tuple(slice(at, at + n) for at, n in zip(corner, x.shape, strict=True))
            total += weights[tuple(corner)] * padded[window]
    return total


def rounded(values, dtype):
    """To nearest, with integers saturating."""
    dtype = np.dtype(dtype).newbyteorder("=")
    if is_float(dtype):
        return values.astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(np.clip(np.rint(values), low, high)).astype(dtype)
