"""Which observations get a CNN."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from fastframes._images import image_axes

# From a space to the axis of its height, which the width follows, or to None if it is no image.
HeightAxis = Callable[[spaces.Space[Any]], int | None]

SMALLEST_SIDE = 18  # The small CNN needs it.


def height_axis(space: spaces.Space[Any], named: bool = False) -> int | None:
    """`named` says that the user asked for a CNN."""
    if not isinstance(space, spaces.Box):
        return None
    # A CNN changes no values, so floats count as integers do. Only signed ones of two axes do not:
    # depth and brightness are never negative, and so those are a table.
    like = space.dtype if len(space.shape) == 2 and (space.low < 0).any() else np.dtype(int)
    axes = image_axes(space.shape, like, is_declared=named or space.dtype == np.uint8)
    if axes is None or min(space.shape[axes.height], space.shape[axes.width]) < SMALLEST_SIDE:
        return None
    return axes.height


def first_height_axis(space: spaces.Space[Any]) -> int | None:
    """The rule by which the networks of revision 1 were built."""
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) < 2:
        return None
    channels_last = len(space.shape) >= 3 and space.shape[-1] < SMALLEST_SIDE
    axis = len(space.shape) - 2 - channels_last
    return axis if min(space.shape[axis : axis + 2]) >= SMALLEST_SIDE else None
