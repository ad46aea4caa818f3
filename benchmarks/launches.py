"""How far the shipped and the tuned launch table are from the best of a full sweep.

simtops tune && python -m benchmarks.launches
"""

import argparse
from collections.abc import Callable
from statistics import geometric_mean
from typing import NamedTuple

import simtops
from simtops import Device, Launch, _native
from simtops._devices import find_device
from simtops._tables import shipped_rows
from simtops._tune import GPU_THREADS, TEACHING_KERNELS
from simtops._workloads import TUNED, workload

# In elements. None of them is a size that `tune` measures.
SIZES = (2_600, 7_000, 20_000, 50_000, 150_000, 400_000, 1_300_000, 5_000_000)
LIMITS = {"shipped": 1.10, "tuned": 1.05}


class Result(NamedTuple):
    best: Launch
    best_us: float
    choices: dict[str, Launch]
    ratios: dict[str, float]


def compare(call: Callable[..., object], device: Device, seconds: float, teaching: bool) -> Result:
    _native.set_table(device.id, None)
    tuned = simtops.explain(call)
    _native.set_table(device.id, shipped_rows(device))
    choices = {"shipped": simtops.explain(call).launch, "tuned": tuned.launch}
    offered = _native.kernels(device.id != "cpu")[tuned.pattern]
    kernels = [k for k in offered if teaching or k == tuned.kernel or k not in TEACHING_KERNELS]
    full = simtops.sweep(call, kernels=kernels, threads=GPU_THREADS, seconds=seconds / 2)
    # The least of many noisy times flatters its launch, so the leaders are timed afresh.
    leaders = sorted(full.timings, key=lambda timing: timing.median_us)[:2]
    launches = [*choices.values(), *(timing.launch for timing in leaders)]
    final = simtops.sweep(call, launches=launches, seconds=seconds / 2)
    best_us = final[final.best].median_us
    ratios = {name: final[launch].median_us / best_us for name, launch in choices.items()}
    return Result(final.best, best_us, choices, ratios)


def empty_launch_us(device: Device) -> float:
    """If this changes during a run, so does the size from which a second core pays."""
    found = simtops.sweep(simtops.empty_launch, blocks=device.cores, device=device, seconds=0)
    return found[found.best].median_us


def brief(launch: Launch) -> str:
    return f"{launch.kernel} {launch.blocks}" + f"x{launch.threads}" * (launch.threads != 1)


def line(case: str, result: Result) -> str:
    tables = (
        f"{name} {ratio:4.2f}x{' !'[ratio > LIMITS[name]]} {brief(result.choices[name]):<16}"
        for name, ratio in result.ratios.items()
    )
    return f"{case:<26}{result.best_us:9.1f} us  {brief(result.best):<16}{''.join(tables)}".rstrip()


def summary(name: str, results: dict[str, Result]) -> str:
    ratios = {case: result.ratios[name] for case, result in results.items()}
    worst = max(ratios, key=ratios.__getitem__)
    within = sum(ratio <= LIMITS[name] for ratio in ratios.values())
    return (
        f"{name}: {geometric_mean(ratios.values()):.3f}x the best time as a geometric mean; "
        f"{within} of {len(ratios)} within {LIMITS[name]:.2f}x; worst {ratios[worst]:.2f}x, {worst}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.launches", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"any of {', '.join(TUNED)} (default: all)")
    add("--device", default="cpu", help="cpu, cuda or cuda:N (default cpu)")
    add("--sizes", type=int, nargs="+", default=SIZES, metavar="N", help="in elements")
    add("--budget", type=float, default=0.3, metavar="SECONDS", help="per case (default 0.3)")
    add("--teaching", action="store_true", help=f"sweep {', '.join(TEACHING_KERNELS)} as well")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(TUNED):
        parser.error(f"no workload named {unknown.pop()}")
    device = find_device(arguments.device)
    if "Emulated" in device.name:
        parser.error(f"{device.name} is not a real GPU, so its times would mean nothing")
    print(f"{device.name}, {device.cores} cores; tuned table {simtops.table_path()}")
    results, empty = {}, []
    for name in arguments.workloads or TUNED:
        for size in arguments.sizes:
            case, call = f"{name} {size:,}", workload(name, size, device)
            results[case] = compare(call, device, arguments.budget, arguments.teaching)
            empty.append(empty_launch_us(device))
            print(line(case, results[case]), flush=True)
    print("", *(summary(name, results) for name in LIMITS), sep="\n")
    print(f"an empty launch took from {min(empty):.2f} to {max(empty):.2f} us")


if __name__ == "__main__":
    main()
