"""The notebooks run from top to bottom, at small sizes, and are committed with their plots."""

import os
import re
from pathlib import Path

import _simtops
import numpy as np
import pytest

import simtops

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

FOLDER = Path(__file__).resolve().parent.parent / "notebooks"
# Runs after each notebook's cell of parameters.
SMALL = """
SECONDS, WAVES, STEP = 0, 2, 16
SOURCE, LARGE, SMALL, CACHED, LONGEST, COUNT = 900, 3000, 200, 500, 300, 2000
SIZES = TUNE_SIZES = SOURCES = [300, 3000]
"""

every_notebook = pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem
)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


def count_plots(notebook):
    kinds = [kind for output in outputs(notebook) for kind in output.get("data", {})]
    return sum(kind.startswith("image/") for kind in kinds)


@pytest.mark.unsanitized
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@every_notebook
def test_it_runs(path, device, request, tmp_path):
    notebook = nbformat.read(path, 4)
    if any("skimage" in cell.source for cell in notebook.cells):
        pytest.importorskip("skimage")
    (parameters,) = (
        cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])
    )
    parameters.source += SMALL
    notebook.cells.append(nbformat.v4.new_code_cell("print(device.id)"))

    (tmp_path / "recorded").mkdir()
    x, idx = np.zeros(900, "f4"), np.zeros(200, "u4")
    simtops.sweep(simtops.gather, x, idx, blocks=1, seconds=0).to_csv(tmp_path / "recorded/a.csv")
    homes = (Path(simtops.__file__).parent.parent, Path(_simtops.__file__).parent)
    environment = dict(os.environ, PYTHONPATH=os.pathsep.join(map(str, homes)))
    if device == "cuda":
        environment |= request.getfixturevalue("gpu_variables")
    else:
        environment["CUDA_VISIBLE_DEVICES"] = ""
    client = nbclient.NotebookClient(
        notebook, coalesce_streams=True, resources={"metadata": {"path": tmp_path}}
    )
    client.execute(env=environment)

    assert outputs(notebook)[-1].text.startswith(device)
    assert [output.text for output in outputs(notebook) if output.get("name") == "stderr"] == []
    assert count_plots(notebook) > 0
    if path.stem == "1-block-count":
        assert count_plots(notebook) == 4, "three of its own, and one beside the recorded sweep"


@every_notebook
def test_it_is_committed_executed_and_uses_public_names(path):
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code] == list(range(1, len(code) + 1))
    assert count_plots(notebook) > 0
    assert "Emulated" not in path.read_text("utf-8")
    used = re.findall(r"\bsimtops\.(\w+)", "\n".join(cell.source for cell in code))
    assert set(used) <= set(simtops.__all__)


def test_recorded_sweeps_load_and_come_from_real_gpus():
    for path in FOLDER.glob("recorded/*.csv"):
        assert "Emulated" not in simtops.Sweep.from_csv(path).hardware
