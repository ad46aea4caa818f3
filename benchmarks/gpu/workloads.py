"""Each operation on the GPU. A peer is a function of its library and the uploaded inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

import simtops

from ..case import Call, Case, Problem
from ..inputs import Indices, Values
from ..workloads import gather as cpu_gather
from ..workloads import patterns, reduce, scatter, segments
from ..workloads.common import TORCH_REDUCTIONS

# No peer waits for its kernel to report a bad index, as the default mode would.
NO_READ_BACK = {"mode": "clip"}


@dataclass
class GpuCase:
    on_cpu: Case
    function: Callable[..., Any]
    arguments: Callable[..., tuple[Any, ...]]  # From the uploaded inputs; not timed.
    peers: dict[str, Callable[..., Any]]
    keywords: dict[str, Any] = field(default_factory=dict)
    deterministic: bool = False

    @property
    def name(self) -> str:
        return self.on_cpu.name

    def bind(self, arrays: list[Any], **overrides: Any) -> Call:
        return partial(self.function, *self.arguments(*arrays), **self.keywords, **overrides)


def gather(table: Values, indices: Indices) -> GpuCase:
    peers: dict[str, Callable[..., Any]] = {
        "cupy take": lambda _, x, idx: x.take(idx, 0),
        "torch index_select": lambda _, x, idx: x.index_select(0, idx),
        "torch x[i]": lambda _, x, idx: x[idx],
        "jax take": lambda jax, x, idx: jax.numpy.take(x, idx, 0, mode="clip"),
    }
    on_cpu = cpu_gather.gather(table, indices)
    return GpuCase(on_cpu, simtops.gather, lambda x, idx: (x, idx), peers, NO_READ_BACK)


def reduction(op: str, values: Values, axis: int | None = None) -> GpuCase:
    torch_name, dims = TORCH_REDUCTIONS[op], () if axis is None else (axis,)
    peers: dict[str, Callable[..., Any]] = {
        f"cupy {op}": lambda _, x: getattr(x, op)(axis),
        f"torch {torch_name}": lambda _, x: getattr(x, torch_name)(*dims),
        f"jax {op}": lambda _, x: getattr(x, op)(axis),
    }
    on_cpu = reduce.reduction(op, values, axis)
    return GpuCase(on_cpu, getattr(simtops, op), lambda x: (x, axis), peers)


def add(values: Values) -> GpuCase:
    peers = {f"{library} add": lambda _, a, b: a + b for library in ("cupy", "torch", "jax")}
    on_cpu = patterns.elementwise("add", values, values)
    return GpuCase(on_cpu, simtops.add, lambda a, b: (a, b), peers)


def cumsum(values: Values, axis: int) -> GpuCase:
    peers = {f"{name} cumsum": lambda _, x: x.cumsum(axis) for name in ("cupy", "torch", "jax")}
    return GpuCase(patterns.cumsum(values, axis), simtops.cumsum, lambda x: (x, axis), peers)


def transpose(values: Values) -> GpuCase:
    peers: dict[str, Callable[..., Any]] = {
        "cupy copy": lambda cupy, x: cupy.ascontiguousarray(x.T),
        "torch contiguous": lambda _, x: x.T.contiguous(),
        "jax transpose": lambda _, x: x.T,
    }
    return GpuCase(patterns.transpose(values, (1, 0)), simtops.transpose, lambda x: (x,), peers)


def stencil(values: Values) -> GpuCase:
    weights = patterns.stencil_weights(2, "box", values.dtype)
    height, width = values.shape

    @cache
    def resident_weights(library: Any) -> Any:
        array = library.asarray(weights)
        return array.cuda() if library.__name__ == "torch" else array

    def by_cupy(cupy: Any, x: Any) -> Any:
        return import_module("cupyx.scipy.ndimage").correlate(x, resident_weights(cupy))

    def by_jax(jax: Any, x: Any) -> Any:
        padded = jax.numpy.pad(x, 1, "symmetric")
        corners = [(i, j) for i in range(3) for j in range(3)]
        return sum(weights[i, j] * padded[i : i + height, j : j + width] for i, j in corners)

    peers: dict[str, Callable[..., Any]] = {
        "cupy correlate": by_cupy,
        "torch conv": lambda torch, x: patterns.torch_correlate(x, resident_weights(torch)),
        "jax shifted views": by_jax,
    }
    return GpuCase(patterns.stencil(values), simtops.stencil, lambda x: (x, weights), peers)


def _with_ids(case: Case) -> Case:
    """Adds each element's segment to inputs that end with offsets, for peers that want labels."""

    def build() -> Problem:
        problem = case.build()
        lengths = np.diff(problem.inputs[-1])
        problem.inputs += (np.repeat(np.arange(len(lengths)), lengths),)
        return problem

    return replace(case, build=build)


