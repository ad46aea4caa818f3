"""Scatters, segment reductions and bags, with even and with skewed keys."""

from collections.abc import Callable, Iterator

from ..case import Case, Job, Options
from ..contest import timed_jobs
from ..datasets import spatter_traces
from ..inputs import Indices, Values
from ..workloads.scatter import scatter, scatter_along_axis
from ..workloads.segments import Groups, bags, neighbours, segment_reduce


def headline_cases() -> Iterator[Case]:
    yield scatter("sum", Values((10**5, 64)), Indices((2**19,))).reaching(2)
    yield scatter("sum", Values((1000,), "float64"), Indices((2**22,))).reaching(1.8)
    yield scatter("sum", Values((10**6,), "float64"), Indices((2**22,))).reaching(1.2)
    of_32 = Groups(2**14, spread="even", one_off=True)
    for op, reach in (("sum", 1.1), ("max", 20)):
        yield bags(op, Values((10**6, 64)), Indices((2**19,)), of_32).reaching(reach)


def varied_cases() -> Iterator[Case]:
    yield scatter("set", Values((10**6,)), Indices((2**21,)))
    yield scatter("max", Values((20_000, 32)), Indices((2**17,)))
    yield scatter("sum", Values((4096,), "int64"), Indices((2**21,), "int32"))
    yield scatter("sum", Values((2**25,)), Indices((100,)))  # Few updates to a huge target.
    yield scatter("sum", Values((2**19, 64)), Indices((100,)))
    yield scatter_along_axis("sum", Values((2001, 100)), Indices((2001, 1000)), 1)
    yield bags("mean", Values((10**5, 64), "float16"), Indices((2**16,)), Groups(2**11))
    months = Groups(12, "ids", one_off=True)
    yield segment_reduce("mean", Values((1460, 4000), content="nans"), months, axis=0)
    yield segment_reduce("mean", Values((4000, 1460), content="nans"), months, axis=1)
    yield segment_reduce("sum", Values((2**21,), "float64"), Groups(1000, "ids", one_off=True))
    yield segment_reduce("max", Values((2**17, 32)), Groups(10**4))


def skew_cases(
    make: Callable[[int, str], Case], elements: int, spreads: tuple[str, ...]
) -> Iterator[Case]:
    """`make(segments, spread)` with skewed keys and with tiny segments, against uniform keys."""
    uniform = make(elements // 64, "uniform")
    yield uniform
    skewed = [make(elements // 64, spread) for spread in spreads]
    for case in (*skewed, make(elements, "uniform")):
        yield case.within(3, of=uniform, called="uniform keys")


def skewed_scatter(size: int, spread: str) -> Case:
    return scatter("sum", Values((size,)), Indices((2**21,), spread=spread))


def skewed_segments(size: int, spread: str) -> Case:
    return segment_reduce("sum", Values((2**21,)), Groups(size, spread=spread, one_off=True))


def skewed_bags(size: int, spread: str) -> Case:
    groups = Groups(size, spread=spread, one_off=True)
    return bags("sum", Values((10**5, 32)), Indices((2**17,)), groups)


def real_data_cases(options: Options) -> Iterator[Case]:
    for matrix in options.data_files("matrices/*.mtx"):
        yield neighbours("sum", matrix, 32, weighted=True, one_off=False)
        yield neighbours("mean", matrix, 32, weighted=False, one_off=True)
        yield neighbours("max", matrix, 32, weighted=False, one_off=False)
    for trace in spatter_traces(options, "Scatter"):
        yield scatter("set", Values((trace.span,), "float64"), trace)


def jobs(options: Options) -> list[Job]:
    skews = ("giant", "power-law", "all-equal")
    cases = [
        *headline_cases(),
        *varied_cases(),
        *skew_cases(skewed_scatter, 2**21, (*skews, "sorted")),
        *skew_cases(skewed_segments, 2**21, skews),
        *skew_cases(skewed_bags, 2**17, skews[:2]),
        *real_data_cases(options),
    ]
    return timed_jobs(cases, options)
