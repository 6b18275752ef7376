"""Reading a Parquet file that many episodes share, in time linear in its size."""

import bisect
import collections
import contextlib
import itertools
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fastframes._convert import arrow
from fastframes._convert.episodes import Array, library
from fastframes._convert.files import refuse_lfs_pointer

_ROWS_AT_ONCE = 16  # Of a column that is streamed, each of which may be a large image.
_MOST_IDLE_CURSORS = 32  # More than the episodes that are read at once.


def opened(path: Path, **options: Any) -> Any:
    if not path.is_file():
        raise ValueError(f"the table {path} is missing")
    refuse_lfs_pointer(path)
    try:
        return library("pyarrow.parquet").ParquetFile(path, **options)
    except (OSError, library("pyarrow").ArrowInvalid) as error:
        raise ValueError(f"{path} is damaged, cut short or not Parquet: {error}") from error


def is_one_array(paths: list[Path], name: str) -> bool:
    """Whether every row of a column, in all these files, is numbers or text of the same shape."""
    shapes = set()
    for path in paths:
        with opened(path) as file:
            if name not in file.schema_arrow.names:
                return False
            for batch in file.iter_batches(4096, columns=[name], use_threads=False):
                try:
                    shapes.add(arrow.to_numpy(batch.column(name)).shape[1:])
                except ValueError:
                    return False
    return len(shapes) == 1


class Table:
    """Several threads may read it at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with opened(path) as file:
            self._metadata, self.names = file.metadata, file.schema_arrow.names
            sizes = (self._metadata.row_group(i).num_rows for i in range(file.num_row_groups))
            self._group_starts = [0, *itertools.accumulate(sizes)]
        self._lock = threading.Lock()  # Guards the next two.
        self._arrays: dict[str, Array] = {}
        self._idle: dict[str, list[_Cursor]] = collections.defaultdict(list)

    def array(self, name: str) -> Array:
        """A whole column, which is read once for all the episodes in the file."""
        if name not in self.names:
            raise ValueError(f"{self.path} has no column {name!r}")
        with self._lock:
            if name not in self._arrays:
                with opened(self.path, metadata=self._metadata) as file:
                    chunks = file.read([name], use_threads=False)[name].chunks
                self._arrays[name] = np.concatenate([arrow.to_numpy(c) for c in chunks if len(c)])
            return self._arrays[name]

    def cells(self, name: str, rows: range) -> Iterator[Any]:
        """Some rows of a column as Python values, without holding the whole column."""
        if name not in self.names:
            yield from itertools.repeat(None, len(rows))
            return
        with self._cursor(name, rows.start) as cursor:
            for row in rows[:-1]:
                yield cursor.read(row)
            last = cursor.read(rows[-1])
        yield last  # Its reader may not ask for more, so the cursor goes back first.

    @contextlib.contextmanager
    def _cursor(self, name: str, row: int) -> Iterator["_Cursor"]:
        """A row group can be read only from its start, and one may hold every episode. So an
        episode goes on from where an earlier one stopped.
        """
        with self._lock:
            idle = self._idle[name]
            idle.sort(key=lambda cursor: (cursor.first <= row, cursor.first))
            is_usable = idle and (idle[-1].first <= row or len(idle) >= _MOST_IDLE_CURSORS)
            cursor = idle.pop() if is_usable else None
        if cursor is None:
            file = opened(self.path, metadata=self._metadata, buffer_size=1 << 20, pre_buffer=False)
            cursor = _Cursor(file, name, self._group_starts)
        yield cursor
        with self._lock:
            idle.append(cursor)


class _Cursor:
    """A place in a column, from which later rows are quick to reach."""

    def __init__(self, file: Any, name: str, group_starts: list[int]) -> None:
        self._file, self._name, self._group_starts = file, name, group_starts
        self._batches: Iterator[Any] = iter(())
        self._held: Any = []
        self.first = self._group_end = 0  # `first` is the row at which `_held` starts.

    def read(self, row: int) -> Any:
        if not self.first <= row < self._group_end:
            group = bisect.bisect_right(self._group_starts, row) - 1
            self.first, self._group_end = self._group_starts[group : group + 2]
            self._held = []
            self._batches = self._file.iter_batches(
                _ROWS_AT_ONCE, [group], [self._name], use_threads=False
            )
        while row >= self.first + len(self._held):
            self.first += len(self._held)
            self._held = next(self._batches).column(self._name)
        return self._held[row - self.first].as_py()
