"""The `simtops` command."""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from . import __version__, _native
from ._demo import GUIDE_INDEX_COUNTS, demo
from ._devices import Device, devices, find_device
from ._sweep import sweep
from ._tables import load, model_name, table_path
from ._tune import reset_tuning, tune
from ._workloads import TUNED, WORKLOADS, workload

INTERRUPTED = 130


def describe(device: Device) -> str:
    if device.id == "cpu":
        details = f"{device.cores} thread{'s' * (device.cores > 1)}, {device.isa}"
    else:
        details = f"{device.cores} SMs, compute capability {device.compute_capability / 10:.1f}"
    return f"{device}: {device.name}, {details}, {device.memory_bytes / 2**30:.0f} GiB"


def run_info(options: argparse.Namespace) -> None:
    print(f"simtops {__version__}, built {'with' if _native.HAS_CUDA else 'without'} CUDA")
    found = devices()
    for device in found:
        print(describe(device))
        print(f"  key in launch tables: {model_name(device)!r}")
        sources = [row.source for row in load(device.id) if row.cores in (0, device.cores)]
        for source in dict.fromkeys(sources):
            print(f"  launch rows from {source}: {sources.count(source)}")
    if len(found) == 1:
        try:
            find_device("cuda")
        except RuntimeError as reason:
            print(f"cuda: {reason}")
    print(f"default device: {_native.get_device()}")
    absent = "" if os.path.exists(table_path()) else " (`simtops tune` creates it)"
    print(f"your launch table: {table_path()}{absent}")


def run_demo(options: argparse.Namespace) -> None:
    chosen = [find_device(options.device)] if options.device else devices()[:2]
    print(*map(describe, chosen), sep="\n")
    for line in demo(chosen):
        print(line, flush=True)


def run_sweep(options: argparse.Namespace) -> None:
    device = find_device(options.device)
    result = sweep(
        workload(options.workload, options.size, device),
        blocks=options.blocks,
        threads=options.threads,
        kernels=options.kernels,
        cold=options.cold,
        seconds=options.seconds,
    )
    print(result)
    if options.csv:
        result.to_csv(options.csv)
    if options.plot:
        result.plot()
        import_module("matplotlib.pyplot").savefig(options.plot, dpi=150)


def run_tune(options: argparse.Namespace) -> None:
    device = find_device(options.device)
    if options.reset:
        print(f"rows for {device.name} removed from {table_path()}: {reset_tuning(device)}")
        return
    print(
        tune(
            device,
            workloads=options.workloads,
            sizes=options.sizes,
            seconds=options.seconds,
            progress=not options.quiet,
        )
    )


def count(text: str) -> int:
    if not text.replace("_", "").isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def counts(text: str) -> list[int]:
    return [count(part) for part in names(text)]


def names(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def new_file(text: str) -> Path:
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a file in an existing folder")
    return path


def add_sweep_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "example: simtops sweep gather --size 16384 --blocks 1,2,4,8 --plot small.png"
    add = parser.add_argument
    add(
        "workload",
        nargs="?",
        default="gather",
        choices=WORKLOADS,
        metavar="WORKLOAD",
        help=f"one of {', '.join(WORKLOADS)} (default: gather)",
    )
    add("--size", type=count, default=GUIDE_INDEX_COUNTS[0], help="elements (default: %(default)s)")
    add("--blocks", type=counts, metavar="N,N", help="block counts (default: 1, up to 64 a core)")
    add("--threads", type=counts, metavar="N,N", help="GPU block sizes (default: the table's)")
    add("--kernels", type=names, metavar="NAME,NAME", help="kernels (default: all)")
    add("--cold", action="store_true", help="empty the caches before each run")
    add("--seconds", type=float, default=1, help="roughly how long to measure (default: 1)")
    add("--csv", type=new_file, metavar="FILE", help="save the timings")
    add(
        "--plot",
        type=new_file,
        nargs="?",
        const=Path("sweep.png"),
        metavar="FILE",
        help="draw them, as PNG, SVG or PDF (FILE defaults to sweep.png)",
    )


def add_tune_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "`simtops info` shows where the table is; SIMTOPS_TABLE names another file."
    add = parser.add_argument
    add("--workloads", type=names, metavar="NAME,NAME", help=f"some of {', '.join(TUNED)}")
    add("--sizes", type=counts, metavar="N,N", help="elements (default: thousands to millions)")
    add("--seconds", type=float, default=60, help="roughly how long to measure (default: 60)")
    add("--quiet", action="store_true", help="show no progress bar")
    add("--reset", action="store_true", help="remove this device's rows, and measure nothing")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="simtops", description="Try simtops, and measure which launches suit this machine."
    )
    parser.add_argument("--version", action="version", version=f"simtops {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    parsers = {}
    for name, run, summary in (
        ("info", run_info, "show the devices and the launch tables in use"),
        ("demo", run_demo, "run a large and a small gather, checked and timed beside NumPy"),
        ("sweep", run_sweep, "measure Task Duration against block count"),
        ("tune", run_tune, "measure and store a launch table for a device"),
    ):
        parsers[name] = commands.add_parser(name, help=summary, description=summary)
        parsers[name].set_defaults(run=run)
    usual = "cpu, or SIMTOPS_DEVICE"
    for name, default in (("demo", "the CPU and the first GPU"), ("sweep", usual), ("tune", usual)):
        parsers[name].add_argument("--device", help=f"cpu, cuda or cuda:N (default: {default})")
    add_sweep_options(parsers["sweep"])
    add_tune_options(parsers["tune"])
    return parser


def show_warning(message: Warning | str, *details: object, **more: object) -> None:
    print(f"simtops: warning: {message}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            options.run(options)
            sys.stdout.flush()
    except KeyboardInterrupt:
        print("simtops: interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:  # The reader has seen enough; Python must not flush to it again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (ValueError, RuntimeError, OSError, MemoryError, ImportError) as error:
        print(f"simtops: error: {error}", file=sys.stderr)
        return 1
    return 0
