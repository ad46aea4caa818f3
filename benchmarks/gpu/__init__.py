"""The GPU's own workloads and clocks. Inputs and expected answers come from the CPU's workloads."""

import os

# JAX would otherwise take most of the device's memory as it starts.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
