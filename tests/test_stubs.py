"""The type stubs describe the extension as it is."""

import ast
import inspect
import re
from pathlib import Path

import _simtops
import numpy as np
import pytest

import simtops

pytestmark = pytest.mark.unsanitized


def declarations(body):
    """Each name's node. An alias gets that of the function it stands for."""
    found = {}
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            found[node.name] = node
        elif isinstance(node, ast.AnnAssign):
            found[node.target.id] = node
        elif isinstance(node, ast.Assign) and isinstance(node.value, ast.Name):
            found[node.targets[0].id] = found[node.value.id]
    return found


STUBS = declarations(ast.parse(Path(simtops.__file__).with_name("_native.pyi").read_text()).body)
NATIVE = {name: value for name, value in vars(_simtops).items() if not name.startswith("_")}


def parameters_of(name):
    stub = STUBS[name]
    return (declarations(stub.body)["__new__"] if isinstance(stub, ast.ClassDef) else stub).args


def test_every_name_has_a_stub_and_no_other():
    assert {name for name in STUBS if not name.startswith("_")} == set(NATIVE)


@pytest.mark.parametrize("name", ["DeviceArray", "Segments"])
def test_every_member_has_a_stub_and_no_other(name):
    inherited = set(vars(object))
    assert set(declarations(STUBS[name].body)) - inherited == set(vars(NATIVE[name])) - inherited


@pytest.mark.parametrize(
    "name", [name for name, value in NATIVE.items() if getattr(value, "__text_signature__", None)]
)
def test_parameters_and_defaults(name):
    parameters = ast.parse(f"def f({ast.unparse(parameters_of(name))}): ...").body[0].args
    for node in ast.walk(parameters):
        if isinstance(node, ast.arg):
            node.annotation = None
    written = ast.unparse(parameters).removeprefix("cls, ")
    assert f"({written})" == str(inspect.signature(NATIVE[name]))


def choices_in_stubs():
    for name in (NATIVE.keys() - {"DeviceArray"}) & set(simtops.__all__):
        for node in ast.walk(parameters_of(name)):
            if isinstance(node, ast.arg) and node.arg in ("mode", "op", "boundary"):
                yield name, node.arg, ast.literal_eval(STUBS[node.annotation.id].value.slice)


@pytest.mark.parametrize(("name", "parameter", "choices"), sorted(choices_in_stubs()))
def test_literals_list_the_choices(name, parameter, choices):
    samples = {"idx": [0], "segments": simtops.Segments(ids=[0]), "sigma": 1}
    required = [
        samples.get(given.name, np.zeros(1))
        for given in inspect.signature(NATIVE[name]).parameters.values()
        if given.default is given.empty
    ]
    with pytest.raises(ValueError, match="must be one of") as raised:
        NATIVE[name](*required, **{parameter: "?"})
    assert set(re.findall(r"'(\w+)'", str(raised.value))) == set(choices)
