"""The last few frames of several environments, in one dense array."""

from typing import Any

import numpy as np

from fastframes._wrappers.fields import Array


class BatchWindow:
    """A ring of `size` frames for each environment. Reading copies them, oldest first."""

    def __init__(self, envs: int, size: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.dtype = dtype
        self._ring = np.zeros((envs, size, *shape), dtype)
        self._order = list(range(size))  # The ring's places, oldest first.

    @property
    def newest(self) -> Array:
        """A view of every environment's newest frame."""
        return self._ring[:, self._order[-1]]

    def push(self, frames: Array) -> None:
        self._order.append(self._order.pop(0))
        self.newest[...] = frames

    def push_some(self, rows: Array, frames: Array) -> None:
        """Push to `rows` alone. The ring cannot turn, so their frames move."""
        self._ring[rows[:, None], self._order[:-1]] = self._ring[rows[:, None], self._order[1:]]
        self.newest[rows] = frames

    def pad(self, row: int, padding: Array) -> None:
        """Replace all but the newest frame of one environment."""
        self._ring[row, self._order[:-1]] = padding

    def stack(self, row: int) -> Array:
        stack: Array = self._ring[row].take(self._order, axis=0)
        return stack

    def stacks(self, rows: slice | Array) -> Array:
        return self._ring[rows].take(self._order, axis=1)
