"""Columns from the arrays of an .npz file."""

import contextlib
import math
import threading
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastframes._convert import limits, pictures
from fastframes._convert.episodes import Array, Column, blaming, in_memory
from fastframes._convert.files import refuse_other_formats

# NumPy parses a header with `ast`, which in some releases of Python 3.11 raises SystemError if
# two threads use it at once.
_PARSING = threading.Lock()


class Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]


class Archive:
    """Inflates an array as its rows are asked for, where `numpy.load` would hold all of it."""

    def __init__(self, path: Path, stack: contextlib.ExitStack) -> None:
        refuse_other_formats(path)
        self._stack = stack
        self._zip = stack.enter_context(zipfile.ZipFile(path))
        self.headers: dict[str, Header] = {}
        for member in self._zip.namelist():
            if member.endswith(".npy"):
                with blaming(member), self._zip.open(member) as file:
                    self.headers[member.removesuffix(".npy")] = _header(file)

    def column(self, name: str) -> Column:
        """Each call gives a new column, from the first row on. A single value has one row."""
        shape, is_fortran, dtype = self.headers[name]
        file = self._stack.enter_context(self._zip.open(f"{name}.npy"))
        _header(file)
        length = remaining = shape[0] if shape else 1
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        whole: Column | None = None

        def in_order(count: int) -> Array:
            nonlocal remaining
            if dtype.hasobject:
                raise ValueError(
                    "it holds pickled objects, which are never loaded. Save it as arrays of "
                    "numbers or text, or leave it out with keys"
                )
            limits.check_row(row_bytes)
            count = min(count, remaining)
            remaining -= count
            data = file.read(count * row_bytes)
            if len(data) < count * row_bytes:
                raise ValueError("it is cut short")
            rows = np.frombuffer(data, dtype).reshape(count, *shape[1:])
            if dtype.kind == "S" and count and not pictures.is_file(rows[0]):
                rows = np.char.decode(rows, "utf-8")
            return rows.astype(object) if rows.dtype.kind in "SU" else rows

        def transposed(count: int) -> Any:
            """The rows of an array in Fortran order are spread over all of it."""
            nonlocal whole
            whole = whole or in_memory(in_order(length).reshape(shape[::-1]).T)
            return whole.read(count)

        return Column(length, transposed if is_fortran else in_order, may_hold_files=True)


def _header(file: Any) -> Header:
    version = np.lib.format.read_magic(file)
    with _PARSING:
        if version == (1, 0):
            return Header(*np.lib.format.read_array_header_1_0(file))
        return Header(*np.lib.format.read_array_header_2_0(file))
