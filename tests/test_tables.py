"""Reading launch tables: the order of look-up, the format, and files with faults."""

import copy
import json
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

import simtops
from simtops import Launch, TableWarning, _native, _tables
from simtops._devices import find_device
from simtops._table_format import Row, parse_rows, read_document, write_document

from .arrays import assert_same
from .backends import per_device
from .tables import explain_gather, row

FORMAT_1 = Path(__file__).with_name("data") / "table-format-1.json"
ODD_VALUES = [
    *(None, True, "", "4", "naive", "tiled", "gather_rows", "bins", "\ud800", [], {}, [[1]]),
    *(0, -1, 1, 3, 33, 1024, 1025, 2**31 - 1, 2**31, 2**62 - 1, 2**63, 10**400),
    *(0.5, -0.0, 5e-324, 1e308, float("nan"), float("inf")),
]


def chosen(*arguments, **keywords):
    found = explain_gather(*arguments, **keywords)
    return found.kernel, found.blocks


def is_heuristic(explanation):
    return explanation.row.source == "simtops/tables/heuristic.json"


@pytest.fixture
def shipped(table, tmp_path, monkeypatch):
    monkeypatch.setattr(_tables, "SHIPPED", shutil.copytree(_tables.SHIPPED, tmp_path / "shipped"))


def test_the_order_of_look_up(table, shipped):
    assert is_heuristic(explain_gather())
    table.write(row(blocks_per_core=5))
    model = table.path.rename(_tables.model_path(find_device("cpu")))
    assert chosen() == ("vector", 10)
    assert explain_gather().row.source == f"simtops/tables/{model.name}"
    table.write(row(kernel="chunked", below_bytes=12_001))
    assert chosen(1000) == ("chunked", 6)
    assert chosen(1001) == ("vector", 10)
    assert chosen(launch=Launch(7)) == ("chunked", 7)
    assert str(table.path) in str(explain_gather())


def test_rows_for_any_cpu_follow_those_for_the_model(table):
    table.write(row(below_bytes=12_001), others={"cpu": [row(kernel="chunked")]})
    assert [chosen(1000), chosen(1001)] == [("vector", 6), ("chunked", 6)]


@pytest.mark.parametrize("slip", [str.swapcase, " {} ".format, lambda key: "CPU"])
def test_a_misspelt_key_is_named(table, slip):
    table.write(others={slip(table.key()): [row()]})
    with pytest.warns(TableWarning, match="must be spelt"):
        assert is_heuristic(explain_gather())


def test_a_format_1_file_keeps_its_meaning(table):
    table.write_bytes(FORMAT_1.read_text().replace("Example CPU", table.key()).encode())
    assert chosen(1000) == chosen(1999) == ("vector", 3)
    assert "a measured row" in str(explain_gather(1000))
    assert "a heuristic row" in str(explain_gather(10_000))
    assert all(map(is_heuristic, [explain_gather(999), explain_gather(2000)]))
    assert is_heuristic(explain_gather(1000, "f8"))
    assert [chosen(n)[1] for n in (10_000, 11_000, 17_000, 22_000, 10**6)] == [1, 2, 2, 4, 8]
    simtops.set_num_threads(3)
    assert is_heuristic(explain_gather(1000))


def test_writing_gives_back_the_same_text():
    assert write_document(read_document(FORMAT_1)) == FORMAT_1.read_text()


def test_a_gpu_has_its_own_rows(gpu, table):
    table.write(row(kernel="strided", blocks_per_core=1, threads=96), device="cuda")
    found = explain_gather(10**5, device="cuda")
    assert found.launch == Launch(find_device("cuda").cores, 96, "strided")
    assert is_heuristic(explain_gather())


