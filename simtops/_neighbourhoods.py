"""Weights for the two classic neighbourhoods of a grid."""

import operator
from typing import SupportsIndex

import numpy as np
from numpy.typing import NDArray


def _shape(ndim: SupportsIndex, radius: SupportsIndex) -> tuple[int, ...]:
    ndim, radius = operator.index(ndim), operator.index(radius)
    if ndim < 1:
        raise ValueError(f"ndim must be at least 1, not {ndim}")
    if radius < 0:
        raise ValueError(f"radius must be at least 0, not {radius}")
    return (2 * radius + 1,) * ndim


def moore(ndim: SupportsIndex, radius: SupportsIndex = 1) -> NDArray[np.float64]:
    """Weights of one for the box that reaches `radius` along every axis, centre included.

    >>> simtops.moore(2)
    array([[1., 1., 1.],
           [1., 1., 1.],
           [1., 1., 1.]])
    """
    return np.ones(_shape(ndim, radius))


def von_neumann(ndim: SupportsIndex, radius: SupportsIndex = 1) -> NDArray[np.float64]:
    """Weights of one for the points within `radius` steps along the axes, centre included.

    >>> simtops.von_neumann(2)
    array([[0., 1., 0.],
           [1., 1., 1.],
           [0., 1., 0.]])
    """
    reach = operator.index(radius)
    steps = sum(np.abs(places - reach) for places in np.indices(_shape(ndim, reach), sparse=True))
    return np.asarray(steps <= reach, np.float64)
