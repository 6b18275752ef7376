"""Telling which kind of source a path is."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from fastframes._convert import (
    aloha,
    facts,
    flat,
    hdf5,
    lerobot,
    limits,
    minari,
    picture_folders,
    robomimic,
    videos,
    zarr_files,
)
from fastframes._convert.episodes import Episode, blaming
from fastframes._convert.files import (
    ARCHIVES,
    files_in,
    first_below,
    refuse_lfs_pointer,
    refuse_other_formats,
)
from fastframes._convert.lerobot_layout import Layout

_FLAT = "arrays"


class Source(NamedTuple):
    kind: str
    episodes: list[Episode]
    metadata: dict[str, Any]


def recognise(text: str, layout: str | None, stack: contextlib.ExitStack) -> Source:
    """Files that all episodes share are closed through the stack."""
    if not os.path.exists(text):
        raise FileNotFoundError(f"cannot convert {text!r}: there is no such file or folder")
    with blaming(f"cannot convert {text}"):
        path = Path(text)
        if path.suffix.lower() != ".npz" and zarr_files.is_zarr(path):
            store = zarr_files.Store(path, stack)
            found = Source("Zarr", store.episodes(), store.metadata())
        else:
            found = (_folder if path.is_dir() else _file)(path, layout)
        if layout and found.kind != _FLAT:
            raise ValueError(
                f"layout is only for .npz and flat HDF5 files, so leave it out for {found.kind}"
            )
        if not found.episodes:
            raise ValueError("it has no episodes")
        limits.check_steps(sum(episode.steps for episode in found.episodes))
        return found._replace(metadata=facts.plain(found.metadata))


def _file(path: Path, layout: str | None) -> Source:
    refuse_other_formats(path)
    if path.name == minari.HDF5_FILE and minari.is_data_folder(path.parent):
        return _minari(path.parent)
    if hdf5.is_file(path):
        return _hdf5([path], layout)
    if path.suffix.lower() == ".npz":
        return _flat([path], layout)
    return _videos([path])


def _folder(path: Path, layout: str | None) -> Source:
    if (path / "meta/info.json").exists():
        found = Layout(path)
        return Source("LeRobot", lerobot.episodes(found), lerobot.metadata(found))
    if folder := next(filter(minari.is_data_folder, (path / "data", path)), None):
        return _minari(folder)
    if stores := [each for each in sorted(path.glob("*.zarr*")) if zarr_files.is_zarr(each)]:
        raise ValueError(f"name the Zarr itself, such as {stores[0]}")
    arrays, tables = files_in(path, [".npz"]), files_in(path, hdf5.SUFFIXES)
    if arrays and tables:
        raise ValueError(
            f"name one of its HDF5 files, such as {tables[0]}, or keep its .npz files in a folder "
            "of their own"
        )
    # Episodes come before videos and pictures, which are often kept beside them as previews.
    if arrays or tables:
        _refuse_subfolders(path, [".npz", *hdf5.SUFFIXES])
        return _flat(arrays, layout) if arrays else _hdf5(tables, layout)
    if clips := files_in(path, videos.SUFFIXES):
        _refuse_subfolders(path, [".npz", *videos.SUFFIXES])
        for clip in clips:
            refuse_lfs_pointer(clip)
        return _videos(clips)
    cause = (
        "it has no meta/info.json (LeRobot), no data/metadata.json (Minari), no HDF5 files, "
        "no .npz files and no videos"
    )
    if below := first_below(path, [".npz", *hdf5.SUFFIXES, *videos.SUFFIXES]):
        raise ValueError(
            f"{cause}, except in subfolders, as {below}. Name the folder that holds the dataset"
        )
    if files_in(path, picture_folders.SUFFIXES) or first_below(path, picture_folders.SUFFIXES):
        return Source("pictures", picture_folders.episodes(path), {})
    for other in files_in(path, [".npy", *ARCHIVES])[:1]:
        with blaming(f"{cause}. It has {other.name}"):
            refuse_other_formats(other)
    raise ValueError(f"{cause} or pictures")


def _minari(folder: Path) -> Source:
    return Source("Minari", minari.episodes(folder), minari.metadata(folder))


def _videos(paths: list[Path]) -> Source:
    return Source("video", videos.episodes(paths), videos.metadata(paths))


def _flat(paths: list[Path], layout: str | None) -> Source:
    return Source(_FLAT, flat.episodes(paths, layout), flat.metadata(paths))


def _hdf5(paths: list[Path], layout: str | None) -> Source:
    kinds = {}
    for path in paths:
        with blaming(path.name), hdf5.open_file(path) as file:
            is_aloha = aloha.is_layout_of(file)
            kinds[
                "robomimic" if robomimic.is_layout_of(file) else "ALOHA" if is_aloha else _FLAT
            ] = path
    if len(kinds) > 1:
        listed = " and ".join(f"{path.name} ({kind})" for kind, path in kinds.items())
        raise ValueError(f"its HDF5 files differ in their layout, as {listed} do: name one of them")
    if "robomimic" in kinds:
        return Source("robomimic", robomimic.episodes(paths), robomimic.metadata(paths))
    if "ALOHA" in kinds:
        return Source("ALOHA", aloha.episodes(paths), aloha.metadata(paths))
    return _flat(paths, layout)


def _refuse_subfolders(path: Path, suffixes: Collection[str]) -> None:
    """A subfolder may hold more episodes, or else other cameras or an evaluation's episodes."""
    if below := first_below(path, suffixes):
        raise ValueError(
            f"it has episodes in a subfolder too, such as {below}. Move or link all that "
            "belong to the dataset into one folder without subfolders"
        )
