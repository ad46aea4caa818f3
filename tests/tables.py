"""A launch table of the test's own."""

import json

import numpy as np
import pytest

import simtops
from simtops import _native, _tables
from simtops._devices import find_device


def row(**fields):
    return {"pattern": "gather_elements", "kernel": "vector", "blocks_per_core": 3} | fields


def explain_gather(count=1000, dtype="f4", **keywords):
    """It moves 12 bytes for each float32."""
    return simtops.explain(simtops.gather, np.zeros(9, dtype), np.zeros(count, "i4"), **keywords)


class UserTable:
    def __init__(self, path):
        self.path = path
        self.devices = {"cpu"}

    def key(self, device="cpu"):
        self.devices.add(device)
        return _tables.model_name(find_device(device))

    def write(self, *rows, device="cpu", others=()):
        devices = {self.key(device): rows, **dict(others)}
        self.write_bytes(json.dumps({"format": 1, "devices": devices}).encode())

    def write_bytes(self, data):
        self.path.write_bytes(data)
        self.forget()

    def read(self):
        return json.loads(self.path.read_bytes())["devices"]

    def forget(self):
        """Makes the next call read the files, as a new process would."""
        for device in self.devices:
            _native.set_table(device, None)


@pytest.fixture
def table(tmp_path, monkeypatch):
    """The user's table, absent at first, on a CPU with two threads."""
    table = UserTable(tmp_path / "table.json")
    monkeypatch.setenv("SIMTOPS_TABLE", str(table.path))
    simtops.set_device("cpu")
    simtops.set_num_threads(2)
    table.forget()
    yield table
    table.forget()
