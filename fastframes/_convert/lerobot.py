"""LeRobot: numbers and images in Parquet, and a video for each camera.

Version 2.1 has files for each episode. Version 3 puts several episodes in a file, and its metadata
says where each one is.
"""

import contextlib
import dataclasses
import functools
import itertools
import threading
from pathlib import Path
from typing import Any

import numpy as np

from fastframes._convert import arrow, pictures, videos
from fastframes._convert.episodes import Column, Columns, Episode, library, sliced
from fastframes._convert.files import files_in, from_template, read_json, read_json_lines
from fastframes._convert.pipeline import decoder_threads

_BOOKKEEPING = ("index", "frame_index", "episode_index", "task_index")

Record = dict[str, Any]  # What the metadata says of one episode.


def episodes(root: Path) -> list[Episode]:
    dataset = _Dataset(root)
    return [
        Episode(
            f"episode {record['episode_index']}",
            int(record["length"]),
            functools.partial(dataset.open, record),
        )
        for record in dataset.records
    ]


class _Table:
    """A Parquet file. Each column of numbers is read once, for all the episodes in the file."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise ValueError(f"the table {path} is missing")
        self.path = path
        self._columns: dict[str, Any] = {}
        self._lock = threading.Lock()  # Guards `_columns`.

    def __getitem__(self, name: str) -> Any:
        with self._lock:
            if name not in self._columns:
                with library("pyarrow.parquet").ParquetFile(self.path) as file:
                    if name not in file.schema_arrow.names:
                        raise ValueError(f"{self.path} has no column {name!r}")
                    self._columns[name] = file.read([name], use_threads=False)[name]
            return self._columns[name]

    def rows_of(self, episode: int, length: int) -> range:
        found = np.flatnonzero(self["episode_index"].to_numpy() == episode)
        if len(found) != length:
            raise ValueError(f"{self.path} has {len(found)} rows, but the metadata says {length}")
        if not length or found[-1] - found[0] + 1 != length:
            raise ValueError(f"its rows in {self.path} are not one run")
        return range(int(found[0]), int(found[0]) + length)

    def numbers(self, name: str, rows: range) -> Column:
        def read(start: int, stop: int) -> Any:
            return arrow.column(self[name][start:stop]).read(stop - start)

        return sliced(len(rows), read, rows.start)

    def images(self, name: str, rows: range, stack: contextlib.ExitStack) -> Column:
        cells = arrow.streamed(stack, self.path, name, rows)

        def read(count: int) -> list[bytes]:
            files = [cell and cell["bytes"] for cell in itertools.islice(cells, count)]
            if not all(files):
                raise ValueError(f"an image is missing from {self.path}")
            return files

        return Column(len(rows), read, functools.partial(pictures.decode, mode="RGB"))


class _Dataset:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._info = read_json(root / "meta/info.json")
        version = self._info["codebase_version"]
        if version not in ("v2.0", "v2.1", "v3.0"):
            raise ValueError(f"LeRobot's versions 2.0, 2.1 and 3.0 can be read, but not {version}")
        self._is_v3 = version == "v3.0"
        records, self._tasks = (_v3_metadata if self._is_v3 else _v2_metadata)(root / "meta")
        self.records = sorted(records, key=lambda record: record["episode_index"])
        if len(records) != self._info["total_episodes"]:
            raise ValueError(
                f"the metadata lists {len(records)} episodes, "
                f"but info.json says {self._info['total_episodes']}"
            )
        self._table = functools.lru_cache(2)(_Table)

    def open(self, record: Record, stack: contextlib.ExitStack) -> Columns:
        table = self._table(self._path("data_path", record, "data"))
        rows = table.rows_of(record["episode_index"], record["length"])
        obs, actions, extras = {}, {}, {}
        for name, feature in self._info["features"].items():
            if feature["dtype"] == "video":
                frames = self._frames(record, name)
                obs[name] = videos.column(stack, frames, len(rows), keep_grey=False)
            elif feature["dtype"] == "image":
                obs[name] = table.images(name, rows, stack)
            elif name.partition(".")[0] == "observation":
                obs[name] = table.numbers(name, rows)
            elif name.partition(".")[0] == "action":
                actions[name] = table.numbers(name, rows)
            elif name not in _BOOKKEEPING:
                extras[name] = table.numbers(name, rows)
        extras["task"] = self._task(table.numbers("task_index", rows))
        has_done = extras.pop("next.done", None) is not None
        return Columns(
            obs=obs,
            action=actions["action"] if list(actions) == ["action"] else actions,
            reward=extras.pop("next.reward", None),
            extras=extras,
            terminated=has_done and bool(np.any(table["next.done"][rows[-1]].as_py())),
            always_kept=("task",),
        )

    def _task(self, indices: Column) -> Column:
        def read(count: int) -> Any:
            numbers = indices.read(count).reshape(-1).tolist()
            if unknown := set(numbers) - self._tasks.keys():
                raise ValueError(f"the metadata has no task {min(unknown)}")
            return np.array([self._tasks[number] for number in numbers], object)

        return dataclasses.replace(indices, read=read)

    def _path(self, template: str, record: Record, prefix: str, camera: str = "") -> Path:
        if self._is_v3:
            place = {key: record[f"{prefix}/{key}"] for key in ("chunk_index", "file_index")}
        else:
            index = record["episode_index"]
            place = {"episode_index": index, "episode_chunk": index // self._info["chunks_size"]}
        return from_template(self._root, self._info[template], video_key=camera, **place)

    def _frames(self, record: Record, camera: str) -> videos.Frames:
        """Exactly a frame for each of the episode's rows, or an error."""
        prefix, length = f"videos/{camera}", record["length"]
        path = self._path("video_path", record, prefix, camera)
        span = None
        if self._is_v3:  # The times are rounded, so the cuts are made halfway between frames.
            half = 0.5 / self._info["fps"]
            span = (
                record[f"{prefix}/from_timestamp"] - half,
                record[f"{prefix}/to_timestamp"] - half,
            )
        count = 0
        threads = decoder_threads(len(self.records))
        with contextlib.closing(videos.frames(path, threads, span)) as frames:
            for count, frame in enumerate(frames, 1):
                if count <= length:
                    yield frame
        if count != length:
            raise ValueError(f"{path} has {count} frames for it, but the table has {length} rows")


def _v2_metadata(meta: Path) -> tuple[list[Record], dict[int, str]]:
    tasks = {line["task_index"]: line["task"] for line in read_json_lines(meta / "tasks.jsonl")}
    return read_json_lines(meta / "episodes.jsonl"), tasks


def _v3_metadata(meta: Path) -> tuple[list[Record], dict[int, str]]:
    parquet = library("pyarrow.parquet")
    records = []
    for folder in filter(Path.is_dir, (meta / "episodes").glob("chunk-*")):
        for path in files_in(folder, [".parquet"]):
            with parquet.ParquetFile(path) as file:
                names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
                records += file.read(names).to_pylist()
    with parquet.ParquetFile(meta / "tasks.parquet") as file:
        tasks = file.read().to_pydict()
    # The text is the index of a pandas table, which has a name only in later releases.
    texts = tasks["task" if "task" in tasks else "__index_level_0__"]
    return records, dict(zip(tasks["task_index"], texts, strict=True))
