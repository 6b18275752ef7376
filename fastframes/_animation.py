"""What GIFs, videos and windows have in common."""

import io
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from fastframes._extras import require

_SMALLEST_SIDE = 400


def encode_gif(pictures: Iterable[NDArray[np.uint8]], fps: float) -> bytes:
    """An endless loop of grey or RGB pictures of one size."""
    images = map(require("PIL.Image", "gif", "A GIF").fromarray, pictures)
    # A GIF counts hundredths of a second, and browsers slow down what asks for fewer than two.
    duration = 10 * max(2, round(100 / fps))
    encoded = io.BytesIO()
    first = next(images)
    first.save(encoded, "GIF", save_all=True, append_images=images, duration=duration, loop=0)
    return encoded.getvalue()


def magnification(picture: NDArray[np.uint8]) -> int:
    """The whole factor that makes a picture large enough to watch."""
    return -(-_SMALLEST_SIDE // int(max(picture.shape[:2])))
