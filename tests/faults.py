"""Failing each allocation or driver call of an operation in turn. Run in a process of its own."""

import ctypes
import functools
import itertools
import os
import sys
import traceback
from pathlib import Path

import _simtops
import numpy as np

import simtops

from .arrays import LAYOUTS, assert_same
from .emulator import Emulator
from .operations import SCATTERS, arguments, as_out, on_cpu, parts
from .producers import InterfaceArray, Library

# Enough rows for several blocks, and for transfers that do not fit in a kernel's arguments.
SCALE = 150


class Trial:
    """One call with fresh arguments. Building `Segments` counts as part of the call."""

    def __init__(self, name, convert, scale, out=False, **keywords):
        options = {"op": "sum"} if name in SCATTERS else {}  # Unlike "set", it needs scratch.
        self.function = functools.partial(getattr(simtops, name), **options)
        self.expected = parts(self.function(*arguments(name, scale=scale), device="cpu"))
        self.args, self.keywords = arguments(name, convert, scale), keywords
        self.ids = convert(np.arange(6 * scale) % 4) if name == "segment_reduce" else None
        if out and name not in SCATTERS:
            keywords["out"] = as_out([convert(np.zeros_like(part)) for part in self.expected])

    def run(self):
        if self.ids is not None:
            # Kept, since no exception can come from freeing it.
            self.segments = simtops.Segments(ids=self.ids, size=4)
        self.result = self.function(*self.args, **self.keywords)

    def reference_counts(self):
        return [sys.getrefcount(x) for x in self.args if not isinstance(x, int)]

    def check(self):
        results = [simtops.to_numpy(part) for part in parts(self.result)]
        assert_same([part.astype(part.dtype.name) for part in results], self.expected)


def trials(name, device, large=SCALE):
    """Ways to make a call that allocate differently."""
    swapped, strided = LAYOUTS["swapped"], LAYOUTS["strided"]
    for convert, scale, out in [
        (np.asarray, 1, False),
        (np.asarray, large, False),
        (lambda x: swapped(x) if x.dtype.kind == "i" else strided(x), SCALE, True),
        (functools.partial(simtops.to_device, device=device), SCALE, False),
    ]:
        yield functools.partial(Trial, name, convert, scale, out, device=device)


def extension_addresses():
    path = Path(_simtops.__file__).resolve()
    lines = [line for line in Path("/proc/self/maps").read_text().splitlines() if str(path) in line]
    bounds = [int(bound, 16) for line in lines for bound in line.split()[0].split("-")]
    return min(bounds), max(bounds)


def fail_each_malloc(name, device):
    """Needs native/failing_malloc.c preloaded. Returns how many failures it made."""
    process = ctypes.CDLL(None)
    for bound, address in zip(("watched_from", "watched_to"), extension_addresses(), strict=True):
        ctypes.c_size_t.in_dll(process, bound).value = address
    countdown = ctypes.c_int.in_dll(process, "calls_until_failure")
    failures = ctypes.c_int.in_dll(process, "failures")
    for make in trials(name, device, 20_000 if device == "cpu" else SCALE):
        for n in itertools.count(1):
            trial, before = make(), failures.value
            simtops.release_memory()
            countdown.value = n
            try:
                trial.run()
                raised = False
            except MemoryError:
                raised = True
            countdown.value = 0
            assert raised == (failures.value > before), f"allocation {n} is not checked"
            if raised:
                trial = make()
                trial.run()
            trial.check()
            del trial
            simtops.release_memory()
            assert ctypes.c_int.in_dll(process, "live_blocks").value == 0, f"allocation {n} leaks"
            if not raised:
                break
    return failures.value


def fail_each_python_allocation(name, device):
    from _testcapi import remove_mem_hooks, set_nomemory

    failures = 0
    # No large results: choosing their allocator sets a context variable, and CPython itself
    # crashes if that runs out of memory.
    for make in trials(name, device):
        make().run()
        for n in itertools.count():
            trial = make()
            run, counts = trial.run, trial.reference_counts()
            try:
                set_nomemory(n, 0)
                try:
                    run()
                finally:
                    remove_mem_hooks()
            except MemoryError:
                failures += 1
            else:
                trial.check()
                break
            simtops.release_memory()
            assert trial.reference_counts() == counts, f"allocation {n} leaks"
    return failures


def assert_only_failed_frees_leak(emulator):
    simtops.release_memory()
    calls = emulator.calls()
    for live, taken, returned in [
        (emulator.live_allocations(), "cuMemAllocFromPoolAsync", "cuMemFreeAsync"),
        (emulator.live_events(), "cuEventCreate", "cuEventDestroy_v2"),
    ]:
        assert live == 0 or (live == 1 and calls[returned] >= calls[taken]), taken


def fail_one_driver_call(emulator, make, n):
    """Whether the operation makes as many as `n` calls."""
    trial = make()
    try:
        with emulator.failing_call(n):
            trial.run()
    except RuntimeError as error:
        assert "CUDA" in str(error), error
        trial = make()
        trial.run()
    else:
        assert not emulator.failures_injected(), "the call is not checked"
    trial.check()
    del trial
    assert_only_failed_frees_leak(emulator)
    assert emulator.last_fault() == ""
    return emulator.failures_injected() > 0


def in_child(function):
    """What `function` returns, a bool, from a process in which CUDA has yet to start."""
    if (child := os.fork()) == 0:
        try:
            os._exit(int(function()))
        except BaseException:
            traceback.print_exc()
            os._exit(2)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 1), f"{function} ended with {code}"
    return bool(code)


def fail_each_driver_call(name):
    emulator, failures = Emulator(), 0
    on_cpu(name)

    def on_two_streams():
        libraries = itertools.cycle([Library(emulator), Library(emulator)])
        return Trial(name, lambda x: InterfaceArray.of(next(libraries), x), 1)

    for make in [*trials(name, "cuda"), on_two_streams]:
        for n in itertools.count(1):
            if not in_child(functools.partial(fail_one_driver_call, emulator, make, n)):
                break
            failures += 1
    return failures
