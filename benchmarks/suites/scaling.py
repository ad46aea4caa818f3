"""Whether time grows in proportion to size: each operation at one size, and at ten times that."""

from collections.abc import Iterator

from ..case import Case, Job, Options
from ..contest import timed_jobs
from ..inputs import Indices, Values
from ..workloads.gather import gather
from ..workloads.patterns import cumsum, elementwise, stencil, transpose
from ..workloads.reduce import reduction
from ..workloads.scatter import scatter
from ..workloads.segments import Groups, bags, segment_reduce

BASE_SIZE = 9_000_000
LIMIT = 15  # Leaves room for the smaller input fitting partly in cache.


def cases_of(size: int) -> Iterator[Case]:
    # Tables and targets keep their size, or the growth would be that of their cache misses.
    line, grid, table = Values((size,)), Values((size // 3000, 3000)), Values((10**5, 64))
    yield gather(Values((2**20,)), Indices((size,), "int32"))
    yield gather(table, Indices((size // 64,)))
    yield bags("sum", table, Indices((size // 64,)), Groups(size // 2048))
    yield reduction("sum", line)
    yield scatter("sum", Values((10**5,)), Indices((size,), "int32"))
    yield segment_reduce("sum", line, Groups(size // 100, spread="even", one_off=True))
    yield cumsum(line)
    yield reduction("var", grid, 0)
    yield reduction("argmax", grid, 1)
    yield transpose(grid, (1, 0))
    yield stencil(grid, "star")
    yield elementwise("add", grid, Values((3000,)))


def jobs(options: Options) -> list[Job]:
    pairs = zip(cases_of(BASE_SIZE), cases_of(10 * BASE_SIZE), strict=True)
    cases = (large.within(LIMIT, of=small, called="a tenth the size") for small, large in pairs)
    return timed_jobs((case.against() for case in cases), options)
