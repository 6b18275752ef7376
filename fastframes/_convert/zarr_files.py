"""Diffusion Policy and UMI: a Zarr with the arrays "data/*", cut by "meta/episode_ends"."""

import contextlib
import functools
import itertools
import json
import math
import os
import threading
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from fastframes._convert import limits, outcomes
from fastframes._convert.episodes import Array, Column, Columns, Episode, blaming, library, sliced
from fastframes._convert.files import refuse_lfs_pointer

_ENDS = "meta/episode_ends"
_DESCRIPTIONS = (".zarray", "zarr.json")
_EXTRAS = (*outcomes.NAMES, "timestamp", "task")
# A description names its own codecs, and some of those that exist would run code from the file.
_CODECS = {
    *("blosc", "zstd", "lz4", "zlib", "gzip", "bz2", "lzma", "delta", "shuffle", "quantize"),
    *("fixedscaleoffset", "astype", "bitround", "packbits", "crc32", "crc32c", "adler32"),
    *("fletcher32", "bytes", "transpose", "sharding_indexed", "vlen-utf8"),
}
_PICTURE_CODECS = {
    f"imagecodecs_{name}" for name in ("jpegxl", "jpeg2k", "jpeg", "jpegls", "png", "webp", "avif")
}


def is_zarr(path: Path) -> bool:
    if path.is_dir():
        return any((path / name).exists() for name in (".zgroup", *_DESCRIPTIONS, _ENDS))
    if not path.is_file() or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith((".zgroup", *_DESCRIPTIONS)) for name in archive.namelist())


