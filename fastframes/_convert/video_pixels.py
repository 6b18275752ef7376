"""Turning decoded video frames into arrays."""

import dataclasses
import math
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastframes._convert.episodes import Array, library

_FULL_RANGE = 2  # FFmpeg's number for it.


@dataclasses.dataclass(frozen=True)
class View:
    """How a video's frames are to be shown. Rows and columns swap first, and are flipped next."""

    swaps: bool = False
    row_step: int = 1
    column_step: int = 1
    is_opaque: bool = False  # Its decoder gives alpha, though the file need have none.


class Frame:
    """One of PyAV's frames, which several steps may share."""

    def __init__(self, decoded: Any, view: View | None = None) -> None:
        self.decoded, self.view = decoded, view or View()
        self._lock = threading.Lock()  # PyAV changes a frame's colour tags while it converts it.

    def converted(self, reformatter: Any, pixels: str, **options: Any) -> Any:
        with self._lock:
            if self.decoded.format.name.startswith("yuv") and not pixels.startswith("gray"):
                # Before PyAV 17, its colour matrix and range count only if ranges are named.
                is_full = self.decoded.color_range == _FULL_RANGE
                options |= {"src_color_range": _FULL_RANGE if is_full else None}
                options |= {"dst_color_range": None if is_full else _FULL_RANGE}
            return reformatter.reformat(self.decoded, format=pixels, **options)


def view_of(first: Any, is_gif: bool) -> View:
    """From a video's first frame, which is the one sure to carry the rotation."""
    # FFmpeg gives alpha to every GIF and every palette.
    may_be_opaque = is_gif or first.format.has_palette
    is_opaque = may_be_opaque and first.to_ndarray(format="rgba")[..., 3].min() == 255
    a, b, c, d = (round(256 * number) for number in _display_matrix(first))
    if not (b or c):
        return View(False, -1 if d < 0 else 1, -1 if a < 0 else 1, is_opaque)
    if not (a or d):
        return View(True, -1 if b < 0 else 1, -1 if c < 0 else 1, is_opaque)
    raise ValueError(
        f"it is to be shown turned by {first.rotation} degrees, which no array of its pixels can "
        "be: have ffmpeg encode it again, which applies the turn"
    )


def _display_matrix(frame: Any) -> tuple[float, ...]:
    """(a, b, c, d), where the stored pixel (x, y) is shown at (a x + c y, b x + d y)."""
    try:
        matrix = frame.side_data.get("DISPLAYMATRIX")
    except ValueError:  # Before PyAV 18, the newer kinds of side data raise this.
        angle = math.radians(frame.rotation)
        return math.cos(angle), -math.sin(angle), math.sin(angle), math.cos(angle)
    if matrix is None:
        return 1, 0, 0, 1
    return tuple(np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]] / 65536)


def is_deep_grey(frame: Frame) -> bool:
    """Whether it has one channel of over 8 bits, as a depth camera's frames have."""
    first, *others = frame.decoded.format.components
    return not others and first.bits > 8


def in_format(frames: Sequence[Frame], pixels: str) -> Iterator[Array]:
    """As they are stored, in the one of FFmpeg's pixel formats that is named."""
    reformatter = library("av.video.reformatter").VideoReformatter()
    for frame in frames:
        converted = frame.converted(reformatter, pixels)
        yield converted.to_ndarray() if pixels == "rgb24" else _planes(converted)


def own_values(frames: Sequence[Frame], size: tuple[int, int] | None = None) -> Iterator[Array]:
    """Upright, as grey, RGB or RGBA. A video of n bits gives values below 2 ** n."""
    reformatter = library("av.video.reformatter").VideoReformatter()
    for frame in frames:
        view = frame.view
        options: dict[str, Any] = {}
        stored = size and (size[::-1] if view.swaps else size)
        if stored and stored != (frame.decoded.height, frame.decoded.width):
            options = {"height": stored[0], "width": stored[1], "interpolation": "AREA"}
        pixels = _lossless_format(frame.decoded.format)
        converted = frame.converted(reformatter, pixels, **options)
        array = converted.to_ndarray() if pixels in ("rgb24", "rgba") else _planes(converted)
        if view.is_opaque and pixels == "rgba" and array[..., 3].min() == 255:
            array = array[..., :3]
        yield (array.swapaxes(0, 1) if view.swaps else array)[:: view.row_step, :: view.column_step]


def _lossless_format(stored: Any) -> str:
    bits = max(component.bits for component in stored.components)
    if stored.name.startswith("bayer"):  # Its components share the bits of a pixel.
        bits = sum(component.bits for component in stored.components)
    has_alpha = stored.has_palette or len(stored.components) in (2, 4)
    is_grey = stored.name.startswith("gray")
    if bits <= 8:
        return "gray" if is_grey else "rgba" if has_alpha else "rgb24"
    if has_alpha and bits == 9:  # FFmpeg has no such RGBA.
        bits = 10
    depth = "f32" if "f16" in stored.name or "f32" in stored.name else bits
    return f"{'gray' if is_grey else 'gbrap' if has_alpha else 'gbrp'}{depth}le"


def _planes(frame: Any) -> Array:
    """A frame in a grey or planar RGB format. Early releases of PyAV have no array for some."""
    dtype = np.dtype({8: "u1", 32: "<f4"}.get(frame.format.components[0].bits, "<u2"))
    planes = [
        np.ndarray(
            (frame.height, frame.width), dtype, plane, strides=(plane.line_size, dtype.itemsize)
        )
        for plane in frame.planes
    ]
    if len(planes) == 1:
        return planes[0]
    green, blue, red, *alpha = planes
    return np.stack([red, green, blue, *alpha], -1)
