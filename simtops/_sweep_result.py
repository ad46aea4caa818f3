"""What a sweep found, as text, HTML and CSV."""

import csv
import html
import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Self

import numpy as np

from ._launch import Launch

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SHARED_COLUMNS = ("label", "device", "hardware", "cores", "cache")
CSV_COLUMNS = (
    *(*SHARED_COLUMNS, "kernel", "blocks", "threads"),
    *("median_us", "low_us", "high_us", "samples", "default"),
)


@dataclass(frozen=True)
class Timing:
    """The Task Duration of one launch. Half of the samples lie from `low_us` to `high_us`."""

    launch: Launch
    median_us: float
    low_us: float
    high_us: float
    samples: int

    @classmethod
    def of(cls, launch: Launch, seconds: Sequence[float]) -> Self:
        # No clock here resolves less than a nanosecond, and ratios need a time above zero.
        quartiles = np.percentile(seconds, [50, 25, 75]).tolist()
        middle, low, high = (max(round(1e6 * value, 3), 0.001) for value in quartiles)
        return cls(launch, middle, low, high, len(seconds))


def as_cell(text: str) -> str:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{text}" if re.match(r"[=+\-@'\s]", text) else text


def from_cell(cell: str) -> str:
    return cell.removeprefix("'")


def timing_from(row: dict[str, str], first: dict[str, str]) -> Timing:
    for name, form in (("device", r"cpu|cuda:\d+"), ("cache", "warm|cold"), ("default", "0|1")):
        if not re.fullmatch(form, row[name]):
            raise ValueError(f"{name} cannot be {row[name]!r}")
    if differing := [name for name in SHARED_COLUMNS if row[name] != first[name]]:
        raise ValueError(
            f"its {differing[0]} differs from the first line's; a file holds one sweep"
        )
    blocks, threads = (int(row[name]) if row[name] else None for name in ("blocks", "threads"))
    middle, low, high = (float(row[f"{name}_us"]) for name in ("median", "low", "high"))
    if not 0 < low <= middle <= high < float("inf"):
        raise ValueError("low_us, median_us and high_us must be positive and in that order")
    launch = Launch(blocks, threads, from_cell(row["kernel"]) or None)
    return Timing(launch, middle, low, high, int(row["samples"]))


@dataclass(frozen=True, repr=False)
class Sweep:
    """Task Duration under each launch of a sweep. `s[launch]` is that launch's `Timing`."""

    label: str
    device: str
    hardware: str
    cores: int
    cold: bool
    timings: tuple[Timing, ...]
    default: Launch | None = None
    """The table's choice; None for a callable of your own."""

    @property
    def best(self) -> Launch:
        """The launch with the lowest median."""
        return min(self.timings, key=lambda timing: timing.median_us).launch

    def __getitem__(self, launch: Launch) -> Timing:
        return {timing.launch: timing for timing in self.timings}[launch]

    @property
    def setting(self) -> str:
        """The hardware and the state of its caches."""
        cores = f"{self.cores} {'core' if self.device == 'cpu' else 'SM'}{'s' * (self.cores > 1)}"
        return f"{self.hardware}, {cores}, {'cold' if self.cold else 'warm'} cache"

    def _cells(self) -> list[list[str]]:
        """A heading, then a line for each launch. Columns that say nothing are left out."""
        best = self[self.best]
        lines = [["kernel", "blocks", "threads", "median us", "spread", "vs best", ""]]
        for timing in self.timings:
            launch = timing.launch
            marks = {"best": best.launch, "table": self.default}
            lines.append(
                [
                    launch.kernel or "",
                    str(launch.blocks or ""),
                    str(launch.threads or "")
                    if launch.threads != 1 or self.device != "cpu"
                    else "",
                    f"{timing.median_us:.2f}",
                    f"{(timing.high_us - timing.low_us) / timing.median_us:.0%}",
                    f"{timing.median_us / best.median_us:.2f}x",
                    ", ".join(mark for mark, marked in marks.items() if marked == launch),
                ]
            )
        columns = [column for column in zip(*lines, strict=True) if any(column[1:])]
        return [list(line) for line in zip(*columns, strict=True)]

    def __repr__(self) -> str:
        lines = self._cells()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join([*map(str.rjust, line[:-1], widths), line[-1]]) for line in lines]
        return "\n".join([self.label, self.setting, *map(str.rstrip, table)])

    def _repr_html_(self) -> str:
        def row(cells: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        heading, *lines = self._cells()
        # Jupyter's MathJax would typeset whatever lies between two dollar signs.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<caption>{html.escape(self.label)}<br>{html.escape(self.setting)}</caption>"
            f"<thead>{row(heading, 'th')}</thead>"
            f"<tbody>{''.join(row(line, 'td') for line in lines)}</tbody></table>"
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw Task Duration against block count, on `ax` or on a new figure."""
        try:
            from ._plot import draw_sweep
        except ModuleNotFoundError as error:
            raise ImportError(f"{error}; plots need: pip install 'simtops[plot]'") from None
        return draw_sweep(self, ax)

    def to_csv(self, path: str | PathLike[str]) -> None:
        """Save a line for each launch."""
        texts = map(as_cell, (self.label, self.device, self.hardware))
        shared = [*texts, self.cores, "cold" if self.cold else "warm"]
        with open(path, "w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(CSV_COLUMNS)
            for timing in self.timings:
                launch = timing.launch
                writer.writerow(
                    [*shared, as_cell(launch.kernel or ""), launch.blocks, launch.threads]
                    + [timing.median_us, timing.low_us, timing.high_us, timing.samples]
                    + [int(launch == self.default)]
                )

    @classmethod
    def from_csv(cls, path: str | PathLike[str]) -> Self:
        """Read what `to_csv` saved."""
        with open(path, newline="", encoding="utf-8-sig") as file:
            reader = csv.DictReader(file, restval="")
            try:
                if missing := [
                    name for name in CSV_COLUMNS if name not in (reader.fieldnames or ())
                ]:
                    raise ValueError(f"there is no column {missing[0]!r} between its commas")
                found: list[tuple[dict[str, str], Timing]] = []
                for row in reader:
                    if any(row[name].strip() for name in CSV_COLUMNS):
                        found.append((row, timing_from(row, found[0][0] if found else row)))
                if not found:
                    raise ValueError("there are no timings")
                first = found[0][0]
                label, device, hardware = (from_cell(first[name]) for name in CSV_COLUMNS[:3])
                default = next(
                    (timing.launch for row, timing in found if int(row["default"])), None
                )
                timings = tuple(timing for _, timing in found)
                cold = first["cache"] == "cold"
                return cls(label, device, hardware, int(first["cores"]), cold, timings, default)
            except (ValueError, csv.Error) as error:
                raise ValueError(
                    f"{path}, line {reader.line_num}, is not as Sweep.to_csv writes it: {error}"
                ) from None
