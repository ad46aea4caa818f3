"""Gathers: the headline cases, then other types, layouts and index patterns."""

from collections.abc import Iterator

from ..case import Case, Job, Options
from ..contest import timed_jobs
from ..datasets import spatter_traces
from ..inputs import Indices, Values
from ..workloads.gather import gather, gather_along_axis

MILLION = 10**6


def headline_cases() -> Iterator[Case]:
    guide_table = Values((2_100_000,))  # From the block-count guide's two experiments.
    yield gather(guide_table, Indices((2**21,), "uint32")).reaching(3)
    yield gather(guide_table, Indices((16_384,), "uint32")).reaching(1.5)
    yield gather(Values((2**21,)), Indices((2**21,))).reaching(1.7)
    yield gather(Values((2**26,)), Indices((2**23,))).reaching(3)
    yield gather(Values((MILLION, 16)), Indices((2**18,))).reaching(1.5)
    yield gather(Values((MILLION, 128)), Indices((2**18,))).reaching(2)
    yield gather(Values((64,)), Indices((16,))).reaching(1, against="numpy take")
    yield gather(guide_table, Indices((16_384,), "uint32")).after_pause()


def varied_cases() -> Iterator[Case]:
    count = 1_000_003
    for dtype, index_dtype in (("uint8", "int32"), ("float16", "int64"), ("float64", "int32")):
        yield gather(Values((3 * MILLION,), dtype), Indices((count,), index_dtype))
    yield gather(Values((256,)), Indices((4 * MILLION,), "uint8"))
    for spread in ("sorted", "power-law", "all-equal"):
        yield gather(Values((2**23,)), Indices((count,), spread=spread))
    for layout in ("strided", "reversed", "swapped"):
        yield gather(Values((3 * MILLION,), layout=layout), Indices((count,)))
    yield gather(Values((MILLION, 3)), Indices((count,), "int32"))
    yield gather(Values((50_000, 768), "float16"), Indices((8191,), spread="power-law"))
    for layout in ("padded", "strided", "F"):
        yield gather(Values((200_000, 33), layout=layout), Indices((100_003,)))
    yield gather(Values((2001, 3001)), Indices((1500,)), axis=1)
    yield gather(Values((64, 5000, 12)), Indices((4001,)), axis=1)
    for axis in (0, 1):
        yield gather_along_axis(Values((2001, 2003)), Indices((2001, 2003)), axis)
    yield gather_along_axis(Values((200_000, 50)), Indices((200_000, 5)), 1)


def jobs(options: Options) -> list[Job]:
    traces = spatter_traces(options, "Gather")
    traced = [gather(Values((trace.span,), "float64"), trace) for trace in traces]
    return timed_jobs([*headline_cases(), *varied_cases(), *traced], options)
