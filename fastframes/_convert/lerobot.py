"""LeRobot: numbers, text and images in Parquet, and a video for each camera."""

import contextlib
import dataclasses
import functools
import itertools
import json
import threading
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np

from fastframes._convert import lerobot_cameras, outcomes, parquet
from fastframes._convert.episodes import Array, Column, Columns, Episode, sliced
from fastframes._convert.files import read_json, read_json_lines
from fastframes._convert.lerobot_layout import Layout, Rows

_BOOKKEEPING = ("index", "frame_index", "task_index")
_LANGUAGE = ("language_persistent", "language_events")


def metadata(layout: Layout) -> dict[str, Any]:
    names = {}
    for key, feature in layout.features.items():
        listed = feature.get("names")
        if isinstance(listed, dict) and len(listed) == 1:  # as {"motors": [...]}
            (listed,) = listed.values()
        if listed and feature["dtype"] not in ("video", "image"):
            names[key] = listed
    facts = {key: layout.info(key, None) for key in ("fps", "robot_type")} | {"names": names}
    if (stats := layout.root / "meta/stats.json").exists():
        facts["stats"] = read_json(stats)
    elif (stats := layout.root / "meta/episodes_stats.jsonl").exists():  # version 2.1
        facts["episodes_stats"] = read_json_lines(stats)
    return facts


def episodes(layout: Layout) -> list[Episode]:
    dataset = _Dataset(layout)
    return [
        Episode(f"episode {index}", _count(rows), functools.partial(dataset.open, index, rows))
        for index, rows in layout.episodes.items()
    ]


def _count(rows: Rows) -> int:
    return sum(len(run) for _, run in rows)


class _Dataset:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._lock = threading.Lock()  # So that neither of the next two is worked out twice.
        self._tables = functools.lru_cache(2)(parquet.Table)
        self._is_one_array = functools.cache(functools.partial(parquet.is_one_array, layout.tables))

    def open(self, episode: int, rows: Rows, stack: contextlib.ExitStack) -> Columns:
        layout = self._layout
        obs, actions, extras = {}, {}, {}
        for name, feature in layout.features.items():
            family = name.partition(".")[0]
            if feature["dtype"] == "video":
                times = self._array("timestamp", rows)
                obs[name] = lerobot_cameras.video(layout, episode, name, times, stack)
            elif feature["dtype"] == "image":
                cells = stack.enter_context(contextlib.closing(self._cells(name, rows)))
                obs[name] = lerobot_cameras.images(layout.root, feature, cells, _count(rows))
            elif family == "action":
                actions[name] = self._array(name, rows)
            elif family == "observation":
                shape = feature.get("shape") or ()
                may_vary = None in shape or -1 in shape or feature["dtype"] == "string"
                obs[name] = self._values(name, rows, stack) if may_vary else self._array(name, rows)
            elif name in outcomes.NAMES:
                extras[name] = self._array(name, rows)
            elif name not in _BOOKKEEPING:
                extras[name] = self._values(name, rows, stack)
        if not obs:
            names = [name for name in ("state", "timestamp") if name in extras][:1]
            obs = {name: extras.pop(name) for name in names}
        extras["task"] = self._tasks(rows)
        columns = Columns(
            obs=obs,
            action=actions["action"] if list(actions) == ["action"] else actions,
            extras=extras,
            always_kept=("task",),
        )
        return outcomes.with_outcomes(columns, _count(rows), "last of a run")

    def _table(self, path: Path) -> parquet.Table:
        with self._lock:
            return self._tables(path)

    def _array(self, name: str, rows: Rows) -> Column:
        @functools.cache
        def whole() -> Array:
            parts = [self._table(path).array(name)[run.start : run.stop] for path, run in rows]
            array = parts[0] if len(parts) == 1 else np.concatenate(parts)
            is_cast = self._layout.is_v3  # Version 2's reader leaves the types as they are stored.
            return _as_declared(array, self._layout.features[name]["dtype"]) if is_cast else array

        return sliced(_count(rows), lambda start, stop: whole()[start:stop])

    def _cells(self, name: str, rows: Rows) -> Generator[Any, None, None]:
        for path, run in rows:
            yield from self._table(path).cells(name, run)

    def _values(self, name: str, rows: Rows, stack: contextlib.ExitStack) -> Column:
        """An array if the whole dataset's rows make one, and otherwise each row as JSON."""
        array = self._array(name, rows)
        cells = stack.enter_context(contextlib.closing(self._cells(name, rows)))

        def read(count: int) -> Any:
            with self._lock:
                is_array = name not in _LANGUAGE and self._is_one_array(name)
            if is_array:
                return array.read(count)
            values = itertools.islice(cells, count)
            return np.array([_as_json(name, value) for value in values], object)

        return Column(array.length, read)

    def _tasks(self, rows: Rows) -> Column:
        indices = self._array("task_index", rows)

        def read(count: int) -> Array:
            numbers = indices.read(count).reshape(-1).tolist()
            return np.array([self._layout.task(number) for number in numbers], object)

        return dataclasses.replace(indices, read=read)


def _as_declared(array: Array, declared: str | None) -> Array:
    """LeRobot casts to the metadata's dtype. A cast to integers changes no value there, so it is
    made only where every value is sure to fit.
    """
    if declared not in np.sctypeDict or array.dtype.kind not in "biuf":
        return array
    dtype = np.dtype(declared)
    is_cast = dtype.kind in "bf" or (dtype.kind in "iu" and np.can_cast(array.dtype, dtype))
    return array.astype(dtype, copy=False) if is_cast else array


def _as_json(name: str, value: Any) -> str:
    if name in _LANGUAGE:
        for row in value or ():
            if row.get("tool_calls"):  # Each is stored as JSON of its own.
                calls = row["tool_calls"]
                row["tool_calls"] = [json.loads(c) if isinstance(c, str) else c for c in calls]
    return json.dumps(value, ensure_ascii=False)
