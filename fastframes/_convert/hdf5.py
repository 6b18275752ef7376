"""Columns from HDF5 files."""

import contextlib
import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np

from fastframes._convert import limits, pictures
from fastframes._convert.episodes import Array, Column, library, sliced
from fastframes._convert.files import refuse_lfs_pointer, starts_with
from fastframes._support import trees
from fastframes._support.trees import MAX_DEPTH

SUFFIXES = (".hdf5", ".h5", ".hdf")
# For each open array. A compressed chunk that does not fit is inflated again for every slab.
_CACHE_BYTES = 16 << 20


def is_file(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES or starts_with(path, b"\x89HDF")


def open_file(path: Path) -> Any:
    refuse_lfs_pointer(path)
    return library("h5py").File(path, "r", rdcc_nbytes=_CACHE_BYTES, rdcc_w0=1.0)


def is_group(node: Any) -> bool:
    return isinstance(node, library("h5py").Group)


def child(group: Any, name: str) -> Any:
    """`group[name]`. HDF5 lets a file point at any other file, which is refused."""
    link = group.get(name, getlink=True)
    if link is None:
        raise ValueError(f"{group.name.rstrip('/')}/{name} is missing")
    node = None if isinstance(link, library("h5py").ExternalLink) else group[name]
    if (
        node is None
        or node.id.fileno != group.id.fileno
        or (not is_group(node) and (node.is_virtual or node.external))
    ):
        raise ValueError(f"{name} is stored in another file, and such links are not followed")
    return node


def column(array: Any, first: int = 0) -> Column:
    """The rows of `array` from `first` on. A single value has one row."""
    is_text = library("h5py").check_string_dtype(array.dtype)

    def rows(start: int, stop: int) -> Any:
        limits.check_row(math.prod(array.shape[1:]) * array.dtype.itemsize)
        found = array[start:stop] if array.shape else _as_row(array[()], array.dtype)
        if is_text and len(found) and not pictures.is_file(found[0]):
            return np.frompyfunc(bytes.decode, 1, 1)(found)
        return found

    length = len(array) - first if array.shape else 1
    return dataclasses.replace(sliced(length, rows, first), may_hold_files=True)


def _as_row(value: Any, dtype: Any) -> Array:
    row = np.empty(1, dtype)
    row[0] = value
    return row


def arrays(group: Any, depth: int = 0) -> dict[str, Any]:
    """A group as nested dicts of its arrays and single values, without empty groups."""
    if depth == MAX_DEPTH:
        raise ValueError(f"groups are nested more than {MAX_DEPTH} deep")
    found = {}
    for name in group:
        node = child(group, name)
        if not is_group(node):
            if node.shape is not None:
                found[name] = node
        elif inner := arrays(node, depth + 1):
            found[name] = inner
    return found


class Archive:
    """A file's arrays by their paths, as `npy.Archive` has them. D4RL's "metadata" is apart."""

    def __init__(self, path: Path, stack: contextlib.ExitStack) -> None:
        tree = arrays(stack.enter_context(open_file(path)))
        self._facts = tree.pop("metadata") if isinstance(tree.get("metadata"), dict) else {}
        self.headers = {"/".join(map(str, at)): trees.lookup(tree, at) for at in trees.paths(tree)}

    def column(self, name: str) -> Column:
        return column(self.headers[name])

    def metadata(self) -> dict[str, Any]:
        """Its single values, and so not the weights of a policy."""
        singles = {k: v for k, v in self._facts.items() if getattr(v, "shape", None) == ()}
        return {key: column(value).read(1)[0] for key, value in singles.items()}
