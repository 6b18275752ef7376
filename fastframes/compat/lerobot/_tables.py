"""The columns of numbers in LeRobot's table, read for many rows at once."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

# A larger column stays in the pieces of its mapped file, so that workers share it.
_LARGEST_JOINED = 32 << 20
# LeRobot makes tensors from Python's numbers, so they have one dtype for each kind.
_DTYPES = {"b": np.bool_, "i": np.int64, "u": np.int64, "f": np.float32}
_PLAIN = ("bool", "float", "double", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32")


class Numbers:
    def __init__(self, pieces: list[NDArray[Any]]) -> None:
        self.dtype = np.dtype(_DTYPES[pieces[0].dtype.kind])
        if sum(piece.nbytes for piece in pieces) <= _LARGEST_JOINED:
            pieces = [np.concatenate(pieces).astype(self.dtype, copy=False)]
        self._pieces = pieces
        self._starts = np.cumsum([0, *map(len, pieces)])

    def take(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        if len(self._pieces) == 1:
            return self._pieces[0][rows].astype(self.dtype, copy=False)
        taken = np.empty(rows.shape + self._pieces[0].shape[1:], self.dtype)
        homes = np.searchsorted(self._starts, rows, "right") - 1
        for home in np.unique(homes).tolist():
            here = homes == home
            taken[here] = self._pieces[home][rows[here] - self._starts[home]]
        return taken

    def whole(self) -> NDArray[Any]:
        return np.concatenate(self._pieces).astype(self.dtype, copy=False)


def numbers_in(table: Any) -> dict[str, Numbers]:
    """The columns whose every row is one number, or a list of a fixed length, with no gaps."""
    found = {}
    for name in table.column_names:
        pieces = [_as_array(chunk) for chunk in table.column(name).chunks if len(chunk)]
        if pieces and len(arrays := [each for each in pieces if each is not None]) == len(pieces):
            found[name] = Numbers(arrays)
    return found


def _as_array(chunk: Any) -> NDArray[Any] | None:
    is_list = pa.types.is_fixed_size_list(chunk.type)
    values = chunk.flatten() if is_list else chunk
    if str(values.type) not in _PLAIN or chunk.null_count or values.null_count or not len(values):
        return None
    array: NDArray[Any] = values.to_numpy(zero_copy_only=False)
    return array.reshape(len(chunk), -1) if is_list else array
