"""`transpose`, `cumsum`, `stencil`, `blur` and the elementwise maps."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np

import simtops

from ..case import Array, Call, Case, Form, Problem
from ..inputs import Values
from .common import along, suits_arrow, suits_opencv, widened


def transpose(values: Values, axes: tuple[int, ...]) -> Case:
    def build() -> Problem:
        x = values.make()

        def numpy_forms() -> Iterator[Form]:
            yield Form("copy", lambda: x.transpose(axes).copy())

        def torch_forms() -> Iterator[Form]:
            import torch

            t, dense = torch.from_numpy(x), torch.contiguous_format
            yield Form("clone", lambda: t.permute(axes).clone(memory_format=dense))

        def opencv_forms() -> Iterator[Form]:
            swaps_image = axes == (1, 0) or (axes == (1, 0, 2) and x.shape[2] <= 4)
            if swaps_image and suits_opencv(x):
                import cv2

                yield Form("transpose", lambda: cv2.transpose(x))

        return Problem(
            inputs=(x,),
            bind=lambda x: lambda: simtops.transpose(x, axes),
            expected=lambda: x.transpose(axes).copy(),
            peers={"numpy": numpy_forms, "torch": torch_forms, "opencv": opencv_forms},
            bytes_read=x.nbytes,
            exact=True,
        )

    return Case(f"transpose {values} axes={','.join(map(str, axes))}", build)


def cumsum(values: Values, axis: int = 0) -> Case:
    def build() -> Problem:
        x = values.make()

        def numpy_forms() -> Iterator[Form]:
            yield Form("cumsum", lambda: x.cumsum(axis))

        def torch_forms() -> Iterator[Form]:
            import torch

            t = torch.from_numpy(x)
            yield Form("cumsum", lambda: t.cumsum(axis))

        def arrow_forms() -> Iterator[Form]:
            if x.ndim == 1 and suits_arrow(x) and (x.dtype.kind == "f" or x.itemsize == 8):
                import pyarrow as pa

                column, scan = pa.array(x), import_module("pyarrow.compute").cumulative_sum
                yield Form("cumulative_sum", lambda: scan(column))

        return Problem(
            inputs=(x,),
            bind=lambda x: lambda: simtops.cumsum(x, axis),
            expected=lambda: widened(x).cumsum(axis).astype(x[:0].cumsum().dtype, copy=False),
            peers={"numpy": numpy_forms, "torch": torch_forms, "arrow": arrow_forms},
            bytes_read=x.nbytes,
        )

    return Case(f"cumsum {values} axis={axis}", build)


def correlate(x: Array, weights: Array) -> Array:
    """A stencil of odd size with reflected edges, as a sum of shifted views."""
    padded = np.pad(x, [(length // 2, length // 2) for length in weights.shape], "symmetric")
    total = np.zeros(x.shape, np.result_type(x, weights))
    term = np.empty_like(total)
    for corner in np.argwhere(weights):
        window = tuple(slice(start, start + n) for start, n in zip(corner, x.shape, strict=True))
        total += np.multiply(padded[window], weights[tuple(corner)], out=term)
    return total


def stencil_weights(ndim: int, window: str, dtype: str) -> Array:
    """Three points wide, as a full "box" or a "star". Unequal, so no peer can factor them."""
    weights = np.linspace(0.1, 1, 3**ndim, dtype=dtype).reshape((3,) * ndim) ** 2
    if window == "star":
        weights[np.abs(np.indices(weights.shape) - 1).sum(axis=0) > 1] = 0
    return weights


def torch_correlate(t: Any, kernel: Any) -> Any:
    import torch.nn.functional as functional

    # One point beyond the edge, reflecting and replicating are the same.
    padded = functional.pad(t[None, None], (1, 1) * t.ndim, mode="replicate")
    return getattr(functional, f"conv{t.ndim}d")(padded, kernel[None, None])[0, 0]


def stencil(values: Values, window: str = "box") -> Case:
    weights = stencil_weights(len(values.shape), window, values.dtype)

    def build() -> Problem:
        x = values.make()

        def numpy_forms() -> Iterator[Form]:
            yield Form("shifted views", lambda: correlate(x, weights))

        def scipy_forms() -> Iterator[Form]:
            from scipy import ndimage

            function = ndimage.correlate1d if x.ndim == 1 else ndimage.correlate
            yield Form(function.__name__, lambda: function(x, weights))

        def torch_forms() -> Iterator[Form]:
            if x.size * weights.size > 1 << 29:  # It may unfold every window into memory.
                return
            import torch

            t, kernel = torch.from_numpy(x), torch.from_numpy(weights)
            yield Form("conv", lambda: torch_correlate(t, kernel))

        def opencv_forms() -> Iterator[Form]:
            if x.ndim <= 2 and suits_opencv(x):
                import cv2

                image, kernel, edge = np.atleast_2d(x), np.atleast_2d(weights), cv2.BORDER_REFLECT
                yield Form("filter2D", lambda: cv2.filter2D(image, -1, kernel, borderType=edge))

        return Problem(
            inputs=(x,),
            bind=lambda x: lambda: simtops.stencil(x, weights),
            expected=lambda: correlate(widened(x), weights).astype(values.dtype),
            peers={
                "numpy": numpy_forms,
                "scipy": scipy_forms,
                "torch": torch_forms,
                "opencv": opencv_forms,
            },
            bytes_read=x.nbytes,
        )

    return Case(f"stencil {values} {np.count_nonzero(weights)}-point {window}", build)


def blur(values: Values, sigma: float) -> Case:
    """Blurs the first two axes of an image; a third holds its channels."""
    radius = int(4 * sigma + 0.5)

    def build() -> Problem:
        x = values.make()

        def expected() -> Array:
            bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
            result = x
            for axis in (0, 1):
                result = correlate(result, (bell / bell.sum()).reshape(along(axis, x.ndim)))
            return (result if x.dtype.kind == "f" else np.rint(result)).astype(values.dtype)

        def scipy_forms() -> Iterator[Form]:
            from scipy import ndimage

            yield Form("gaussian_filter", lambda: ndimage.gaussian_filter(x, sigma, axes=(0, 1)))

        def opencv_forms() -> Iterator[Form]:
            if suits_opencv(x):
                import cv2

                size, edge = (2 * radius + 1,) * 2, cv2.BORDER_REFLECT
                yield Form(
                    "GaussianBlur", lambda: cv2.GaussianBlur(x, size, sigma, borderType=edge)
                )

        return Problem(
            inputs=(x,),
            bind=lambda x: lambda: simtops.blur(x, sigma, axes=(0, 1)),
            expected=expected,
            peers={"scipy": scipy_forms, "opencv": opencv_forms},
            bytes_read=x.nbytes,
            slack=1,
        )

    return Case(f"blur {values} sigma={sigma:g}", build)


def elementwise(op: str, left: Values, right: Values) -> Case:
    def bind(a: Any, b: Any) -> Call:
        function = getattr(simtops, op)
        return lambda: function(a, b)

    def build() -> Problem:
        a, b, ufunc = left.make(), right.make(), getattr(np, op)
        if b is a:  # Equal recipes share one array, which would halve the reading.
            b = np.flip(a).copy()

        def numpy_forms() -> Iterator[Form]:
            yield Form(op, lambda: ufunc(a, b))

        def torch_forms() -> Iterator[Form]:
            import torch

            function, s, t = getattr(torch, op), torch.from_numpy(a), torch.from_numpy(b)
            yield Form(op, lambda: function(s, t))

        def opencv_forms() -> Iterator[Form]:
            # It does not broadcast, and its integers saturate.
            alike = (a.shape, a.dtype) == (b.shape, b.dtype) and a.dtype.kind == "f"
            if alike and a.ndim <= 2 and suits_opencv(a):
                import cv2

                name = op.removesuffix("imum")
                function, first, second = getattr(cv2, name), np.atleast_2d(a), np.atleast_2d(b)
                yield Form(name, lambda: function(first, second))

        return Problem(
            inputs=(a, b),
            bind=bind,
            expected=lambda: ufunc(a, b),
            peers={"numpy": numpy_forms, "torch": torch_forms, "opencv": opencv_forms},
            bytes_read=a.nbytes + b.nbytes,
            exact=True,
        )

    return Case(f"{op} {left} and {right}", build)
