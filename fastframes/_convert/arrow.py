"""Columns from Arrow arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastframes._convert.episodes import Array, Column, library, sliced


def column(values: Any, shape: Sequence[int] | None = None) -> Column:
    """From a chunked array. `shape` is a row's, for a source that stores rows flat."""

    def rows(start: int, stop: int) -> Array:
        if start == stop:
            return np.empty(0)
        array = to_numpy(values[start:stop].combine_chunks())
        return array if shape is None else array.reshape(len(array), *shape)

    return sliced(len(values), rows)


def to_numpy(values: Any) -> Array:
    """Each level of lists becomes an axis."""
    pyarrow = library("pyarrow")
    if isinstance(values, pyarrow.ExtensionArray):
        values = values.storage
    if values.null_count:
        raise ValueError("some of its values are missing")
    if pyarrow.types.is_struct(values.type) or pyarrow.types.is_map(values.type):
        raise ValueError("its values are records, and not numbers or text")
    if not hasattr(values.type, "value_field"):
        array: Array = values.to_numpy(zero_copy_only=False)
        return array
    lengths = np.unique(values.value_lengths())
    if len(lengths) > 1:
        raise ValueError(f"its rows differ in length, from {lengths[0]} to {lengths[-1]}")
    items = to_numpy(values.flatten())
    return items.reshape(len(values), int(lengths.max(initial=0)), *items.shape[1:])
