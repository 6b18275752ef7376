"""A web page that holds its own video."""

import base64
import html
import io
import itertools
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from fastframes._animation import magnification
from fastframes._extras import require

_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>{title}</title>
<p style="font-family: sans-serif">{title}</p>
<video controls autoplay loop muted playsinline style="max-width: 100%"
 src="data:video/mp4;base64,{video}"></video>
</html>
"""


def encode_page(pictures: Iterator[NDArray[np.uint8]], fps: float, title: str) -> bytes:
    video = base64.b64encode(_encode_h264(pictures, fps)).decode()
    return _PAGE.format(title=html.escape(title), video=video).encode(errors="replace")


def _encode_h264(pictures: Iterator[NDArray[np.uint8]], fps: float) -> bytes:
    av = require("av", "eval", "Rendering to html")
    first = next(pictures)
    # Browsers play only video whose colour has half the resolution, which would smear small frames.
    scale = magnification(first)
    height, width = (side * scale for side in first.shape[:2])
    encoded = io.BytesIO()
    with av.open(encoded, "w", format="mp4") as container:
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
    return encoded.getvalue()
