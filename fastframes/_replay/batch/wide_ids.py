"""Ids on their way through JAX, which cuts every int64 to 32 bits without a word."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray


class WideIds(np.lib.mixins.NDArrayOperatorsMixin):
    """The `ids` of a batch in JAX, as two halves. NumPy and the buffers read them as int64."""

    dtype = np.dtype(np.int64)

    def __init__(self, high: Any, low: Any) -> None:
        self.high, self.low = high, low

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.low.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return len(self.low)

    def __getitem__(self, rows: Any) -> "WideIds":
        return WideIds(self.high[rows], self.low[rows])

    def __iter__(self) -> Any:  # JAX's indexes never run out.
        return iter(np.asarray(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        high, low = (np.asarray(half).astype(np.int64) for half in (self.high, self.low))
        return np.asarray(high << 32 | low & 0xFFFF_FFFF, dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            return NotImplemented
        return getattr(ufunc, method)(*map(np.asarray, inputs), **options)

    def __jax_array__(self) -> NoReturn:
        raise ValueError(
            "these ids need 64 bits, and a JAX array would cut them to 32. Return them as they "
            "are, and pass them to the buffer or to numpy.asarray"
        )

    def tolist(self) -> Any:
        return np.asarray(self).tolist()

    def __repr__(self) -> str:
        return f"WideIds(high={self.high!r}, low={self.low!r})"


def split_if_wide(ids: Any) -> Any:
    if not isinstance(ids, np.ndarray | np.int64) or ids.dtype != np.int64:
        return ids
    if (ids.astype(np.int32) == ids).all():
        return ids
    return WideIds((ids >> 32).astype(np.int32), ids.astype(np.int32))


def joined_if_on_host(ids: Any) -> Any:
    is_on_host = isinstance(ids, WideIds) and isinstance(ids.low, np.ndarray | np.generic)
    return np.asarray(ids) if is_on_host and ids.low.dtype == np.int32 else ids