class Store:
    def __init__(self, path: Path, stack: contextlib.ExitStack) -> None:
        self._path, self._lock = path, threading.Lock()
        self._zip = None if path.is_dir() else stack.enter_context(zipfile.ZipFile(path))
        names = self._zip.namelist() if self._zip else _names_below(path)
        self._names = [name for name in names if not name.endswith("/")]
        marks = tuple(f"{_ENDS}/{name}" for name in _DESCRIPTIONS)
        roots = {name.rpartition(_ENDS)[0] for name in self._names if name.endswith(marks)}
        if len(roots) != 1:
            cause = f"{len(roots)} datasets: unpack it, and name one" if roots else f"no {_ENDS}"
            raise ValueError(f"it is a Zarr with {cause}")
        (self._root,) = roots
        self._store: Any = str(path)
        if self._zip:
            self._store = library("zarr.storage").ZipStore(path, mode="r")
            stack.callback(self._close_store)
        self._descriptions: dict[str, list[dict[str, Any]]] = {}
        for name in self._names:
            folder, _, last = name.removeprefix(self._root).rpartition("/")
            is_description = name.startswith(self._root) and last in _DESCRIPTIONS
            if is_description and "shape" in (description := self._json(name)):
                self._descriptions.setdefault(folder, []).append(description)
        self._arrays: dict[str, Any] = {}

    def episodes(self) -> list[Episode]:
        limits.check_steps(self._shape(_ENDS)[0])
        ends = [0, *map(int, self._array(_ENDS)[:])]
        if any(np.diff(ends) <= 0):
            raise ValueError(f"{_ENDS} must rise, but is {np.array(ends[1:])}")
        opener = functools.partial(self._open, ends[-1])
        return [
            Episode(f"episode {number}", end - start, functools.partial(opener, start, end - start))
            for number, (start, end) in enumerate(itertools.pairwise(ends))
        ]

    def metadata(self) -> dict[str, Any]:
        """The group's attributes, and the other small arrays of "meta"."""
        facts: dict[str, Any] = {}
        if (name := f"{self._root}.zattrs") in self._names:
            facts |= self._json(name)
        if (name := f"{self._root}zarr.json") in self._names:
            facts |= self._json(name).get("attributes", {})
        for name in self._descriptions:
            if name.startswith("meta/") and name != _ENDS and math.prod(self._shape(name)) < 1e5:
                facts[name.removeprefix("meta/")] = np.asarray(self._array(name)[...])
        return facts

    def _open(self, total: int, start: int, steps: int, _: contextlib.ExitStack) -> Columns:
        def column(name: str) -> Column:
            def rows(first: int, stop: int) -> Array:
                if self._shape(name)[:1] != [total]:
                    raise ValueError(
                        f"it has the shape {self._shape(name)}, but {_ENDS} counts {total} rows. "
                        "keys can leave it out"
                    )
                found = np.asarray(self._array(name)[first:stop])
                return found.astype(object) if found.dtype.kind in "UT" else found

            return sliced(steps, rows, start)

        inside = sorted(name for name in self._descriptions if name.startswith("data/"))
        obs = {name.removeprefix("data/"): column(name) for name in inside}
        action = obs.pop("action", None) or obs.pop("actions", None)
        extras = {name: obs.pop(name) for name in _EXTRAS if name in obs}
        columns = Columns(obs=obs, action=action, extras=extras, always_kept=("task",))
        return outcomes.with_outcomes(columns, steps, "last of a run")

    def _shape(self, name: str) -> list[int]:
        return list(self._descriptions[name][0]["shape"])

    def _array(self, name: str) -> Any:
        """It is checked only when it is read, so that `keys` can leave out one that is refused."""
        with self._lock:
            if name not in self._arrays:
                for codec in _codecs_in(self._descriptions[name]):
                    _require_codec(codec)
                array = library("zarr").open_array(self._store, path=self._root + name, mode="r")
                limits.check_row(math.prod(array.shape[1:]) * array.dtype.itemsize)
                self._require_chunks(name, array)
                self._arrays[name] = array
            return self._arrays[name]

    def _require_chunks(self, name: str, array: Any) -> None:
        """Zarr reads a missing chunk as blank. It may leave out one that is, as of rewards."""
        if name.removeprefix("data/") in outcomes.NAMES or (
            name != _ENDS and name.startswith("meta/")
        ):
            return
        start, sides = f"{self._root}{name}/", getattr(array, "shards", None) or array.chunks
        chunks = [
            n for n in self._names if n.startswith(start) and n.rpartition("/")[2][0].isdigit()
        ]
        needed = math.prod(
            -(-length // side) for length, side in zip(array.shape, sides, strict=True)
        )
        if len(set(chunks)) < needed:
            raise ValueError(
                f"{name} has only {len(chunks):,} of its {needed:,} chunks, so the others are "
                "lost, or Zarr left them out as blank. If they are blank, write them, with "
                "a = zarr.open_array(path).with_config({'write_empty_chunks': True}); a[:] = a[:]"
            )
        if chunks and not self._zip:
            refuse_lfs_pointer(self._path / chunks[0])

    def _json(self, name: str) -> Any:
        with blaming(f"{name} cannot be read as JSON"):
            return json.loads(
                self._zip.read(name) if self._zip else (self._path / name).read_bytes()
            )

    def _close_store(self) -> None:
        with contextlib.suppress(AttributeError):  # Zarr 3 cannot close one that it never opened.
            self._store.close()


def _names_below(folder: Path) -> list[str]:
    return [
        Path(parent, name).relative_to(folder).as_posix()
        for parent, _, names in os.walk(folder)
        for name in names
    ]


def _codecs_in(node: Any, is_codec: bool = False) -> list[str]:
    if isinstance(node, list):
        return [name for part in node for name in _codecs_in(part, is_codec)]
    if not isinstance(node, dict):
        return [node] if is_codec and isinstance(node, str) else []
    found = [str(node[key]) for key in ("id", "name") if is_codec and key in node]
    for key in "compressor", "filters", "codecs", "index_codecs", "configuration":
        found += _codecs_in(node.get(key), key != "configuration")
    return found


def _require_codec(name: str) -> None:
    if name in _PICTURE_CODECS:
        try:
            codecs = library("imagecodecs.numcodecs")
        except ModuleNotFoundError:
            raise ModuleNotFoundError(
                f"its codec {name} is not installed: pip install imagecodecs", name="imagecodecs"
            ) from None
        codecs.register_codecs(verbose=False)
    elif name.removeprefix("numcodecs.") not in _CODECS:
        raise ValueError(
            f"its codec {name!r} is not one that is installed and known to run no code. Save it "
            "with another, or leave it out with keys"
        )