@per_device
def test_the_heuristic_covers_every_pattern_and_size(backend):
    rows, faults = parse_rows(
        read_document(_tables.SHIPPED / "heuristic.json"), backend.device, find_device()
    )
    assert faults == []
    catch_all = Row("", "", 1)[5:]
    covered = {found.pattern for found in rows if found[5:] == catch_all}
    assert covered == {name for name, some in _native.kernels(backend.is_gpu).items() if some}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_files_from_windows_editors(table, encoding):
    document = {"devices": {table.key(): [row(block_bytes=1e3, measured="3 µs")]}, "format": 1.0}
    text = json.dumps(document, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    table.write_bytes(text.encode(encoding))
    assert chosen() == ("vector", 6)


def test_null_is_the_default_and_evidence_is_any_text(table):
    table.write(row(below_bytes=None, measured="two\nlines\x1b[2J\ud800"))
    assert chosen() == ("vector", 6)
    assert str(explain_gather().row).isprintable()


@pytest.mark.parametrize(
    ("data", "fault"),
    [
        (b"", "not valid JSON"),
        (b'{"format": 1,\n "devices": {},}', "line 2"),
        (b'{"format": 1, "devices": {"\xe9": []}}', "can't decode"),
        (b"[" * 200_000, "not valid JSON"),
        (b'{"format": 1, "devices": {"a": [], "a": []}}', "'a' appears 2 times"),
        (b"[]", "must be a JSON object"),
        (b'{"devices": {}}', '"format" must be'),
        (b'{"format": 2, "machines": []}', "format 2, from a newer simtops"),
        (b'{"format": 1, "devices": {"a": {}}}', '"devices" must be'),
    ],
    ids=range(9),
)
def test_a_damaged_file_is_named_once_and_ignored(table, data, fault):
    table.write_bytes(data)
    with pytest.warns(TableWarning) as caught:
        assert_same(simtops.gather([5, 6], [1]), [6])
        assert is_heuristic(explain_gather())
    (warning,) = caught
    assert str(table.path) in str(warning.message) and fault in str(warning.message)
    assert warning.filename == __file__


@pytest.mark.parametrize(
    ("given", "fault"),
    [
        (7, "must be an object"),
        ({"pattern": "copy", "kernel": "vector"}, '"blocks_per_core" is missing'),
        (row(blocks=4), "no field 'blocks'"),
        (row(pattern="gather"), "gather_elements"),
        (row(kernel="naive"), "scalar, vector"),
        (row(blocks_per_core=0), "blocks_per_core"),
        (row(blocks_per_core=float("nan")), "blocks_per_core"),
        (row(blocks_per_core="3"), "not '3'"),
        (row(threads=0), "threads"),
        (row(width=True), "width"),
        (row(block_bytes=2**63), "block_bytes"),
        (row(from_bytes=1.5), "whole number"),
        (row(from_bytes=9, below_bytes=9), "less than"),
        (row(measured=3), "must be text"),
    ],
)
def test_a_faulty_row_is_skipped_and_the_rest_apply(table, given, fault):
    table.write(row(width=1), given, row(kernel="chunked"))
    with pytest.warns(TableWarning, match="row 2 of") as caught:
        assert chosen() == ("chunked", 6)
    assert str(table.path) in str(caught[0].message) and fault in str(caught[0].message)


def test_a_row_beyond_a_gpus_limits(gpu, table):
    table.write(row(threads=2048), device="cuda")
    with pytest.warns(TableWarning, match="from 1 to 1024, not 2048"):
        assert_same(simtops.gather([5, 6], [1], device="cuda"), [6])


@pytest.mark.filterwarnings("error")
def test_faults_of_other_devices_are_no_concern(table):
    table.write(row(), others={"Another device": [7, {"pattern": "sort"}]})
    assert chosen() == ("vector", 6)


def test_paths_that_hold_no_table(table, monkeypatch):
    table.path.mkdir()
    with pytest.warns(TableWarning, match="not a regular file"):
        assert is_heuristic(explain_gather())
    monkeypatch.setenv("SIMTOPS_TABLE", os.devnull)
    table.forget()
    with warnings.catch_warnings(action="error"):
        assert is_heuristic(explain_gather())


def test_the_default_path_is_the_platforms(monkeypatch, tmp_path):
    monkeypatch.delenv("SIMTOPS_TABLE")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert simtops.table_path() == tmp_path / "simtops" / "table.json"


@pytest.mark.parametrize(
    "fields",
    [{"kernel": "tiled"}, {"pattern": "sort"}, {"blocks_per_core": -1}, {"block_bytes": 2**63 - 1}],
)
def test_the_extension_checks_rows_too(table, fields):
    with pytest.raises(ValueError):
        _native.set_table("cpu", [Row(**row(**fields))])
    assert is_heuristic(explain_gather())


def mutated(document, key, rng):
    document = copy.deepcopy(document)
    for _ in range(rng.integers(1, 3)):
        target = document if rng.random() < 0.1 else rng.choice(document["rows"])
        names = ["format", "devices"] if target is document else Row._fields
        target[rng.choice(names)] = ODD_VALUES[rng.integers(len(ODD_VALUES))]
    document.setdefault("devices", {key: document.pop("rows")})
    data = bytearray(json.dumps(document).encode())
    for _ in range(rng.choice([0, 0, 0, 1, 4])):
        at = rng.integers(len(data))
        data[at : at + rng.integers(3)] = rng.bytes(rng.integers(3))
    return data


@per_device
@pytest.mark.filterwarnings("ignore::simtops.TableWarning")
def test_no_file_changes_a_result(backend, table, cases):
    simtops.set_device(backend.device)
    rows = [row(), row(pattern="gather_rows", kernel="strided"), row(pattern="transpose")]
    rows[2]["kernel"] = "tiled"
    x, idx = np.arange(1500, dtype="f4").reshape(50, 30), np.arange(99) % 50
    for rng in cases:
        table.write_bytes(mutated({"format": 1, "rows": rows}, table.key(backend.device), rng))
        assert_same(simtops.gather(x[:, 0], idx), x[idx, 0])
        assert_same(simtops.gather(x, idx), x[idx])
        assert_same(simtops.transpose(x), x.T)
