"""Arguments drawn at random, right or wrong, for every operation.

A call may be refused, but both back ends must refuse it alike, and whatever it returns must not
depend on the launch, the thread count or the instruction set.
"""

import inspect

import numpy as np
import pytest

import simtops

from .arrays import (
    COMPLEX,
    INTEGERS,
    MOVABLE,
    REALS,
    assert_close,
    assert_same,
    awkward,
    is_float,
    pick,
    random_bits,
    random_shape,
    small_numbers,
)
from .backends import ISAS
from .operations import every_operation, parts

# NumPy warns of a fill_value or a number that the dtype cannot hold.
pytestmark = pytest.mark.filterwarnings("ignore")

REFUSALS = (IndexError, TypeError, ValueError, OverflowError)
JUNK = [None, -1, 0, 2**31, -(2**63), 2**64, 0.5, np.nan, 1j, True, "", "x", b"x", (), [], [[]], {}]
OPERATORS = ["set", "sum", "prod", "min", "max", "and", "or", "xor"]
STATISTICS = ["mean", "argmin", "argmax", "count", "var", "std"]
CHOICES = {
    "axis": [None, 0, 1, -1, 2, -2, (0, 1), (-1,), (), (0, 2)],
    "axes": [None, (0,), (1, 0), (0, 1), (2, 0, 1), -1],
    "mode": ["raise", "wrap", "clip", "fill", "first", "drop"],
    "op": OPERATORS + STATISTICS,
    "boundary": ["reflect", "mirror", "wrap", "nearest", "constant"],
    "dtype": [None, *REALS, *COMPLEX],
    "fill_value": [0, 1, -1, 300, 2.5, np.nan],
    "ddof": [0, 1, 5, -1],
    "sigma": [0, 0.4, 1, 3, (1, 2), (0, 1, 0.5)],
    "truncate": [0, 1, 4.0],
    **{flag: [False, True] for flag in ("keepdims", "skipna", "include_initial", "deterministic")},
}


def array(rng, shape, dtypes=REALS):
    dtype = pick(rng, dtypes if rng.random() < 0.9 else MOVABLE)
    make = small_numbers if dtype in REALS + COMPLEX else random_bits
    return awkward(rng, make(rng, shape, dtype))


def related(rng, shape):
    """A shape that is likely, but not sure, to go with `shape`."""
    tail = shape[rng.integers(len(shape) + 1) :]
    stretched = tuple(1 if rng.random() < 0.3 else n for n in shape)
    return pick(rng, [shape, shape, shape[:1], shape[::-1], tail, stretched, (3,), ()])


def indices(rng, shape, size):
    idx = rng.integers(-size * (rng.random() < 0.3), size + 3 * (rng.random() < 0.2) or 1, shape)
    return awkward(rng, np.asarray(idx).astype(pick(rng, INTEGERS)))


def draw(rng, name):
    """Keyword arguments, in which `segments` holds those of a Segments."""
    shape = random_shape(rng, (0, 4) if rng.random() < 0.5 else (2, 2), limit=pick(rng, [30, 600]))
    length = shape[0] if shape else 1
    parameters = inspect.signature(getattr(simtops, name)).parameters
    drawn = {}
    for key, parameter in parameters.items():
        optional = parameter.default is not parameter.empty
        if key in ("out", "device", "launch") or (optional and rng.random() < 0.6):
            continue
        if key in CHOICES:
            drawn[key] = pick(rng, CHOICES[key])
        elif key == "idx":
            few = pick(rng, [related(rng, shape), (length,), (7,)])
            drawn[key] = indices(rng, few, min(shape, default=1))
            length = drawn[key].size
            if rng.random() < 0.15 and name in ("gather", "scatter"):
                drawn[key] = drawn[key], indices(rng, related(rng, few), min(shape, default=1))
        elif key == "segments":
            offsets = np.r_[0, np.sort(rng.integers(length + 1, size=rng.integers(5))), length]
            ids = {"ids": indices(rng, length, 5), "size": 5, "mode": pick(rng, ["raise", "drop"])}
            drawn[key] = pick(rng, [{"offsets": offsets}, ids])
        elif key == "weights":
            window = tuple(rng.integers(1, 5, rng.integers(1, 3)))
            drawn[key] = array(rng, window if name == "stencil" else (length,))
        else:
            dtypes = [np.dtype("f4"), np.dtype("f8")] if name == "matmul" else REALS
            drawn[key] = array(rng, related(rng, shape) if drawn else shape, dtypes)
        if key != "segments" and rng.random() < 0.03:
            drawn[key] = pick(rng, JUNK)
    # Truncating a variance to an integer would turn a rounding error into a whole unit.
    if {name, str(drawn.get("op"))} & {"var", "std"} and str(drawn.get("dtype")) in map(
        str, INTEGERS
    ):
        del drawn["dtype"]
    return drawn


def outcome(backend, name, seed, **more):
    keywords = draw(np.random.default_rng(seed), name)
    first = keywords.pop(next(iter(keywords)))
    try:
        if "segments" in keywords:
            keywords["segments"] = simtops.Segments(**keywords["segments"])
        return parts(getattr(backend, name)(first, **keywords, **more))
    except REFUSALS as refusal:
        return type(refusal)


def assert_alike(found, expected, compare):
    if isinstance(expected, type) or isinstance(found, type):
        # A call with two faults may meet either first.
        assert found is expected or {str(found), str(expected)} == {str(TypeError), str(ValueError)}
        return
    for ours, theirs in zip(found, expected, strict=True):
        compare(np.asarray(ours), np.asarray(theirs))


def assert_same_bytes_or_values(ours, theirs):
    # NumPy's casts to long double leave its padding bytes unset.
    if ours.dtype in REALS + COMPLEX or ours.dtype.char == "g":
        assert_same(ours, theirs)
    else:
        assert (ours.shape, ours.tobytes()) == (theirs.shape, theirs.tobytes())


def assert_nearly_same(ours, theirs):
    ours, theirs = (x.astype(x.dtype.newbyteorder("=")) for x in (ours, theirs))
    if is_float(ours.dtype) or ours.dtype in COMPLEX:
        assert_close(ours, theirs, ulps=64)
    else:
        assert_same_bytes_or_values(ours, theirs)


@every_operation
def test_random_arguments_on_the_cpu(cases, set_isa, name):
    for rng in cases:
        seed, found = rng.integers(2**62), []
        for launch in (None, simtops.Launch(int(rng.integers(1, 20)))):
            set_isa(pick(rng, ISAS))
            simtops.set_num_threads(int(rng.integers(1, 4)))
            found.append(outcome(simtops, name, seed, launch=launch))
        assert_alike(*found, assert_same_bytes_or_values)


@every_operation
def test_random_arguments_on_both_back_ends(gpu, cases, name):
    for rng in cases:
        seed = rng.integers(2**62)
        found = outcome(gpu, name, seed, launch=pick(rng, [None, *gpu.launches()[:4]]))
        assert_alike(found, outcome(simtops, name, seed), assert_nearly_same)
