"""Each kind of camera: how LeRobot decodes its frames, and the form in which they are cached.

Frames are always decoded by LeRobot's own functions, so the cache holds what those give.
"""

import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from lerobot.datasets import video_utils
from lerobot.datasets.depth_utils import dequantize_depth
from numpy.typing import NDArray

from fastframes import Transform
from fastframes._convert.resizing import Resizer, Size, Sizes
from fastframes.compat.lerobot._changes import digest, state_of

Array = NDArray[Any]
Rows = NDArray[np.int64]


class Camera:
    transform: Transform | None = None  # from the cache to `finish`

    def __init__(self, reader: Any, key: str, size: Size | None) -> None:
        self.key, self.size, self._reader = key, size, reader
        self.is_depth = key in reader._meta.depth_keys
        feature = reader._meta.features[key]
        self.values = math.prod(feature["shape"])  # of a frame, before or after resizing
        if size is not None:
            _reshape(feature, size)
            self.values = max(self.values, math.prod(feature["shape"]))

    def settings(self) -> list[Any]:
        """All that its frames depend on, apart from the source's files."""
        return [self.key, self.size]

    def files(self) -> list[str]:
        """Those beside the tables that its frames come from, whichever episodes are chosen."""
        return []

    def names(self, episodes: Rows, rows: Rows, numbers: dict[str, Any]) -> Rows:
        """What the frames of these rows are cached under, when they are read for these episodes."""
        raise NotImplementedError

    def decode(self, episode: int, rows: Rows, numbers: dict[str, Any], decoders: Any) -> Array:
        """In the cache's form. `decoders` is a thread's own `VideoDecoderCache`, or None."""
        raise NotImplementedError

    def finish(self, frames: Array, has_offsets: bool) -> Sequence[torch.Tensor]:
        """From the axes `(item, offset, ...)` to each item's value."""
        raise NotImplementedError

    def _resized(self, frames: Array, axis: int) -> Array:
        if self.size is None:
            return frames
        return np.stack(list(map(Resizer(axis, self.size, not self.is_depth), frames)))


class Video(Camera):
    """Colour is cached as `(height, width, 3)`, and depth as the video's codes."""

    def __init__(self, reader: Any, key: str, size: Size | None) -> None:
        super().__init__(reader, key, size)
        if not self.is_depth:
            dtype = None if reader._return_uint8 else "float32"
            self.transform = Transform(channels_first=True, dtype=dtype)

    def settings(self) -> list[Any]:
        return [*super().settings(), self._reader._video_backend, self._reader._tolerance_s]

    def files(self) -> list[str]:
        meta = self._reader._meta
        numbers = (
            meta.episodes.data.column(f"videos/{self.key}/{part}_index").to_pylist()
            for part in ("chunk", "file")
        )
        # One episode of each file. The metadata may put those anywhere.
        episodes = {file: episode for episode, file in enumerate(zip(*numbers, strict=True))}
        paths = (meta.get_video_file_path(episode, self.key) for episode in episodes.values())
        return [os.path.realpath(self._reader.root / path) for path in paths]

    def names(self, episodes: Rows, rows: Rows, numbers: dict[str, Any]) -> Rows:
        names: Rows = episodes << 32 | numbers["timestamp"].take(rows).view(np.uint32)
        return names

    def decode(self, episode: int, rows: Rows, numbers: dict[str, Any], decoders: Any) -> Array:
        reader = self._reader
        start = reader._meta.episodes[episode][f"videos/{self.key}/from_timestamp"]
        times = [start + time for time in numbers["timestamp"].take(rows).tolist()]
        path = reader.root / reader._meta.get_video_file_path(episode, self.key)
        arguments, backend = (path, times, reader._tolerance_s), reader._video_backend
        if backend == "torchcodec" and not self.is_depth:
            frames = video_utils.decode_video_frames_torchcodec(
                *arguments, decoder_cache=decoders, return_uint8=True
            )
        else:
            frames = video_utils.decode_video_frames(*arguments, backend, True, self.is_depth)
        return self._resized(frames.permute(0, 2, 3, 1).numpy(), 0)

    def finish(self, frames: Array, has_offsets: bool) -> Sequence[torch.Tensor]:
        tensors = torch.from_numpy(frames)
        if not self.is_depth:
            return tensors.squeeze(1).unbind()
        scale = self._reader._depth_encoder_configs[self.key]
        limits = scale.depth_min, scale.depth_max, scale.shift, scale.use_log
        unit = self._reader._depth_output_unit
        # Item by item, since the last bit of `exp` can depend on a value's place in its tensor.
        return [
            dequantize_depth(codes[:, None, ..., 0], *limits, output_unit=unit).squeeze(0)
            for codes in tensors
        ]


