"""The simtops command."""

import os
import signal
import subprocess
import sys

import pytest

import simtops
from simtops import Sweep, _native
from simtops._cli import main

from .backends import per_device
from .tables import row

QUICK = ["--size", "3000", "--seconds", "0"]


@pytest.fixture
def run(capsys, table, monkeypatch):
    monkeypatch.chdir(table.path.parent)

    def run(*arguments, status=0):
        try:
            found = main(arguments)
        except SystemExit as stop:
            found = stop.code
        output = capsys.readouterr()
        assert found == status, output.err
        return output

    return run


@pytest.mark.parametrize("command", [[], ["info"], ["demo"], ["sweep"], ["tune"]])
def test_help(run, command):
    assert run(*command, "--help").out.startswith("usage: simtops")


def test_info(run, table):
    table.write(row(), row(threads=0))
    out, err = run("info")
    assert simtops.__version__ in out and "2 threads" in out and "cuda" in out
    assert f"launch rows from {table.path}: 1" in out
    assert err.startswith(f"simtops: warning: ignoring part of the launch table {table.path}")


def test_info_lists_gpus(gpu, run):
    assert "cuda:0: " in run("info").out


def test_demo(run):
    out = run("demo", "--device", "cpu").out
    assert "2,097,152" in out and "16,384" in out
    assert out.count("same result") == out.count("chosen by") == out.count("NumPy take") == 2


def test_demo_includes_a_gpu(gpu, run, monkeypatch):
    monkeypatch.setattr("simtops._demo.GUIDE_INDEX_COUNTS", [999])
    out = run("demo").out
    assert "simtops on cpu" in out and "simtops on cuda:0" in out


def test_demo_reports_a_wrong_result(run, monkeypatch):
    monkeypatch.setattr(_native, "gather", lambda x, idx, device: x[idx] + 1)
    assert "differs from NumPy" in run("demo", "--device", "cpu", status=1).err


@per_device
def test_sweep(backend, run):
    options = ["--device", backend.device, "--blocks", "1, 3", "--kernels", "strided,chunked"]
    out = run("sweep", *QUICK, *options, "--csv", "times.csv").out
    saved = Sweep.from_csv("times.csv")
    assert out == f"{saved}\n"
    assert len(saved.timings) == 5 and saved.device.startswith(backend.device)


def test_sweep_draws(run, table):
    pytest.importorskip("matplotlib").use("agg")
    run("sweep", "empty", *QUICK, "--plot")
    assert table.path.with_name("sweep.png").read_bytes().startswith(b"\x89PNG")
    assert "not supported" in run("sweep", "empty", *QUICK, "--plot", "a.doc", status=1).err


def test_tune_and_reset(run, table):
    table.write(row())
    out, err = run("tune", "--workloads", "copy", "--sizes", "3000", "--seconds", "0")
    assert f"stored in {table.path}" in out and "tuning" in err
    assert str(table.path) in run("tune", "--reset").out
    assert table.read() == {}


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 2, "COMMAND"),
        ("sweep sort", 2, "gather"),
        ("sweep --size 0", 2, "positive whole number"),
        ("sweep --blocks 1,x", 2, "'x'"),
        ("sweep --csv nowhere/times.csv", 2, "existing folder"),
        ("sweep --kernels quick", 1, "no kernel 'quick'"),
        ("sweep --seconds -1", 1, "seconds"),
        ("sweep --size 999999999999999999", 1, "allocate"),
        ("demo --device tpu", 1, "'tpu'"),
        ("tune --device cuda:99", 1, "GPU"),
        ("tune --workloads sort", 1, "choose from gather"),
    ],
)
def test_errors_are_a_message(run, arguments, status, message):
    assert message in run(*arguments.split(), status=status).err


def start(*arguments, **streams):
    return subprocess.Popen([sys.executable, "-m", "simtops", *arguments], **streams)


def test_control_c_during_tune(table):
    # A test run in the background inherits an ignored SIGINT; a handler is reset by exec.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with start("tune", "--workloads", "gather", stderr=subprocess.PIPE) as process:
        signal.signal(signal.SIGINT, previous)
        process.stderr.read(1)  # The progress bar.
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read().decode()
    assert process.returncode == 130
    assert "simtops: interrupted" in rest and "Traceback" not in rest
    assert not table.path.exists()


def test_a_reader_that_has_left():
    reading, writing = os.pipe()
    os.close(reading)
    with start("info", stdout=writing, stderr=subprocess.PIPE) as process:
        os.close(writing)
        assert process.stderr.read() == b""
