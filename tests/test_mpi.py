"""simtops.mpi on real ranks of one machine."""

import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec

import pytest

from .conftest import ROOT

MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
pytestmark = [
    pytest.mark.skipif(not (MPIEXEC and find_spec("mpi4py")), reason="needs mpi4py and mpiexec"),
    pytest.mark.unsanitized,
]


def run_ranks(ranks, checks, **variables):
    loopback = {"HYDRA_IFACE": "lo", "FI_TCP_IFACE": "lo"}
    # Under `-m mpi4py` a rank that fails an assertion takes the others with it.
    script = [sys.executable, "-m", "mpi4py", "-m", "tests.mpi_ranks", *checks]
    result = subprocess.run(
        [MPIEXEC, "-n", str(ranks), *script],
        cwd=ROOT,
        env=os.environ | loopback | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    assert f"passed on {ranks}" in result.stdout


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_host_arrays(ranks):
    run_ranks(ranks, ["reductions", "segments", "accuracy", "emptiness", "errors", "communicators"])


def test_gpu_arrays(gpu_variables):
    run_ranks(2, ["gpu"], **gpu_variables)


def test_importing_simtops_does_not_start_mpi(python):
    assert python("import sys; print('mpi4py' in sys.modules)") == "False"


def test_a_call_without_mpi4py_says_what_to_install(python):
    program = """
        import sys
        sys.modules["mpi4py"] = None
        try:
            simtops.mpi.sum([1])
        except ModuleNotFoundError as error:
            print(*error.__notes__)
    """
    assert "pip install mpi4py" in python(program)
