"""The C code's includes run one way."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
pytestmark = pytest.mark.unsanitized

MAY_INCLUDE = {
    "core": set(),
    "plan": {"core"},
    "kernels": {"core"},
    "cpu": {"core", "plan"},
    "cuda": {"core", "plan", "kernels"},
    # Only the interface of the CUDA back end, which a build without it has too.
    "ops": {"core", "plan", "cuda/gpu.h"},
    "python": {"core", "plan", "ops", "cpu", "cuda/gpu.h"},
}
OWNERS_OF_SYSTEM_HEADERS = {
    r"Python\.h|numpy/.*": "python",
    r"cuda\.h": "cuda",
    r".*intrin\.h": "cpu",
}

SOURCES = sorted(
    path
    for folder in ("csrc", "kernels")
    for path in (ROOT / folder).rglob("*")
    if path.suffix in (".c", ".h", ".inc", ".cu", ".cuh")
)


def name_of(path):
    return path.relative_to(ROOT).as_posix().removeprefix("csrc/")


def layer_of(path):
    return name_of(path).partition("/")[0]


def own_headers(path):
    for name in re.findall(r'^#\s*include "(.+)"', path.read_text(), re.MULTILINE):
        places = [folder / name for folder in (path.parent, ROOT / "csrc", ROOT / "kernels")]
        yield next(place.resolve() for place in places if place.exists())


def test_a_layer_includes_only_those_below_it():
    upward = [
        f"{name_of(path)} includes {name_of(header)}"
        for path in SOURCES
        for header in own_headers(path)
        if not {layer_of(header), name_of(header)} & {layer_of(path), *MAY_INCLUDE[layer_of(path)]}
    ]
    assert not upward


@pytest.mark.parametrize(("header", "owner"), OWNERS_OF_SYSTEM_HEADERS.items())
def test_a_system_header_stays_in_its_layer(header, owner):
    users = {
        layer_of(path) for path in SOURCES if re.search(f"include <({header})>", path.read_text())
    }
    assert users == {owner}


def test_no_headers_include_each_other():
    TopologicalSorter({path: own_headers(path) for path in SOURCES}).prepare()


def test_every_header_is_used():
    used = {header for path in SOURCES for header in own_headers(path)}
    assert not {path for path in SOURCES if path.suffix not in (".c", ".cu")} - used
