"""Recipes for input arrays. A recipe prints as all that is needed to rebuild its array."""

import math
import zlib
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

import numpy as np

from .case import Array

LAYOUTS = ("C", "F", "strided", "padded", "reversed", "swapped")
SPREADS = ("uniform", "sorted", "even", "power-law", "giant", "all-equal")


def generator_for(recipe: object) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(str(recipe).encode()))


def recipe_name(dtype: str, shape: tuple[int, ...], *traits: str) -> str:
    unusual = [trait for trait in traits if trait not in ("C", "plain", "uniform")]
    return ":".join([f"{dtype}[{','.join(map(str, shape))}]", *unusual])


@dataclass(frozen=True)
class Values:
    """Random numbers around zero, so that a lost or doubled term shows in their sum."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    layout: str = "C"
    content: str = "plain"  # Floats may also be "nans" (a tenth), "subnormal" or "near-one".

    def __str__(self) -> str:
        return recipe_name(self.dtype, self.shape, self.layout, self.content)

    def make(self) -> Array:
        """The array, which neighbouring cases share: copy it before writing to it."""
        return _make_values(self)


@lru_cache(maxsize=2)
def _make_values(recipe: Values) -> Array:
    rng, dtype = generator_for(recipe), np.dtype(recipe.dtype)
    if dtype.kind != "f":
        low, high = {"b": (0, 2), "u": (0, 200), "i": (-100, 100)}[dtype.kind]
        return arrange(rng.integers(low, high, recipe.shape, dtype), recipe.layout)
    x: Array = rng.random(recipe.shape, np.float64 if dtype == np.float64 else np.float32)
    x -= 0.5
    if recipe.content == "nans":
        x[rng.integers(0, 10, recipe.shape, np.uint8) == 0] = np.nan
    elif recipe.content == "subnormal":
        x *= np.finfo(dtype).smallest_normal
    elif recipe.content == "near-one":
        x = 1 + x / 1024
    return arrange(x.astype(dtype, copy=False), recipe.layout)


def arrange(x: Array, layout: str) -> Array:
    """An array of the same shape and the same numbers, laid out differently in memory."""
    *leading, last = x.shape
    match layout:
        case "C":
            return x
        case "F":
            return x.reshape(x.shape[::-1]).T
        case "reversed":
            return x[::-1]
        case "swapped":
            return x.astype(x.dtype.newbyteorder())
        case "strided":
            view = np.zeros((*leading, 2 * last), x.dtype)[..., ::2]
        case "padded":
            view = np.zeros((*leading, last + 3), x.dtype)[..., 1 : last + 1]
        case _:
            raise ValueError(f"unknown layout {layout}")
    view[...] = x
    return view


class IndexRecipe(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    def make(self, bound: int) -> Array:
        """Indices in [0, bound)."""


@dataclass(frozen=True)
class Indices:
    shape: tuple[int, ...]
    dtype: str = "int64"
    spread: str = "uniform"

    def __str__(self) -> str:
        return recipe_name(self.dtype, self.shape, self.spread)

    def make(self, bound: int) -> Array:
        bound = min(bound, np.iinfo(self.dtype).max + 1)
        flat = draw_indices(generator_for(self), math.prod(self.shape), bound, self.spread)
        return flat.astype(self.dtype, copy=False).reshape(self.shape)


def draw_indices(rng: np.random.Generator, count: int, bound: int, spread: str) -> Array:
    match spread:
        case "uniform":
            return rng.integers(0, bound, count)
        case "sorted":
            return np.sort(rng.integers(0, bound, count, np.uint32))
        case "even":  # Rising, and each value as often as any other.
            return np.arange(count) * bound // count
        case "power-law":  # Zipf's law; the large prime keeps popular values from being neighbours.
            ranks = np.exp(rng.random(count) * math.log(bound + 1)).astype(np.int64)
            return ranks * 2654435761 % bound
        case "giant":  # Nine in ten are one value.
            strays = rng.integers(0, 10, count, np.uint8) == 0
            return np.where(strays, rng.integers(0, bound, count), bound // 2)
        case "all-equal":
            return np.full(count, bound // 2)
    raise ValueError(f"unknown spread {spread}")


def resized(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])
