"""PyTorch, JAX, ml_dtypes and plain DLPack arrays on the CPU."""

import weakref

import numpy as np
import pytest

import simtops

from .arrays import assert_same
from .operations import NAMES, SCATTERS, arguments, every_family, every_operation, on_cpu, parts


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def jax():
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices("cpu")[0]):
        yield jax


class OnlyDLPack:
    def __init__(self, x):
        self.x = x

    def __dlpack__(self, **keywords):
        return self.x.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.x.__dlpack_device__()


@every_operation
def test_tensors_give_tensors(torch, name):
    result = parts(getattr(simtops, name)(*arguments(name, torch.from_numpy)))
    assert all(type(part) is torch.Tensor for part in result)
    assert_same([part.numpy() for part in result], on_cpu(name))


@every_family
def test_host_tensors_may_visit_the_gpu(torch, gpu, name):
    result = parts(getattr(simtops, name)(*arguments(name, torch.from_numpy), device="cuda"))
    assert all(part.device.type == "cpu" for part in result)
    assert_same([part.numpy() for part in result], on_cpu(name))


@pytest.mark.parametrize(
    "dtype",
    ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "bfloat16", "float32"]
    + ["float64", "complex64", "complex128"],
)
def test_each_tensor_dtype_and_view(torch, dtype):
    whole, idx = (
        (torch.arange(60) % 7).reshape(6, 10).to(getattr(torch, dtype)),
        torch.tensor([2, 0]),
    )
    for x in (whole, whole.T, whole[1:, 3::2], whole[1].expand(4, 10), whole[:, :0], whole[:, 1]):
        torch.testing.assert_close(simtops.gather(x, idx), x[idx], rtol=0, atol=0)
        torch.testing.assert_close(simtops.transpose(x), x.t(), rtol=0, atol=0)


def test_the_first_array_sets_the_kind(torch):
    assert type(simtops.gather(torch.arange(3), np.array([1]))) is torch.Tensor
    assert type(simtops.gather(np.arange(3), torch.tensor([1]))) is np.ndarray
    assert simtops.gather(torch.arange(3), 1).shape == ()


def test_a_full_reduction_is_a_tensor(torch):
    torch.testing.assert_close(simtops.sum(torch.arange(4.0)), torch.tensor(6.0))
    torch.testing.assert_close(simtops.add(2, torch.ones(2)), torch.full((2,), 3.0))


def test_tensors_are_written_in_place(torch):
    whole = torch.zeros(3, 2)
    column = whole[:, 1]
    assert simtops.gather(torch.tensor([5.0, 6]), [1, 0, 1], out=column) is column
    assert whole.tolist() == [[0, 6], [0, 5], [0, 6]]


def test_a_result_outlives_its_input_and_does_not_hold_it(torch):
    x = np.arange(1000.0)
    watched = weakref.ref(x)
    result = simtops.gather(torch.from_numpy(x), [999])
    del x
    assert watched() is None
    assert result.add_(1).tolist() == [1000]


@every_family
def test_tensors_that_require_gradients(torch, name):
    x, *rest = arguments(name, torch.from_numpy)
    with pytest.raises(TypeError, match="detach"):
        getattr(simtops, name)(x.requires_grad_(), *rest)


def test_a_lazy_conjugate_is_never_read_as_it_lies(torch):
    conjugate = torch.tensor([1 + 2j]).conj()
    for x in (conjugate, conjugate.imag):
        with pytest.raises(TypeError, match="resolve"):
            simtops.gather(x, [0])


def test_tensors_without_plain_memory(torch):
    for x in (torch.eye(2).to_sparse(), torch.empty(2, device="meta")):
        with pytest.raises((TypeError, BufferError, RuntimeError)):
            simtops.gather(x, [0])


def test_bfloat16_tensors_are_added_in_float64(torch):
    ones = torch.ones(3000, 2, dtype=torch.bfloat16)
    torch.testing.assert_close(simtops.sum(ones, 0), 3000 * ones[0], rtol=0, atol=0)
    torch.testing.assert_close(simtops.mean(ones, 0), ones[0], rtol=0, atol=0)


def test_bfloat16_tensors_do_not_need_ml_dtypes(torch, python):
    script = """
        x = torch.tensor([1.5, 2], dtype=torch.bfloat16)
        found = simtops.gather(x, [1, 5], mode="fill", fill_value=0.5)
        print(found.dtype, found.tolist())
    """
    imports = "import sys; sys.modules['ml_dtypes'] = None; import simtops, torch"
    assert python(script, imports=imports) == "torch.bfloat16 [2.0, 0.5]"


@pytest.mark.parametrize("name", [name for name in NAMES if name not in SCATTERS])
def test_jax_arrays_give_jax_arrays(jax, name):
    result = parts(getattr(simtops, name)(*arguments(name, jax.numpy.asarray)))
    for part, expected in zip(result, on_cpu(name), strict=True):
        assert isinstance(part, jax.Array)
        assert_same(part, jax.numpy.asarray(expected))


def test_jax_arrays_are_never_written(jax):
    x = jax.numpy.zeros(2)
    with pytest.raises(ValueError, match="read-only"):
        simtops.gather(np.ones(2, "f4"), [0, 1], out=x)
    assert x.tolist() == [0, 0]


def test_bfloat16_from_jax(jax):
    x = jax.numpy.array([1.5, 2], "bfloat16")
    assert_same(simtops.gather(x, [1, 0]), x[::-1])


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2", "int4"])
def test_other_ml_dtypes_move(backend, name):
    x = np.array([1, 2, 4]).astype(getattr(pytest.importorskip("ml_dtypes"), name))
    result = backend.gather(x, [2, 0])
    assert (result.dtype, result.tobytes()) == (x.dtype, x[[2, 0]].tobytes())


@pytest.mark.parametrize("name", [name for name in NAMES if name not in SCATTERS])
def test_dlpack_from_an_unknown_library_gives_numpy(name):
    result = parts(getattr(simtops, name)(*arguments(name, OnlyDLPack)))
    assert all(type(part) is np.ndarray for part in result)
    assert_same(result, on_cpu(name))


def test_dlpack_says_whether_it_may_be_written():
    x = np.zeros(2, int)
    simtops.gather([5, 6], [1, 0], out=OnlyDLPack(x[::-1]))
    assert_same(x, [5, 6])
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        simtops.gather([5, 6], [1, 0], out=OnlyDLPack(x))


def test_a_producers_error_reaches_the_caller():
    with pytest.raises(BufferError):
        simtops.gather(OnlyDLPack(np.zeros(2, "M8[s]")), [0])
