"""Decoding and resizing images."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastframes._convert.episodes import Array, library

Size = tuple[int, int]

# Not all that Pillow knows: it opens some formats by running another program.
_FORMATS = ("JPEG", "PNG", "TIFF")
_SMALLEST_SIDE = 16


def decode(files: Sequence[Any], mode: str | None = None) -> Iterator[Array]:
    """The pictures in image files' bytes, converted to Pillow's `mode` if one is given."""
    pillow = library("PIL.Image")
    for file in files:
        try:
            image = pillow.open(io.BytesIO(file), formats=_FORMATS)
        except pillow.UnidentifiedImageError:
            raise ValueError("an image is damaged, or is not a JPEG, PNG or TIFF") from None
        yield np.asarray(image if mode in (None, image.mode) else image.convert(mode))


def height_axis(shape: tuple[int, ...]) -> int | None:
    """Where an image has its height, with its width next. None if this is no image's shape."""
    sides = {axis: min(shape[axis : axis + 2]) for axis in range(len(shape) - 1)}
    axis = max(reversed(sides), key=sides.__getitem__, default=None)
    return axis if axis is not None and sides[axis] >= _SMALLEST_SIDE else None


def resized(picture: Array, axis: int, size: Size) -> Array:
    """Bytes are averaged. Other types take the nearest pixel, which invents no depth or label."""
    if picture.dtype != np.uint8:
        for along, side in enumerate(size, axis):
            centres = (2 * np.arange(side) + 1) * picture.shape[along] // (2 * side)
            picture = picture.take(centres, along)
        return picture
    if axis == 0 and picture.shape[2:] in ((), (3,)):
        return _averaged(picture, size)
    planes = np.moveaxis(picture, (axis, axis + 1), (-2, -1))
    scaled = np.stack([_averaged(plane, size) for plane in planes.reshape(-1, *planes.shape[-2:])])
    return np.moveaxis(scaled.reshape(*planes.shape[:-2], *size), (-2, -1), (axis, axis + 1))


def _averaged(picture: Array, size: Size) -> Array:
    pillow = library("PIL.Image")
    return np.asarray(pillow.fromarray(picture).resize(size[::-1], pillow.Resampling.BOX))
