"""Compares an answer with the expected one before anything is timed."""

from typing import Any

import numpy as np

from .case import Array, Problem

# By item size, as a share of the largest expected value. These catch lost work; rounding error is
# the business of the tests and the accuracy suite.
TOLERANCES = {2: 4e-3, 4: 1e-4, 8: 1e-9}
PEER_SAMPLES = 1000


class WrongAnswer(Exception):
    pass


def as_numpy(result: Any) -> Array:
    if isinstance(result, tuple):
        return np.stack([as_numpy(part) for part in result])
    if hasattr(result, "cpu"):
        result = result.cpu()
    for method in ("numpy", "get", "as_py"):  # Tensors, CuPy arrays, Arrow scalars.
        if hasattr(result, method):
            return np.asarray(getattr(result, method)())
    return np.asarray(result)


def mismatches(actual: Array, expected: Array, problem: Problem, leniency: float = 1) -> int:
    unequal = actual != expected
    if not unequal.any():
        return 0
    allowed = float(problem.slack)
    if expected.dtype.kind == "f" and not problem.exact:
        largest = float(np.abs(expected).max(initial=0, where=np.isfinite(expected)))
        allowed = largest * TOLERANCES[expected.itemsize] * leniency
        allowed += float(np.finfo(expected.dtype).smallest_subnormal)
    got, wanted = actual[unequal].astype(np.float64), expected[unequal].astype(np.float64)
    both_nan = np.isnan(got) & np.isnan(wanted)
    close = np.abs(got - wanted) <= allowed if allowed else False
    return int(np.count_nonzero(~(both_nan | close)))


def check(result: Any, expected: Array, problem: Problem) -> None:
    """Raises unless all of a simtops result is right, its shape and dtype included."""
    actual = as_numpy(result)
    if (actual.shape, actual.dtype.name) != (expected.shape, expected.dtype.name):
        raise WrongAnswer(
            f"got {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
        )
    if count := mismatches(actual, expected, problem):
        raise WrongAnswer(f"{count} of {expected.size} values differ")


def peer_agrees(result: Any, expected: Array, problem: Problem) -> bool:
    """Spot-checks a peer. One that is merely less accurate still competes, with a mark."""
    actual = as_numpy(result)
    if actual.squeeze().shape != expected.squeeze().shape:
        raise WrongAnswer(f"shape {actual.shape}, not {expected.shape}")
    spots = np.linspace(0, expected.size - 1, min(expected.size, PEER_SAMPLES)).astype(np.intp)
    return not mismatches(actual.flat[spots], expected.flat[spots], problem, leniency=10)
