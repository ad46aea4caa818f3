"""Times simtops beside the libraries it competes with. Run `python -m benchmarks --help`."""

import os

# Runtimes read these as they load, so they are set before any module here imports NumPy.
# Idle OpenMP workers would otherwise spin for 200 ms, on the cores of the next contender.
os.environ["KMP_BLOCKTIME"] = "5"
os.environ.setdefault("NUMBAGG_CACHE", "true")
for _name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
    del os.environ[_name]
