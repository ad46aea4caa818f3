"""The command line: picks suites and cases, and prints each result as it arrives."""

import argparse
import sys
import traceback
import warnings
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from . import machine
from .case import Job, Options, SuiteUnavailable
from .results import CsvLog, Row, summaries

NAMED_SUITES = ("gather", "reduce", "scatter", "patterns", "tensors")
SUITES = (*NAMED_SUITES, "random", "scaling", "memory", "accuracy", "gpu")
LIBRARIES = ("torch", "scipy", "arrow", "bottleneck", "opencv", "numbagg", "numba", "cupy", "jax")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Check simtops, then time it beside every installed peer.",
        epilog="A ratio above 1x means simtops is faster. The exit status is 1 if a case failed "
        "or gave a wrong answer; a missed target is only marked.",
    )
    add = parser.add_argument
    add("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: the first five)")
    add("-k", action="append", metavar="TEXT", help="cases whose name contains TEXT; repeatable")
    add("--list", action="store_true", help="print the names of the cases and stop")
    add("--budget", type=float, default=0.4, metavar="SECONDS", help="per case (default 0.4)")
    add("--without", action="append", choices=LIBRARIES, help="leave out a peer; repeatable")
    add("--data", type=Path, metavar="PATH", help="folder with spatter/, matrices/, nist-strd/")
    add("--csv", type=Path, metavar="FILE", help="save the results, hardware and versions")
    add("--seed", type=int, default=0, help="of the random suite (default 0)")
    add("--count", type=int, default=200, help="cases in the random suite (default 200)")
    add("--max-size", type=float, default=1e8, help="of a random case, in elements (default 1e8)")
    add("-v", "--verbose", action="store_true", help="show every contender, and tracebacks")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"no suite named {unknown[0]}; choose from {', '.join(SUITES)}")
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"--data: {arguments.data} is not a folder")
    if arguments.max_size < 16:
        parser.error("--max-size must be at least 16")
    return arguments


def selected_jobs(arguments: argparse.Namespace) -> Iterator[tuple[str, Job]]:
    options = Options(
        budget=arguments.budget,
        without=frozenset(arguments.without or ()),
        data=arguments.data,
        seed=arguments.seed,
        count=arguments.count,
        max_size=int(arguments.max_size),
    )
    for suite in arguments.suites or NAMED_SUITES:
        for job in import_module(f".suites.{suite}", __package__).jobs(options):
            if not arguments.k or any(text in job.name for text in arguments.k):
                yield suite, job


def run_job(suite: str, job: Job, verbose: bool) -> list[Row]:
    try:
        rows = job.measure()
    except Exception as error:  # One broken case must not cost the rest of the run.
        if verbose:
            traceback.print_exc()
        rows = [Row(error=" ".join(f"{type(error).__name__}: {error}".split()))]
    for row in rows:
        row.suite, row.case = f"{suite} {row.suite}".strip(), job.name
    return rows


def main() -> int:
    arguments = parse_arguments()
    warnings.simplefilter("ignore")  # Peers warn of all-NaN slices, beta features and the like.
    try:
        jobs = list(selected_jobs(arguments))
    except SuiteUnavailable as reason:
        sys.exit(str(reason))
    if not jobs:
        sys.exit("no case matches; --list shows their names")
    if arguments.list:
        print("\n".join(f"{suite}: {job.name}" for suite, job in jobs))
        return 0

    setting = machine.describe(with_gpu="gpu" in arguments.suites)
    print(setting["hardware"], setting["versions"], sep="\n", flush=True)
    log = CsvLog(arguments.csv, setting) if arguments.csv else None
    rows = []
    for suite, job in jobs:
        for row in run_job(suite, job, arguments.verbose):
            rows.append(row)
            print(row.line(arguments.verbose), flush=True)
            if log:
                log.append(row)
    print("", *summaries(rows), sep="\n")
    return int(any(row.error for row in rows))


if __name__ == "__main__":
    sys.exit(main())
