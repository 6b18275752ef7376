"""Telling which kind of source a path is."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

from fastframes._convert import lerobot, minari, npz, robomimic, videos
from fastframes._convert.episodes import Episode, blaming
from fastframes._convert.files import files_in

_HDF5 = (".hdf5", ".h5")


@dataclasses.dataclass
class Source:
    kind: str
    root: Path  # The file, or the folder that holds all that is read.
    episodes: list[Episode]


def recognise(text: str) -> Source:
    if not os.path.exists(text):
        raise FileNotFoundError(f"cannot convert {text!r}: there is no such file or folder")
    with blaming(f"cannot convert {text}"):
        kind, root, list_episodes = _kind(Path(text))
        episodes = list_episodes(root)
        if not episodes:
            raise ValueError("it has no episodes")
    return Source(kind, root, episodes)


def _kind(path: Path) -> tuple[str, Path, Callable[[Path], list[Episode]]]:
    if path.name == minari.HDF5_FILE and minari.is_data_folder(path.parent):
        return "Minari", path.parent, minari.episodes
    if not path.is_dir():
        if path.suffix.lower() in _HDF5:
            return "robomimic", path, robomimic.episodes
        if path.suffix.lower() == ".npz":
            return ".npz episodes", path, lambda file: npz.episodes([file])
        return "video", path, lambda file: videos.episodes([file])
    if (path / "meta/info.json").exists():
        return "LeRobot", path, lerobot.episodes
    for folder in (path / "data", path):
        if minari.is_data_folder(folder):
            return "Minari", folder, minari.episodes
    # Episodes come before videos, which are often kept beside them as previews.
    if arrays := files_in(path, [".npz"]):
        return ".npz episodes", path, lambda _: npz.episodes(arrays)
    if tables := files_in(path, _HDF5):
        raise ValueError(f"name one of its HDF5 files, such as {tables[0]}")
    if clips := files_in(path, videos.SUFFIXES):
        return "videos", path, lambda _: videos.episodes(clips)
    raise ValueError(
        "it has no meta/info.json (LeRobot), no data/metadata.json (Minari), "
        "no .npz files and no videos"
    )
