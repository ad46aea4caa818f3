"""Times work on the GPU's default stream, with PyTorch's events."""

from functools import cache
from statistics import median
from typing import Any

from ..case import Call
from ..timing import Contender, time_batch, time_once

SAMPLES_A_TURN = 5
FLUSH_BYTES = 1 << 29  # Several times any L2 cache.
HEAD_START_CYCLES = 1_000_000  # About half a millisecond.
QUEUED_CALLS = 200  # Few enough never to fill the launch queue and block.


def _cuda() -> Any:
    import torch

    return torch.cuda


@cache
def _flush_buffer() -> Any:
    import torch

    return torch.zeros(FLUSH_BYTES // 4, device="cuda")


def _prepare(call: Call, cold: bool) -> None:
    # Reading evicts the cache as writing would, but leaves no dirty lines for the call to pay for.
    if cold:
        _flush_buffer().sum()
    else:
        call()
    _cuda().synchronize()


def whole_calls(contender: Contender, cold: bool) -> list[float]:
    """From Python's call until the result is ready."""
    synchronize = _cuda().synchronize
    samples = []
    for _ in range(SAMPLES_A_TURN):
        _prepare(contender.call, cold)
        samples.append(time_once(lambda: (contender.call(), synchronize()))[0])
    return samples


def kernels(contender: Contender, cold: bool) -> list[float]:
    """Between two events. Work that waits for the host part-way still pays for that wait."""
    cuda = _cuda()
    start, stop = cuda.Event(enable_timing=True), cuda.Event(enable_timing=True)
    samples = []
    for _ in range(SAMPLES_A_TURN):
        _prepare(contender.call, cold)
        # A busy stream lets the host queue everything first, which keeps launch gaps out. The
        # wait is finite, so a call that synchronises cannot deadlock behind it.
        cuda._sleep(HEAD_START_CYCLES)
        start.record()
        contender.call()
        stop.record()
        stop.synchronize()
        samples.append(start.elapsed_time(stop) / 1e3)
    return samples


def host_only(contender: Contender) -> list[float]:
    """What a call costs the host, without waiting for its result."""
    _prepare(contender.call, cold=False)
    return [time_batch(contender.call, QUEUED_CALLS)]


@cache
def copy_bandwidth() -> float:
    """Bytes a second, read and written, of a copy on the device."""
    source = _flush_buffer()
    target = source.clone()
    samples = kernels(Contender("copy", lambda: target.copy_(source)), cold=False)
    return 2 * FLUSH_BYTES / median(samples)
