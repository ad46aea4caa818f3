"""Measures one case on the GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

import simtops

from ..case import Array, Call, Options, Problem
from ..checking import as_numpy, check, peer_agrees
from ..contest import absence, score, traffic
from ..results import Row, format_ratio
from ..timing import Contender, take_turns
from . import clock
from .workloads import GpuCase

HOST_LIMIT = 4e-6
SWEEP_LIMIT = 1.05


def as_tensor(array: Array) -> Any:
    import torch

    return torch.from_numpy(array).cuda()


class Entries:
    """A case's checked contenders. Each library works on its own copy of the inputs."""

    def __init__(self, case: GpuCase, upload: Callable[[Array], Any] = as_tensor) -> None:
        self.case = case
        self.problem: Problem = case.on_cpu.build()
        self.expected = as_numpy(self.problem.expected())
        self.absences: list[str] = []
        # Given tensors, simtops runs on PyTorch's stream, where the events are.
        self.arrays = [upload(array) for array in self.problem.inputs]
        self.calls = {"simtops": case.bind(self.arrays)}
        check(self.calls["simtops"](), self.expected, self.problem)

    def add_peers(self, options: Options, wait: bool) -> None:
        for label, function in self.case.peers.items():
            library = label.split()[0]
            if library in options.without:
                continue
            try:
                call = peer_call(library, function, self.problem.inputs, wait)
                agrees = peer_agrees(call(), self.expected, self.problem)
                self.calls[label if agrees else f"{label} (inexact)"] = call
            except Exception as error:  # Not installed, or unable to do this case.
                self.absences.append(absence(label, error))

    def contenders(self, with_jax: bool = True) -> list[Contender]:
        return [
            Contender(label, call, rival=label != "simtops", essential=label == "simtops")
            for label, call in self.calls.items()
            if with_jax or not label.startswith("jax")
        ]


def peer_call(
    library: str, function: Callable[..., Any], inputs: tuple[Array, ...], wait: bool
) -> Call:
    module = import_module(library)
    if library != "jax":
        upload = as_tensor if library == "torch" else module.asarray
        return partial(function, module, *map(upload, inputs))
    device = module.devices("gpu")[0]  # Raises, where JAX would fall back to the CPU.
    arrays = [module.device_put(array, device) for array in inputs]
    jitted = partial(module.jit(partial(function, module)), *arrays)
    return (lambda: jitted().block_until_ready()) if wait else jitted


@contextmanager
def torch_determinism(enabled: bool) -> Iterator[None]:
    import torch

    # Filling new tensors is a debugging aid that comes with the mode, and would slow PyTorch.
    settings: Any = import_module("torch.utils.deterministic")
    settings.fill_uninitialized_memory = False
    torch.use_deterministic_algorithms(enabled)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def against_peers(
    options: Options, case: GpuCase, reach: float, least_share: float | None = None
) -> list[Row]:
    """Four rows: whole calls and kernels alone, each with a warm and a cold cache."""
    rows = []
    with torch_determinism(case.deterministic):
        entries = Entries(case)
        entries.add_peers(options, wait=True)
        least_seconds = sum(traffic(entries.problem, entries.expected)) / clock.copy_bandwidth()
        for scope, turn in (("call", clock.whole_calls), ("kernel", clock.kernels)):
            for cache in ("warm", "cold"):
                # JAX runs on a stream of its own, which these events cannot see.
                contenders = entries.contenders(with_jax=scope == "call")
                take_turns(contenders, partial(turn, cold=cache == "cold"), options.budget / 2)
                row = score(contenders, entries.absences, reach, None)
                row.suite = f"{scope} {cache}"
                row.bandwidth_share = least_seconds / contenders[0].seconds
                if least_share and scope == "kernel":
                    row.judge(f"{least_share:.0%} of a copy", row.bandwidth_share >= least_share)
                rows.append(row)
    return rows


def host_time(options: Options, case: GpuCase) -> list[Row]:
    rows = []
    for kind, upload in (("DeviceArray", simtops.to_device), ("tensor", as_tensor)):
        entries = Entries(case, upload)
        entries.add_peers(options, wait=False)
        contenders = entries.contenders()
        take_turns(contenders, clock.host_only, options.budget)
        cupy = next((label for label in case.peers if label.startswith("cupy")), None)
        row = score(contenders, entries.absences, 2, cupy)
        row.suite = f"host time, {kind}"
        row.judge(f"under {HOST_LIMIT * 1e6:g} us", contenders[0].seconds < HOST_LIMIT)
        rows.append(row)
    return rows


def against_sweep(options: Options, case: GpuCase) -> list[Row]:
    """Times the sweep's winner afresh, because the least of many noisy times flatters it."""
    entries = Entries(case)
    best = simtops.sweep(case.function, *case.arguments(*entries.arrays)).best
    table, winner = contenders = [
        *entries.contenders(),
        Contender("best", case.bind(entries.arrays, launch=best), rival=False),
    ]
    take_turns(contenders, partial(clock.kernels, cold=False), options.budget)
    excess = table.seconds / winner.seconds
    row = Row("launch table", seconds=table.seconds)
    row.note = f"{format_ratio(excess)} the time of {best}"
    row.judge(f"within {SWEEP_LIMIT:g}x", excess <= SWEEP_LIMIT)
    return [row]
