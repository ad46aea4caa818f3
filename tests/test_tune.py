"""tune's decisions, on a made-up clock, and how it stores them."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import pytest

import simtops
from simtops import Launch, TableWarning, Timing, _native, _stopwatch, _tune
from simtops._devices import find_device
from simtops._workloads import TUNED, WORKLOADS, workload

from .backends import per_device
from .tables import explain_gather, row

OTHERS = {"Another device": [row(), {"pattern": "unheard of", "extra": [1.5, None]}]}
tune = partial(simtops.tune, workloads="gather", sizes=[1000, 4000], seconds=0, progress=False)


@pytest.fixture
def clock(monkeypatch):
    """Kernels run, but take `clock[launch]` seconds, or else one."""
    times, run = {}, _stopwatch.Kernel.run
    monkeypatch.setattr(
        _stopwatch.Kernel, "run", lambda self, launch: (run(self, launch)[0], times.get(launch, 1))
    )
    monkeypatch.setattr(_tune, "seconds_waited", lambda: 0)
    return times


@pytest.fixture
def gain(clock):
    clock[Launch(16, 1, "vector")] = 0.5
    return Launch(16, 1, "vector")


def test_a_gain_applies_here_and_in_later_processes(table, gain, python):
    before = [explain_gather(n).launch for n in (700, 8000)]
    tuning = tune()
    assert [(found.from_bytes, found.below_bytes) for found in tuning.rows] == [
        (8486, 24_001),
        (24_001, 96_000),
    ]
    assert "2 of 2" in str(tuning) and str(table.path) in str(tuning)
    assert explain_gather(710).launch == explain_gather(7999).launch == gain
    assert [explain_gather(n).launch for n in (700, 8000)] == before
    assert explain_gather(1000, "f8").launch != gain
    script = "print(simtops.explain(simtops.gather, np.zeros(9, 'f4'), np.zeros(1000, 'i4')))"
    isa = find_device("cpu").isa
    assert "a measured row" in python(script, SIMTOPS_NUM_THREADS=2, SIMTOPS_ISA=isa)
    assert "a heuristic row" in python(script, SIMTOPS_NUM_THREADS=3, SIMTOPS_ISA=isa)


def test_a_gain_on_a_gpu(gpu, table, clock):
    table.key("cuda")
    clock[Launch(2, 512, "vector")] = 0.5
    assert len(tune("cuda", sizes=8000).rows) == 1
    assert explain_gather(8000, device="cuda").launch == Launch(2, 512, "vector")


def test_a_small_gain_or_a_teaching_kernel_gets_no_row(table, clock):
    clock.update({Launch(16, 1, "vector"): 0.98, Launch(16, 1, "chunked"): 0.5})
    assert tune().rows == ()
    assert table.read() == {}


def test_a_gain_must_exceed_the_noise():
    holder = Timing(Launch(), 10, 8, 12, 16)
    assert not _tune.beats(Timing(Launch(), 9, 7, 11, 16), holder)
    assert _tune.beats(Timing(Launch(), 6, 4, 8, 16), holder)


def test_tuning_again_starts_from_the_shipped_table(table, clock, gain):
    assert tune().rows == tune().rows != ()
    assert len(table.read()[table.key()]) == 2
    clock.clear()
    tune()
    assert table.read() == {}


def test_a_gain_that_does_not_last_gets_no_row(table, clock, gain, monkeypatch):
    search = _tune.search

    def search_and_drift(kernel, seconds):
        finding = search(kernel, seconds)
        assert finding.winner == gain
        clock.clear()
        return finding

    monkeypatch.setattr(_tune, "search", search_and_drift)
    assert tune(sizes=1000).rows == ()


def test_a_busy_machine_changes_no_row(table, clock, gain, monkeypatch):
    tune()
    before = table.read()
    clock[Launch(1, 1, "scalar")] = 0.1
    monkeypatch.setattr(_tune, "seconds_waited", count(step=1000).__next__)
    assert "2 left out because other programs" in str(tune())
    assert table.read() == before


def test_only_stale_rows_are_replaced(table, gain):
    kept = [
        row(below_bytes=9),
        row(width=4, cores=5, measured="with more threads"),
        row(width=8, cores=2, measured="at another width"),
        row(pattern="copy", cores=2, measured="another pattern"),
    ]
    table.write(*kept, row(width=4, cores=2, measured="stale"), others=OTHERS)
    new = [found.fields() for found in tune().rows]
    assert table.read() == {table.key(): kept + new} | OTHERS
    assert simtops.reset_tuning() == 6
    assert table.read() == OTHERS
    assert explain_gather().launch != gain


def test_resetting_nothing_writes_nothing(table):
    assert simtops.reset_tuning() == 0
    assert list(table.path.parent.iterdir()) == []


@pytest.mark.parametrize("change", [tune, simtops.reset_tuning])
def test_a_damaged_files_contents_are_kept(table, gain, change):
    for number, data in enumerate([b'{"format": 1, "devi', b"\xff"], 1):
        table.write_bytes(data)
        with pytest.warns(TableWarning, match=f"kept in .*table.json.damaged-{number}"):
            change()
        assert table.path.with_name(f"table.json.damaged-{number}").read_bytes() == data
    assert len(table.read()) == (change is tune)


def test_a_faulty_row_costs_no_other(table, gain):
    table.write(row(kernel="quick"), row(width=1), others=OTHERS)
    data = table.path.read_bytes()
    with pytest.warns(TableWarning, match="quick"):
        tune()
    assert table.path.with_name("table.json.damaged-1").read_bytes() == data
    assert table.read()[table.key()][0] == row(width=1)
    assert table.read().items() >= OTHERS.items()


@pytest.mark.parametrize("change", [tune, simtops.reset_tuning])
def test_a_newer_file_is_left_alone(table, change, monkeypatch):
    monkeypatch.delattr(_tune, "measure")
    table.write_bytes(b'{"format": 2}')
    with pytest.raises(ValueError, match="table.json.*format 2"):
        change()
    assert table.path.read_bytes() == b'{"format": 2}'


def test_a_path_that_cannot_hold_a_table_fails_before_measuring(table, monkeypatch):
    monkeypatch.delattr(_tune, "measure")
    table.path.mkdir()
    with pytest.raises(OSError, match="not a regular file"):
        tune()


def test_a_link_and_its_files_mode_survive(table, gain):
    table.write(others=OTHERS)
    real = table.path.rename(table.path.with_name("real.json"))
    real.chmod(0o640)
    table.path.symlink_to(real)
    tune()
    assert table.path.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o640
    assert len(table.read()) == 2


@pytest.mark.parametrize("where", [(_tune, "search"), (os, "fsync")])
def test_an_interrupt_changes_nothing(table, gain, monkeypatch, where):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    table.write(row())
    data = table.path.read_bytes()
    monkeypatch.setattr(*where, interrupt)
    with pytest.raises(KeyboardInterrupt):
        tune()
    assert table.path.read_bytes() == data
    assert sorted(os.listdir(table.path.parent)) == ["table.json", "table.json.lock"]
    assert explain_gather().row.source == str(table.path)


def test_processes_that_write_at_once_lose_nothing(table, python):
    script = """
        import dataclasses, os
        from simtops import _table_format, _table_store, _devices
        device = dataclasses.replace(_devices.find_device("cpu"), name=os.environ["NAME"], isa=None)
        for _ in range(40):
            row = _table_format.Row("copy", "vector", 1)
            _table_store.update(simtops.table_path(), device, lambda old: [*old, row])
            assert device.name in _table_format.read_document(simtops.table_path())["devices"]
    """
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: python(script, NAME=name), "aab"))
    assert {name: len(rows) for name, rows in table.read().items()} == {"a": 80, "b": 40}


@pytest.mark.parametrize(
    "keywords", [{"workloads": "sort"}, {"workloads": []}, {"sizes": [0]}, {"seconds": -1}]
)
def test_bad_arguments(table, keywords):
    with pytest.raises(ValueError):
        tune(**keywords)


@per_device
@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads_run_at_any_size(backend, name):
    for size in (1, 777):
        workload(name, size, find_device())()


@per_device
def test_the_workloads_reach_every_pattern_that_a_launch_steers(backend):
    device = find_device()
    reached = {simtops.explain(workload(name, 2**16, device)).pattern for name in TUNED}
    offered = {name for name, kernels in _native.kernels(backend.is_gpu).items() if kernels}
    assert offered - reached == {"empty", "index", "group", "matmul"}


@pytest.mark.filterwarnings("error")
def test_every_workload_on_the_real_clock(table):
    tuning = tune(workloads=None, sizes=20_000)
    assert tuning.cases == len(TUNED)
    assert table.read().get(table.key(), []) == [found.fields() for found in tuning.rows]
    explain_gather()
