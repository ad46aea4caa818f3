"""Transpose, scan, stencil, blur and map."""

from ..case import Job, Options
from ..contest import timed_jobs
from ..inputs import Values
from ..workloads.patterns import blur, cumsum, elementwise, stencil, transpose


def jobs(options: Options) -> list[Job]:
    grid = Values((3001, 4099))
    cases = [
        transpose(grid, (1, 0)).reaching(1.5),
        cumsum(Values((7_000_000,))).reaching(3),
        cumsum(grid, 0).reaching(8),
        stencil(grid).reaching(2.5),
        blur(Values((1501, 2003)), 2).reaching(1.5),
        stencil(Values((191, 193, 197)), "star"),
        transpose(Values((32, 224, 224, 3)), (0, 3, 1, 2)),  # NHWC to NCHW.
        transpose(Values((32, 56, 56, 64)), (0, 3, 1, 2)),
        elementwise("add", Values((2**24,)), Values((2**24,))),
        elementwise("multiply", grid, Values((4099,))),
        transpose(Values((2**21, 3)), (1, 0)),  # An array of structures to its fields, and back.
        transpose(Values((3, 2**21)), (1, 0)),
        cumsum(grid, 1),
        cumsum(Values((2**21, 3), "float64"), 0),
        blur(Values((1080, 1920, 3), "uint8"), 2),
    ]
    return timed_jobs(cases, options)
