"""sweep, and its result as text, HTML, CSV and a plot. No test depends on how long a run takes."""

import csv
import dataclasses
import signal
from functools import partial

import numpy as np
import pytest

import simtops
from simtops import Launch, Sweep, Timing, _stopwatch
from simtops._devices import find_device

from .arrays import assert_same
from .backends import per_device
from .operations import arguments, every_operation

sweep = partial(simtops.sweep, seconds=0)
X, IDX = np.arange(500, dtype="f4"), np.arange(3000) % 500
AWKWARD = '=1+1, "<b>$\\nope{$" é'

EXAMPLE = Sweep(
    "example(float32[9])",
    "cuda:0",
    "Example GPU",
    4,
    False,
    (
        Timing(Launch(1, 64, "strided"), 8.0, 7.0, 9.0, 5),
        Timing(Launch(4, 64, "strided"), 2.0, 1.9, 2.1, 7),
        Timing(Launch(8, 64, "vector"), 3.0, 3.0, 3.0, 7),
    ),
    Launch(8, 64, "vector"),
)


def launches_of(result):
    return [timing.launch for timing in result.timings]


@pytest.fixture
def pyplot():
    module = pytest.importorskip("matplotlib.pyplot")
    module.switch_backend("agg")
    yield module
    module.close("all")


@per_device
@every_operation
def test_every_operation(backend, name):
    operation, args = getattr(simtops, name), arguments(name)
    result = sweep(operation, *args, blocks=[1, 3])
    assert result.default == simtops.explain(operation, *args).launch
    assert {result.best, result.default} <= set(launches_of(result))
    assert all(0 < t.low_us <= t.median_us <= t.high_us and t.samples > 2 for t in result.timings)
    assert_same(args[0], arguments(name)[0])


def test_the_default_grid_follows_the_cores():
    simtops.set_num_threads(6)
    result = sweep(simtops.gather, X, IDX, device="cpu")
    for kernel in ("scalar", "vector", "strided", "chunked"):
        found = {launch.blocks for launch in launches_of(result) if launch.kernel == kernel}
        assert found == {1, 2, 4, 6, 12, 24, 48, 96, 192, 384}
    assert result.label == "gather(float32[500], int64[3000])"


def test_launches_are_reported_as_they_ran():
    result = sweep(simtops.gather, X, [1, 2], blocks=[1, 50, 60], kernels="scalar", device="cpu")
    assert launches_of(result) == [Launch(1, 1, "scalar"), Launch(2, 1, "scalar")]


def test_a_scatter_reports_the_blocks_that_it_can_use():
    simtops.set_num_threads(2)
    for columns, most in ((1, 1), (16, 2)):
        target, values = np.zeros((500, columns), "f4"), np.ones((3000, columns), "f4")
        result = sweep(simtops.scatter, target, IDX, values, op="max", device="cpu")
        assert max(launch.blocks for launch in launches_of(result)) == most


def test_a_gpu_grid(gpu):
    x, idx = simtops.to_device(X), simtops.to_device(IDX)
    result = sweep(simtops.gather, x, idx, blocks=2, threads=[32, 64], kernels=["naive", "strided"])
    assert result.device == "cuda:0"
    assert set(launches_of(result)) - {result.default} == {
        *(Launch(94, 32, "naive"), Launch(47, 64, "naive")),
        *(Launch(2, 32, "strided"), Launch(2, 64, "strided")),
    }


@per_device
@pytest.mark.parametrize("cold", [False, True])
def test_out_is_left_alone(backend, cold):
    out = np.full(3000, -1, "f4")
    call = partial(simtops.gather, X, out=out)
    assert sweep(call, IDX, launches=[Launch()], cold=cold).cold == cold
    assert (out == -1).all()


@per_device
def test_an_empty_launch(backend):
    result = sweep(simtops.empty_launch, blocks=[1, 7])
    assert {1, 7} <= {launch.blocks for launch in launches_of(result)}


@per_device
def test_a_callable_of_ones_own(backend):
    seen, out = set(), np.zeros(3000, "f4")

    def mine(x, *, scale, launch):
        seen.add(launch)
        return simtops.gather(scale * x, IDX, out=out, launch=Launch(launch.blocks))

    result = sweep(mine, X, scale=2, blocks=[1, 2], kernels="fancy", device=backend.device)
    threads = 256 if backend.is_gpu else 1
    assert seen == set(launches_of(result)) == {Launch(n, threads, "fancy") for n in (1, 2)}
    assert (result.default, result.label) == (None, "mine(float32[500], scale=2)")
    assert_same(out, 2 * X[IDX])


def test_ones_own_callable_is_timed_where_its_arrays_are(gpu):
    assert sweep(lambda x, launch: x, simtops.to_device(X), blocks=1).device == "cuda:0"
    assert sweep(lambda x, launch: x, X, blocks=1).device == "cpu"


@pytest.mark.parametrize(
    "wrap", [lambda x: x, lambda x: (1, [x]), lambda x: {"x": x}, lambda x: float(x[0]), str]
)
def test_a_launch_that_changes_the_result_is_refused(wrap):
    buffer = np.zeros(3)

    def mine(launch):
        buffer[:] = 1 + 1e-7 * (launch.blocks == 4)
        return wrap(buffer)

    sweep(mine, blocks=[1, 2])
    with pytest.raises(RuntimeError, match="blocks=4.*different result.*blocks=1"):
        sweep(mine, blocks=[1, 2, 4])
    sweep(mine, blocks=[1, 2, 4], check=False)


def test_other_comparisons():
    sweep(lambda launch: (np.nan, np.array([np.nan]), None), blocks=[1, 2])
    sweep(lambda launch: np.ones(3) + 1e-9 * launch.blocks, blocks=[1, 2], check=np.allclose)


