"""A read-only array of observations that decodes only those that an index asks for."""

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastframes._frames.array_like import ArrayLike
from fastframes._replay.stores.keeper import Keeper
from fastframes._wrappers.fields import Array

_BLOCK_BYTES = 32 << 20


class ObservationView(ArrayLike):
    """An array of shape `(*tickets.shape, *item_shape)`. Cells with no ticket read as zeros."""

    def __init__(
        self,
        core: Keeper,
        tickets: Array,
        key: str | None,
        next_obs: bool,
        item_shape: tuple[int, ...],
        dtype: np.dtype[Any],
    ) -> None:
        self._core, self._tickets, self._key, self._next_obs = core, tickets, key, next_obs
        self._item_shape, self._dtype = item_shape, dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self._tickets.shape, *self._item_shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def by_environment(self) -> "ObservationView":
        """Return the view of a rollout as one run per environment, laid end to end."""
        view = copy.copy(self)
        view._tickets = self._tickets.T.reshape(-1)
        return view

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self._decode(self._tickets), dtype)

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __setitem__(self, index: Any, value: Any) -> None:
        raise ValueError("the buffer's observations are compressed and read-only: use add")

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        tickets = self._whole_items(parts)
        result = self._gather(parts) if tickets is None else self._decode(tickets)
        if all(isinstance(part, int | np.integer | slice | None) or part is ... for part in parts):
            # An ndarray would give a view here, and a write to this copy would be lost in silence.
            result.flags.writeable = False
        return result if result.ndim else result[()]

    def _whole_items(self, parts: tuple[Any, ...]) -> Array | None:
        """Return the tickets that an index picks, if it leaves the observations' own axes alone."""
        leading = list(parts)
        while leading and _takes_all(leading[-1]):
            leading.pop()
        if len(parts) > self.ndim or any(part is ... for part in leading):
            return None
        try:
            return np.asarray(self._tickets[tuple(leading)])
        except IndexError:
            return None

    def _gather(self, parts: tuple[Any, ...]) -> Array:
        """Serve any index, by letting NumPy apply it to each element's ticket and offset."""
        size = math.prod(self._item_shape)
        grid = self._tickets.reshape(self._tickets.shape + (1,) * len(self._item_shape))
        tickets = np.asarray(np.broadcast_to(grid, self.shape)[parts])
        offsets = np.broadcast_to(np.arange(size).reshape(self._item_shape), self.shape)[parts]
        offsets = np.asarray(offsets)
        result = np.empty(tickets.shape, self._dtype)
        needed = np.unique(tickets)
        step = max(1, _BLOCK_BYTES // max(1, size * self.itemsize))
        for start in range(0, len(needed), step):
            block = needed[start : start + step]
            here = (tickets >= block[0]) & (tickets <= block[-1])
            items = self._decode(block).reshape(len(block), size)
            result[here] = items[np.searchsorted(block, tickets[here]), offsets[here]]
        return result

    def _decode(self, tickets: Array) -> Array:
        shape = (*tickets.shape, *self._item_shape)
        filled = tickets > 0
        if not filled.any():
            return np.zeros(shape, self._dtype)
        name = "next_obs" if self._next_obs else "obs"
        wanted = name if self._key is None else (name, self._key)
        decoded = getattr(self._core.get(tickets[filled] - 1, fields=[wanted]), name)
        items: Array = decoded if self._key is None else decoded[self._key]
        if filled.all():
            return items.reshape(shape)
        result = np.zeros(shape, self._dtype)
        result[filled] = items
        return result


def _takes_all(part: Any) -> bool:
    return part is ... or (isinstance(part, slice) and part == slice(None))
