"""One small call of each operation, for the rules that all of them share."""

import functools

import numpy as np
import pytest

import simtops

REDUCTIONS = ["sum", "prod", "mean", "min", "max", "minmax", "argmin", "argmax", "var", "std"]
MAPS = ["add", "multiply", "minimum", "maximum"]
SCATTERS = ["scatter", "scatter_along_axis"]
OTHERS = ["gather", "gather_along_axis", "transpose", "cumsum", "segment_reduce", "gather_reduce"]
OTHERS += ["stencil", "blur", "matmul"]
NAMES = OTHERS + SCATTERS + REDUCTIONS + MAPS
# One of each group of operations that share their code.
FAMILIES = OTHERS + SCATTERS + ["sum", "minmax", "argmax", "var", "add"]

every_operation = pytest.mark.parametrize("name", NAMES)
every_family = pytest.mark.parametrize("name", FAMILIES)


def arguments(name, convert=lambda x: x, scale=1):
    """Fresh positional arguments, with `convert` applied to each array."""
    x = convert(np.arange(24 * scale, dtype="f4").reshape(-1, 4) * 7 % 5)
    rows = np.tile([5, 0, 2, 0], scale)
    along = np.arange(12 * scale).reshape(-1, 2) % 3
    match name:
        case "gather":
            return x, convert(rows)
        case "gather_along_axis":
            return x, convert(along)
        case "scatter":
            return x, convert(rows), convert(np.arange(16 * scale, dtype="f4").reshape(-1, 4))
        case "scatter_along_axis":
            return x, convert(along), convert(np.full(along.shape, 9, "f4"))
        case "segment_reduce":
            return x, simtops.Segments(ids=convert(np.tile([2, 0, 0, 2, 3, 0], scale)))
        case "gather_reduce":
            return (
                x,
                convert(rows),
                simtops.Segments(offsets=convert(np.array([0, 1, 1, len(rows)]))),
            )
        case "stencil":
            return x, convert(np.arange(6, dtype="f4").reshape(3, 2))
        case "blur":
            return x, 1
        case "matmul":
            return x, convert(np.arange(12, dtype="f4").reshape(4, 3))
        case "transpose":
            return (x,)
    return (x, convert(np.arange(4, dtype="f4"))) if name in MAPS else (x, 0)


def without_waiting(name):
    """The operation, in a mode that reads nothing back from a GPU."""
    keywords = {"mode": "clip"} if name.startswith(("gather", "scatter")) else {}
    return functools.partial(getattr(simtops, name), **keywords)


def parts(result):
    """`minmax` gives two arrays where the rest give one."""
    return result if isinstance(result, tuple) else (result,)


def on_cpu(name, scale=1):
    return parts(getattr(simtops, name)(*arguments(name, scale=scale), device="cpu"))


def as_out(arrays):
    return tuple(arrays) if len(arrays) > 1 else arrays[0]
