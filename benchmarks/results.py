"""One measured row: its printed line, its CSV form, and the summary of many."""

import csv
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from statistics import geometric_mean
from typing import Any


@dataclass
class Row:
    suite: str = ""
    case: str = ""
    error: str = ""
    seconds: float | None = None
    peer: str = ""
    peer_seconds: float | None = None
    bandwidth_share: float | None = None
    target: str = ""
    verdict: str = ""  # "met" or "MISSED", where there is a target.
    note: str = ""
    contenders: str = ""

    @property
    def ratio(self) -> float | None:
        """How many times faster simtops is than the fastest peer."""
        return self.peer_seconds / self.seconds if self.seconds and self.peer_seconds else None

    def judge(self, target: str, met: bool) -> None:
        """Adds a target. The row is met only if all of its targets are."""
        self.target = f"{self.target}, {target}" if self.target else target
        self.verdict = "met" if met and self.verdict != "MISSED" else "MISSED"

    def line(self, verbose: bool = False) -> str:
        if self.error:
            return f"FAILED {self.case} | {self.error}"
        parts = [self.case + "".join(f" ({part})" for part in self.suite.split(" ", 1)[1:])]
        if self.peer:
            parts.append(f"{self.peer} {format_seconds(self.peer_seconds)}")
        parts += [self.note, self.target and f"{self.verdict} {self.target}"]
        text = " | ".join(filter(None, parts))
        if self.seconds:
            ratio, share = format_ratio(self.ratio), format_share(self.bandwidth_share)
            text = f"{ratio:>6} {format_seconds(self.seconds):>8} {share:>4} bw  {text}"
        return f"{text}\n{'':8}{self.contenders}" if verbose and self.contenders else text


def format_seconds(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, scale in (("ns", 1e9), ("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def format_ratio(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.{2 if ratio < 10 else 1 if ratio < 100 else 0}f}x"


def format_share(share: float | None) -> str:
    return "" if share is None else f"{share:.0%}"


def grouped(rows: Iterable[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return groups


def summary(rows: list[Row]) -> str:
    parts = [f"{len(rows)} cases"]
    if rated := sorted((row.ratio, row.case) for row in rows if row.ratio):
        mean = geometric_mean(ratio for ratio, _ in rated)
        parts.append(f"geometric mean {format_ratio(mean)}")
        parts.append(f"{sum(ratio < 1 for ratio, _ in rated)} under 1x")
        parts.append(f"worst {format_ratio(rated[0][0])} ({rated[0][1]})")
    if verdicts := [row.verdict for row in rows if row.verdict]:
        parts.append(f"{verdicts.count('met')} of {len(verdicts)} targets met")
    if failures := sum(bool(row.error) for row in rows):
        parts.append(f"{failures} FAILED")
    return ", ".join(parts)


def summaries(rows: list[Row]) -> list[str]:
    suites = grouped(rows, lambda row: row.suite)
    return [f"{suite}: {summary(members)}" for suite, members in suites.items()]


class CsvLog:
    """Saves each row as it arrives, so an interrupted run keeps what it measured."""

    def __init__(self, path: Path, setting: dict[str, str]) -> None:
        self.path, self.setting = path, setting
        path.parent.mkdir(parents=True, exist_ok=True)
        self._write("w", self._record(Row()).keys())

    def append(self, row: Row) -> None:
        self._write("a", self._record(row).values())

    def _record(self, row: Row) -> dict[str, Any]:
        return {**asdict(row), "ratio": row.ratio, **self.setting}

    def _write(self, mode: str, cells: Iterable[Any]) -> None:
        with self.path.open(mode, newline="", encoding="utf-8") as file:
            csv.writer(file).writerow(cells)


def read_csv(path: Path) -> tuple[list[Row], dict[str, str]]:
    """The rows of a saved run, and its command, hardware and versions."""
    with path.open(newline="", encoding="utf-8") as file:
        records = list(csv.DictReader(file))
    if not records or "peer_seconds" not in records[0]:
        raise ValueError(f"{path} holds no benchmark results")
    rows = []
    for record in records:
        cells: dict[str, Any] = {}
        for column in fields(Row):
            text = record[column.name]
            cells[column.name] = text if column.type is str else float(text) if text else None
        rows.append(Row(**cells))
    return rows, {key: records[0][key] for key in ("command", "hardware", "versions")}
