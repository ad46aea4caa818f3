"""Back ends, the CUDA driver, seeded random cases and fresh interpreters."""

import contextlib
import gc
import os
import platform
import subprocess
import sys
import textwrap
import zlib
from pathlib import Path

import _simtops
import numpy as np
import pytest

import simtops

from .emulator import Emulator, build, cuda_include

pytest.register_assert_rewrite(f"{__package__}.arrays", f"{__package__}.backends")

from .backends import ISAS, Backend  # noqa: E402
from .tables import table  # noqa: E402, F401

ROOT = Path(__file__).resolve().parent.parent
FAILED = pytest.StashKey[bool]()

# Run apart: once a driver with no device is loaded, the emulator cannot take its name.
FIND_GPU = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
assert not hasattr(driver, "emulator_set_seed")
assert driver.cuInit(0) == driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value
"""


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, default=40, help="cases in each random test")
    parser.addoption("--seed", type=int, default=0, help="seed of all random data")
    parser.addoption("--huge", action="store_true", help="also run the tests marked huge")
    parser.addoption("--sanitized", action="store_true", help="leave out those marked unsanitized")


def uses_cuda(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else []
    named = any(isinstance(value, str) and value == "cuda" for value in parameters)
    return named or "real_gpu" in item.fixturenames


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in filter(uses_cuda, items):
        item.add_marker(pytest.mark.cuda)
    if config.getoption("--sanitized"):
        items[:] = [item for item in items if not item.get_closest_marker("unsanitized")]
    if not config.getoption("--huge"):
        for item in items:
            if item.get_closest_marker("huge"):
                item.add_marker(pytest.mark.skip(reason="needs --huge"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if call.when == "call":
        item.stash[FAILED] = report.failed
        cases = getattr(item, "funcargs", {}).get("cases")
        report.random_cases = cases.begun if cases else 0
        if cases and report.failed:
            report.sections.append(("random case", f"failed in case {cases.begun}"))
    return report


def pytest_terminal_summary(terminalreporter):
    passed = terminalreporter.stats.get("passed", [])
    if total := sum(getattr(report, "random_cases", 0) for report in passed):
        terminalreporter.write_line(f"{total} random cases passed")


@pytest.fixture(scope="session", autouse=True)
def _private_table(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SIMTOPS_TABLE", str(tmp_path_factory.mktemp("table") / "table.json"))
        yield


@pytest.fixture(autouse=True)
def _restored_settings():
    device, threads = simtops.get_device(), simtops.get_num_threads()
    yield
    simtops.set_device(device)
    simtops.set_num_threads(threads)


@pytest.fixture
def seed(request):
    return [request.config.getoption("--seed"), zlib.crc32(request.node.name.encode())]


@pytest.fixture
def rng(seed):
    return np.random.default_rng(seed)


class Cases:
    """A generator of random numbers for each case, so that no case depends on an earlier one."""

    def __init__(self, seed, count):
        self.seed, self.count, self.begun = seed, count, 0

    def __iter__(self):
        for _ in range(self.count):
            self.begun += 1
            yield np.random.default_rng([*self.seed, self.begun])


@pytest.fixture
def cases(request, seed):
    return Cases(seed, request.config.getoption("--cases"))


@pytest.fixture(scope="session")
def real_gpu():
    """Whether the machine has a GPU and its driver."""
    return subprocess.run([sys.executable, "-c", FIND_GPU], capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def emulator_path(real_gpu):
    """The emulated driver's library, or None beside a real GPU."""
    if not _simtops.HAS_CUDA:
        pytest.skip("simtops was built without CUDA")
    if real_gpu:
        return None
    if (sys.platform, platform.machine()) != ("linux", "x86_64") or cuda_include() is None:
        pytest.skip("no GPU, and the emulator needs x86-64 Linux and cuda.h")
    return build()


@contextlib.contextmanager
def _watched(emulator, test):
    """Fails a test that breaks a context, or leaves device memory or events behind."""

    def resources():
        simtops.release_memory()
        return np.array([emulator.live_allocations(), emulator.live_events()])

    before = resources()
    try:
        yield
        emulator.fail_call(0)
        emulator.set_memory_limit()
        leaked = resources() - before
        # A failed test's traceback holds its arrays.
        if (leaked > 0).any() and not test.stash.get(FAILED, False):
            gc.collect()
            allocations, events = resources() - before
            assert allocations <= 0 and events <= 0, "leaked"
        assert emulator.last_fault() == ""
    finally:
        emulator.clear_faults()


@pytest.fixture
def gpu(request, emulator_path, seed):
    """The CUDA back end, real or emulated. The default device stays the CPU."""
    if emulator_path is None:
        yield Backend("cuda")
        return
    emulator = Emulator(emulator_path)
    emulator.set_seed(sum(seed))
    with _watched(emulator, request.node):
        yield Backend("cuda", emulator)


@pytest.fixture
def emulator(gpu):
    if gpu.emulator is None:
        pytest.skip("needs the emulator's controls")
    return gpu.emulator


@pytest.fixture
def set_isa():
    """Caps the instruction set until the test ends."""
    yield _simtops.set_isa
    _simtops.set_isa(os.environ.get("SIMTOPS_ISA") or ISAS[-1])


@pytest.fixture(params=[*(f"cpu-{isa}" for isa in ISAS), "cuda"])
def backend(request, set_isa):
    """Each back end in turn, as the default device. "cpu" is the best instruction set."""
    device, _, isa = request.param.partition("-")
    if isa and set_isa(isa) != isa:
        pytest.skip(f"this CPU lacks {isa}")
    chosen = request.getfixturevalue("gpu") if device == "cuda" else Backend("cpu")
    simtops.set_device(device)
    return chosen


@pytest.fixture
def python():
    """Runs a script in a new interpreter, with `np` and `simtops` imported; returns its output."""

    def run(script, *, imports="import numpy as np, simtops", **variables):
        environment = dict(os.environ, OPENBLAS_NUM_THREADS="1")
        for name in ("SIMTOPS_DEVICE", "SIMTOPS_NUM_THREADS", "SIMTOPS_ISA", "OMP_NUM_THREADS"):
            environment.pop(name, None)
        environment.update({name: str(value) for name, value in variables.items()})
        command = [sys.executable, "-c", f"{imports}\n{textwrap.dedent(script)}"]
        result = subprocess.run(
            command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=120
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.strip()

    return run


@pytest.fixture
def gpu_variables(emulator_path):
    """The environment variables with which a new process finds the driver."""
    if emulator_path is None:
        return {}
    folders = [str(emulator_path.parent), os.environ.get("LD_LIBRARY_PATH")]
    return {"LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}


@pytest.fixture(params=ISAS)
def _each_isa(request, set_isa):
    set_isa(request.param)
