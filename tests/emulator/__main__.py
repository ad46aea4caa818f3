"""`python -m tests.emulator [folder]` builds, and prints the folder for LD_LIBRARY_PATH."""

import sys

from . import build

print(build(*sys.argv[1:2]).parent)
