"""DrQ-v2 and Dreamer: an .npz file for each episode.

Every array has T + 1 rows. Row 0 is the reset, with a dummy action and reward, and each later row
has an action and what came of it.
"""

import contextlib
import functools
import math
import threading
import zipfile
from pathlib import Path

import numpy as np

from fastframes._convert.episodes import (
    Array,
    Column,
    Columns,
    Episode,
    blaming,
    in_memory,
    repeated,
)

_FLAGS = ("is_first", "is_last", "is_terminal")
# NumPy parses a header with `ast`, which in some releases of Python 3.11 raises SystemError if
# two threads use it at once.
_PARSING = threading.Lock()


def episodes(paths: list[Path]) -> list[Episode]:
    found = []
    for path in paths:
        name = f"episode {path.name}"
        with blaming(name), contextlib.ExitStack() as stack:
            rows = _column(stack, stack.enter_context(zipfile.ZipFile(path)), "action").length
        found.append(Episode(name, max((rows or 0) - 1, 0), functools.partial(_open, path)))
    return found


def _open(path: Path, stack: contextlib.ExitStack) -> Columns:
    archive = stack.enter_context(zipfile.ZipFile(path))
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]

    def whole(name: str) -> Array:
        column = _column(stack, archive, name)
        return np.asarray(column.read(1 if column.length is None else column.length))

    if "stepid" in names or ("is_first" in names and whole("is_first")[1:].any()):
        raise ValueError("it is a chunk of a stream, as DreamerV3 saves, and not one episode")
    if "is_terminal" in names:
        terminated = bool(whole("is_terminal")[-1:].any())
    else:
        terminated = "discount" in names and not whole("discount")[-1:].any()
    obs = {name: _column(stack, archive, name) for name in names if name not in _FLAGS}
    action = obs.pop("action")
    single = [name for name, column in obs.items() if column.length is None]
    obs |= {name: repeated(obs[name].read(1)[0], action.length or 0) for name in single}
    reward = obs.pop("reward", None)
    extras = {name: obs.pop(name) for name in list(obs) if name in single or _is_extra(name)}
    return Columns(
        obs=obs["observation"] if list(obs) == ["observation"] else obs,
        action=action,
        reward=reward,
        extras=extras,
        terminated=terminated,
        has_reset_row=("obs", "action", "reward", "extras"),
    )


def _is_extra(name: str) -> bool:
    return name in ("discount", "logprob") or name.startswith(("log_", "log/"))


def _column(stack: contextlib.ExitStack, archive: zipfile.ZipFile, name: str) -> Column:
    """Inflates the array as its rows are asked for, where `numpy.load` would hold all of it.

    A single value has one row, and no length.
    """
    if f"{name}.npy" not in archive.namelist():
        raise ValueError(f"it has no array {name!r}")
    file = stack.enter_context(archive.open(f"{name}.npy"))
    version = np.lib.format.read_magic(file)
    with _PARSING:
        if version == (1, 0):
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(file)
    length = remaining = shape[0] if shape else 1

    def read(count: int) -> Array:
        nonlocal remaining
        if dtype.hasobject:
            raise ValueError("it holds pickled objects, which are never loaded")
        count = min(count, remaining)
        remaining -= count
        nbytes = count * math.prod(shape[1:]) * dtype.itemsize
        data = file.read(nbytes)
        if len(data) < nbytes:
            raise ValueError("it is cut short")
        rows = np.frombuffer(data, dtype).reshape(count, *shape[1:])
        if dtype.kind == "S":
            rows = np.char.decode(rows, "utf-8")
        return rows.astype(object) if rows.dtype.kind == "U" else rows

    if is_fortran:  # Its rows are spread over the whole array.
        return in_memory(read(length).reshape(shape[::-1]).T)
    return Column(length if shape else None, read)
