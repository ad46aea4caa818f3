"""Cases drawn at random, to find the slow corners that hand-picked ones miss.

A case depends only on the seed, its number and the size limit, so `--seed 3 -k "#017"` repeats it.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from random import Random

from ..case import Case, Job, Options
from ..contest import timed_jobs
from ..inputs import LAYOUTS, SPREADS, Indices, Values, resized
from ..workloads import gather, patterns, reduce, scatter, segments

MIN_SIZE = 16
FLOATS = ("float32", "float32", "float64")
NUMBERS = (*FLOATS, "float16", "int32", "int64")
DTYPES = (*NUMBERS, "bool", "uint8", "int8", "int16")
INDEX_DTYPES = ("int64", "int64", "int64", "int32", "int32", "uint32", "uint64", "uint16", "uint8")
TENSOR_LAYOUTS = ("C", "F", "strided", "padded")
PEERS = ("numpy", "torch", "scipy", "arrow", "bottleneck", "opencv", "numbagg")


class Draw(Random):
    """The choices that make one case, whose largest array has about `size` elements."""

    def __init__(self, seed: str, max_size: int, tensors_available: bool) -> None:
        super().__init__(seed)
        self.size = self.log_uniform(MIN_SIZE, max_size)
        self.tensors = self.random() < 0.25 and tensors_available
        self.paused = self.random() < 0.25

    def log_uniform(self, low: float, high: float) -> int:
        return max(1, round(low * (high / low) ** self.random()))

    def shape(self, *ndims: int) -> tuple[int, ...]:
        lengths, left = [], float(self.size)
        for remaining in range(self.choice(ndims or (1, 2, 2, 3)) - 1, 0, -1):
            lengths.append(self.log_uniform(2, max(2, left / 2**remaining)))
            left /= lengths[-1]
        lengths.append(max(2, int(left)))
        self.shuffle(lengths)
        return tuple(lengths)

    def layout(self) -> str:
        unusual = self.choice(TENSOR_LAYOUTS if self.tensors else LAYOUTS)
        return "C" if self.random() < 0.5 else unusual

    def values(self, shape: tuple[int, ...], dtypes: tuple[str, ...] = DTYPES) -> Values:
        return Values(shape, self.choice(dtypes), self.layout())

    def spread(self) -> str:
        return "uniform" if self.random() < 0.5 else self.choice(SPREADS)

    def indices(self, shape: tuple[int, ...]) -> Indices:
        return Indices(shape, self.choice(INDEX_DTYPES), self.spread())

    def indexed_shapes(self, *ndims: int) -> tuple[tuple[int, ...], tuple[int, ...], int]:
        """The shapes of an indexed array and of what moves in or out, and the indexed axis."""
        shape = self.shape(*ndims)
        axis = self.choice((0, self.randrange(len(shape))))
        shorter = resized(shape, axis, self.log_uniform(max(1, shape[axis] / 1000), shape[axis]))
        return (shape, shorter, axis) if self.random() < 0.3 else (shorter, shape, axis)

    def groups(self, count: int, given_as: str) -> segments.Groups:
        size = self.log_uniform(1, count)
        return segments.Groups(size, given_as, self.spread(), one_off=self.random() < 0.5)


def draw_gather(draw: Draw) -> Case:
    table, moved, axis = draw.indexed_shapes()
    return gather.gather(draw.values(table), draw.indices((moved[axis],)), axis)


def draw_gather_along_axis(draw: Draw) -> Case:
    table, moved, axis = draw.indexed_shapes(2, 2, 3)
    return gather.gather_along_axis(draw.values(table), draw.indices(moved), axis)


def draw_reduction(draw: Draw) -> Case:
    op, values = draw.choice(("sum", "sum", "mean", *reduce.OPERATIONS)), draw.values(draw.shape())
    ndim, finds_position = len(values.shape), op.startswith("arg")
    axes: list[reduce.Axis] = [None, *range(ndim if ndim > 1 else 0)]
    if ndim == 3 and not finds_position:
        axes += [(0, 1), (0, 2), (1, 2)]
    axis = draw.choice(axes)
    if values.dtype.startswith("float"):
        # A short line could be all NaN, which has no position of a maximum.
        may_skip = not (finds_position and isinstance(axis, int) and values.shape[axis] < 16)
        if op == "prod":
            values = replace(values, content="near-one")
        elif may_skip and draw.random() < 0.2:
            values = replace(values, content="nans")
    return reduce.reduction(op, values, axis)


def draw_scatter(draw: Draw) -> Case:
    op, dtype = draw.choice(("sum", "sum", "set", "min", "max")), draw.choice(NUMBERS)
    if draw.random() < 0.25:
        shape, moved, axis = draw.indexed_shapes(2, 2, 3)
        indices = draw.indices(moved)
        return scatter.scatter_along_axis(op, Values(shape, dtype), indices, axis, draw.layout())
    shape, moved, axis = draw.indexed_shapes()
    indices = draw.indices((moved[axis],))
    return scatter.scatter(op, Values(shape, dtype), indices, axis, draw.layout())


def draw_segment_reduce(draw: Draw) -> Case:
    op, values = draw.choice(("sum", "mean", "min", "max")), draw.values(draw.shape(1, 2), NUMBERS)
    axis = draw.choice((0, draw.randrange(len(values.shape))))
    groups = draw.groups(values.shape[axis], draw.choice(("offsets", "ids")))
    return segments.segment_reduce(op, values, groups, axis)


def draw_bags(draw: Draw) -> Case:
    width = draw.log_uniform(2, min(512, draw.size / 4))
    count = draw.size // width
    table = draw.values((draw.log_uniform(2, count), width), (*FLOATS, "float16"))
    op = draw.choice(("sum", "sum", "mean", "max"))
    return segments.bags(op, table, draw.indices((count,)), draw.groups(count, "offsets"))


def draw_transpose(draw: Draw) -> Case:
    values = draw.values(draw.shape(2, 2, 3, 4))
    axes = list(range(len(values.shape)))
    while axes == sorted(axes):
        draw.shuffle(axes)
    return patterns.transpose(values, tuple(axes))


def draw_cumsum(draw: Draw) -> Case:
    values = draw.values(draw.shape())
    return patterns.cumsum(values, draw.randrange(len(values.shape)))


def draw_stencil(draw: Draw) -> Case:
    return patterns.stencil(draw.values(draw.shape(), FLOATS), draw.choice(("box", "star")))


def draw_blur(draw: Draw) -> Case:
    channels = draw.choice(((), (3,)))
    pixels = draw.size // math.prod(channels)
    height = max(2, round(math.sqrt(pixels) * draw.uniform(0.5, 1.5)))
    image = draw.values((height, max(2, pixels // height), *channels), (*FLOATS, "uint8", "uint16"))
    return patterns.blur(image, draw.choice((0.8, 1.5, 3)))


def draw_elementwise(draw: Draw) -> Case:
    left = draw.values(draw.shape())
    shape = draw.choice((left.shape, resized(left.shape, draw.randrange(len(left.shape)), 1)))
    right = draw.values(shape, (left.dtype,) if draw.random() < 0.8 else DTYPES)
    return patterns.elementwise(draw.choice(("add", "multiply", "minimum", "maximum")), left, right)


WEIGHTS: dict[Callable[[Draw], Case], int] = {
    draw_gather: 8,
    draw_gather_along_axis: 2,
    draw_reduction: 12,
    draw_scatter: 6,
    draw_segment_reduce: 3,
    draw_bags: 3,
    draw_transpose: 2,
    draw_cumsum: 2,
    draw_stencil: 1,
    draw_blur: 1,
    draw_elementwise: 2,
}


def draw_case(number: int, options: Options, tensors_available: bool) -> Case:
    draw = Draw(f"{options.seed}/{number}", options.max_size, tensors_available)
    case = draw.choices(list(WEIGHTS), list(WEIGHTS.values()))[0](draw)
    case = case.on_tensors() if draw.tensors else case
    case = case.after_pause() if draw.paused else case
    return replace(case, name=f"#{number:03} {case.name}").against(*PEERS)


def jobs(options: Options) -> list[Job]:
    tensors_available = find_spec("torch") is not None
    cases = (draw_case(number, options, tensors_available) for number in range(options.count))
    return timed_jobs(cases, options)
