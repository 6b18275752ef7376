"""What an image is, and where its axes are."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

_SHORTEST_SIDE = 16
_MOST_CHANNELS = 4
# An array that is longer than this many times its width is a table, unless it has colour bytes.
_WIDEST_RATIO = 4


class ImageAxes(NamedTuple):
    height: int
    width: int  # Always the axis after `height`.
    channels: int | None  # The axis after the width, or else the one before the height.


def image_axes(
    shape: tuple[int, ...], dtype: DTypeLike, *, is_declared: bool = False
) -> ImageAxes | None:
    """The axes of one step's array, or None if it is no image.

    The height and width are the two neighbouring axes whose shorter one is longest, so channels
    and stacks may come first or last. A cube has no such pair, and is never an image.

    `is_declared` is for an array that its source calls an image, or whose key the user named. Any
    other has to look like one: both sides are 16 or more, and floats have 1, 3 or 4 channels last
    or 3 first. Other floats may as well be an embedding or a table of points.
    """
    kind = np.dtype(dtype).kind
    if len(shape) < 2 or 0 in shape or kind not in "biuf":
        return None
    shorter = _shorter_sides(shape)
    height = shorter.index(max(shorter))
    if len(shape) > 2 and max(shorter) <= _MOST_CHANNELS and shape[-1] <= _MOST_CHANNELS:
        height = len(shape) - 3  # It is so small that a side could pass for its channels.
    elif shorter.count(max(shorter)) > 1:
        return None
    has_channels_last = height + 2 < len(shape)
    channels = height + 2 if has_channels_last else height - 1 if height else None
    axes = ImageAxes(height, height + 1, channels)
    if is_declared:
        return axes

    short, long = sorted(shape[height : height + 2])
    is_colour = has_colour(shape, axes)
    if short < _SHORTEST_SIDE:
        return None
    if long > _WIDEST_RATIO * short and not (is_colour and np.dtype(dtype) == np.uint8):
        return None
    if kind == "f" and not is_colour and shape[height + 2 :] != (1,):
        return None
    return axes


def is_kept_as_frames(shape: tuple[int, ...], dtype: Any, key: Iterable[Any]) -> bool:
    """Whether an array of a step is worth compressing. That changes no value, so it asks less than
    `image_axes` does. But it rules out updates, so what may well be a latent is left out.

    `dtype` is NumPy's or PyTorch's, and `key` is the array's path.
    """
    name = str(dtype).removeprefix("torch.")
    is_depth = any("depth" in str(part).lower() for part in key)
    if max(_shorter_sides(shape), default=0) < _SHORTEST_SIDE:
        return False
    if name in ("uint8", "uint16", "int16"):
        return True
    if is_depth:
        return name in ("float16", "float32", "float64", "int32", "int64")
    has_one_channel = 1 in (shape[0], shape[-1])
    return len(shape) > 2 and (name == "float32" or (name == "float16" and has_one_channel))


def _shorter_sides(shape: tuple[int, ...]) -> list[int]:
    """Of each two neighbouring axes."""
    return [min(shape[axis : axis + 2]) for axis in range(len(shape) - 1)]


def has_colour(shape: tuple[int, ...], axes: ImageAxes) -> bool:
    """Whether an image has three channels, or four after its width."""
    if axes.channels is None:
        return False
    return shape[axes.channels] in ((3, 4) if axes.channels > axes.width else (3,))
