"""A good guest: forks, threads, the floating-point environment and settings."""

import ctypes
import ctypes.util
import os
import platform
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import simtops
from simtops import Launch, _settings

from .arrays import assert_same
from .backends import ISAS, per_device
from .operations import arguments, every_family, on_cpu, parts

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

FORK = """
import os, signal, threading, traceback, warnings
import numpy as np, simtops
warnings.filterwarnings("ignore", ".*fork.*", DeprecationWarning)

def in_child(function):
    if (pid := os.fork()) == 0:
        signal.alarm(60)
        try:
            os._exit(0 if function() else 1)
        except BaseException:
            traceback.print_exc()
            os._exit(2)
    return os.waitpid(pid, 0)[1] == 0
"""


def test_a_child_works_after_the_parent_has_used_the_pool(python):
    script = """
        def work():
            return simtops.sum(np.ones(2**22)) == 4194304
        print(work(), in_child(work), in_child(lambda: work() and in_child(work)), work())
    """
    assert python(script, imports=FORK, SIMTOPS_NUM_THREADS=4) == "True True True True"


def test_forking_while_another_thread_is_in_a_call(python):
    script = """
        x, done = np.arange(2**19), threading.Event()
        def work():
            return (simtops.gather(x, x) == x).all()
        def keep_working():
            while not done.is_set():
                simtops.gather(x, x)
        thread = threading.Thread(target=keep_working)
        thread.start()
        print(all(in_child(work) for _ in range(10)))
        done.set()
    """
    assert python(script, imports=FORK, SIMTOPS_NUM_THREADS=3) == "True"


def test_cuda_in_a_forked_child(python, gpu_variables):
    script = """
        def on_gpu():
            return simtops.gather([5, 6], [1], device="cuda") == 6
        def refused():
            arrays.clear()
            try:
                on_gpu()
            except RuntimeError as error:
                return "fork" in str(error) and simtops.gather([5, 6], [1]) == 6
        simtops.gather([5, 6], [1])
        print(in_child(on_gpu))
        arrays = [simtops.to_device([5, 6])]
        print(in_child(refused), arrays[0].numpy())
    """
    assert python(script, imports=FORK, **gpu_variables) == "True\nTrue [5 6]"


def test_exiting_with_live_arrays_and_queued_work(python, gpu_variables):
    script = """
        x = simtops.to_device(np.arange(1000))
        cycle = [simtops.gather(x, x, mode="wrap"), x.__dlpack__()]
        cycle.append(cycle)
    """
    assert python(script, **gpu_variables) == ""


def test_eight_threads_each_get_the_sum():
    simtops.set_num_threads(3)
    x = np.arange(2**20)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(simtops.sum, [x] * 64)) == {2**19 * (2**20 - 1)}


@per_device
@every_family
def test_each_operation_from_eight_threads(backend, name):
    simtops.set_num_threads(3)

    def call(blocks):
        return parts(getattr(simtops, name)(*arguments(name), launch=Launch(blocks)))

    with ThreadPoolExecutor(8) as pool:
        assert_same(list(pool.map(call, range(1, 17))), [on_cpu(name)] * 16)


@per_device
def test_each_thread_gets_its_own_error(backend):
    x = np.arange(backend.large // 10)

    def call(k):
        if k % 2:
            with pytest.raises(IndexError, match=str(10**7 + k)):
                simtops.gather(x, np.r_[x, 10**7 + k])
        else:
            assert_same(simtops.gather(x, x), x)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(call, range(16)))


@pytest.mark.parametrize("name", ["gather", "scatter"])
def test_indices_that_change_during_the_call(name):
    table = np.r_[np.full(1000, -1), np.ones(1000, int), np.full(1000, -1)]
    x, idx, done = table[1000:2000], np.zeros(2**18, int), threading.Event()

    def flip():
        while not done.is_set():
            for value in (1500, 0, -1500, 0):
                idx[:] = value

    thread = threading.Thread(target=flip)
    thread.start()
    try:
        for _ in range(30):
            try:
                result = simtops.gather(x, idx) if name == "gather" else simtops.scatter(x, idx, 1)
            except IndexError:
                continue
            assert (result == 1).all()
    finally:
        done.set()
        thread.join()
    assert table.sum() == -1000


def test_long_calls_release_the_gil():
    x, go, ran = np.arange(2**21), threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    # With no forced switches, the other thread runs only if a call lets it.
    sys.setswitchinterval(1000)
    try:
        thread.start()
        go.set()
        for _ in range(1000):
            if not ran:
                simtops.gather(x, x)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        thread.join()


