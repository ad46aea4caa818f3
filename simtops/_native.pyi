from collections.abc import Callable, Sequence
from typing import (
    Any,
    Concatenate,
    Final,
    Literal,
    ParamSpec,
    Protocol,
    Self,
    SupportsFloat,
    SupportsIndex,
    TypeAlias,
    TypeVar,
    final,
    overload,
)

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._devices import Device
from ._launch import Launch
from ._table_format import Row

class _DLPackArray(Protocol):
    def __dlpack_device__(self) -> tuple[Any, int]: ...

class _CudaArray(Protocol):
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...

class _TorchDevice(Protocol):
    @property
    def type(self) -> str: ...

class _TorchDType(Protocol):
    @property
    def is_floating_point(self) -> bool: ...

_Foreign: TypeAlias = _DLPackArray | _CudaArray
_Array: TypeAlias = ArrayLike | _Foreign
_Indices: TypeAlias = _Array | tuple[_Array, ...]
_Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Device: TypeAlias = str | Device | _TorchDevice
_DType: TypeAlias = DTypeLike | _TorchDType

_ReadingMode: TypeAlias = Literal["raise", "wrap", "clip", "first", "fill"]
_UpdatingMode: TypeAlias = Literal["raise", "wrap", "clip", "drop"]
_GroupingMode: TypeAlias = Literal["raise", "drop"]
_ScatterOp: TypeAlias = Literal["set", "sum", "prod", "min", "max", "and", "or", "xor"]
_SegmentOp: TypeAlias = Literal[
    "sum", "mean", "min", "max", "argmin", "argmax", "count", "var", "std"
]
_Boundary: TypeAlias = Literal["reflect", "mirror", "wrap", "nearest", "constant"]

_Kind = TypeVar("_Kind", bound=_Foreign)
_Scalar = TypeVar("_Scalar", bound=np.generic)
_Result = TypeVar("_Result")
_Host_co = TypeVar("_Host_co", covariant=True)
_Rest = ParamSpec("_Rest")

# The two decorators below give an operation its overloads on the first array, so that each
# signature is written once. A function's own return type is its result for NumPy arrays and lists.
class _KeepsKind(Protocol[_Rest, _Host_co]):
    __name__: str
    @overload
    def __call__(self, x: complex, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> Any: ...
    @overload
    def __call__(
        self, x: NDArray[Any], /, *args: _Rest.args, **kwargs: _Rest.kwargs
    ) -> _Host_co: ...
    @overload
    def __call__(self, x: _Kind, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> _Kind: ...
    @overload
    def __call__(self, x: ArrayLike, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> _Host_co: ...
    @overload
    def __call__(self, **all_by_name: Any) -> Any: ...

class _KeepsDType(Protocol[_Rest]):
    __name__: str
    @overload
    def __call__(
        self, x: NDArray[_Scalar], /, *args: _Rest.args, **kwargs: _Rest.kwargs
    ) -> NDArray[_Scalar]: ...
    @overload
    def __call__(self, x: _Kind, /, *args: _Rest.args, **kwargs: _Rest.kwargs) -> _Kind: ...
    @overload
    def __call__(
        self, x: ArrayLike, /, *args: _Rest.args, **kwargs: _Rest.kwargs
    ) -> NDArray[Any]: ...
    @overload
    def __call__(self, **all_by_name: Any) -> Any: ...

def _keeps_kind(
    function: Callable[Concatenate[Any, _Rest], _Result],
) -> _KeepsKind[_Rest, _Result]: ...
def _keeps_dtype(function: Callable[Concatenate[Any, _Rest], object]) -> _KeepsDType[_Rest]: ...

@final
class DeviceArray:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def device(self) -> str: ...
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...
    def numpy(self) -> NDArray[Any]: ...
    def item(self) -> Any: ...
    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]: ...
    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __len__(self) -> int: ...
    def __bool__(self) -> bool: ...
    def __int__(self) -> int: ...
    def __float__(self) -> float: ...

@final
class Segments:
    def __new__(
        cls,
        *,
        offsets: _Array | None = None,
        ids: _Array | None = None,
        size: SupportsIndex | None = None,
        mode: _GroupingMode = "raise",
        device: _Device | None = None,
    ) -> Self: ...
    @property
    def size(self) -> int: ...
    @property
    def device(self) -> str: ...
    def __len__(self) -> int: ...
    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, Any]]: ...

