"""LeRobot's images and videos, with the values that its reader gives."""

import contextlib
import functools
import io
import itertools
import math
import os
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastframes._convert import video_files, video_pixels
from fastframes._convert.episodes import Array, Column, Content, library
from fastframes._convert.files import refuse_lfs_pointer
from fastframes._convert.lerobot_layout import Layout, Record
from fastframes._convert.pipeline import decoder_threads

# Not all that Pillow knows: it opens some formats by running another program.
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP", "GIF", "PPM", "JPEG2000")
_DEPTH_CODES = 4096
_TOLERANCE = 1e-4  # LeRobot's, in seconds, between a row's time and its frame's.


def images(root: Path, feature: Record, cells: Iterator[Any], length: int) -> Column:
    def decode(some: Sequence[Any]) -> Iterator[Array]:
        for cell in some:
            picture = _picture(root, cell)
            yield picture[..., None] if picture.ndim == 2 else picture

    content: Content | None = "depth" if _is_depth(feature) else None
    return Column(length, lambda count: list(itertools.islice(cells, count)), decode, content)


def _picture(root: Path, cell: Any) -> Array:
    """A cell is a file's bytes, its path, a record of the two, or nested lists of pixels."""
    if isinstance(cell, dict):
        cell = cell.get("bytes") or cell.get("path")
    if not cell:
        raise ValueError("an image is missing from its table")
    if isinstance(cell, list):
        pixels = np.array(cell)
        return pixels.astype("u1" if pixels.ndim == 3 else f"{pixels.dtype.kind}4")
    pillow = library("PIL.Image")
    file = io.BytesIO(_image_file(root, cell) if isinstance(cell, str) else cell)
    try:
        image = pillow.open(file, formats=_FORMATS)
    except pillow.UnidentifiedImageError:
        raise ValueError(f"an image is damaged, or is none of {', '.join(_FORMATS)}") from None
    image.load()
    if image.getexif().get(0x0112, 1) != 1:  # Its orientation.
        image = library("PIL.ImageOps").exif_transpose(image)
    picture = np.asarray(image.convert("L") if image.mode == "1" else image)
    return picture.astype(picture.dtype.newbyteorder("="), copy=False)


def _image_file(root: Path, name: str) -> bytes:
    # The path is checked as it is spelled, because download caches are made of symbolic links.
    path = Path(os.path.abspath(root / name))
    if not path.is_relative_to(os.path.abspath(root)):
        raise ValueError(f"the path {name!r} of an image leaves the dataset's folder")
    if not path.is_file():
        raise ValueError(f"the image {path} is missing")
    refuse_lfs_pointer(path)
    return path.read_bytes()


def video(
    layout: Layout, episode: int, camera: str, timestamps: Column, stack: contextlib.ExitStack
) -> Column:
    feature = layout.features[camera]
    frames = stack.enter_context(contextlib.closing(_frames(layout, episode, camera, timestamps)))
    decode: Callable[[Sequence[Any]], Iterator[Array]]
    if not _is_depth(feature):
        decode = functools.partial(video_pixels.in_format, pixels="rgb24")
    elif layout.is_v3:
        decode = functools.partial(_depths, feature.get("info") or {})
    else:  # Version 2 has no scale for depth, so the video's values are all there is.
        decode = video_pixels.own_values
    return Column(
        timestamps.length,
        lambda count: list(itertools.islice(frames, count)),
        decode,
        "depth" if _is_depth(feature) else "picture",
    )


def _frames(
    layout: Layout, episode: int, camera: str, timestamps: Column
) -> Generator[video_pixels.Frame, None, None]:
    """The frame at each row's time."""
    path, start = layout.video(episode, camera)
    period = 1 / layout.info("fps")
    stamps = timestamps.read(timestamps.length or 0).reshape(-1)
    if not np.isfinite(stamps).all():
        raise ValueError("a timestamp is not a finite number")
    times = (start + stamps.astype(np.float64)).tolist()
    threads = decoder_threads(len(layout.episodes))
    frame = None
    with contextlib.closing(video_files.nearest_frames(path, threads, times)) as nearest:
        for row, (time, decoded) in enumerate(zip(times, nearest, strict=True)):
            # LeRobot compares float32 times. It takes a frame further off only if it is told to,
            # which leaves no doubt if that frame is also the one at the row's place.
            is_on_time = abs(decoded.time - time) <= _TOLERANCE + 2**-22 * abs(time)
            furthest = max(abs(decoded.time - t) for t in (time, start + row * period))
            if not is_on_time and furthest > period / 2:
                raise ValueError(
                    f"{path} has no frame at {time:.4f} s, the time of row {row}: the nearest is "
                    f"at {decoded.time:.4f} s, so the video is cut short or the timestamp is wrong"
                )
            if frame is None or frame.decoded is not decoded:
                frame = video_pixels.Frame(decoded)
            yield frame


def _is_depth(feature: Record) -> bool:
    info, older = feature.get("info") or {}, feature.get("video_info") or {}
    return bool(
        info.get("is_depth_map")
        or info.get("video.is_depth_map")
        or older.get("video.is_depth_map")
    )


def _depths(info: Record, frames: Sequence[video_pixels.Frame]) -> Iterator[Array]:
    defaults = {"depth_min": 0.01, "depth_max": 10.0, "shift": 3.5, "use_log": True}
    scale = {key: info.get(f"video.{key}") for key in defaults}
    scale = {key: defaults[key] if value is None else value for key, value in scale.items()}
    table = _depth_of_each_code(**scale, in_metres=info.get("depth_unit") == "m")
    for codes in video_pixels.in_format(frames, "gray12le"):
        yield table[codes][..., None]


@functools.lru_cache(16)
def _depth_of_each_code(
    depth_min: float, depth_max: float, shift: float, use_log: bool, in_metres: bool
) -> Array:
    """The codes lie evenly between two depths in metres, or between the logs of those plus `shift`.

    Each operation is rounded to float32, as LeRobot's are.
    """
    low, high = depth_min, depth_max
    if use_log:
        if depth_min + shift <= 0:
            raise ValueError("video.depth_min plus video.shift in meta/info.json is not positive")
        low, high = math.log(low + shift), math.log(high + shift)
    step = np.float32((high - low) / (_DEPTH_CODES - 1))
    depths = np.arange(_DEPTH_CODES, dtype=np.float32) * step + np.float32(low)
    if use_log:
        depths = np.exp(depths, dtype=np.float64).astype(np.float32) - np.float32(shift)
    depths = depths.clip(np.float32(depth_min), np.float32(depth_max))
    return depths if in_metres else np.rint(depths * 1000).clip(0, 65535).astype(np.uint16)
