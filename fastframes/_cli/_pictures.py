"""Observations of any shape and dtype as pictures."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._images import image_axes

_NEAR_TO_FAR = [(200, 30, 30), (250, 160, 40), (235, 235, 80), (60, 190, 150), (50, 70, 200)]


def newest(observations: NDArray[Any], layout: Mapping[str, Any]) -> NDArray[Any]:
    count = layout["stack_size"] or 1
    if count == 1:
        return observations
    axis = 1 + layout["stack_axis"] % (observations.ndim - 1)
    last: NDArray[Any] = np.split(observations, count, axis)[-1].copy()
    return last


def to_pictures(frames: NDArray[Any]) -> NDArray[Any]:
    """`(n, H, W)` or `(n, H, W, 3)`. Channels that are not RGB are laid side by side."""
    shape = [length for length in frames.shape[1:] if length != 1]
    frames = frames.reshape(len(frames), *[1] * (2 - len(shape)), *shape)
    if frames.ndim == 3:
        return frames
    if axes := image_axes(frames.shape[1:], np.uint8, is_declared=True):
        frames = np.moveaxis(frames, (1 + axes.height, 1 + axes.width), (-2, -1))
    height, width = frames.shape[-2:]
    channels = 3 if frames.shape[-3] == 3 else 1
    planes = frames.reshape(len(frames), -1, channels, height, width)
    pictures = planes.transpose(0, 3, 1, 4, 2).reshape(len(frames), height, -1, channels)
    return pictures if channels == 3 else pictures[..., 0]


def to_bytes(pictures: NDArray[Any]) -> NDArray[np.uint8]:
    """Other dtypes are stretched from their lowest finite value to their highest."""
    if pictures.dtype == np.uint8:
        return pictures
    values = (np.abs(pictures) if pictures.dtype.kind == "c" else pictures).astype(np.float64)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    values = np.nan_to_num(values, nan=low, neginf=low, posinf=high)
    # Halved first, since the difference of two finite doubles can overflow.
    fractions = (values / 2 - low / 2) / ((high / 2 - low / 2) or 1)
    scaled: NDArray[np.uint8] = np.rint(fractions * 255).astype(np.uint8)
    return scaled


def depth_range(maps: NDArray[Any]) -> tuple[float, float]:
    """Without the nearest and the farthest hundredth, which are often stray readings."""
    measured = maps[_is_measured(maps)].astype(np.float64)
    near, far = np.percentile(measured, [1, 99]) if measured.size else (0, 0)
    return float(near), float(far)


def in_colour(maps: NDArray[Any], near: float, far: float) -> NDArray[np.uint8]:
    """Red is near and blue is far. Where a sensor had no reading, it is black."""
    is_measured = _is_measured(maps)
    values = np.where(is_measured, maps, 0).astype(np.float64)
    levels = np.rint(255 * (values.clip(near, far) - near) / ((far - near) or 1)).astype(np.intp)
    stops = np.linspace(0, 255, len(_NEAR_TO_FAR))
    scale = [np.interp(range(256), stops, channel) for channel in zip(*_NEAR_TO_FAR, strict=True)]
    colours: NDArray[np.uint8] = np.array(scale, np.uint8).T[levels] * is_measured[..., None]
    return colours


def _is_measured(maps: NDArray[Any]) -> NDArray[np.bool_]:
    is_measured: NDArray[np.bool_] = np.isfinite(maps) & (maps != 0)
    return is_measured
