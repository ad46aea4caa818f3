"""What every operation accepts and refuses."""

import sys

import numpy as np
import pytest

import simtops

from .arrays import LAYOUTS, WRITABLE_LAYOUTS, assert_same
from .backends import per_device
from .operations import NAMES, SCATTERS, arguments, as_out, every_operation, on_cpu, parts

with_out = pytest.mark.parametrize("name", [name for name in NAMES if name not in SCATTERS])


@every_operation
def test_masked_arrays_are_refused(name):
    x, *rest = arguments(name)
    with pytest.raises(TypeError, match="(?i)mask"):
        getattr(simtops, name)(np.ma.masked_greater(x, 3), *rest)


def test_a_mask_on_any_argument_is_refused():
    with pytest.raises(TypeError, match="(?i)mask"):
        simtops.mean(np.ma.array([2.0, 900, 4], mask=[0, 1, 0]))
    with pytest.raises(TypeError, match="(?i)mask"):
        simtops.gather([5, 6], np.ma.array([0, 1], mask=[0, 1]))
    with pytest.raises(TypeError, match="(?i)mask"):
        simtops.gather([5, 6], [0, 1], out=np.ma.array([0, 1], mask=[0, 1]))


@every_operation
@pytest.mark.parametrize("dtype", ["O", "T", "i4,O"])
def test_dtypes_with_references_are_refused(name, dtype):
    x, *rest = arguments(name)
    with pytest.raises(TypeError):
        getattr(simtops, name)(np.zeros(x.shape, dtype), *rest)


@every_operation
def test_malformed_calls(name):
    function, args = getattr(simtops, name), arguments(name)
    for keywords in ({"no_such_keyword": 1}, {"launch": 4}, {"device": 1.5}):
        with pytest.raises(TypeError):
            function(*args, **keywords)
    with pytest.raises(TypeError):
        function()
    with pytest.raises(TypeError):
        function(*args, *[None] * 9)
    with pytest.raises(ValueError, match="abacus"):
        function(*args, device="abacus")


class HasArray:
    def __init__(self, x):
        self.x = x

    def __array__(self, dtype=None, copy=None):
        return self.x


@with_out
@pytest.mark.parametrize("convert", [memoryview, HasArray])
def test_anything_that_asarray_takes(name, convert):
    assert_same(parts(getattr(simtops, name)(*arguments(name, convert))), on_cpu(name))


@per_device
@with_out
def test_out_in_each_layout(backend, name):
    expected = on_cpu(name)
    for layout in WRITABLE_LAYOUTS.keys() - {"swapped"}:
        outs = [WRITABLE_LAYOUTS[layout](np.full_like(part, -7)) for part in expected]
        result = parts(getattr(backend, name)(*arguments(name), out=as_out(outs)))
        assert all(a is b for a, b in zip(result, outs, strict=True))
        assert_same(outs, expected)


@per_device
@with_out
def test_the_gaps_in_out_are_untouched(backend, name):
    expected = on_cpu(name)
    wholes = [np.full((*part.shape, 3), -7, part.dtype) for part in expected]
    getattr(backend, name)(*arguments(name), out=as_out([whole[..., 1] for whole in wholes]))
    assert all((whole[..., ::2] == -7).all() for whole in wholes)


@per_device
@with_out
def test_a_bad_out(backend, name):
    function, expected = getattr(backend, name), on_cpu(name)
    for spoil in (LAYOUTS["read-only"], lambda x: x[1:], lambda x: x[..., None]):
        with pytest.raises(ValueError):
            function(*arguments(name), out=as_out([spoil(part) for part in expected]))
    with pytest.raises(TypeError):
        function(*arguments(name), out=as_out([part.tolist() for part in expected]))


@per_device
@every_operation
def test_references_are_returned(backend, name):
    function, args = getattr(simtops, name), arguments(name)
    held = [x for x in args if not isinstance(x, int)]
    function(*args)
    simtops.release_memory()
    before = [sys.getrefcount(x) for x in held]
    for _ in range(3):
        function(*args)
        with pytest.raises(ValueError):
            function(*args, launch=simtops.Launch(kernel="packed" if name == "matmul" else "blas"))
    simtops.release_memory()
    assert [sys.getrefcount(x) for x in held] == before


@per_device
def test_as_many_axes_as_numpy_allows(backend):
    x = np.arange(6.0).reshape(2, *[1] * 62, 3)
    assert_same(backend.transpose(x), x.T)
    assert_same(backend.gather(x, [1]), x[1:])
    with pytest.raises((ValueError, IndexError)):
        backend.gather(x, [[1]])
