"""Columns from Arrow arrays and Parquet files."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastframes._convert.episodes import Array, Column, library, sliced


def column(values: Any, shape: Sequence[int] | None = None) -> Column:
    """From a chunked array. `shape` is a row's, for a source that stores rows flat."""

    def rows(start: int, stop: int) -> Array:
        if start == stop:
            return np.empty(0)
        array = _to_numpy(values[start:stop].combine_chunks())
        return array if shape is None else array.reshape(len(array), *shape)

    return sliced(len(values), rows)


def _to_numpy(values: Any) -> Array:
    """Each level of lists becomes an axis."""
    pyarrow = library("pyarrow")
    if isinstance(values, pyarrow.ExtensionArray):
        values = values.storage
    if values.null_count:
        raise ValueError("some of its values are missing")
    if not hasattr(values.type, "value_field"):
        array: Array = values.to_numpy(zero_copy_only=False)
        return array
    lengths = np.unique(values.value_lengths())
    if len(lengths) > 1:
        raise ValueError(f"its rows differ in length, from {lengths[0]} to {lengths[-1]}")
    items = _to_numpy(values.flatten())
    return items.reshape(len(values), int(lengths.max(initial=0)), *items.shape[1:])


def streamed(stack: contextlib.ExitStack, path: Path, name: str, rows: range) -> Iterator[Any]:
    """Some rows of a Parquet column, as Python values, without holding the whole column."""
    parquet = library("pyarrow.parquet")
    file = stack.enter_context(parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False))
    sizes = (file.metadata.row_group(i).num_rows for i in range(file.num_row_groups))
    starts = [0, *itertools.accumulate(sizes)]
    for group, (position, end) in enumerate(itertools.pairwise(starts)):
        if end <= rows.start:
            continue
        for batch in file.iter_batches(16, [group], [name], use_threads=False):
            if position >= rows.stop:
                return
            wanted = slice(max(rows.start - position, 0), rows.stop - position)
            yield from batch.column(name)[wanted].to_pylist()
            position += len(batch)
