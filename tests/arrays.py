"""Awkward arrays, and comparisons that are strict about shapes and dtypes."""

import math
import tempfile

import numpy as np

try:
    from ml_dtypes import bfloat16
except ImportError:
    BFLOAT16 = []
else:
    BFLOAT16 = [np.dtype(bfloat16)]


def _dtypes(names):
    return [np.dtype(name) for name in names.split()]


INTEGERS = _dtypes("i1 u1 i2 u2 i4 u4 i8 u8")
FLOATS = _dtypes("f2 f4 f8") + BFLOAT16
REALS = _dtypes("?") + INTEGERS + FLOATS
COMPLEX = _dtypes("c8 c16")
OPAQUE = _dtypes("S1 S3 S7 U3 V6 V24 V300 M8[s] m8[ns] g i2,f8")
MOVABLE = REALS + COMPLEX + OPAQUE

# Below, on and above the widths of vectors, warps and tiles.
LENGTHS = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 129, 255, 257, 1025]


def is_float(dtype):
    return np.dtype(dtype).newbyteorder("=") in FLOATS


def pick(rng, options):
    return options[rng.integers(len(options))]


def _holding(view, x):
    view[...] = x
    return view


def _reversed(x):
    return _holding(np.empty(x.shape, x.dtype)[(*[slice(None, None, -1)] * x.ndim, ...)], x)


def _strided(x):
    shape = [n + 1 for n in x.shape[:-1]] + [3 * n for n in x.shape[-1:]]
    index = [slice(1, None)] * (x.ndim - 1) + [slice(1, None, 3)] * min(x.ndim, 1)
    return _holding(np.zeros(shape, x.dtype)[(*index, ...)], x)


def _padded(x):
    whole = np.zeros([n + 2 for n in x.shape], x.dtype)
    return _holding(whole[(*[slice(1, -1)] * x.ndim, ...)], x)


def _rotated(x):
    if x.ndim < 2:
        return x.copy()
    return np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0)


def _swapped(x):
    return x.copy() if x.dtype in BFLOAT16 else x.astype(x.dtype.newbyteorder(), order="C")


def shifted(x, offset):
    """A C-ordered copy that starts `offset` bytes after a 64-byte boundary."""
    memory = np.zeros(x.nbytes + 64 + offset, "u1")
    start = -memory.ctypes.data % 64 + offset
    return _holding(np.ndarray(x.shape, x.dtype, memory, start), x)


def _read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def _mapped(x):
    if x.size == 0 or x.ndim == 0:
        return _read_only(x)
    with tempfile.TemporaryFile() as file:
        file.write(x.tobytes())
        file.flush()
        return np.memmap(file, x.dtype, "r", shape=x.shape)


def _broadcast(axis):
    return lambda x: np.broadcast_to(x.take([0], axis) if x.size and x.ndim else x, x.shape)


WRITABLE_LAYOUTS = {
    "contiguous": lambda x: x.copy(),
    "fortran": lambda x: x.copy("F"),
    "rotated": _rotated,
    "reversed": _reversed,
    "strided": _strided,
    "padded": _padded,
    "offset": lambda x: shifted(x, x.dtype.alignment),
    "unaligned": lambda x: shifted(x, 1),
    "swapped": _swapped,
}
# Each copies its argument into new memory. The last two keep only its first row or column.
LAYOUTS = WRITABLE_LAYOUTS | {
    "read-only": _read_only,
    "mapped": _mapped,
    "broadcast-rows": _broadcast(0),
    "broadcast-columns": _broadcast(-1),
}


def awkward(rng, x, layouts=LAYOUTS):
    """`x` in a random layout. The plain one is the likeliest, as it has the most kernels."""
    return layouts["contiguous" if rng.random() < 0.3 else pick(rng, list(layouts))](np.asarray(x))


def output_for(rng, expected):
    """An awkward place for a result, holding none of the answer."""
    layouts = {name: f for name, f in WRITABLE_LAYOUTS.items() if name != "swapped"}
    return awkward(rng, random_bits(rng, np.shape(expected), expected.dtype), layouts)


