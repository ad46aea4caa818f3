"""The chart of ratios: a dot for each case and a row for each operation."""

from pathlib import Path
from statistics import geometric_mean

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

from .results import Row, format_ratio, grouped

FASTER, SLOWER, INK = "#2a78b5", "#d1495b", "#222222"
FAMILIES = {
    "sum, prod, mean": ("sum", "prod", "mean"),
    "min, max, minmax": ("min", "max", "minmax"),
    "argmin, argmax": ("argmin", "argmax"),
    "var, std": ("var", "std"),
    "stencil, blur": ("stencil", "blur"),
    "elementwise": ("add", "multiply", "minimum", "maximum"),
}


def family(row: Row) -> str:
    operation = next(word for word in row.case.split() if not word.startswith("#"))
    return next((name for name, members in FAMILIES.items() if operation in members), operation)


def ratios_of(rows: list[Row]) -> list[float]:
    return [row.ratio for row in rows if row.ratio]


def draw_ratios(rows: list[Row], hardware: str, path: Path) -> None:
    families = {name: ratios_of(members) for name, members in grouped(rows, family).items()}
    names = sorted(families, key=lambda name: geometric_mean(families[name]))
    figure = Figure(figsize=(8, 1.6 + 0.34 * len(names)), dpi=150, layout="constrained")
    axes = figure.subplots()
    jitter = np.random.default_rng(0)
    for height, name in enumerate(names):
        ratios, mean = families[name], geometric_mean(families[name])
        colours = [FASTER if ratio >= 1 else SLOWER for ratio in ratios]
        heights = height + jitter.uniform(-0.2, 0.2, len(ratios))
        axes.scatter(ratios, heights, s=20, c=colours, alpha=0.65, linewidths=0)
        axes.plot([mean, mean], [height - 0.33, height + 0.33], color=INK, linewidth=2)
        beside_row = axes.get_yaxis_transform()
        axes.text(1.01, height, format_ratio(mean), transform=beside_row, va="center")

    everything = ratios_of(rows)
    axes.axvline(1, color=INK, linewidth=1, linestyle="--")
    axes.set_xscale("log")
    axes.set_xlim(min(0.6, min(everything) / 1.3), max(2.5, max(everything) * 1.3))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(everything) < 500 else (1,)))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}x"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel("Speed against the fastest peer (dots: cases; bars: geometric means)")
    axes.set_yticks(range(len(names)), names)
    axes.tick_params(length=0)
    axes.grid(axis="x", color="#e4e4e4")
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    overall = format_ratio(geometric_mean(everything))
    figure.suptitle(f"simtops: {overall} the fastest peer, geometric mean of {len(rows)} cases")
    axes.set_title(hardware, fontsize=9, color="#666666")
    figure.savefig(path)