class Pictures(Camera):
    """Image files in the table. They are cached as LeRobot's tensors."""

    def __init__(self, reader: Any, key: str, size: Size | None) -> None:
        super().__init__(reader, key, size)
        self._column = reader.hf_dataset.select_columns([key])
        self._linked = _names_of_linked(self._column.data.column(key))

    def names(self, episodes: Rows, rows: Rows, numbers: dict[str, Any]) -> Rows:
        names: Rows = numbers["episode_index"].take(rows) << 32 | numbers["index"].take(rows)
        if self._linked is not None:
            names = np.where(self._linked[rows] < 0, self._linked[rows], names)
        return names

    def decode(self, episode: int, rows: Rows, numbers: dict[str, Any], decoders: Any) -> Array:
        frames: Array = torch.stack(self._column[rows.tolist()][self.key]).numpy()
        if self.size is not None and not self.is_depth and frames.dtype == np.float32:
            levels = np.rint(frames * 255).clip(0, 255).astype(np.uint8)
            if np.array_equal(levels / np.float32(255), frames):
                return self._resized(levels, 1) / np.float32(255)
        return self._resized(frames, 1)

    def finish(self, frames: Array, has_offsets: bool) -> Sequence[torch.Tensor]:
        return torch.from_numpy(frames if has_offsets else frames[:, 0]).unbind()


def cameras_of(reader: Any, sizes: Sizes | None) -> list[Camera]:
    """It also gives the features in the reader's `meta` their new shapes."""
    meta = reader._meta
    keys = [*meta.video_keys, *meta.image_keys]
    by_key = sizes if isinstance(sizes, dict) else dict.fromkeys(keys, sizes) if sizes else {}
    if unknown := [key for key in by_key if key not in keys]:
        raise ValueError(f"resize names {unknown[0]!r}, but the cameras are {keys}")
    if sizes and not keys:
        raise ValueError("resize was given, but the dataset has no camera")
    kinds = dict.fromkeys(keys, Pictures) | dict.fromkeys(meta.video_keys, Video)
    return [kinds[key](reader, key, by_key.get(key)) for key in keys]


def _names_of_linked(column: Any) -> Rows | None:
    """A negative name for each picture of which the table has only the path, and 0 for the others.

    Such a file may lie anywhere, so its name in the cache changes whenever it does.
    """
    names, start = np.zeros(len(column), np.int64), 0
    for chunk in column.chunks if pa.types.is_struct(column.type) else ():
        is_linked = chunk.field("bytes").is_null().to_numpy(zero_copy_only=False)
        for row in np.flatnonzero(is_linked).tolist():
            if path := chunk.field("path")[row].as_py():
                names[start + row] = ~int(digest(state_of(os.path.realpath(path)))[:15], 16)
        start += len(chunk)
    return names if names.any() else None


def _reshape(feature: dict[str, Any], size: Size) -> None:
    first, *_, last = feature["shape"]
    feature["shape"] = (*size, last) if last <= 4 or first > 4 else (first, *size)
    for info in feature.get("info") or {}, feature.get("video_info") or {}:
        if "video.height" in info:
            info["video.height"], info["video.width"] = size