def _cupy_segment_sum(cupy: Any, x: Any, offsets: Any, ids: Any) -> Any:
    sums = cupy.zeros((len(offsets) - 1, *x.shape[1:]), x.dtype)
    cupy.add.at(sums, ids, x)
    return sums


def _torch_segment_sum(_: Any, x: Any, offsets: Any, ids: Any) -> Any:
    return x.new_zeros((len(offsets) - 1, *x.shape[1:])).index_add_(0, ids, x)


def _jax_segment_sum(jax: Any, x: Any, offsets: Any, ids: Any) -> Any:
    return jax.ops.segment_sum(x, ids, len(offsets) - 1, indices_are_sorted=True)


SEGMENT_SUMS: dict[str, Callable[..., Any]] = {
    "cupy add.at": _cupy_segment_sum,
    "torch index_add_": _torch_segment_sum,
    "jax segment_sum": _jax_segment_sum,
}


def segment_sum(values: Values, groups: segments.Groups) -> GpuCase:
    def by_torch(torch: Any, x: Any, offsets: Any, _: Any) -> Any:
        return torch.segment_reduce(x, "sum", offsets=offsets, unsafe=True)

    return GpuCase(
        _with_ids(segments.segment_reduce("sum", values, groups)),
        simtops.segment_reduce,
        lambda x, offsets, _: (x, simtops.Segments(offsets=offsets)),
        {**SEGMENT_SUMS, "torch segment_reduce": by_torch},
    )


def bag_sum(table: Values, indices: Indices, groups: segments.Groups) -> GpuCase:
    def gather_first(add_up: Callable[..., Any]) -> Callable[..., Any]:
        return lambda library, x, idx, *keys: add_up(library, x[idx], *keys)

    def by_torch(torch: Any, x: Any, idx: Any, offsets: Any, _: Any) -> Any:
        return torch.embedding_bag(x, idx, offsets, include_last_offset=True)[0]

    peers = {label: gather_first(add_up) for label, add_up in SEGMENT_SUMS.items()}
    return GpuCase(
        _with_ids(segments.bags("sum", table, indices, groups)),
        simtops.gather_reduce,
        lambda x, idx, offsets, _: (x, idx, simtops.Segments(offsets=offsets)),
        {**peers, "torch embedding_bag": by_torch},
        NO_READ_BACK,
    )


def scatter_add(target: Values, indices: Indices) -> GpuCase:
    """Against PyTorch's deterministic mode alone: the other peers' bits vary from run to run."""
    peers: dict[str, Callable[..., Any]] = {
        "torch deterministic index_add_": lambda _, t, idx, v: t.index_add_(0, idx, v),
        "torch deterministic index_put_": lambda _, t, idx, v: t.index_put_((idx,), v, True),
    }
    return GpuCase(
        scatter.scatter("sum", target, indices),
        simtops.scatter,
        lambda *arrays: arrays,
        peers,
        {"op": "sum", **NO_READ_BACK},
        deterministic=True,
    )
