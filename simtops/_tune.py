"""Measuring a launch table for one device."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, product
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

from . import _native, _table_store
from ._devices import Device, find_device
from ._launch import Explanation, Launch
from ._stopwatch import Kernel, seconds_waited, take_turns
from ._sweep import as_list, block_counts, check_results, check_seconds, identical, launch_grid
from ._sweep_result import Timing
from ._table_format import BYTES_LIMIT, Row
from ._tables import model_name, shipped_rows, table_path
from ._workloads import TUNED, workload

# In elements. On a CPU they lie close together where more cores begin to pay.
CPU_SIZES = [int(2 ** (half / 2)) for half in (*range(20, 35), 36, 38, 42, 46)]
GPU_SIZES = [2**power for power in range(12, 26, 2)]
GPU_THREADS = (64, 128, 256, 512)
CPU_WAVES, GPU_WAVES = 32, 512
# One of these may win on a cached workload, and then lose by far on a large source or wide rows,
# which the table cannot tell apart from it.
TEACHING_KERNELS = ("naive", "strided", "chunked")
FINALISTS = 2
LEAST_GAIN = 0.03
# Each with the share of the time by which it ends. A machine's state can hold for many seconds,
# as when a virtual machine's cores move apart, so a winner must win again later.
PASSES = (("tuning", 0.7), ("confirming", 0.85), ("confirming again", 1.0))
# Of the cores' time. When other programs take more, one block beats any launch that needs two.
MOST_WAITING = 0.05


class Finding(NamedTuple):
    """At one size: the shipped table's launch, and one that beat it, if any did."""

    shipped: Explanation
    winner: Launch | None = None
    evidence: str = ""
    disturbed: bool = False

    @property
    def scope(self) -> tuple[str, int]:
        """The pattern and width that it speaks for. Only a gather's best kernel turns on width."""
        pattern = self.shipped.pattern
        return pattern, self.shipped.width if pattern == "gather_elements" else 0


@dataclass(frozen=True, repr=False)
class Tuning:
    """What `tune` stored: a row wherever a launch beat the shipped table."""

    device: Device
    path: Path
    rows: tuple[Row, ...]
    cases: int
    disturbed: int
    """Cases that gave no verdict, because other programs were using the cores."""

    def __repr__(self) -> str:
        lines = [
            f"{row.pattern:<16} {row.kernel:<8}"
            f"{round(row.blocks_per_core * row.cores):>6} blocks  {row.measured}"
            for row in self.rows
        ]
        summary = (
            f"{model_name(self.device)}: a faster launch in {len(self.rows)} of {self.cases} cases"
        )
        if self.disturbed:
            summary += f"; {self.disturbed} left out because other programs were using the cores"
        return "\n".join([*lines, summary, f"stored in {self.path}"])


def beats(challenger: Timing, holder: Timing) -> bool:
    """Whether the gain is worth a row, and the two medians' 95% intervals lie apart."""
    noise = sum(
        1.57 * (timing.high_us - timing.low_us) / math.sqrt(timing.samples)
        for timing in (challenger, holder)
    )
    return holder.median_us - challenger.median_us > max(noise, LEAST_GAIN * holder.median_us)


def candidates(kernel: Kernel) -> list[Launch]:
    on_gpu, shipped = kernel.device.id != "cpu", kernel.table_choice
    offered = _native.kernels(on_gpu)[shipped.pattern]
    names = [name for name in offered if name == shipped.kernel or name not in TEACHING_KERNELS]
    blocks = block_counts(kernel.device, GPU_WAVES if on_gpu else CPU_WAVES)
    grid = launch_grid(kernel, blocks, GPU_THREADS if on_gpu else None, names)
    return list(dict.fromkeys([shipped.launch, *map(kernel.resolve, grid)]))


def duel(kernel: Kernel, challengers: list[Launch], seconds: float) -> Finding:
    shipped = kernel.table_choice
    samples = take_turns(kernel, [shipped.launch, *challengers], seconds)
    holder, *others = (Timing.of(launch, times) for launch, times in samples.items())
    best = min(others, key=lambda timing: timing.median_us)
    if not beats(best, holder):
        return Finding(shipped)
    check_results(kernel, [shipped.launch, best.launch], identical)
    evidence = f"{best.median_us:.2f} us against {holder.median_us:.2f} at {shipped.bytes:,} bytes"
    return Finding(shipped, best.launch, evidence)


def search(kernel: Kernel, seconds: float) -> Finding:
    shipped = kernel.table_choice
    launches = candidates(kernel)
    if len(launches) == 1:
        return Finding(shipped)
    heat = take_turns(kernel, launches, 0.6 * seconds)
    ranked = sorted(launches, key=lambda launch: median(heat[launch]))
    finalists = ranked[: min(FINALISTS, ranked.index(shipped.launch))]
    # The least of many noisy times flatters its launch, so the verdict rests on fresh samples.
    return duel(kernel, finalists, 0.4 * seconds) if finalists else Finding(shipped)


