"""The cache's files: where they are, when they are stale, and finding frames in them.

A dataset has a folder for each setting of its cameras. In it is one for the present state of the
source, with a file for each camera. A step of that file is a frame, and its action is the frame's
name. So what is cached of a source that has changed is never even opened.
"""

import contextlib
import logging
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from fastframes import Dataset
from fastframes._paths import Pathlike, expanded
from fastframes.compat.lerobot._cameras import Array, Camera, Rows
from fastframes.compat.lerobot._changes import digest, state_of

_LAYOUT = 1  # Raise it when the files come to mean something else.
_DECODERS = ("lerobot", "torchcodec", "av", "pillow", "torchvision", "datasets")
_log = logging.getLogger("fastframes")


def caches_in(cache_dir: Pathlike | None) -> Path:
    if cache_dir is None:
        cache_dir = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "fastframes")
    return Path(expanded(cache_dir)).resolve() / "lerobot"


class _Shelf:
    """One camera's file, as it was when it was opened."""

    def __init__(self, path: Path) -> None:
        self.dataset = Dataset.open(path, threads=1)  # A DataLoader has workers for that.
        ids = np.arange(len(self.dataset))
        names = self.dataset.get(ids, fields=["action"]).action if len(ids) else ids
        self._ids = np.argsort(names, kind="stable")
        self._names = names[self._ids]

    def find(self, names: Rows) -> Rows:
        if not len(self._ids):
            return np.full_like(names, -1)
        places = np.minimum(np.searchsorted(self._names, names), len(self._ids) - 1)
        return np.where(self._names[places] == names, self._ids[places], -1)


class Cache:
    def __init__(self, cache_dir: Pathlike | None, root: Path, cameras: Sequence[Camera]) -> None:
        caches, root = caches_in(cache_dir), Path(root).resolve()
        if caches.is_relative_to(root):
            raise ValueError(f"cache_dir must lie outside the dataset, which is in {root}")
        name = re.sub(r"\W+", "-", root.name, flags=re.ASCII)[:40]
        settings = [str(root), *(camera.settings() for camera in cameras)]
        self.home = caches / f"{name}-{digest(settings)}"
        sources = {*_files_in(root), *(path for camera in cameras for path in camera.files())}
        self.folder = self.home / digest([_LAYOUT, _versions(), [*map(state_of, sorted(sources))]])
        self.paths = {camera.key: self.folder / f"{i}.ffrb" for i, camera in enumerate(cameras)}
        self._shelves: dict[str, _Shelf | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_shelves": {}}

    def nbytes(self) -> int:
        return sum(path.stat().st_size for path in self.paths.values() if path.exists())

    def drop_stale(self) -> None:
        for other in self.home.iterdir():
            if other.is_dir() and other != self.folder:
                shutil.rmtree(other, ignore_errors=True)

    def drop(self, key: str) -> None:
        self._shelves[key] = None
        with contextlib.suppress(OSError):
            self.paths[key].unlink()

    def reopen(self) -> None:
        self._shelves = {}

    def find(self, key: str, names: Rows) -> Rows:
        """The id of each frame, or -1."""
        if key not in self._shelves:
            try:
                self._shelves[key] = _Shelf(self.paths[key])
            except FileNotFoundError:
                self._shelves[key] = None
            except ValueError:
                self.drop(key)
        shelf = self._shelves[key]
        return shelf.find(names) if shelf else np.full_like(names, -1)

    def read(self, camera: Camera, ids: Rows) -> Array | None:
        """None if the file turns out to be damaged."""
        if (shelf := self._shelves[camera.key]) is None:
            return None
        try:
            frames: Array = shelf.dataset.get(ids, fields=["obs"], transform=camera.transform).obs
        except ValueError as error:
            _log.warning("%s. It will be built again when the dataset is next made", error)
            self.drop(camera.key)
            return None
        return frames


def _versions() -> list[str | None]:
    found: list[str | None] = []
    for name in _DECODERS:
        try:
            found.append(metadata.version(name))
        except metadata.PackageNotFoundError:
            found.append(None)
    return found


def _files_in(root: Path) -> Iterator[str]:
    """The tables and the metadata, which LeRobot finds by their folders."""
    seen = set()  # Links may form a circle.
    for part in "data", "meta":
        for folder, folders, names in os.walk(root / part, followlinks=True):
            seen.add(os.path.realpath(folder))
            folders[:] = [
                name for name in sorted(folders) if os.path.realpath(Path(folder, name)) not in seen
            ]
            tables = (name for name in names if name.endswith((".parquet", ".json")))
            yield from (os.path.join(folder, name) for name in tables)
