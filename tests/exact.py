"""Exact arithmetic, for answers that NumPy rounds too early."""

import itertools
import math
from fractions import Fraction

import numpy as np


def _scaled(x):
    """Integers, and the power of two that divides them to give `x`."""
    ratios = [value.as_integer_ratio() for value in np.asarray(x, "f8").ravel().tolist()]
    scale = max((denominator for _, denominator in ratios), default=1)
    return [numerator * (scale // denominator) for numerator, denominator in ratios], scale


def total(x):
    terms, scale = _scaled(x)
    return Fraction(sum(terms), scale)


def magnitude(x):
    return math.fsum(np.abs(np.asarray(x, "f8")).ravel().tolist())


def running_totals(x):
    """Each prefix sum, rounded once to float64."""
    terms, scale = _scaled(x)
    return np.array([prefix / scale for prefix in itertools.accumulate(terms)])


def variance(x, ddof=0):
    terms, scale = _scaled(x)
    n = len(terms)
    return Fraction(n * sum(t * t for t in terms) - sum(terms) ** 2, n * (n - ddof) * scale**2)


def error(computed, exact):
    return float(abs(Fraction(float(computed)) - exact))
