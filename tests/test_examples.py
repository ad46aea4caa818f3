"""The examples in docstrings, in the README and in docs/ run, and print what they show."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import _simtops
import numpy as np
import pytest

import simtops

ROOT = Path(__file__).resolve().parent.parent
PAGES = sorted([ROOT / "README.md", *(ROOT / "docs").glob("*.md")])
MODULES = [
    f"simtops.{module.name}"
    for module in pkgutil.iter_modules(simtops.__path__)
    if module.name != "__main__"
]
# A comment such as <!-- needs: torch, gpu --> may stand on the line before a block.
BLOCK = re.compile(
    r"(?:<!-- needs: (?P<needs>.*) -->\n)?```(?:python|pycon)\n(?s:(?P<code>.*?))```"
)

pytestmark = pytest.mark.unsanitized
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_session(text, names, title):
    session = doctest.DocTestParser().get_doctest(text, {}, title, None, 0)
    session.globs = names
    report = []
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    doctest.DocTestRunner(optionflags=flags).run(session, out=report.append, clear_globs=False)
    assert not report, "".join(report)


@pytest.fixture(autouse=True)
def _apart(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.mark.parametrize("module", ["simtops", "_simtops", *MODULES])
def test_docstrings(module):
    if module == "simtops.mpi":
        pytest.importorskip("mpi4py")
    for found in doctest.DocTestFinder().find(importlib.import_module(module)):
        run_session(found.docstring, {"np": np, "simtops": simtops}, found.name)


def test_every_operation_has_an_example():
    operations = [
        function
        for function in vars(_simtops).values()
        if "launch=None" in (getattr(function, "__text_signature__", None) or "")
    ]
    assert simtops.gather in operations
    assert not [function.__name__ for function in operations if ">>>" not in function.__doc__]


def is_met(need, request):
    """`gpu` is met by the emulator too, `real-gpu` is not; any other need names a module."""
    if need == "gpu":
        return request.getfixturevalue("gpu")
    if need == "real-gpu":
        return request.getfixturevalue("real_gpu")
    return importlib.util.find_spec(need)


@each_page
@pytest.mark.cuda
def test_the_examples_of_a_page(page, request):
    names = {"np": np, "simtops": simtops}
    try:
        for block in BLOCK.finditer(page.read_text()):
            if not all(
                is_met(need, request) for need in re.findall(r"[\w-]+", block["needs"] or "")
            ):
                continue
            if ">>>" in block["code"]:
                run_session(block["code"], names, page.name)
            else:
                exec(compile(block["code"], page.name, "exec"), names)
    finally:
        names.clear()


@each_page
def test_the_links_of_a_page(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text())
    assert not [target for target in targets if not (page.parent / target).exists()]
