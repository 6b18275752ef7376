"""What a LeRobot dataset holds, and where: its features, episodes, tasks and videos.

Version 2 has files for each episode. Version 3 puts several episodes in a file. LeRobot's reader
takes the rows from the tables and ignores most counts in the metadata, which tools often leave
stale. So here the counts serve only to tell that files are missing or left over.
"""

import collections
import dataclasses
import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np

from fastframes._convert import arrow, parquet
from fastframes._convert.episodes import blaming
from fastframes._convert.files import from_template, read_json, read_json_lines

Record = dict[str, Any]
Rows = list[tuple[Path, range]]  # An episode's, in order.

_V3_VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"


@dataclasses.dataclass
class _Run:
    """Neighbouring rows of one episode, whose `frame_index` rises by at most one at a time."""

    episode: int
    path: Path
    rows: range
    first_frame: int
    last_frame: int


class Layout:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._info = read_json(root / "meta/info.json")
        version = str(self.info("codebase_version"))
        major = re.match(r"\s*v?(\d+)", version, re.IGNORECASE)
        if not major or int(major[1]) < 2:
            raise ValueError(f"LeRobot's versions from 2.0 on can be read, but not {version}")
        self.is_v3 = int(major[1]) >= 3
        features = self.info("features")
        if not isinstance(features, dict):
            raise ValueError("'features' in meta/info.json is not a dict")
        for name, feature in features.items():
            _entry(feature, "dtype", f"the feature {name!r} in meta/info.json")

        self._records_file = "meta/episodes" if self.is_v3 else "meta/episodes.jsonl"
        self._records = self._read_records()
        self._by_index = {
            record.get("episode_index", i): record for i, record in enumerate(self._records)
        }
        self._types: dict[str, Any] = {}  # Of the tables' columns.
        self._last_task = 0
        self.episodes = self._find_episodes()
        self.tables = list({path: None for rows in self.episodes.values() for path, _ in rows})
        self._tasks = self._v3_tasks() if self.is_v3 else self._v2_tasks()
        # LeRobot goes by a record's place in the list, where every episode has one.
        if self.is_v3 and all(0 <= episode < len(self._records) for episode in self.episodes):
            self._by_index = dict(enumerate(self._records))

        # The tables decide which columns there are.
        self.features: dict[str, Record] = {
            name: feature
            for name, feature in features.items()
            if feature["dtype"] == "video" or name in self._types
        }
        for name, kind in self._types.items():
            is_image = str(kind) == "struct<bytes: binary, path: string>"
            self.features.setdefault(name, {"dtype": "image" if is_image else None})

    def info(self, key: str, *default: Any) -> Any:
        return (
            self._info.get(key, *default) if default else _entry(self._info, key, "meta/info.json")
        )

    def task(self, index: int) -> str:
        if index not in self._tasks:
            raise ValueError(f"the metadata has no task {index}")
        return self._tasks[index]

    def video(self, episode: int, camera: str) -> tuple[Path, float]:
        """The file, and the time in it at which the episode starts."""
        if not self.is_v3:
            return self._v2_path("video_path", episode, camera), 0.0
        if episode not in self._by_index:
            raise ValueError(f"{self._records_file} does not list it, so its video can't be found")
        chunk, file, start = (
            _entry(self._by_index[episode], f"videos/{camera}/{key}", self._records_file)
            for key in ("chunk_index", "file_index", "from_timestamp")
        )
        template = self._info.get("video_path") or _V3_VIDEO_PATH
        place = {"chunk_index": int(chunk), "file_index": int(file)}
        return from_template(self.root, template, video_key=camera, **place), float(start)

    def _v2_path(self, key: str, episode: int, camera: str = "") -> Path:
        place = {"episode_index": episode, "episode_chunk": episode // self.info("chunks_size")}
        return from_template(self.root, self.info(key), video_key=camera, **place)

    def _read_records(self) -> list[Record]:
        if not self.is_v3:
            records = read_json_lines(self.root / self._records_file)
            for record in records:
                _entry(record, "episode_index", f"a line of {self._records_file}")
            return records
        records = []
        for path in _tables_in(self.root / self._records_file):
            with parquet.opened(path) as file:
                names = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
                records += file.read(names).to_pylist()
        return records

    def _find_episodes(self) -> dict[int, Rows]:
        if self.is_v3:
            tables = _tables_in(self.root / "data") or self._listed_tables()
            runs = self._without_leftovers([run for path in tables for run in self._runs(path)])
        else:
            runs = []
            for episode in self._by_index:
                with blaming(f"episode {episode}"):
                    found = self._runs(self._v2_path("data_path", episode))
                    runs += [run for run in found if run.episode == episode]
        grouped = collections.defaultdict(list)
        for run in runs:
            grouped[run.episode].append(run)
        self._check_complete({i: sum(len(r.rows) for r in own) for i, own in grouped.items()})
        return {episode: _in_order(grouped[episode]) for episode in sorted(grouped)}

    def _listed_tables(self) -> list[Path]:
        keys = ("chunk_index", "file_index")
        places = [
            {key: _entry(record, f"data/{key}", self._records_file) for key in keys}
            for record in self._records
        ]
        return sorted({from_template(self.root, self.info("data_path"), **p) for p in places})

    def _runs(self, path: Path) -> list[_Run]:
        with parquet.opened(path) as file, blaming(str(path)):
            if not file.metadata.num_rows:
                return []
            self._types |= {field.name: field.type for field in file.schema_arrow}
            wanted = ("episode_index", "frame_index", "task_index")
            table = file.read([name for name in wanted if name in file.schema_arrow.names])
            numbers = {
                name: arrow.to_numpy(table[name].combine_chunks()).reshape(len(table)).astype(int)
                for name in table.column_names
            }
            episodes = numbers["episode_index"]
            self._last_task = max(self._last_task, int(numbers["task_index"].max()))
        frames = numbers.get("frame_index", np.zeros(len(table), int))
        breaks = np.flatnonzero((np.diff(episodes) != 0) | ~np.isin(np.diff(frames), (0, 1))) + 1
        return [
            _Run(int(episodes[a]), path, range(a, b), int(frames[a]), int(frames[b - 1]))
            for a, b in itertools.pairwise([0, *breaks.tolist(), len(table)])
        ]

    def _without_leftovers(self, runs: list[_Run]) -> list[_Run]:
        """Rows past both totals are from an earlier upload or an unfinished recording."""
        ends = itertools.accumulate(len(run.rows) for run in runs)
        count = next((i for i, end in enumerate(ends, 1) if end == self._total("frames")), 0)
        kept = runs[:count]
        if not count or len({run.episode for run in kept}) != self._total("episodes"):
            return runs
        return kept

    def _check_complete(self, lengths: dict[int, int]) -> None:
        """An episode that is shorter than listed is cut, unless the total of rows is as stated."""
        rows = sum(lengths.values())
        has_all_rows = 0 < self._total("frames") <= rows
        for episode, record in self._by_index.items():
            found, listed = lengths.get(episode, 0), record.get("length") or 0
            if found < listed and not has_all_rows:
                raise ValueError(
                    f"episode {episode}: the tables have {found} rows, but the metadata says "
                    f"{listed}, so a table is missing or cut short"
                )
        if len(lengths) < self._total("episodes") and rows != self._total("frames"):
            raise ValueError(
                f"the tables have {len(lengths)} episodes, but meta/info.json says "
                f"{self._total('episodes')}, so a table is missing"
            )

    def _total(self, what: str) -> int:
        return int(self._info.get(f"total_{what}") or 0)

    def _v2_tasks(self) -> dict[int, str]:
        where = "a line of meta/tasks.jsonl"
        return {
            _entry(line, "task_index", where): _entry(line, "task", where)
            for line in read_json_lines(self.root / "meta/tasks.jsonl")
        }

    def _v3_tasks(self) -> dict[int, str]:
        """The texts are the index of a pandas table, under any name."""
        with parquet.opened(self.root / "meta/tasks.parquet") as file:
            index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
            table = file.read().to_pydict()
        names = [name for name in (*index, "task", *table) if isinstance(name, str)]
        columns = [table[name] for name in names if table.get(name)]
        texts = next((column for column in columns if isinstance(column[0], str)), None)
        if texts is None:
            raise ValueError("meta/tasks.parquet has no column of text")
        # LeRobot goes by a task's place in the table, where every task has one.
        if self._last_task < len(texts):
            return dict(enumerate(texts)) | dict(enumerate(texts, -len(texts)))
        return dict(zip(_entry(table, "task_index", "meta/tasks.parquet"), texts, strict=True))


def _entry(record: Any, key: str, where: str) -> Any:
    if not isinstance(record, dict) or record.get(key) is None:
        raise ValueError(f"{where} has no {key!r}")
    return record[key]


def _tables_in(folder: Path) -> list[Path]:
    """In LeRobot's order, without hidden files such as those that macOS leaves."""
    return sorted(folder.glob("[!.]*/[!.]*.parquet"))


def _in_order(runs: list[_Run]) -> Rows:
    if any(a.last_frame > b.first_frame for a, b in itertools.pairwise(runs)):
        runs = sorted(runs, key=lambda run: run.first_frame)
        for a, b in itertools.pairwise(runs):
            if a.last_frame >= b.first_frame:
                raise ValueError(
                    f"episode {a.episode}: its frame {b.first_frame} is in both {a.path}, from row "
                    f"{a.rows.start}, and {b.path}, from row {b.rows.start}: remove one of them"
                )
    rows: Rows = []
    for run in runs:
        if rows and (rows[-1][0], rows[-1][1].stop) == (run.path, run.rows.start):
            rows[-1] = run.path, range(rows[-1][1].start, run.rows.stop)
        else:
            rows.append((run.path, run.rows))
    return rows
