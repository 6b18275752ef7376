"""What GIFs, videos and windows have in common."""

import io
import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction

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


def write_h264(file: io.BufferedIOBase, pictures: Iterator[NDArray[np.uint8]], fps: float) -> None:
    """An MP4 file of RGB pictures of one size."""
    av = require("av", "video", "A video")
    first = next(pictures)
    # Browsers play only video whose colour has half the resolution, which would smear small frames.
    scale = magnification(first)
    height, width = (side * scale for side in first.shape[:2])
    with av.open(file, "w", format="mp4") as container:
        rate = Fraction(fps).limit_denominator(1000)
        stream = container.add_stream("libx264", rate, {"crf": "20", "preset": "veryfast"})
        stream.height, stream.width = height + height % 2, width + width % 2
        stream.pix_fmt = "yuv420p"
        # The conversion from RGB is BT.601's. Untagged, a large video would be read as BT.709.
        stream.codec_context.colorspace = 6
        for picture in itertools.chain([first], pictures):
            large = picture.repeat(scale, 0).repeat(scale, 1)
            even = np.pad(large, [(0, height % 2), (0, width % 2), (0, 0)], "edge")
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        container.mux(stream.encode())


def magnification(picture: NDArray[np.uint8]) -> int:
    """The whole factor that makes a picture large enough to watch."""
    return -(-_SMALLEST_SIDE // int(max(picture.shape[:2])))
