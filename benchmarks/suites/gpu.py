"""Resident arrays on a real GPU, against CuPy, PyTorch and jitted JAX."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

from .. import machine
from ..case import Job, Options, SuiteUnavailable
from ..gpu import contest, workloads
from ..gpu.workloads import GpuCase
from ..inputs import Indices, Values
from ..workloads.segments import Groups


def streaming_cases() -> Iterator[GpuCase]:
    """Where the peers already run near the speed of a copy."""
    line, grid = Values((2**27,)), Values((8191, 8193))
    for op in ("sum", "min", "max"):
        yield workloads.reduction(op, line)
    yield workloads.add(line)
    yield workloads.gather(Values((2**18, 256)), Indices((2**18,)))
    yield workloads.transpose(grid)
    yield workloads.stencil(grid)


def cases_with_reach() -> Iterator[tuple[GpuCase, float]]:
    yield workloads.gather(Values((2_100_000,)), Indices((2**21,), "int32")), 1
    yield workloads.gather(Values((2**26,)), Indices((2**24,))), 1
    for width in (3, 16, 64):
        yield workloads.gather(Values((10**6, width)), Indices((2**25 // width,))), 2
    tall = Values((2**24, 3))
    yield workloads.reduction("sum", tall, 0), 3
    yield workloads.reduction("sum", tall, 1), 3
    yield workloads.reduction("max", Values((2**22, 16)), 0), 3
    yield workloads.cumsum(Values((4, 2**22)), 1), 3
    yield workloads.cumsum(Values((2**20, 4)), 0), 3
    for groups in (Groups(2**22), Groups(2**16, spread="power-law"), Groups(2**16, spread="giant")):
        yield workloads.segment_sum(Values((2**24,)), groups), 3
    skewed = Groups(2**14, spread="power-law")
    yield workloads.bag_sum(Values((10**6, 64)), Indices((2**19,)), skewed), 3
    yield workloads.scatter_add(Values((10**5, 64)), Indices((2**19,))), 3
    yield workloads.scatter_add(Values((10**6,)), Indices((2**22,))), 3
    yield workloads.scatter_add(Values((1000,)), Indices((2**22,))), 3


def everyday_cases() -> Iterator[GpuCase]:
    """Shapes that every library is tuned for."""
    square = Values((4096, 4096))
    yield workloads.reduction("sum", Values((2**20,)))
    yield workloads.reduction("sum", Values((2**25,), "int32"))
    yield workloads.reduction("max", Values((2**25,), "float16"))
    for op in ("sum", "argmax"):
        for axis in (0, 1):
            yield workloads.reduction(op, square, axis)
    yield workloads.cumsum(Values((2**24,)), 0)
    yield workloads.cumsum(square, 0)
    yield workloads.segment_sum(Values((2**18, 64)), Groups(2**13))
    yield workloads.bag_sum(Values((10**6, 64)), Indices((2**19,)), Groups(2**14))


def small_cases() -> Iterator[GpuCase]:
    yield workloads.gather(Values((64,)), Indices((16,)))
    yield workloads.reduction("sum", Values((64,)))


def swept_cases() -> Iterator[GpuCase]:
    for count in (16_384, 2**21):
        yield workloads.gather(Values((2_100_000,)), Indices((count,), "int32"))
    yield workloads.gather(Values((10**6, 16)), Indices((2**20,)))
    yield workloads.reduction("sum", Values((2**25,)))
    yield workloads.reduction("sum", Values((4096, 4096)), 0)


def require_real_gpu() -> None:
    device = machine.find_device("cuda:0")
    if device is None:
        raise SuiteUnavailable("the gpu suite needs a CUDA device, and simtops finds none")
    if "Emulated" in device.name:
        raise SuiteUnavailable(f"{device.name} is not a real GPU, so its times would mean nothing")
    if find_spec("torch") is None:
        raise SuiteUnavailable("the gpu suite needs PyTorch with CUDA, for its events")


def jobs(options: Options) -> list[Job]:
    require_real_gpu()
    race = partial(contest.against_peers, options)
    return [
        *(Job(case.name, partial(race, case, 1, 0.9)) for case in streaming_cases()),
        *(Job(case.name, partial(race, case, reach)) for case, reach in cases_with_reach()),
        *(Job(case.name, partial(race, case, 1)) for case in everyday_cases()),
        *(Job(case.name, partial(contest.host_time, options, case)) for case in small_cases()),
        *(Job(case.name, partial(contest.against_sweep, options, case)) for case in swept_cases()),
    ]
