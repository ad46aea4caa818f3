"""Changing the user's launch table without ever losing what it holds."""

import fcntl
import os
import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from ._devices import Device
from ._table_format import (
    Document,
    NewerTableError,
    Row,
    TableError,
    empty_document,
    parse_rows,
    read_document,
    write_document,
)
from ._tables import TableWarning, model_name


def sibling(path: Path, ending: str) -> Path:
    return path.with_name(f"{path.name}.{ending}")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other writers out. Readers need no lock, since the file is replaced whole."""
    if path.exists() and not path.is_file():
        raise OSError(f"cannot store a launch table in {path}: not a regular file")
    path.parent.mkdir(parents=True, exist_ok=True)
    with sibling(path, "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def read_for_update(path: Path, device: Device) -> tuple[Document, list[Row], list[str]]:
    try:
        document = read_document(path)
    except NewerTableError as error:
        raise TableError(
            f"leaving the launch table {path} alone: {error}. Set SIMTOPS_TABLE to another file"
        ) from None
    except TableError as error:
        return empty_document(), [], [str(error)]
    return document, *parse_rows(document, model_name(device), device)


def check_can_update(path: Path, device: Device) -> None:
    """Raises now what `update` would raise after a minute of measuring."""
    path = Path(os.path.realpath(path))
    with locked(path):
        read_for_update(path, device)


def keep_copy(path: Path, fault: str) -> None:
    names = (sibling(path, f"damaged-{number}") for number in count(1))
    copy = shutil.copy2(path, next(name for name in names if not os.path.lexists(name)))
    message = f"the launch table {path} had a fault, so its contents are kept in {copy}: {fault}"
    warnings.warn(message, TableWarning, stacklevel=4)


def replace_file(path: Path, text: str) -> None:
    draft = sibling(path, "draft")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def update(path: Path, device: Device, change: Callable[[list[Row]], list[Row]]) -> list[Row]:
    """Replaces the device's rows by `change(rows)`, and returns the old ones.

    Other devices' rows pass through unread, so a fault in them is no concern here.
    """
    path = Path(os.path.realpath(path))  # A link to the table stays a link.
    with locked(path):
        document, old, faults = read_for_update(path, device)
        if faults:
            keep_copy(path, faults[0])
        if rows := change(old):
            document["devices"][model_name(device)] = [row.fields() for row in rows]
        else:
            document["devices"].pop(model_name(device), None)
        replace_file(path, write_document(document))
    return old
