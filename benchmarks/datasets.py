"""Readers for the optional public data: Spatter traces, SuiteSparse matrices and NIST's StRD."""

import csv
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .case import Array, Options

# Some traces make billions of accesses, or stride across gigabytes.
MAX_TRACE_INDICES = 1 << 21
MAX_TRACE_SPAN = 1 << 25


@dataclass(frozen=True)
class Trace:
    """An access pattern that repeats, moved on by `delta` each time."""

    name: str
    pattern: tuple[int, ...]
    delta: int
    repeats: int

    def __str__(self) -> str:
        return f"{self.name}[{self.shape[0]}]"

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.repeats * len(self.pattern),)

    @property
    def span(self) -> int:
        return max(self.pattern) + self.delta * (self.repeats - 1) + 1

    def make(self, bound: int) -> Array:
        return np.add.outer(np.arange(self.repeats) * self.delta, self.pattern).ravel()


def spatter_traces(options: Options, kernel: str) -> Iterator[Trace]:
    """The distinct traces of the "Gather" or the "Scatter" kernel."""
    seen = set()
    for path in options.data_files("spatter/*.json"):
        for number, entry in enumerate(json.loads(path.read_text())):
            pattern, delta = tuple(entry["pattern"]), entry["delta"]
            if entry["kernel"] == kernel and (pattern, delta) not in seen:
                seen.add((pattern, delta))
                cap = min(MAX_TRACE_INDICES // len(pattern), MAX_TRACE_SPAN // max(delta, 1))
                yield Trace(
                    f"spatter-{path.stem}-{number}", pattern, delta, min(entry["count"], cap)
                )


def read_matrix(path: Path) -> tuple[Array, Array, Array]:
    """A Matrix Market file as the offsets, columns and float32 weights of its rows."""
    header, *lines = path.read_text().splitlines()
    sizes, *entries = (line for line in lines if not line.startswith("%"))
    table = np.loadtxt(entries)
    rows, columns = table[:, :2].T.astype(np.int64) - 1
    weights = np.ones(len(table)) if "pattern" in header else table[:, 2]
    if "symmetric" in header:
        mirrored = rows != columns
        rows, columns = np.r_[rows, columns[mirrored]], np.r_[columns, rows[mirrored]]
        weights = np.r_[weights, weights[mirrored]]
    order = np.lexsort((columns, rows))
    offsets = np.searchsorted(rows[order], np.arange(int(sizes.split()[0]) + 1))
    return offsets, columns[order], weights[order].astype(np.float32)


class CertifiedSample(NamedTuple):
    name: str
    values: Array
    certified: dict[str, str]  # "mean" and "std", as decimal text.


def certified_samples(options: Options) -> Iterator[CertifiedSample]:
    for path in options.data_files("nist-strd/certified.csv"):
        for record in csv.DictReader(path.read_text().splitlines()):
            text = path.with_name(f"{record['name']}.dat").read_text()
            values = np.array(text.rpartition("---")[2].split(), np.float64)
            certified = {"mean": record["mean"], "std": record["sample_std"]}
            yield CertifiedSample(record["name"], values, certified)
