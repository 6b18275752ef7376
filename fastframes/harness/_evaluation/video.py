"""A web page that holds its own video."""

import base64
import html
import io
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fastframes._animation import write_h264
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
    require("av", "eval", "Rendering to html")
    write_h264(encoded := io.BytesIO(), pictures, fps)
    video = base64.b64encode(encoded.getvalue()).decode()
    return _PAGE.format(title=html.escape(title), video=video).encode(errors="replace")