def random_shape(rng, ndim=(0, 4), limit=3000, empty=True):
    """At most `limit` elements, over a number of axes in the closed range `ndim`."""
    shape = []
    for _ in range(rng.integers(*ndim, endpoint=True)):
        room = limit // math.prod(shape)
        kind = rng.random()
        n = rng.integers(1, 6) if kind < 0.5 else pick(rng, LENGTHS) if kind < 0.9 else room
        shape.append(int(n if n < room else rng.integers(room // 2, room) + 1))
    if shape and empty and rng.random() < 0.05:
        shape[0] = 0
    return tuple(int(n) for n in rng.permutation(shape))


def random_axis(rng, ndim):
    return int(rng.integers(-ndim, ndim))


def random_bits(rng, shape, dtype):
    """Any bit patterns, signalling NaNs among them."""
    dtype = np.dtype(dtype)
    if dtype.kind in "bU":
        return np.asarray(rng.integers(0, 2 if dtype.kind == "b" else 999, shape)).astype(dtype)
    data = bytearray(rng.bytes(int(np.prod(shape)) * dtype.itemsize))
    return np.frombuffer(data, dtype).reshape(shape)


def small_numbers(rng, shape, dtype):
    """Whole numbers with many ties, whose sums are exact in any order."""
    dtype = np.dtype(dtype)
    x = np.asarray(rng.integers(0 if dtype.kind in "bu" else -9, 10, shape))
    if dtype.kind == "c":
        x = x + 1j * rng.integers(-9, 10, shape)
    return np.asarray(x > 4 if dtype.kind == "b" else x).astype(dtype)


def sprinkle(rng, x, values, rate):
    """Overwrites about `rate` of a float array with `values`; leaves other arrays alone."""
    if is_float(x.dtype):
        chosen = np.asarray(rng.random(x.shape) < rate)
        x[chosen] = rng.choice(values, chosen.sum())
    return x


def operands(rng, shape, dtype, op):
    """Data on which `op` has one right answer, whatever the order of its steps."""
    dtype = np.dtype(dtype)
    if dtype in INTEGERS and op not in ("mean", "var", "std") and rng.random() < 0.5:
        return random_bits(rng, shape, dtype)
    if op == "prod" and is_float(dtype):
        x = np.asarray(rng.choice([-1.0, 1.0], shape))
        if x.size:
            x.flat[rng.integers(x.size, size=4)] = 2
        return x.astype(dtype)
    if op == "prod":
        return np.asarray(2 * rng.integers(0, 4, shape) + (rng.random(shape) < 0.99)).astype(dtype)
    return small_numbers(rng, shape, dtype)


def random_indices(rng, shape, size, mode="raise"):
    """Indices of any dtype for an axis of `size`, out of range only where `mode` allows."""
    dtype = pick(rng, INTEGERS + INTEGERS[4::2] * 3)
    limits = np.iinfo(dtype)
    low, high = (-size, size - 1) if mode == "raise" else (-2 * size - 2, 2 * size + 2)
    if size and rng.random() < 0.3:
        low, high = 0, size - 1
    if not np.prod(shape):
        return np.empty(shape, dtype)
    low, high = max(low, limits.min), min(high, limits.max)
    idx = np.asarray(rng.integers(low, high, shape, dtype, endpoint=True))
    if mode != "raise" and rng.random() < 0.3:
        idx.flat[rng.integers(idx.size)] = pick(rng, [limits.min, limits.max])
    return idx


def order_sensitive(rng, shape, dtype):
    """Huge terms that cancel among small ones: even a compensated sum depends on the order."""
    x = rng.standard_normal(shape)
    halves = [n // 2 if n > 3 else n for n in x.shape]
    huge = rng.standard_normal(halves) * 2.0 ** rng.integers(20, 100, halves)
    huge *= rng.random(halves) < 0.8
    for axis, n in enumerate(x.shape):
        if n > 3:
            odd_one = np.zeros_like(huge.take(range(n % 2), axis))
            huge = np.concatenate([huge, -huge, odd_one], axis).take(rng.permutation(n), axis)
    return np.where(huge == 0, x, huge).astype(dtype)


def _comparable(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.dtype in BFLOAT16:
        return actual.astype("f4"), expected.astype("f4")
    return actual, expected


def assert_same(actual, expected):
    """Equal shapes, dtypes and values. A NaN equals any NaN, and 0.0 equals -0.0."""
    actual, expected = _comparable(actual, expected)
    if actual.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(actual, expected)


def assert_same_bits(actual, expected):
    _comparable(actual, expected)
    ours, theirs = (np.frombuffer(np.asarray(x).tobytes(), "u1") for x in (actual, expected))
    wrong = np.flatnonzero(ours != theirs) // np.asarray(expected).itemsize
    assert wrong.size == 0, f"flat positions {np.unique(wrong)} of {np.shape(expected)} differ"


def epsilon(dtype):
    return 2.0**-7 if np.dtype(dtype) in BFLOAT16 else float(np.finfo(dtype).eps)


def assert_close(actual, expected, ulps=2):
    """Equal shapes and dtypes; values within `ulps`, or the noise of float64 on small numbers."""
    tolerance = ulps * epsilon(np.asarray(expected).dtype)
    actual, expected = _comparable(actual, expected)
    floor = 2.0**-24 if actual.dtype == "f2" else 1e-13
    np.testing.assert_allclose(actual.astype("c16"), expected.astype("c16"), tolerance, floor)
