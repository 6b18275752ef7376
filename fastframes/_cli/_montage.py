"""An episode as pictures: its cameras side by side, its texts, and its actions as curves."""

import colorsys
import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from fastframes import Batch, Dataset
from fastframes._cli._pictures import depth_range, in_colour, newest, to_bytes, to_pictures
from fastframes._convert.errors import printable
from fastframes._images import image_axes, is_kept_as_frames
from fastframes._support.trees import labelled

_DECODED_AT_ONCE = 8
_LOWEST, _HIGHEST, _NARROWEST, _WIDEST = 240, 480, 640, 1920  # of the row of cameras
_GAP, _LINE, _LANE, _LABEL = 4, 20, 30, 190
_TEXT_LINES, _MOST_CURVES, _CURVES_IN_COLUMN = 2, 32, 8
_PAPER, _SHADE, _INK = (24, 24, 28), (40, 40, 46), (235, 235, 235)


class _Camera:
    def __init__(self, name: str, layout: Mapping[str, Any], some: NDArray[Any]) -> None:
        """`some` are observations from all over the episode."""
        self.name, self._layout = name, layout
        pictures = to_pictures(newest(some, layout))
        is_depth = pictures.ndim == 3 and (some.dtype != np.uint8 or "depth" in name.lower())
        self._depths = depth_range(pictures) if is_depth else None
        # With them, each piece of other dtypes is stretched alike.
        finite = pictures[np.isfinite(pictures)]
        self._extremes = (finite.min(), finite.max()) if finite.size else (0, 0)
        self.height, self.width = pictures.shape[1:3]

    def pictures(self, observations: NDArray[Any]) -> NDArray[np.uint8]:
        pictures = to_pictures(newest(observations, self._layout))
        if self._depths:
            return in_colour(pictures, *self._depths)
        if pictures.dtype == np.uint8:
            return pictures
        ends = [np.full_like(pictures[:1], extreme) for extreme in self._extremes]
        return to_bytes(np.concatenate([pictures.clip(*self._extremes), *ends]))[:-2]


