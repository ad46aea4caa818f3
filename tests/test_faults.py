"""Any allocation or driver call may fail: an exception, no leak, and the next call works."""

import gc
import os
import sys
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pytest

import simtops

from .emulator.builder import run_tool
from .operations import NAMES, arguments, every_family

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="preloads a library; reads /proc")


@pytest.fixture(scope="module")
def failing_malloc(tmp_path_factory):
    library = tmp_path_factory.mktemp("native") / "failing_malloc.so"
    source = Path(__file__).with_name("native") / "failing_malloc.c"
    run_tool("cc", "-D_GNU_SOURCE", "-O2", "-shared", "-fPIC", source, "-o", library, "-ldl")
    return library


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """A device, and the variables with which a new process reaches it."""
    if request.param == "cpu":
        return "cpu", {}
    request.getfixturevalue("emulator")
    return "cuda", request.getfixturevalue("gpu_variables")


def failures(python, call, **variables):
    script = f"from tests.faults import *; print({call})"
    return int(python(script, SIMTOPS_NUM_THREADS=1, **variables))


@every_family
def test_each_host_allocation_may_fail(python, failing_malloc, device, name):
    device, variables = device
    allocates = (name, device) != ("scatter_along_axis", "cpu")  # On short lines, it does not.
    assert allocates <= failures(
        python,
        f"fail_each_malloc({name!r}, {device!r})",
        LD_PRELOAD=f"{failing_malloc} {os.environ.get('LD_PRELOAD', '')}",
        ASAN_OPTIONS=f"{os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0",
        **variables,
    )


@every_family
def test_each_python_allocation_may_fail(python, device, name):
    pytest.importorskip("_testcapi")
    device, variables = device
    assert failures(python, f"fail_each_python_allocation({name!r}, {device!r})", **variables)


@pytest.mark.unsanitized  # It forks hundreds of times, which sanitizers make slow.
@every_family
def test_each_driver_call_may_fail(python, emulator, gpu_variables, name):
    assert failures(python, f"fail_each_driver_call({name!r})", **gpu_variables) > 50


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def good_and_bad_calls(convert):
    calls = []
    for name in NAMES:
        function, args = getattr(simtops, name), arguments(name, convert)
        calls += [
            (function, args, {}),
            (function, args, {"launch": simtops.Launch(2)}),
            (function, args, {"device": "abacus"}),
            (function, args, {"out": convert(np.zeros(7))}),
            (function, (np.zeros(2, "O"), *args[1:]), {}),
            (function, (args[0], *[convert(np.array([99]))] * (len(args) - 1)), {}),
        ]
    return calls


@pytest.mark.unsanitized
@pytest.mark.parametrize("count", [30_000, pytest.param(10**6, marks=pytest.mark.huge)])
@pytest.mark.parametrize("kind", ["numpy", "torch"])
def test_references_and_memory_stay_flat(kind, count):
    calls = good_and_bad_calls(
        pytest.importorskip("torch").from_numpy if kind == "torch" else np.array
    )
    watched = [x for _, args, keywords in calls for x in (*args, *keywords.values())]
    watched = [x for x in watched if not isinstance(x, int | str)]
    watched += [np.dtype(name) for name in ("f4", "f8", "i8", "O")]

    def measure(rounds):
        for function, args, keywords in islice(cycle(calls), rounds * len(calls)):
            with suppress(IndexError, TypeError, ValueError):
                function(*args, **keywords)
        gc.collect()
        # The interpreter's cache of attributes keeps up to some thousands of names alive.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return [sys.getrefcount(x) for x in watched], sys.getallocatedblocks(), resident_bytes()

    rounds = count // len(calls)
    references, blocks, resident = measure(rounds // 10)
    references_after, blocks_after, resident_after = measure(rounds)
    assert references_after == references
    # A leak in just one of the calls would add a block each round.
    assert blocks_after - blocks < rounds // 2
    assert resident_after - resident < 2**21