@per_device
def test_results_that_may_round_differently(backend, rng):
    a, values = rng.normal(size=(40, 40)).astype("f4"), rng.normal(size=3000).astype("f4")
    sweep(simtops.matmul, a, a, blocks=[1, 3])
    sweep(simtops.scatter, X, IDX, values, op="sum", deterministic=False, blocks=[1, 3])


def test_turns_are_interleaved_and_slow_launches_sit_out():
    order = []

    class Subject:
        cold = True

        def run(self, launch):
            order.extend([launch] if order[-1:] != [launch] else [])
            return None, {1: 9.0, 2: 1.0, 3: 1.1}[launch.blocks]

    samples = _stopwatch.take_turns(Subject(), [Launch(1), Launch(2), Launch(3)], 0)
    assert list(samples.values()) == [[9.0] * 3, [1.0] * 5, [1.1] * 5]
    assert len(set(order[:3])) == 3


@pytest.mark.parametrize(
    ("error", "keywords"),
    [
        (ValueError, {"blocks": []}),
        (ValueError, {"blocks": [0]}),
        (TypeError, {"blocks": 1.5}),
        (ValueError, {"kernels": "tiled"}),
        (ValueError, {"launches": []}),
        (TypeError, {"launches": [4]}),
        (TypeError, {"launches": [Launch()], "blocks": 1}),
        (TypeError, {"launch": Launch()}),
        (ValueError, {"seconds": float("nan")}),
        (ValueError, {"device": "tpu"}),
        (np.exceptions.AxisError, {"axis": 3}),
    ],
)
def test_bad_arguments(error, keywords):
    with pytest.raises(error):
        sweep(simtops.gather, X, IDX, **keywords)


@per_device
def test_errors_of_the_call_come_through(backend):
    with pytest.raises(IndexError):
        sweep(simtops.gather, X, [500], blocks=1)
    with pytest.raises(ValueError, match="no simtops kernel"):
        sweep(simtops.gather, X, [])
    with pytest.raises(ZeroDivisionError):
        sweep(lambda launch: 1 / 0)


@per_device
def test_an_interrupt_leaves_calls_as_they_were(backend):
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.03)
            while True:
                sweep(simtops.gather, X, IDX, blocks=[1, 2])
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    assert_same(simtops.gather(X, IDX, out=np.zeros(3000, "f4")), X[IDX])
    assert find_device().id.startswith(backend.device)


def test_text():
    assert EXAMPLE.best == Launch(4, 64, "strided")
    assert str(EXAMPLE).splitlines() == [
        "example(float32[9])",
        "Example GPU, 4 SMs, warm cache",
        " kernel  blocks  threads  median us  spread  vs best",
        "strided       1       64       8.00     25%    4.00x",
        "strided       4       64       2.00     10%    1.00x  best",
        " vector       8       64       3.00      0%    1.50x  table",
    ]


@pytest.fixture
def awkward():
    timings = (Timing(Launch(2, None, f"_{AWKWARD}"), 1.0, 1.0, 1.0, 5),)
    return dataclasses.replace(
        EXAMPLE, label=AWKWARD, hardware=f"'{AWKWARD}", timings=timings, default=None, cold=True
    )


def test_html_keeps_text_as_text(awkward):
    assert "<b>" not in awkward._repr_html_()
    assert awkward._repr_html_().count("&lt;b&gt;") == 3
    assert EXAMPLE._repr_html_().count("<tr>") == 4


def test_csv(awkward, tmp_path):
    path = tmp_path / "sweep.csv"
    for result in (EXAMPLE, awkward):
        result.to_csv(path)
        assert Sweep.from_csv(path) == result
    with path.open("a") as file:
        file.write("  \n,,,,,,,,,,,,\n")
    assert Sweep.from_csv(path) == awkward
    line, *_ = csv.DictReader(path.read_text("utf-8").splitlines())
    assert (line["label"], line["median_us"]) == (f"'{AWKWARD}", "1.0")


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("blocks", "grid", "no column 'blocks'"),
        ("2.0", "fast", "line 3"),
        ("8.0", "0", "positive"),
        ("cuda:0", "CPU", "device cannot be 'CPU'"),
        ("warm", "Cold", "cache cannot be 'Cold'"),
        ("warm,vector", "cold,vector", "line 4.*cache differs"),
    ],
)
def test_a_csv_with_a_fault(tmp_path, old, new, fault):
    path = tmp_path / "sweep.csv"
    EXAMPLE.to_csv(path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"sweep.csv.*{fault}"):
        Sweep.from_csv(path)


def test_the_plot_marks_cores_table_and_best(pyplot):
    axes = EXAMPLE.plot()
    lines = {line.get_label(): line.get_xydata().tolist() for line in axes.lines}
    assert lines.pop("SMs: 4")[0][0] == 4
    assert lines == {
        "strided": [[1, 8], [4, 2]],
        "vector": [[8, 3]],
        "table: 3.00 µs": [[8, 3]],
        "best: 2.00 µs": [[4, 2]],
    }
    assert EXAMPLE.plot(axes) is axes


def test_the_plot_keeps_text_as_text(pyplot, awkward):
    axes = awkward.plot()
    axes.figure.canvas.draw()
    assert "nope" in axes.get_legend().get_texts()[0].get_text()


def test_plotting_is_an_extra(python):
    script = """
        import sys
        result = simtops.sweep(simtops.empty_launch, blocks=1, seconds=0)
        assert not {"matplotlib", "tqdm"} & set(sys.modules)
        sys.modules["matplotlib"] = None
        try:
            result.plot()
        except ImportError as error:
            print(error)
    """
    assert "simtops[plot]" in python(script)
