"""Which observations `resize` changes, and how."""

import dataclasses
import math
import operator
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastframes._convert.episodes import Array, Content, library
from fastframes._images import has_colour, image_axes

Size = tuple[int, int]
Sizes = Size | dict[str, Size]  # For every image, or by key.

_LONGEST_SIDE = 16384

# Bytes can't show whether they are shades or labels, so the words of their key are asked.
_LABEL = re.compile(
    r"\b(seg(s|m|map|mask|ments?|mentations?)?|masks?|labels?|semantics?|panoptic|instances?"
    r"|class(es)?)\b"
)
_DEPTH = re.compile(r"\bdepths?\b")
_COLOUR = re.compile(r"\b(rgb|colou?r)\b")
_PICTURE = re.compile(
    r"\b(images?|imgs?|rgb|colou?r|pixels?|gr[ae]y(scale)?|frames?|screens?|videos?)\b"
    r"|^obs(ervations?)?$"
)


def checked_sizes(resize: Any) -> Sizes | None:
    """The argument `resize`, with plain integers."""
    if not isinstance(resize, Mapping):
        return None if resize is None else _size("resize", resize)
    if not resize or not all(isinstance(key, str) for key in resize):
        raise TypeError(f"resize must name keys, as {{'image': (64, 64)}} does, but is {resize!r}")
    return {key: _size(f"resize[{key!r}]", size) for key, size in resize.items()}


def _size(name: str, size: Any) -> Size:
    try:
        height, width = map(operator.index, size)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be two integers, (height, width), not {size!r}") from None
    if not (1 <= height <= _LONGEST_SIDE and 1 <= width <= _LONGEST_SIDE):
        raise ValueError(f"{name} must have sides from 1 to {_LONGEST_SIDE:,}, not {size!r}")
    return height, width


@dataclasses.dataclass(frozen=True)
class Resizer:
    axis: int  # The height's. The width's is the next.
    size: Size
    blends: bool

    def nbytes(self, row: Array) -> int:
        """Of the result."""
        pixels = math.prod(row.shape[self.axis : self.axis + 2])
        return row.nbytes // pixels * math.prod(self.size)

    def __call__(self, row: Array) -> Array:
        axes = (self.axis, self.axis + 1)
        if not self.blends:
            # The axis that shrinks most goes first, so that no step is larger than the result.
            sides = dict(zip(axes, self.size, strict=True))
            for axis in sorted(axes, key=lambda axis: sides[axis] / row.shape[axis]):
                centres = (2 * np.arange(sides[axis]) + 1) * row.shape[axis] // (2 * sides[axis])
                row = row.take(centres, axis)
            return row
        if self.axis == 0 and row.shape[2:] == (3,) and row.dtype == np.uint8:
            return self._bilinear(row)
        planes = np.moveaxis(row, axes, (-2, -1))
        scaled = np.stack([self._bilinear(one) for one in planes.reshape(-1, *planes.shape[-2:])])
        return np.moveaxis(scaled.reshape(*planes.shape[:-2], *self.size), (-2, -1), axes)

    def _bilinear(self, picture: Array) -> Array:
        pillow = library("PIL.Image")
        image = pillow.fromarray(picture if picture.dtype == np.uint8 else picture.astype("f4"))
        scaled = np.asarray(image.resize(self.size[::-1], pillow.Resampling.BILINEAR))
        if picture.dtype == np.uint8:
            return scaled
        return (scaled if picture.dtype.kind == "f" else scaled.round()).astype(picture.dtype)


def resizer_for(
    sizes: Sizes | None, key: str, content: Content | None, row: Array
) -> Resizer | None:
    """For the observation `key`, of which `row` is one. None if it stays as it is."""
    is_named = isinstance(sizes, dict) and key in sizes
    if isinstance(sizes, dict):
        if not (above := [name for name in sizes if _covers(name, key)]):
            return None
        sizes = sizes[max(above, key=len)]
    if sizes is None or (content == "no image" and not is_named):
        return None
    axes = image_axes(row.shape, row.dtype, is_declared=is_named or content is not None)
    if axes is None:
        if is_named:
            raise ValueError(f"resize names it, but its shape {row.shape} has no height and width")
        return None
    blends = _is_picture(key, content, row.dtype, has_colour(row.shape, axes))
    return Resizer(axes.height, sizes, blends)


def _covers(name: str, key: str) -> bool:
    return f"{key}/".startswith(f"{name}/")


def _is_picture(key: str, content: Content | None, dtype: np.dtype[Any], is_colour: bool) -> bool:
    """In doubt it is none, since the nearest pixel makes up no value."""
    words = " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", key)).lower()
    if _LABEL.search(words) or (_DEPTH.search(words) and not _COLOUR.search(words)):
        return False
    if content is not None:
        return content == "picture"
    is_called_one = bool(_PICTURE.search(words))
    if dtype == np.uint8:
        return is_colour or is_called_one
    return dtype.kind == "f" and is_colour and is_called_one  # Others are points or normals.


def check_used(sizes: Sizes, resizers: dict[str, Resizer | None]) -> None:
    """Refuse a `resize`, or a key of it, that changes nothing. `resizers` has every observation."""
    changed = [key for key, resizer in resizers.items() if resizer]
    known = ", ".join(resizers)
    if not isinstance(sizes, dict):
        if not changed:
            raise ValueError(
                "resize was given, but no observation is an image by its shape and dtype. If one "
                f"is, name it, as in resize={{KEY: {sizes}}}. The keys are {known}"
            )
        return
    for name in sizes:
        if not any(_covers(name, key) for key in changed):
            raise ValueError(
                f"resize names {name!r}, which is no image of obs. Its keys are {known}"
            )
