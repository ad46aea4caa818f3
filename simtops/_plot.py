"""Drawing a sweep. Only `Sweep.plot` imports this, and with it matplotlib."""

import textwrap
from collections import defaultdict
from typing import TYPE_CHECKING

from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator, StrMethodFormatter

if TYPE_CHECKING:
    from ._sweep_result import Sweep, Timing

INK, FAINT = "#222222", "#777777"


def literal(text: str) -> str:
    """Matplotlib reads dollar signs as mathematics, and hides labels that begin with `_`."""
    return text.replace("$", r"\$").replace("_", "\N{ZERO WIDTH SPACE}_", text.startswith("_"))


def curves(sweep: "Sweep") -> dict[str, list["Timing"]]:
    """One for each kernel, and for each block size if a block count ran with several."""
    # The table's choice joins every sweep, and must not split a curve whose block size varies.
    asked = [timing.launch for timing in sweep.timings if timing.launch != sweep.default]
    by_threads = len({(launch.kernel, launch.blocks) for launch in asked}) < len(asked)
    found = defaultdict(list)
    for timing in sorted(sweep.timings, key=lambda timing: timing.launch.blocks or 1):
        launch = timing.launch
        parts = [launch.kernel, f"{launch.threads} threads" if by_threads else None]
        found[", ".join(filter(None, parts)) or "measured"].append(timing)
    return dict(sorted(found.items()))


def draw_curve(axes: Axes, name: str, timings: list["Timing"]) -> None:
    blocks = [timing.launch.blocks or 1 for timing in timings]
    medians = [timing.median_us for timing in timings]
    (line,) = axes.plot(blocks, medians, "o-", markersize=4, label=literal(name))
    lows, highs = [timing.low_us for timing in timings], [timing.high_us for timing in timings]
    axes.fill_between(blocks, lows, highs, color=line.get_color(), alpha=0.15, linewidth=0)


def mark(axes: Axes, timing: "Timing", name: str, marker: str, fill: str) -> None:
    axes.plot(
        timing.launch.blocks or 1,
        timing.median_us,
        marker,
        markersize=13,
        markerfacecolor=fill,
        markeredgecolor=INK,
        label=f"{name}: {timing.median_us:,.{1 + (timing.median_us < 10)}f} µs",
    )


def scale_axes(axes: Axes, sweep: "Sweep") -> None:
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_locator(LogLocator(base=2, numticks=10))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    medians = [timing.median_us for timing in sweep.timings]
    spread = max(medians) / min(medians)
    if spread > 8:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if spread < 1000 else (1,)))
        axes.yaxis.set_minor_locator(NullLocator())
    else:
        axes.set_ylim(0, 1.15 * max(medians))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))


def draw_sweep(sweep: "Sweep", axes: Axes | None) -> Axes:
    if axes is None:
        _, axes = pyplot.subplots(figsize=(7, 4.2), layout="constrained")
    for name, timings in curves(sweep).items():
        draw_curve(axes, name, timings)
    cores = "cores" if sweep.device == "cpu" else "SMs"
    axes.axvline(sweep.cores, color=FAINT, linestyle=":", label=f"{cores}: {sweep.cores}")
    if sweep.default:
        mark(axes, sweep[sweep.default], "table", "s", "none")
    mark(axes, sweep[sweep.best], "best", "*", "gold")

    scale_axes(axes, sweep)
    axes.set(xlabel="Blocks", ylabel="Task Duration (µs)")
    axes.set_title(literal(f"{textwrap.fill(sweep.label, 60)}\n{sweep.setting}"), fontsize=10)
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(fontsize=8, labelspacing=0.7)
    return axes