class Montage:
    """Iterate over it for one RGB picture a step."""

    def __init__(self, dataset: Dataset, ids: NDArray[np.int64], title: str) -> None:
        self._dataset, self._ids, self._title = dataset, ids, title
        self._font = _font()
        layouts = dataset.stats()["fields"]
        spread = ids[np.linspace(0, len(ids) - 1, min(len(ids), _DECODED_AT_ONCE)).astype(int)]
        self.cameras = [
            _Camera(name, layouts[name], array)
            for name, array in self._read(spread, "obs").items()
            if _is_picture(name, array)
        ]
        self._places = self._lay_out_cameras()
        self._width = max([_NARROWEST, *(left + size[0] for left, size in self._places)])
        self._text_top = 2 * _LINE + max((size[1] for _, size in self._places), default=0)
        has_text = any(layout["dtype"] == "text" for layout in layouts.values())
        self._curves_top = self._text_top + _GAP + has_text * (_TEXT_LINES * _LINE + _GAP)
        self._lanes: list[tuple[int, int, int]] = []  # the left, right and top of each curve
        self._backdrop = self._draw_backdrop()

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        for start in range(0, len(self._ids), _DECODED_AT_ONCE):
            arrays = self._read(
                self._ids[start : start + _DECODED_AT_ONCE], "obs", "extras", "reward"
            )
            shown = [camera.pictures(arrays[camera.name]) for camera in self.cameras]
            texts = [array for array in arrays.values() if array.dtype == object]
            for row in range(len(arrays["reward"])):
                words = " | ".join(text for array in texts for text in np.ravel(array[row]))
                yield self._draw(start + row, [each[row] for each in shown], words)

    def _read(self, ids: NDArray[np.int64], *parts: str) -> dict[str, NDArray[Any]]:
        batch: Batch = self._dataset.get(ids, n_step=1, fields=parts)
        trees = {part: getattr(batch, part) for part in parts}
        return {
            name: array
            for part, tree in trees.items()
            if tree is not None
            for name, array in labelled(part, tree).items()
        }

    def _lay_out_cameras(self) -> list[tuple[int, tuple[int, int]]]:
        """The left edge and the size of each. All have one height."""
        if not self.cameras:
            return []
        tallest = max(camera.height for camera in self.cameras)
        height = min(tallest * -(-_LOWEST // tallest), _HIGHEST)
        ratios = [camera.width / camera.height for camera in self.cameras]
        height = max(1, min(height, int(_WIDEST / sum(ratios))))
        widths = [max(1, round(height * ratio)) for ratio in ratios]
        return [(sum(widths[:i]) + i * _GAP, (width, height)) for i, width in enumerate(widths)]

    def _curves(self) -> dict[str, NDArray[np.float64]]:
        curves: dict[str, NDArray[np.float64]] = {}
        for name, array in self._read(self._ids, "action").items():
            if array.dtype.kind in "biuf":
                columns = array.reshape(len(array), -1).T[:_MOST_CURVES].astype(np.float64)
                joints = _joint_names(self._dataset.metadata, name, array[0].size)
                curves |= dict(zip(joints, columns, strict=False))
        return dict(list(curves.items())[:_MOST_CURVES])

    def _draw_backdrop(self) -> Image.Image:
        """What is the same at every step. Each curve fills its lane, from its least to its most."""
        curves = self._curves()
        columns = 1 + (len(curves) > _CURVES_IN_COLUMN)
        rows, width = -(-len(curves) // columns), self._width // columns
        image = Image.new("RGB", (self._width, self._curves_top + rows * _LANE), _PAPER)
        draw = ImageDraw.Draw(image)
        for camera, (left, _) in zip(self.cameras, self._places, strict=True):
            self._write(draw, left + _GAP, _LINE, camera.name.removeprefix("obs").strip("[']"))
        for number, (name, values) in enumerate(curves.items()):
            edge, top = number // rows * width, self._curves_top + number % rows * _LANE
            left, right, bottom = edge + _LABEL, edge + width - _GAP, top + _LANE - _GAP
            colour = tuple(int(255 * c) for c in colorsys.hsv_to_rgb(number * 0.38 % 1, 0.55, 1))
            is_finite = np.isfinite(values)
            low, high = (f(values[is_finite]) if is_finite.any() else 0 for f in (np.min, np.max))
            draw.rectangle((left, top, right, bottom), _SHADE)
            self._write(draw, edge + _GAP, top - 2, f"{name[-24:]}", colour)
            self._write(draw, edge + _GAP, top + 11, f"{low:.3g} to {high:.3g}", (150, 150, 150))
            shares = (
                (values / 2 - low / 2) / (high / 2 - low / 2) if high > low else values * 0 + 0.5
            )
            xs, ys = np.linspace(left, right, len(values)), bottom - shares * (bottom - top)
            draw.line(list(zip(xs[is_finite], ys[is_finite], strict=True)), colour, 2)
            self._lanes.append((left, right, top))
        return image

    def _draw(self, step: int, pictures: list[NDArray[np.uint8]], words: str) -> NDArray[np.uint8]:
        image = self._backdrop.copy()
        draw, last = ImageDraw.Draw(image), len(self._ids) - 1
        self._write(draw, _GAP, 2, f"{self._title}, step {step:,} of {last + 1:,}")
        for picture, (left, size) in zip(pictures, self._places, strict=True):
            way = Image.Resampling.NEAREST if size[1] >= len(picture) else Image.Resampling.BOX
            image.paste(Image.fromarray(picture).resize(size, way), (left, 2 * _LINE))
        lines = textwrap.wrap(words[:2000], self._width // 8, max_lines=_TEXT_LINES)
        for number, line in enumerate(lines):
            self._write(draw, _GAP, self._text_top + _GAP + number * _LINE, line)
        for left, right, top in self._lanes:
            x = left + (right - left) * step // max(last, 1)
            draw.line((x, top, x, top + _LANE - _GAP), _INK)
        return np.asarray(image)

    def _write(
        self, draw: ImageDraw.ImageDraw, x: int, y: int, text: str, colour: Any = _INK
    ) -> None:
        draw.text((x, y), printable(text), colour, self._font)


def _font() -> Any:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", 13)
    except OSError:  # Pillow's own has little beyond ASCII.
        return ImageFont.load_default(14)


def _is_picture(name: str, rows: NDArray[Any]) -> bool:
    shape = rows.shape[1:]
    if rows.dtype.kind not in "biuf":
        return False
    return bool(image_axes(shape, rows.dtype)) or is_kept_as_frames(shape, rows.dtype, [name])


def _joint_names(metadata: Mapping[str, Any], field: str, count: int) -> list[str]:
    known = metadata.get("names")
    names = known.get(field) if isinstance(known, dict) else None
    if isinstance(names, list) and len(set(map(str, names))) == len(names) == count:
        return list(map(str, names))
    return [field] if count == 1 else [f"{field}[{i}]" for i in range(min(count, _MOST_CURVES))]
