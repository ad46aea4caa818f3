"""A small call with no `out`, `device` or `launch` takes a shortcut, which must never show."""

import numpy as np
import pytest

import simtops

from .arrays import (
    BFLOAT16,
    COMPLEX,
    FLOATS,
    INTEGERS,
    REALS,
    WRITABLE_LAYOUTS,
    assert_same_bits,
    awkward,
    order_sensitive,
    pick,
    random_axis,
    random_bits,
    random_shape,
    sprinkle,
)
from .backends import ISAS
from .operations import parts

pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS = [dtype for dtype in REALS + COMPLEX if dtype not in BFLOAT16]
REDUCTIONS = ["sum", "prod", "mean", "min", "max", "minmax", "argmin", "argmax", "var", "std"]
TENSOR_LAYOUTS = {
    name: WRITABLE_LAYOUTS[name]
    for name in ("contiguous", "fortran", "rotated", "strided", "padded")
}


def numbers(rng, shape, dtype=None):
    dtype = dtype or pick(rng, NUMBERS + FLOATS[1:3] * 3)
    if dtype not in FLOATS[1:3]:
        return random_bits(rng, shape, dtype)
    x = order_sensitive(rng, shape, dtype) * dtype.type(2.0**-50)
    return sprinkle(rng, x, [np.nan, np.inf, 0.0, -0.0], pick(rng, [0, 0, 0.1, 1]))


def indices(rng, shape, size):
    low, high = pick(rng, [(0, size)] * 6 + [(-size, size), (0, size + 1)])
    return rng.integers(low, high, shape).astype(pick(rng, INTEGERS))


def draw(rng, name):
    """The arrays of a call, and its keywords."""
    shape = random_shape(rng, (1, 4), limit=pick(rng, [20, 200, 2000, 20_000]), empty=False)
    x, axis = numbers(rng, shape), random_axis(rng, len(shape))
    moved = list(shape)
    moved[axis] = pick(rng, [1, 2, 3, 7, 40, 70])
    idx = indices(rng, moved if name.endswith("axis") else moved[axis], shape[axis])
    if name.startswith("gather"):
        return [x, idx], {"axis": axis}
    if name.startswith("scatter"):
        op = pick(rng, ["set", "sum", "sum", "prod", "min", "max", "xor"])
        return [x, idx, numbers(rng, moved, x.dtype)], {"axis": axis, "op": op}
    axes = tuple(map(int, rng.permutation(len(shape))))
    if name == "transpose":
        return [x], {"axes": pick(rng, [None, axes])}
    if name == "cumsum":
        return [x], {"axis": pick(rng, [None, axis, axis, axis])}
    if name in REDUCTIONS:
        return [x], {"axis": pick(rng, [None, axis, axis, axes[:2]]), "skipna": rng.random() < 0.3}
    other = [1 if rng.random() < 0.2 else n for n in shape]
    return [x, numbers(rng, other, pick(rng, [x.dtype, x.dtype, None]))], {}


def outcome(name, seed, place, **more):
    rng = np.random.default_rng(seed)
    arrays, keywords = draw(rng, name)
    arrays = [place(rng, array) for array in arrays]
    try:
        return parts(getattr(simtops, name)(*arrays, **keywords, **more))
    except (IndexError, TypeError, ValueError) as refusal:
        return type(refusal), arrays[0]


def as_array(rng, x):
    return awkward(rng, x, WRITABLE_LAYOUTS)


def as_tensor(rng, x):
    return pytest.importorskip("torch").from_numpy(awkward(rng, x, TENSOR_LAYOUTS))


def long_strides(x):
    return [stride for stride, n in zip(x.strides, x.shape, strict=True) if n > 1]


@pytest.mark.parametrize("place", [as_array, as_tensor])
@pytest.mark.parametrize(
    "name",
    [
        *("gather", "gather_along_axis", "scatter", "scatter_along_axis", "transpose"),
        *("add", "multiply", "minimum", "maximum", "cumsum", *REDUCTIONS),
    ],
)
def test_a_shortcut_gives_the_very_result_of_the_general_way(cases, set_isa, name, place):
    for rng in cases:
        seed = rng.integers(2**62)
        set_isa(pick(rng, ISAS))
        short = outcome(name, seed, place)
        set_isa(pick(rng, ISAS))
        for ours, theirs in zip(short, outcome(name, seed, place, device="cpu"), strict=True):
            assert type(ours) is type(theirs)
            if isinstance(ours, type):
                assert ours is theirs
                continue
            assert_same_bits(ours, theirs)
            assert long_strides(np.asarray(ours)) == long_strides(np.asarray(theirs))


