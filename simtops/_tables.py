"""Launch tables: which rows a device uses."""

import json
from pathlib import Path
from typing import NamedTuple

SHIPPED = Path(__file__).with_name("tables")
NO_LIMIT = 2**63 - 1


class Row(NamedTuple):
    """A launch for one pattern, element width and range of sizes. The extension reads it by position."""

    pattern: str
    width: int
    from_bytes: int
    below_bytes: int
    kernel: str
    blocks_per_core: float
    block_bytes: int
    threads: int
    source: str


def load(device: str) -> list[Row]:
    """The rows for a device, of which the first that matches a call wins."""
    table = json.loads((SHIPPED / "heuristic.json").read_text())
    defaults = {"width": 0, "from_bytes": 0, "below_bytes": NO_LIMIT, "threads": 1}
    rows = table["devices"][device.partition(":")[0]]
    return [Row(**defaults | row, source="heuristic") for row in rows]