def judge(kernel: Kernel, earlier: Finding | None, seconds: float) -> Finding:
    """Searches every launch, or else tries an earlier winner again."""
    start, waited = perf_counter(), seconds_waited()
    winner = earlier.winner if earlier else None
    finding = duel(kernel, [winner], seconds) if winner else search(kernel, seconds)
    allowed = MOST_WAITING * kernel.device.cores * (perf_counter() - start)
    if kernel.device.id == "cpu" and seconds_waited() - waited > allowed:
        return Finding(finding.shipped, disturbed=True)
    return finding


def rows_from(findings: Iterable[Finding], device: Device) -> Iterator[Row]:
    """A winner's row reaches halfway, by ratio, to the sizes measured on either side."""
    groups: dict[tuple[str, int], dict[int, Finding]] = defaultdict(dict)
    for finding in findings:
        groups[finding.scope].setdefault(finding.shipped.bytes, finding)
    for (pattern, width), by_size in groups.items():
        sizes = sorted(by_size)
        edges = [math.isqrt(a * b) + 1 for a, b in pairwise([sizes[0] // 2, *sizes])]
        # Only a size far beyond the caches can speak for all larger ones.
        edges.append(BYTES_LIMIT if sizes[-1] >= 2**25 else 2 * sizes[-1])
        for size, (start, end) in zip(sizes, pairwise(edges), strict=True):
            _, winner, evidence, _ = by_size[size]
            if winner and winner.kernel and winner.blocks and winner.threads:
                row = Row(pattern, winner.kernel, winner.blocks / device.cores, width=width)
                if device.id != "cpu":
                    row = row._replace(threads=winner.threads)
                yield row._replace(
                    from_bytes=start, below_bytes=end, cores=device.cores, measured=evidence
                )


def measure(
    cases: list[tuple[str, int]], device: Device, seconds: float, progress: bool
) -> list[Finding]:
    # Both are slow to import. NumPy would load its part on first use, and lose a Ctrl-C meanwhile.
    import numpy.random  # noqa: F401
    from tqdm import tqdm

    start, due = perf_counter(), cases
    findings: dict[tuple[str, int], Finding] = {}
    for title, end in PASSES:
        with tqdm(due, title, unit="case", leave=False, disable=not progress) as bar:
            for done, (name, size) in enumerate(bar):
                bar.set_postfix_str(f"{name}, {size:,} elements", refresh=False)
                kernel = Kernel(workload(name, size, device))
                share = (start + end * seconds - perf_counter()) / (len(due) - done)
                findings[name, size] = judge(kernel, findings.get((name, size)), share)
        due = [case for case in due if findings[case].winner]
    return list(findings.values())


def tune(
    device: str | Device | None = None,
    *,
    workloads: str | Iterable[str] | None = None,
    sizes: int | Iterable[int] | None = None,
    seconds: float = 60.0,
    progress: bool = True,
) -> Tuning:
    """Measure which launches suit a device, and store them for this and every later process.

    `workloads` narrows it to some of those that `simtops tune --help` lists, and `sizes` to some
    numbers of elements. The new rows replace those measured before for the same patterns and
    number of cores. An interrupted run stores nothing.
    """
    check_seconds(seconds)
    chosen, path = find_device(device), table_path()
    names = as_list(workloads, TUNED, "workloads")
    if unknown := [name for name in names if name not in TUNED]:
        raise ValueError(f"there is no workload {unknown[0]!r}; choose from {', '.join(TUNED)}")
    counts = as_list(sizes, CPU_SIZES if chosen.id == "cpu" else GPU_SIZES, "sizes")
    if not all(hasattr(count, "__index__") and count > 0 for count in counts):
        raise ValueError(f"sizes must be positive integers, not {counts}")
    _table_store.check_can_update(path, chosen)
    # Large cases overrun their share of the time, so they go first and the rest adapt.
    cases = [(name, int(size)) for size, name in product(sorted(counts, reverse=True), names)]
    try:
        _native.set_table(chosen.id, shipped_rows(chosen))
        findings = measure(cases, chosen, seconds, progress)
        rows = list(rows_from(findings, chosen))
        renewed = {finding.scope for finding in findings if not finding.disturbed}

        def is_stale(row: Row) -> bool:
            same_cores = row.cores == chosen.cores
            return bool(row.measured) and same_cores and (row.pattern, row.width) in renewed

        _table_store.update(path, chosen, lambda old: [r for r in old if not is_stale(r)] + rows)
    finally:
        _native.set_table(chosen.id, None)
    return Tuning(chosen, path, tuple(rows), len(cases), sum(found.disturbed for found in findings))


def reset_tuning(device: str | Device | None = None) -> int:
    """Remove a device's rows from the user's table, and return how many there were."""
    chosen, path = find_device(device), table_path()
    removed = _table_store.update(path, chosen, lambda old: []) if path.exists() else []
    _native.set_table(chosen.id, None)
    return len(removed)
