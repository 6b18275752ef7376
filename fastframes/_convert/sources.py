"""Telling which kind of source a path is."""

import dataclasses
import os
from collections.abc import Callable, Collection
from pathlib import Path

from fastframes._convert import lerobot, limits, minari, npz, robomimic, videos
from fastframes._convert.episodes import Episode, blaming
from fastframes._convert.files import (
    ARCHIVES,
    files_in,
    first_below,
    refuse_lfs_pointer,
    refuse_other_formats,
    starts_with,
)

_HDF5 = (".hdf5", ".h5", ".hdf")
_NPZ = ".npz episodes"


@dataclasses.dataclass
class Source:
    kind: str
    episodes: list[Episode]


def recognise(text: str, layout: str | None = None) -> Source:
    if not os.path.exists(text):
        raise FileNotFoundError(f"cannot convert {text!r}: there is no such file or folder")
    with blaming(f"cannot convert {text}"):
        path = Path(text)
        kind, list_episodes = (_folder if path.is_dir() else _file)(path, layout)
        if layout and kind != _NPZ:
            raise ValueError(f"layout is only for .npz files, so leave it out for {kind}")
        episodes = list_episodes()
        if not episodes:
            raise ValueError("it has no episodes")
        limits.check_steps(sum(episode.steps for episode in episodes))
    return Source(kind, episodes)


def _file(path: Path, layout: str | None) -> tuple[str, Callable[[], list[Episode]]]:
    refuse_other_formats(path)
    if path.name == minari.HDF5_FILE and minari.is_data_folder(path.parent):
        return "Minari", lambda: minari.episodes(path.parent)
    if path.suffix.lower() in _HDF5 or starts_with(path, b"\x89HDF"):
        return "robomimic", lambda: robomimic.episodes(path)
    if path.suffix.lower() == ".npz":
        return _NPZ, lambda: npz.episodes([path], layout)
    return "video", lambda: videos.episodes([path])


def _folder(path: Path, layout: str | None) -> tuple[str, Callable[[], list[Episode]]]:
    if (path / "meta/info.json").exists():
        return "LeRobot", lambda: lerobot.episodes(path)
    if folder := next(filter(minari.is_data_folder, (path / "data", path)), None):
        return "Minari", lambda: minari.episodes(folder)
    arrays = files_in(path, [".npz"])
    if tables := files_in(path, _HDF5):
        others = ", or keep its .npz files in a folder of their own" if arrays else ""
        raise ValueError(f"name one of its HDF5 files, such as {tables[0]}{others}")
    # Episodes come before videos, which are often kept beside them as previews.
    if arrays:
        _refuse_subfolders(path, [".npz"])
        return _NPZ, lambda: npz.episodes(arrays, layout)
    if clips := files_in(path, videos.SUFFIXES):
        _refuse_subfolders(path, [".npz", *videos.SUFFIXES])
        for clip in clips:
            refuse_lfs_pointer(clip)
        return "videos", lambda: videos.episodes(clips)
    cause = (
        "it has no meta/info.json (LeRobot), no data/metadata.json (Minari), "
        "no .npz files and no videos"
    )
    for other in files_in(path, [".npy", *ARCHIVES])[:1]:
        with blaming(f"{cause}. It has {other.name}"):
            refuse_other_formats(other)
    if below := first_below(path, [".npz", *_HDF5, *videos.SUFFIXES]):
        cause += f", except in subfolders, as {below}. Name the folder that holds the dataset"
    raise ValueError(cause)


def _refuse_subfolders(path: Path, suffixes: Collection[str]) -> None:
    """A subfolder may hold more episodes, or else other cameras or an evaluation's episodes."""
    if below := first_below(path, suffixes):
        raise ValueError(
            f"it has episodes in a subfolder too, such as {below}. Move or link all that "
            "belong to the dataset into one folder without subfolders"
        )
