"""Reductions: the headline cases, a spread of shapes, axes and dtypes, and subnormal input."""

from collections.abc import Iterator

from ..case import Case, Job, Options
from ..contest import timed_jobs
from ..inputs import Values
from ..workloads.reduce import reduction


def headline_cases() -> Iterator[Case]:
    yield reduction("sum", Values((64,))).reaching(2, against="numpy sum")
    yield reduction("sum", Values((10**8,))).reaching(0.95)
    yield reduction("max", Values((10**8,))).reaching(0.95)
    yield reduction("sum", Values((10**8,), "float64")).reaching(0.9)
    yield reduction("sum", Values((4096, 4096)), 0).reaching(2)
    yield reduction("argmax", Values((4096, 4096)), 0).reaching(10)
    yield reduction("sum", Values((2**22, 3)), 0).reaching(4)
    yield reduction("sum", Values((2**22, 3)), 1).reaching(4)
    yield reduction("max", Values((2**20, 16)), 0).reaching(10)
    yield reduction("var", Values((2**24,))).reaching(3)
    yield reduction("mean", Values((2**24,), content="nans")).reaching(5)


def varied_cases() -> Iterator[Case]:
    square, tall, batch = (2001, 2003), (500_009, 7), (32, 56, 56, 48)
    for op in ("mean", "min", "argmin", "std"):
        yield reduction(op, Values(square), 1)
    yield reduction("var", Values(square, "float64"), 0)
    yield reduction("minmax", Values(square))
    yield reduction("argmax", Values(square))
    yield reduction("prod", Values(square, content="near-one"), 0)
    yield reduction("max", Values(square, content="nans"), 0)
    yield reduction("mean", Values(square, content="nans"), 0)
    for op, axis in (("mean", 0), ("var", 0), ("max", 1), ("argmax", 1)):
        yield reduction(op, Values(tall), axis)
    yield reduction("sum", Values((5, 10**6), "float64"), 0)
    yield reduction("mean", Values(batch), (0, 1, 2))
    yield reduction("var", Values(batch), (0, 2, 3))
    yield reduction("max", Values(batch), 2)
    for dtype in ("bool", "uint8", "int16", "int32", "int64", "float16"):
        yield reduction("sum", Values((4_000_037,), dtype))
    yield reduction("mean", Values((1080, 1920, 3), "uint8"), (0, 1))
    yield reduction("max", Values(square, "int16"), 0)
    yield reduction("argmin", Values(square, "int32"), 0)
    for layout in ("F", "strided", "swapped"):
        yield reduction("sum", Values(square, layout=layout), 0)
    yield reduction("sum", Values((10_007,)))
    yield reduction("std", Values((100, 100), "float64"), 0)
    yield reduction("sum", Values((300_007,))).after_pause()


def subnormal_cases() -> Iterator[Case]:
    for dtype in ("float32", "float64"):
        for axis in (None, 0):
            normal = reduction("sum", Values((2048, 2048), dtype), axis)
            subnormal = reduction("sum", Values((2048, 2048), dtype, content="subnormal"), axis)
            yield subnormal.within(1.5, of=normal, called="normal input")


def jobs(options: Options) -> list[Job]:
    return timed_jobs([*headline_cases(), *varied_cases(), *subnormal_cases()], options)
