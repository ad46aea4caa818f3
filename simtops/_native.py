"""The extension module, under a name that _native.pyi can give types to."""

from _simtops import *  # noqa: F403
