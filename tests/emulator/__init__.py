"""An emulated CUDA driver that runs the sources in kernels/ on the CPU. See README.md."""

from .builder import build, cuda_include, find_nvcc
from .control import Emulator

__all__ = ["Emulator", "build", "cuda_include", "find_nvcc"]
