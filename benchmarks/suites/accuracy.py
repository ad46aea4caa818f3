"""Correct digits of `mean` and `std`, against NIST's certified values.

Those describe the decimal text, so even exact arithmetic on the float64 inputs may fall short of
them. That shortfall is the best any library can do, and is the target.
"""

import statistics
from decimal import Decimal
from functools import partial

import numpy as np

import simtops

from ..case import Job, Options, SuiteUnavailable
from ..datasets import CertifiedSample, certified_samples
from ..results import Row

CERTIFIED_DIGITS = 15.0
ALLOWED_SHORTFALL = 0.5


def correct_digits(value: float, certified: str) -> float:
    error = abs(Decimal(value) / Decimal(certified) - 1)
    return min(CERTIFIED_DIGITS, -float(error.log10()))


def measure(op: str, sample: CertifiedSample) -> list[Row]:
    keywords = {"ddof": 1} if op == "std" else {}
    # The standard library computes both in rational numbers, and rounds once.
    exactly = statistics.stdev if op == "std" else statistics.mean
    answers = {
        "simtops": getattr(simtops, op)(sample.values, **keywords),
        "NumPy": getattr(np, op)(sample.values, **keywords),
        "exact": exactly(sample.values.tolist()),
    }
    digits = {who: correct_digits(float(x), sample.certified[op]) for who, x in answers.items()}
    row = Row(note="digits: " + ", ".join(f"{who} {count:.1f}" for who, count in digits.items()))
    met = (
        np.isfinite(answers["simtops"]) and digits["simtops"] >= digits["exact"] - ALLOWED_SHORTFALL
    )
    row.judge(f"within {ALLOWED_SHORTFALL} digits of exact", bool(met))
    return [row]


def jobs(options: Options) -> list[Job]:
    samples = list(certified_samples(options))
    if not samples:
        raise SuiteUnavailable("the accuracy suite needs --data PATH, with nist-strd/ inside it")
    return [
        Job(f"{op} {sample.name}", partial(measure, op, sample))
        for sample in samples
        for op in ("mean", "std")
    ]