# fmt: off
@_keeps_dtype
def gather(
    x: _Array, idx: _Indices, axis: SupportsIndex | None = 0, *,
    mode: _ReadingMode = "raise", fill_value: object = 0,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> NDArray[Any]: ...
@_keeps_dtype
def gather_along_axis(
    x: _Array, idx: _Array, axis: SupportsIndex | None = -1, *,
    mode: _ReadingMode = "raise", fill_value: object = 0,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> NDArray[Any]: ...
def scatter(
    target: _Kind, idx: _Indices, values: _Array, axis: SupportsIndex | None = 0, *,
    op: _ScatterOp = "set", mode: _UpdatingMode = "raise", deterministic: bool = True,
    device: _Device | None = None, launch: Launch | None = None,
) -> _Kind: ...
def scatter_along_axis(
    target: _Kind, idx: _Array, values: _Array, axis: SupportsIndex | None = -1, *,
    op: _ScatterOp = "set", mode: _UpdatingMode = "raise", deterministic: bool = True,
    device: _Device | None = None, launch: Launch | None = None,
) -> _Kind: ...
@_keeps_dtype
def transpose(
    x: _Array, axes: _Axes | None = None, *,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> NDArray[Any]: ...

# As in NumPy, a reduction gives a scalar if no axis is left, which types cannot tell.
@_keeps_kind
def sum(
    x: _Array, axis: _Axes | None = None, *,
    keepdims: bool = False, skipna: bool = False, dtype: _DType | None = None,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> Any: ...
@_keeps_kind
def min(
    x: _Array, axis: _Axes | None = None, *, keepdims: bool = False, skipna: bool = False,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> Any: ...
@_keeps_kind
def argmin(
    x: _Array, axis: SupportsIndex | None = None, *, keepdims: bool = False, skipna: bool = False,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> Any: ...
@_keeps_kind
def var(
    x: _Array, axis: _Axes | None = None, *,
    ddof: float = 0, keepdims: bool = False, skipna: bool = False, dtype: _DType | None = None,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> Any: ...
def minmax(
    x: _Array, axis: _Axes | None = None, *, keepdims: bool = False, skipna: bool = False,
    out: tuple[_Foreign, _Foreign] | None = None,
    device: _Device | None = None, launch: Launch | None = None,
) -> tuple[Any, Any]: ...
@_keeps_kind
def cumsum(
    x: _Array, axis: SupportsIndex | None = None, *,
    include_initial: bool = False, dtype: _DType | None = None,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> NDArray[Any]: ...
@_keeps_kind
def segment_reduce(
    x: _Array, segments: Segments, op: _SegmentOp = "sum", *,
    axis: SupportsIndex = 0, weights: _Array | None = None,
    skipna: bool = False, ddof: float = 0, fill_value: object = None, dtype: _DType | None = None,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> NDArray[Any]: ...
@_keeps_kind
def gather_reduce(
    x: _Array, idx: _Array, segments: Segments, op: _SegmentOp = "sum", *,
    axis: SupportsIndex = 0, weights: _Array | None = None, mode: _UpdatingMode = "raise",
    skipna: bool = False, ddof: float = 0, fill_value: object = None, dtype: _DType | None = None,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> NDArray[Any]: ...

@_keeps_dtype
def stencil(
    x: _Array, weights: _Array, *, boundary: _Boundary = "reflect", fill_value: SupportsFloat = 0,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> NDArray[Any]: ...
@_keeps_dtype
def blur(
    x: _Array, sigma: ArrayLike, *, axes: _Axes | None = None,
    boundary: _Boundary = "reflect", fill_value: SupportsFloat = 0, truncate: float = 4.0,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> NDArray[Any]: ...
@_keeps_kind
def add(
    a: _Array, b: _Array, *,
    out: _Foreign | None = None, device: _Device | None = None, launch: Launch | None = None,
) -> NDArray[Any]: ...
# fmt: on

prod = sum
mean = sum
max = min
argmax = argmin
std = var
multiply = add
minimum = add
maximum = add
matmul = add

def to_device(x: _Array, device: _Device = "cuda") -> DeviceArray: ...
def to_numpy(x: _Array) -> NDArray[Any]: ...
def empty_launch(*, device: _Device | None = None, launch: Launch | None = None) -> None: ...
def get_device() -> str: ...
def get_num_threads() -> int: ...
def set_num_threads(n: SupportsIndex, /) -> None: ...
def release_memory() -> None: ...

# The rest is for the package's own modules.
HAS_CUDA: Final[bool]
KERNEL_NAMES: Final[tuple[str, ...]]

def count_gpus() -> int: ...
def describe_device(device: _Device | None, /) -> dict[str, Any]: ...
def set_default_device(device: _Device, /) -> None: ...
def set_isa(cap: str, /) -> str: ...
def kernels(on_gpu: bool, /) -> dict[str, tuple[str, ...]]: ...
def set_table(device: _Device, rows: Sequence[Row] | None, /) -> None: ...
def watch_call(
    call: Callable[[], object], timing: bool, cold: bool, /
) -> tuple[Any, dict[str, Any] | None, float]: ...
def time_callable(
    call: Callable[[], _Result], device: _Device, cold: bool, /
) -> tuple[_Result, float]: ...
def partial_reduce(
    x: _Array,
    op: str,
    axis: _Axes | None,
    report: list[Any],
    *,
    skipna: bool = False,
    ddof: float = 0,
) -> NDArray[np.uint64]: ...
def partial_segment_reduce(
    x: _Array,
    segments: Segments,
    op: str,
    report: list[Any],
    *,
    weights: _Array | None = None,
    skipna: bool = False,
    ddof: float = 0,
    fill_value: object = None,
) -> NDArray[np.uint64]: ...
def join_partials(recipe: tuple[object, ...], earlier: object, later: object, /) -> None: ...
def finish_partials(x: _Array, values: NDArray[np.uint64], recipe: tuple[object, ...]) -> Any: ...
