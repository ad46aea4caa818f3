"""Peak memory that a call needs beyond its inputs and its result, each in a fresh process."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ..case import Case, Job, Options, SuiteUnavailable
from ..checking import as_numpy, check
from ..inputs import Indices, Values
from ..results import Row
from ..workloads.gather import gather
from ..workloads.reduce import reduction
from ..workloads.scatter import scatter
from ..workloads.segments import Groups, bags

LIMIT = 0.05
CLEAR_REFS = Path("/proc/self/clear_refs")


def cases() -> Iterator[Case]:
    rows = 2**18
    for layout in ("C", "strided", "swapped"):
        table = Values((rows, 64), layout=layout)
        yield reduction("sum", table)
        yield reduction("var", table, 0)
        yield reduction("argmax", table, 0)
        yield reduction("mean", Values(table.shape, layout=layout, content="nans"), 1)
        yield gather(table, Indices((rows // 4,), "int32"))
        yield bags("sum", table, Indices((rows,)), Groups(rows // 32))
        yield scatter("sum", Values((10**4, 64)), Indices((rows,)), layout=layout)
    yield scatter("sum", Values((10**6,)), Indices((2**23,)))
    yield scatter("sum", Values((2**25,)), Indices((100,)))


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure_here(case: Case) -> tuple[int, int]:
    """The extra bytes of a first call, and the bytes of its inputs."""
    problem = case.build()
    call = problem.bind(*problem.inputs)
    CLEAR_REFS.write_text("5")  # Forgets the peak that building the inputs reached.
    before = status_bytes("VmRSS")
    result = as_numpy(call())
    extra = status_bytes("VmHWM") - before
    if not np.may_share_memory(result, problem.inputs[0]):
        extra -= result.nbytes
    check(result, as_numpy(problem.expected()), problem)
    return max(extra, 0), sum(array.nbytes for array in problem.inputs)


def measure(case: Case) -> list[Row]:
    child = subprocess.run(
        [sys.executable, "-m", __name__, case.name],
        cwd=Path(__file__).parents[2],
        # Makes glibc return freed blocks at once, so a temporary cannot hide in an earlier one.
        env={**os.environ, "MALLOC_MMAP_THRESHOLD_": "65536"},
        capture_output=True,
        text=True,
        check=False,
    )
    if child.returncode:
        last_line = child.stderr.strip().rpartition("\n")[2]
        raise RuntimeError(last_line or f"exit status {child.returncode}")
    extra, inputs = map(int, child.stdout.split())
    row = Row(note=f"{extra / 2**20:.1f} MiB extra, {extra / inputs:.1%} of the input")
    row.judge(f"under {LIMIT:.0%}", extra < LIMIT * inputs)
    return [row]


def jobs(options: Options) -> list[Job]:
    if not CLEAR_REFS.exists():
        raise SuiteUnavailable(f"the memory suite needs Linux's {CLEAR_REFS}")
    return [Job(case.name, partial(measure, case)) for case in cases()]


if __name__ == "__main__":
    print(*measure_here(next(case for case in cases() if case.name == sys.argv[1])))
