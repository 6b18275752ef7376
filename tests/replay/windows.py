"""What a `Transform` should give, in plain NumPy."""

import itertools

import ml_dtypes
import numpy as np

from fastframes._images import image_axes

FLOATS = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def axes_of(image):
    return image_axes(image.shape, np.uint8, is_declared=True)


def centre(transform, sides):
    """torchvision's."""
    return tuple(round((s - c) / 2) for s, c in zip(sides, transform.crop or sides, strict=True))


def windows(transform, sides):
    """Each top and left that may be drawn."""
    if not transform.random:
        return [centre(transform, sides)]
    spare = (s - c for s, c in zip(sides, transform.crop or sides, strict=True))
    reach = transform.shift
    return list(itertools.product(*(range(-reach, each + reach + 1) for each in spare)))


def transformed(transform, image, window=None, lead=0):
    """`image` is one step's array, after `lead` more axes."""
    axes = axes_of(image[(0,) * lead])
    height, width = axes.height + lead, axes.width + lead
    sides = image.shape[height : width + 1]
    starts, lengths = window or centre(transform, sides), transform.crop or sides
    for axis, start, length in zip((height, width), starts, lengths, strict=True):
        image = image.take(np.arange(start, start + length), axis, mode="clip")
    if transform.dtype:
        shape = [1] * image.ndim
        if axes.channels is not None:
            shape[axes.channels + lead] = -1
        with np.errstate(all="ignore"):
            values = image.astype(np.float32) / np.float32(255 if image.dtype == np.uint8 else 1)
            values -= np.array(transform.mean or 0, np.float32).reshape(shape)
            values /= np.array(transform.std or 1, np.float32).reshape(shape)
            image = values.astype(FLOATS[transform.dtype])
    if transform.channels_first:
        image = np.moveaxis(image, (height, width), (-2, -1))
    return image


def window_of(result, transform, image, lead=0):
    """The window at which `image` gives `result` in every bit. It fails if there is none."""
    axes = axes_of(image[(0,) * lead])
    sides = image.shape[axes.height + lead : axes.width + lead + 1]
    for window in windows(transform, sides):
        expected = transformed(transform, image, window, lead)
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        if result.tobytes() == expected.tobytes():
            return window
    raise AssertionError(f"no window of {transform} gives this result for the shape {image.shape}")
