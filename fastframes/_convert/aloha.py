"""ALOHA and ACT: an HDF5 file for each episode, with the group "observations" and "action"."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fastframes._convert import hdf5, pictures
from fastframes._convert.episodes import Array, Column, Columns, Episode, blaming, repeated, single
from fastframes._convert.facts import plain
from fastframes._convert.outcomes import with_outcomes
from fastframes._replay.formats.metadata import shared_by
from fastframes._support import trees


def is_layout_of(file: Any) -> bool:
    if "observations" not in file or "action" not in file:
        return False
    observations = hdf5.child(file, "observations")
    return hdf5.is_group(observations) and ("qpos" in observations or "sim" in file.attrs)


def episodes(paths: list[Path]) -> list[Episode]:
    found = []
    for path in paths:
        name = f"episode {path.name}"
        with blaming(name), hdf5.open_file(path) as file:
            steps = len(hdf5.child(file, "action"))
        found.append(Episode(name, steps, functools.partial(_open, path, steps)))
    return found


def metadata(paths: list[Path]) -> dict[str, Any]:
    """The attributes that all files agree on."""
    each = []
    for path in paths:
        with hdf5.open_file(path) as file:
            each.append(plain({key: file.attrs[key] for key in file.attrs if key != "compress"}))
    return shared_by(each)


def _open(path: Path, steps: int, stack: contextlib.ExitStack) -> Columns:
    arrays = hdf5.arrays(stack.enter_context(hdf5.open_file(path)))
    arrays.pop("compress_len", None)  # A JPEG shows its own end.

    def column(_: trees.Path, array: Any) -> Column:
        rows = hdf5.column(array)
        if not array.shape:
            return single(rows, steps)
        if len(array) and array.ndim <= 2 and pictures.is_file(array[0]):
            return dataclasses.replace(rows, decode=_as_opencv_decodes)
        return rows

    rest = trees.convert(path.name, arrays, column)
    obs, action = rest.pop("observations"), rest.pop("action")
    if "base_action" in rest:  # Mobile ALOHA's
        action = {"action": action, "base_action": rest.pop("base_action")}
    extras = {"episode": repeated(path.stem, steps)} | rest
    return with_outcomes(Columns(obs=obs, action=action, extras=extras), steps, "none")


def _as_opencv_decodes(files: Sequence[Any]) -> Iterator[Array]:
    """ALOHA hands RGB to OpenCV, which takes it for BGR, so a viewer shows red and blue swapped."""
    for picture in pictures.decode_undeclared(files):
        yield picture[..., [2, 1, 0, 3][: picture.shape[2]]] if picture.ndim == 3 else picture
