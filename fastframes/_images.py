"""What an image is, and where its axes are."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

_SHORTEST_SIDE = 16
_MOST_CHANNELS = 4
_MOST_STACKED_CHANNELS = 64
# An array that is longer than this many times its width is a table, unless it has colour bytes.
_WIDEST_RATIO = 4


class ImageAxes(NamedTuple):
    height: int
    width: int  # Always the axis after `height`.
    channels: int | None  # The axis after the width, or else the one before the height.

    def without(self, count: int) -> "ImageAxes":
        """The same axes, once so many leading ones are gone."""
        channels = None if self.channels is None else self.channels - count
        return ImageAxes(self.height - count, self.width - count, channels)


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


def axes_in_batch(shape: tuple[int, ...]) -> ImageAxes:
    """As `image_axes` for a declared image, but any number of rows may come before it.

    So only the last axes count. It raises `ValueError` if they can be read in two ways.
    """
    end = len(shape)
    if end < 2 or 0 in shape[-2:]:
        raise ValueError(f"the image must have a height and a width, but has the shape {shape}")
    if end > 3 and max(shape[-2:]) <= _MOST_CHANNELS and min(shape[-4:-2]) >= _SHORTEST_SIDE:
        return ImageAxes(end - 4, end - 3, end - 2)  # A stack comes after the channels.
    if end == 2:
        return ImageAxes(0, 1, None)
    *sides, last = shape[-3:]
    if last > _MOST_STACKED_CHANNELS or (last >= min(sides) and last > _MOST_CHANNELS):
        return ImageAxes(end - 2, end - 1, end - 3)
    if last >= _SHORTEST_SIDE and sides[0] != sides[1]:
        raise ValueError(
            f"the shape {shape} may be of images with {last} channels, or of grey ones that are "
            f"{last} wide. Give grey ones a last axis of 1, or move the channels first"
        )
    return ImageAxes(end - 3, end - 2, end - 1)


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
