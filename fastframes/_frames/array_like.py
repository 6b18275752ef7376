"""What makes an object with `__array__`, `shape` and `dtype` act like that array."""

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

_DLPACK_CPU = (1, 0)


def _forward(name: str) -> Callable[..., Any]:
    def method(self: "ArrayLike", *args: Any, **kwargs: Any) -> Any:
        return getattr(self.__array__(), name)(*args, **kwargs)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`numpy.ndarray.{name}` of a freshly decoded array."
    return method


def _forward_both(name: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _forward(f"__{name}__"), _forward(f"__r{name}__")


class ArrayLike:
    """The read-only half of an ndarray's interface. Every use decodes afresh.

    Ufuncs need only `__array__`. In-place operators are left out, so `x += 1` rebinds `x` to an
    array. There is no `__getattr__`, which would slow each `np.asarray`.
    """

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def shape(self) -> tuple[int, ...]: ...
        @property
        def dtype(self) -> np.dtype[Any]: ...
        def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]: ...

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of items."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes of one item."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of the decoded array."""
        return self.size * self.itemsize

    @property
    def T(self) -> NDArray[Any]:
        """The transpose of a freshly decoded array."""
        return self.__array__().T

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        return self.__array__()[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.__array__())

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype})"

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU

    __dlpack__ = _forward("__dlpack__")
    __contains__, __bool__ = map(_forward, ("__contains__", "__bool__"))
    __eq__, __ne__ = _forward("__eq__"), _forward("__ne__")
    __lt__, __le__, __gt__, __ge__ = map(_forward, ("__lt__", "__le__", "__gt__", "__ge__"))
    __neg__, __pos__ = map(_forward, ("__neg__", "__pos__"))
    __abs__, __invert__ = map(_forward, ("__abs__", "__invert__"))
    __add__, __radd__ = _forward_both("add")
    __sub__, __rsub__ = _forward_both("sub")
    __mul__, __rmul__ = _forward_both("mul")
    __matmul__, __rmatmul__ = _forward_both("matmul")
    __truediv__, __rtruediv__ = _forward_both("truediv")
    __floordiv__, __rfloordiv__ = _forward_both("floordiv")
    __mod__, __rmod__ = _forward_both("mod")
    __divmod__, __rdivmod__ = _forward_both("divmod")
    __pow__, __rpow__ = _forward_both("pow")
    __lshift__, __rlshift__ = _forward_both("lshift")
    __rshift__, __rrshift__ = _forward_both("rshift")
    __and__, __rand__ = _forward_both("and")
    __or__, __ror__ = _forward_both("or")
    __xor__, __rxor__ = _forward_both("xor")

    astype, copy, tolist, tobytes = map(_forward, ("astype", "copy", "tolist", "tobytes"))
    reshape, transpose, swapaxes = map(_forward, ("reshape", "transpose", "swapaxes"))
    squeeze, flatten, ravel = map(_forward, ("squeeze", "flatten", "ravel"))
    min, max, sum, mean, std = map(_forward, ("min", "max", "sum", "mean", "std"))
    any, all, argmin, argmax, clip = map(_forward, ("any", "all", "argmin", "argmax", "clip"))
