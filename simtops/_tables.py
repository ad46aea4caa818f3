"""Launch tables: where they are, and which rows a device uses."""

import os
import re
import warnings
from pathlib import Path

from ._devices import Device, find_device
from ._table_format import Document, Row, TableError, parse_rows, read_document

SHIPPED = Path(__file__).with_name("tables")
FAULTS_SHOWN = 3


class TableWarning(UserWarning):
    """A launch table, or some of its rows, could not be used."""


def table_path() -> Path:
    """The file that `tune` writes and every process reads. SIMTOPS_TABLE overrides it."""
    if chosen := os.environ.get("SIMTOPS_TABLE"):
        return Path(os.path.expanduser(chosen))
    from platformdirs import user_config_path  # scripts/test-gpu runs where it may be missing.

    return user_config_path("simtops") / "table.json"


def model_name(device: Device) -> str:
    """What a table calls the device."""
    return f"{device.name} ({device.isa})" if device.isa else device.name


def plain(name: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", name.lower()))


def model_path(device: Device) -> Path:
    return SHIPPED / f"{plain(model_name(device))}.json"


def device_rows(document: Document, device: Device) -> tuple[list[Row], list[str]]:
    """The rows for the device's model and then those for its kind, and their faults."""
    rows, faults = [], []
    for section in (model_name(device), device.id.partition(":")[0]):
        usable, unusable = parse_rows(document, section, device)
        rows += usable
        faults += unusable
        # Any other key is taken for another machine's, so a slip would go unnoticed.
        slips = [key for key in document["devices"] if key != section]
        faults += [
            f"the key {key!r} must be spelt {section!r}"
            for key in slips
            if plain(key) == plain(section)
        ]
    return rows, faults


def read_rows(path: Path, device: Device) -> list[Row]:
    """The usable rows. A table only affects speed, so its faults are warnings."""
    rows: list[Row] = []
    try:
        rows, faults = device_rows(read_document(path), device)
    except TableError as error:
        message = f"ignoring the launch table {path}: {error}"
    except OSError as error:
        message = f"ignoring the launch table {path}: {error.strerror}"
    else:
        message = faults_message(path, faults) if faults else ""
    if message:
        warnings.warn(message, TableWarning, stacklevel=3)
    source = f"simtops/tables/{path.name}" if path.parent == SHIPPED else str(path)
    return [row._replace(source=source) for row in rows]


def faults_message(path: Path, faults: list[str]) -> str:
    more = f"; and {len(faults) - FAULTS_SHOWN} more" if len(faults) > FAULTS_SHOWN else ""
    return f"ignoring part of the launch table {path}: {'; '.join(faults[:FAULTS_SHOWN])}{more}"


def shipped_rows(device: Device) -> list[Row]:
    return read_rows(model_path(device), device) + read_rows(SHIPPED / "heuristic.json", device)


def load(device_id: str) -> list[Row]:
    """The rows for a device, of which the first that matches a call wins.

    The extension asks for them at the device's first call.
    """
    device = find_device(device_id)
    return read_rows(table_path(), device) + shipped_rows(device)
