"""LeRobot's reader, for a batch of items at a time."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from lerobot.datasets.dataset_reader import DatasetReader
from lerobot.datasets.depth_utils import MM_PER_METRE

from fastframes.compat.lerobot._cache import Cache
from fastframes.compat.lerobot._cameras import Array, Camera, Rows, Video
from fastframes.compat.lerobot._handover import item_type
from fastframes.compat.lerobot._tables import numbers_in

Item = dict[str, Any]
_NEEDED = {"index": "i", "episode_index": "i", "task_index": "i", "timestamp": "f"}


class _Table:
    """What is worked out once from the reader's table and metadata."""

    def __init__(self, reader: Any) -> None:
        self.source = source = reader.hf_dataset
        meta = reader._meta
        self.numbers = numbers_in(source.data)
        for name, kind in _NEEDED.items():
            if name not in self.numbers or self.numbers[name].dtype.kind != kind:
                raise ValueError(f"the dataset's column {name!r} must have a number in every row")
        self.columns: list[str] = source.column_names
        others = [name for name in self.columns if name not in (*self.numbers, *meta.image_keys)]
        self.others = source.select_columns(others) if others else None
        bounds = meta.episodes.data
        self.starts, self.ends = (
            bounds.column(f"dataset_{side}_index").to_numpy() for side in ("from", "to")
        )
        self.tasks: list[str] = list(meta.tasks.index)
        self.depth_keys = set(meta.depth_keys)
        self.colour_keys = [key for key in meta.camera_keys if key not in self.depth_keys]


class CachedReader(DatasetReader):  # type: ignore[misc]
    def __init__(self, plain: Any, cameras: list[Camera], cache: Cache) -> None:
        self.__dict__ = vars(plain).copy()
        self.cameras, self._cache = cameras, cache
        self._table: _Table | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_table": None}

    def table(self) -> _Table:
        self._table = self._table or _Table(self)
        if self._table.source is not self.hf_dataset:
            raise ValueError("the reader's hf_dataset was replaced, so the cache no longer fits it")
        return self._table

    def get_item(self, idx: int) -> Item:
        return self.get_items([idx])[0]

    def get_items(self, indices: Sequence[int]) -> list[Item]:
        table, count = self.table(), len(self.hf_dataset)
        rows = np.array([operator.index(index) for index in indices], np.int64)
        if (outside := rows[(rows < -count) | (rows >= count)]).size:
            raise IndexError(f"index {outside[0]} is outside a dataset of {count} frames")
        rows %= count
        episodes = table.numbers["episode_index"].take(rows)
        around, pads = self._around(table, rows, episodes)

        # In the order that LeRobot's items have their keys.
        columns: dict[str, Any] = dict.fromkeys(c.key for c in self.cameras if isinstance(c, Video))
        columns |= dict.fromkeys(table.columns) | pads
        for camera in self.cameras:
            wanted = around.get(camera.key, rows[:, None])
            if isinstance(camera, Video) and camera.key not in around and "timestamp" in around:
                wanted = around["timestamp"].reshape(wanted.shape)  # LeRobot takes the moved time.
            columns[camera.key] = self._frames(camera, episodes, wanted, camera.key in around)
        for name, numbers in table.numbers.items():
            columns[name] = torch.from_numpy(numbers.take(around.get(name, rows))).unbind()
        if table.others is not None:
            columns |= _one_by_one(table.others, rows, around)
        tasks = (
            table.numbers["task_index"]
            .take(around.get("task_index", rows))
            .reshape(len(rows))
            .tolist()
        )
        columns["task"] = [table.tasks[task] for task in tasks]
        kind = item_type()
        items = [
            kind(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        for item in items:
            self._adjust(table, item)
        return items

    def _around(
        self, table: _Table, rows: Rows, episodes: Rows
    ) -> tuple[dict[str, Rows], dict[str, Any]]:
        """For each key of `delta_timestamps`, the rows to read and which of them are padding."""
        around, pads = {}, {}
        if not self.delta_indices:
            return {}, {}
        own = table.numbers["index"].take(rows)[:, None]
        starts, ends = table.starts[episodes, None], table.ends[episodes, None]
        for key, deltas in self.delta_indices.items():
            if key not in table.columns and all(key != camera.key for camera in self.cameras):
                raise KeyError(f"delta_timestamps has {key!r}, which the dataset does not")
            wanted = own + np.array(deltas, np.int64)
            pads[f"{key}_is_pad"] = torch.from_numpy((wanted < starts) | (wanted >= ends)).unbind()
            around[key] = np.maximum(starts, np.minimum(ends - 1, wanted))
            if (places := self._absolute_to_relative_idx) is not None:
                found = [places[index] for index in around[key].ravel().tolist()]
                around[key] = np.array(found, np.int64).reshape(wanted.shape)
        return around, pads

    def _frames(
        self, camera: Camera, episodes: Rows, rows: Rows, has_offsets: bool
    ) -> Sequence[torch.Tensor]:
        numbers = self.table().numbers
        ids = self._cache.find(camera.key, camera.names(episodes[:, None], rows, numbers))
        is_cached: Array = ids.min(1) >= 0
        frames = self._cache.read(camera, ids[is_cached]) if is_cached.any() else None
        cached = [] if frames is None else camera.finish(frames, has_offsets)
        if len(cached) == len(rows):
            return cached

        def decoded(item: int) -> torch.Tensor:
            some: Array = camera.decode(int(episodes[item]), rows[item], numbers, None)
            formed = camera.transform(some) if camera.transform else some
            return camera.finish(formed[None], has_offsets)[0]

        rest = iter(cached)
        return [next(rest) if cached and hit else decoded(i) for i, hit in enumerate(is_cached)]

    def _adjust(self, table: _Table, item: Item) -> None:
        if self._image_transforms is not None:
            for key in table.colour_keys:
                item[key] = self._image_transforms(item[key])
        for key, unit in self._image_depth_units.items():
            if unit is not None and unit != self._depth_output_unit:
                item[key] = item[key] * MM_PER_METRE if unit == "m" else item[key] / MM_PER_METRE


def _one_by_one(others: Any, rows: Rows, around: dict[str, Rows]) -> dict[str, list[Any]]:
    """Texts, lists and matrices, as LeRobot reads them."""
    items = [others[row] for row in rows.tolist()]
    return {
        name: [torch.stack(others[some][name]) for some in around[name].tolist()]
        if name in around
        else [item[name] for item in items]
        for name in others.column_names
    }
