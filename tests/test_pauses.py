"""Calls that come after a pause, and so find the CPU's workers asleep."""

import time

import numpy as np
import pytest

import simtops

from .arrays import (
    assert_same_bits,
    order_sensitive,
    random_bits,
)
from .backends import each_isa


@pytest.mark.parametrize("count", [40_000, 200_003, 600_007])
def test_calls_that_find_the_workers_asleep(rng, count):
    x, idx = order_sensitive(rng, count, "f8"), rng.integers(count, size=count)
    simtops.set_num_threads(3)
    for call in (
        lambda **keywords: simtops.gather(x, idx, **keywords),
        lambda **keywords: simtops.var(x, **keywords),
        lambda **keywords: simtops.cumsum(x, **keywords),
        lambda **keywords: simtops.blur(x, 2, **keywords),
        lambda **keywords: simtops.scatter(np.zeros(99), idx % 99, x, op="sum", **keywords),
    ):
        time.sleep(0.002)
        assert_same_bits(call(), call(launch=simtops.Launch(1)))


def test_a_pause_lengthens_the_shortcuts_and_changes_nothing(rng):
    x, idx = random_bits(rng, (300, 170), "i4"), rng.integers(170, size=100)
    for call in (
        lambda **keywords: simtops.gather(x, idx, 1, **keywords),
        lambda **keywords: simtops.gather(x, np.tile(idx, 9), **keywords),
        lambda **keywords: simtops.add(x.T, x.T[:1], **keywords),
    ):
        time.sleep(0.002)
        found, general = call(), call(device="cpu")
        assert_same_bits(found, general)
        assert found.strides == general.strides


# Longer than a tick of any kernel's coarse clock.
TICK = 0.011


@each_isa
@pytest.mark.parametrize("name", ["sum", "mean", "var", "minmax", "argmin"])
def test_a_pause_changes_no_bit_of_a_small_reduction(rng, name):
    call = getattr(simtops, name)
    for shape, axis in ((19, 40), 0), ((300, 7), 1), ((5, 62, 4), 1), ((9, 41), 1), ((900, 2), 0):
        zeros = rng.choice([0.0, -0.0], shape)
        for x in order_sensitive(rng, shape, "f4"), random_bits(rng, shape, "i8")[::-1], zeros:
            time.sleep(TICK)
            assert_same_bits(np.asarray(call(x, axis)), np.asarray(call(x, axis, device="cpu")))


@each_isa
def test_a_small_gather_after_a_pause(rng):
    x, idx = random_bits(rng, 47, "i1"), rng.integers(47, size=1400)
    for last in (46, -1):
        idx[-1] = last
        time.sleep(TICK)
        assert_same_bits(simtops.gather(x, idx), x[idx])