@linux_only
def test_workers_start_late_and_fall_asleep(python):
    script = """
        import os, time
        def states():
            others = set(os.listdir("/proc/self/task")) - {str(os.getpid())}
            return [open(f"/proc/self/task/{t}/stat").read().split(") ")[1][0] for t in others]
        simtops.gather([5, 6], [1])
        print(states())
        x = np.arange(2**21)
        simtops.gather(x, x)
        deadline = time.monotonic() + 60
        while "R" in states() and time.monotonic() < deadline:
            time.sleep(0.01)
        print(states())
    """
    assert python(script, SIMTOPS_NUM_THREADS=3) == "[]\n['S', 'S']"


def test_subnormals_survive_import_and_calls(python):
    script = """
        from tests.operations import NAMES, on_cpu
        tiny = np.array([71362, 71362], "u4").view("f4")  # 1e-40
        print(tiny.sum().view("u4"))
        results = [on_cpu(name) for name in NAMES]
        print(tiny.sum().view("u4"), simtops.sum(tiny).view("u4"))
    """
    assert python(script).split() == ["142724"] * 3


@pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86's numbers for the modes")
@every_family
def test_the_rounding_mode_is_left_as_it_was(name):
    libm, upward = ctypes.CDLL(ctypes.util.find_library("m")), 0x800
    one, tiny = 1.0, 1e-30
    libm.fesetround(upward)
    try:
        on_cpu(name)
        found = libm.fegetround(), one + tiny > one
    finally:
        libm.fesetround(0)
    assert found == (upward, True)


@pytest.mark.filterwarnings("error")
def test_no_warnings_and_no_output(backend, capfd):
    with np.errstate(all="raise"):
        assert np.isnan(backend.mean(np.zeros(0)))
        assert np.isnan(backend.min(np.full(3, np.nan), skipna=True))
        assert np.isnan(backend.var(np.ones(1), ddof=1))
        assert backend.sum(np.float16([60000, 60000])) == np.inf
    assert capfd.readouterr() == ("", "")


@linux_only
def test_cpu_work_loads_no_driver_and_no_other_library(python, gpu_variables):
    script = """
        import sys
        from tests.operations import NAMES, arguments
        for name in NAMES:
            getattr(simtops, name)(*arguments(name))
        simtops.explain(simtops.gather, [5], [0]), simtops.release_memory()
        print("libcuda" in open("/proc/self/maps").read())
        print({"torch", "jax", "cupy", "ml_dtypes", "matplotlib", "mpi4py"} & set(sys.modules))
    """
    assert python(script, **gpu_variables) == "False\nset()"


@linux_only
def test_the_default_device_from_the_environment(python, gpu_variables):
    script = """
        print("libcuda" in open("/proc/self/maps").read())
        print(simtops.explain(simtops.gather, [5], [0]).device, simtops.gather([5], [0]))
    """
    assert python(script, SIMTOPS_DEVICE="cuda", **gpu_variables) == "False\ncuda:0 [5]"


@pytest.mark.parametrize("isa", ISAS)
def test_the_instruction_set_from_the_environment(python, set_isa, isa):
    assert python("print(simtops.devices()[0].isa)", SIMTOPS_ISA=isa) == set_isa(isa)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("SIMTOPS_NUM_THREADS", "0"),
        ("SIMTOPS_NUM_THREADS", "many"),
        ("SIMTOPS_ISA", "mmx"),
        ("SIMTOPS_DEVICE", "abacus"),
    ],
)
def test_a_bad_variable_is_named(python, variable, value):
    script = """
        try:
            import simtops
        except ValueError as error:
            print(error)
    """
    assert variable in python(script, imports="", **{variable: value})


def test_the_thread_count_from_the_environment(python):
    script = "print(simtops.get_num_threads())"
    assert python(script, SIMTOPS_NUM_THREADS=5, OMP_NUM_THREADS=1) == "5"
    assert python(script, OMP_NUM_THREADS=1) == "1"


@linux_only
def test_the_default_thread_count_follows_affinity(python):
    imports = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import simtops"
    assert python("print(simtops.get_num_threads())", imports=imports, OMP_NUM_THREADS=9) == "1"


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/", {}, 64),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ("4:cpu:/a", {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"}, 2),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_a_quota_on_a_host_with_64_cores(monkeypatch, tmp_path, membership, files, expected):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    quotas = list(_settings.cpu_quotas(tmp_path / "membership", tmp_path))
    monkeypatch.setattr(_settings, "cpu_quotas", lambda: quotas)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert _settings.default_thread_count() == expected


def test_set_num_threads():
    x = np.arange(2**20)
    for count in (9, 1, 3):
        simtops.set_num_threads(count)
        assert_same(simtops.gather(x, x), x)
    for error, count in [(ValueError, 0), (ValueError, -1), (TypeError, 1.5)]:
        with pytest.raises(error):
            simtops.set_num_threads(count)
    assert simtops.get_num_threads() == 3