@pytest.mark.parametrize(
    "call",
    [
        simtops.sum,
        simtops.transpose,
        lambda t: simtops.gather(t, np.arange(2)),
        lambda t: simtops.add(np.ones(2, "f4"), t),
        lambda t: simtops.scatter(np.ones(2, "f4"), np.arange(2), t),
        lambda t: simtops.scatter(t, np.arange(2), np.ones(2, "f4")),
    ],
)
def test_a_tensor_that_hides_something_is_refused(call):
    torch = pytest.importorskip("torch")
    call(torch.ones(2))
    with pytest.raises(TypeError, match="gradients"):
        call(torch.ones(2, requires_grad=True))
    with pytest.raises(TypeError, match="negated"):
        call(torch.ones(2, dtype=torch.complex64).conj().imag)


def test_a_scatter_from_its_own_target():
    x = np.arange(5)
    assert simtops.scatter(x, np.arange(1, 5), x[:-1]).tolist() == [0, 0, 1, 2, 3]
    x = np.array([1, 2, 0])
    assert simtops.scatter(x, x, np.array([7, 8, 9])).tolist() == [9, 7, 8]


@pytest.mark.parametrize("name", REDUCTIONS)
def test_vectors_at_the_lengths_where_the_way_changes(cases, set_isa, name):
    for rng in cases:
        length = pick(rng, [1, 32, 192, 256, 3072, 4096, 6144, 8192, 16_384, 32_768, 65_536])
        x = numbers(rng, (2 * length + 2,), pick(rng, [d for d in REALS if d not in BFLOAT16]))
        x = x[:: pick(rng, [1, 1, -1, 2, -2])][: max(length + rng.integers(-1, 2), 1)]
        keywords = {
            "axis": pick(rng, [None, 0, -1]),
            "skipna": "arg" not in name and rng.random() < 0.3,
        }
        set_isa(pick(rng, ISAS))
        direct = parts(getattr(simtops, name)(x, **keywords))
        for ours, theirs in zip(
            direct, parts(getattr(simtops, name)(x, **keywords, device="cpu")), strict=True
        ):
            assert type(ours) is type(theirs)
            assert_same_bits(ours, theirs)


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_plan_is_reused_only_for_a_call_that_it_fits(cases, set_isa, name):
    call = getattr(simtops, name)
    for rng in cases:
        # Each call differs from the last in its data, and in one other respect at most.
        choices = {
            "shape": [(6, 40), (6, 41), (40, 6), (6, 6, 6)],
            "dtype": ["f2", "f4", ">f4", "i4", "f8"],
            "step": [1, -1, 2],
            "axis": [0, 1, None],
            "skipna": [False, True],
            "isa": ISAS,
        }
        now = {key: pick(rng, values) for key, values in choices.items()}
        set_isa(now["isa"])
        for _ in range(8):
            changed = pick(rng, list(choices))
            now[changed] = pick(rng, choices[changed])
            if changed == "isa":
                set_isa(now["isa"])
            whole = rng.normal(0, 9, (2 * now["shape"][0], *now["shape"][1:])).astype(now["dtype"])
            x = whole[:: now["step"]][: now["shape"][0]]
            if x.dtype.kind == "f":
                x[0, 0] = np.nan
            keywords = {"axis": now["axis"], "skipna": now["skipna"]}
            general = call(x, **keywords, device="cpu")
            assert_same_bits(np.asarray(call(x, **keywords)), np.asarray(general))


def test_a_scalar_that_is_still_held_never_changes():
    held, views = [], []
    for n in range(1, 30):
        x = np.full(n, 2.0)
        simtops.sum(x)
        held += [simtops.sum(x), *simtops.minmax(np.arange(n + 1.0))]
        views.append(memoryview(simtops.sum(x)))
    assert held == [number for n in range(1, 30) for number in (2 * n, 0, n)]
    assert [view.tolist() for view in views] == [2 * n for n in range(1, 30)]
