"""Small and large calls on CPU tensors, against PyTorch's own operations."""

from collections.abc import Iterator
from importlib.util import find_spec

from ..case import Case, Job, Options
from ..contest import timed_jobs
from ..inputs import Indices, Values
from ..workloads.gather import gather, gather_along_axis
from ..workloads.patterns import cumsum, elementwise, transpose
from ..workloads.reduce import reduction
from ..workloads.scatter import scatter
from ..workloads.segments import Groups, bags


def cases_of(rows: int, width: int) -> Iterator[Case]:
    line, table = Values((rows * width,)), Values((rows, width))
    yield gather(line, Indices((rows * width // 4,)))
    yield gather(table, Indices((rows,)))
    yield gather_along_axis(table, Indices(table.shape), 1)
    yield reduction("sum", line)
    yield reduction("max", table, 0)
    yield reduction("argmax", table, 1)
    yield reduction("var", table, 1)
    yield scatter("sum", table, Indices((rows,)))
    yield bags("sum", table, Indices((rows,)), Groups(rows // 8, spread="even"))
    yield cumsum(line)
    yield transpose(table, (1, 0))
    yield elementwise("add", line, line)


def jobs(options: Options) -> list[Job]:
    if find_spec("torch") is None:
        print("tensors: skipped, because PyTorch is not installed")
        return []
    cases = [*(case.reaching(1) for case in cases_of(16, 4)), *cases_of(2**16, 64)]
    return timed_jobs((case.on_tensors().against("torch") for case in cases), options)
