"""The last few frames of several environments, in one dense array."""

import math
from typing import Any

import numpy as np

from fastframes._wrappers.fields import Array


class BatchWindow:
    """Frames shaped `(envs, *shape[:axis], size, *shape[axis:])`, oldest first."""

    def __init__(
        self, envs: int, size: int, shape: tuple[int, ...], dtype: Any, axis: int = 0
    ) -> None:
        self.frames = np.zeros((envs, *shape[:axis], size, *shape[axis:]), dtype)
        self._newest = (*[slice(None)] * (1 + axis), -1)
        self._older = (*[slice(None)] * axis, slice(-1))
        self._stride = math.prod(shape[axis:])

    def push(self, frames: Array) -> None:
        # One flat move ages every stack, whatever the axis. What it spills from one stack into
        # the next lands in the newest place.
        flat = self.frames.reshape(-1)
        flat[: flat.size - self._stride] = flat[self._stride :]
        self.frames[self._newest] = frames

    def pad(self, row: int, padding: Array | int) -> None:
        """Replace all but the newest frame of one environment."""
        self.frames[row][self._older] = padding
