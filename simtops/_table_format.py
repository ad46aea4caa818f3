"""The launch table's JSON, as docs/table-format.md describes it."""

import json
import os
import reprlib
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from . import _native
from ._devices import Device

FORMAT = 1
COUNT_LIMIT = 2**31 - 1
BYTES_LIMIT = 2**62 - 1

Document = dict[str, Any]


class TableError(ValueError):
    """A fault in a table file. The message leaves naming the file to whoever reports it."""


class NewerTableError(TableError):
    """The file belongs to a later simtops, and may be perfectly sound."""


class Row(NamedTuple):
    """A launch for one pattern and range of sizes. The extension reads the fields by position."""

    pattern: str
    kernel: str
    blocks_per_core: float
    block_bytes: int = 0
    threads: int = 256
    width: int = 0
    from_bytes: int = 0
    below_bytes: int = BYTES_LIMIT
    cores: int = 0
    measured: str = ""
    """The evidence for the row; empty for a rule of thumb."""
    source: str = ""
    """The table that it comes from."""

    def fields(self) -> dict[str, Any]:
        """As a file holds it."""
        omitted = Row._field_defaults | {"source": self.source}
        return {name: value for name, value in self._asdict().items() if value != omitted.get(name)}

    def __str__(self) -> str:
        rule = f"{self.blocks_per_core:.3g} block{'s' * (self.blocks_per_core != 1)} a core"
        if self.block_bytes:
            rule += f" at most, of {self.block_bytes:,} bytes at least"
        if self.from_bytes:
            rule += f", from {self.from_bytes:,} bytes"
        if self.below_bytes < BYTES_LIMIT:
            rule += f", below {self.below_bytes:,} bytes"
        if self.measured:
            return f"a measured row of {self.source}: {rule} ({self.measured!r})"
        return f"a heuristic row of {self.source}: {rule}"


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for name, count in Counter(name for name, _ in pairs).items():
        if count > 1:
            raise ValueError(f"{reprlib.repr(name)} appears {count} times in one object")
    return dict(pairs)


def empty_document() -> Document:
    return {"format": FORMAT, "devices": {}}


def read_document(path: Path) -> Document:
    """A file's contents, checked down to its lists of rows. A missing file is an empty table."""
    if not os.path.exists(path) or path == Path(os.devnull):
        return empty_document()
    if not path.is_file():
        raise OSError(0, "not a regular file", str(path))
    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise TableError(f"it is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise TableError('it must be a JSON object with "format" and "devices"')
    version = whole_number(document.get("format"), "format", 1, COUNT_LIMIT)
    if version > FORMAT:
        raise NewerTableError(
            f"it has format {version}, from a newer simtops; this one reads format {FORMAT}"
        )
    devices = document.get("devices")
    if not isinstance(devices, dict) or not all(type(rows) is list for rows in devices.values()):
        raise TableError('"devices" must be an object that gives each device a list of rows')
    return document


def write_document(document: Document) -> str:
    """JSON with one row a line, which keeps it easy to edit and to compare."""
    sections = [
        f"\n    {json.dumps(name)}: ["
        + ",".join(f"\n      {json.dumps(row)}" for row in rows)
        + "\n    ]"
        for name, rows in document["devices"].items()
    ]
    others = [
        f"  {json.dumps(name)}: {json.dumps(value)},\n"
        for name, value in document.items()
        if name != "devices"
    ]
    return f'{{\n{"".join(others)}  "devices": {{{",".join(sections)}\n  }}\n}}\n'


def is_number(value: object) -> bool:
    return type(value) in (int, float)


def whole_number(value: Any, name: str, least: int, most: int) -> int:
    if is_number(value) and least <= value <= most and value == int(value):
        return int(value)
    raise TableError(
        f'"{name}" must be a whole number from {least} to {most}, not {reprlib.repr(value)}'
    )


def one_of(value: Any, name: str, choices: list[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    raise TableError(f'"{name}" must be one of {", ".join(choices)}, not {reprlib.repr(value)}')


def parse_row(given: object, device: Device, offered: dict[str, tuple[str, ...]]) -> Row:
    if not isinstance(given, dict):
        raise TableError(f"a row must be an object, not {reprlib.repr(given)}")
    for name in given:
        if name not in Row._fields or name == "source":
            raise TableError(f"there is no field {reprlib.repr(name)}")
    fields = Row._field_defaults | {name: given[name] for name in given if given[name] is not None}
    if missing := [name for name in Row._fields if name not in fields]:
        raise TableError(f'"{missing[0]}" is missing')
    pattern = one_of(fields["pattern"], "pattern", [name for name in offered if offered[name]])
    one_of(fields["kernel"], "kernel", list(offered[pattern]))
    share = fields["blocks_per_core"]
    if not (is_number(share) and 0 < share <= COUNT_LIMIT):
        raise TableError(
            f'"blocks_per_core" must be above 0 and at most {COUNT_LIMIT}, '
            f"not {reprlib.repr(share)}"
        )
    limits = dict.fromkeys(("block_bytes", "width", "from_bytes", "below_bytes"), (0, BYTES_LIMIT))
    limits["threads"] = (1, COUNT_LIMIT if device.id == "cpu" else device.max_threads)
    limits["cores"] = (0, COUNT_LIMIT)
    for name, (least, most) in limits.items():
        fields[name] = whole_number(fields[name], name, least, most)
    if fields["from_bytes"] >= fields["below_bytes"]:
        raise TableError('"from_bytes" must be less than "below_bytes"')
    if not isinstance(fields["measured"], str):
        raise TableError('"measured" must be text')
    return Row(**fields)


def parse_rows(document: Document, section: str, device: Device) -> tuple[list[Row], list[str]]:
    """The rows of one section that are safe on `device`, and what is wrong with the others."""
    offered = _native.kernels(device.id != "cpu")
    rows, faults = [], []
    for number, given in enumerate(document["devices"].get(section, []), 1):
        try:
            rows.append(parse_row(given, device, offered))
        except TableError as error:
            faults.append(f"row {number} of {section!r}: {error}")
    return rows, faults
