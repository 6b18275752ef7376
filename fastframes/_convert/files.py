"""Finding a source's files."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from fastframes._convert.episodes import blaming
from fastframes._paths import natural_order

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst", ".7z", ".rar")
_OTHER_DATA = (".pkl", ".pickle", ".pt", ".pth", ".tfrecord", ".csv", ".safetensors")
_PARTS = (".parquet", ".arrow", ".json", ".jsonl")


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """In natural order, without hidden files such as the "._clip.mp4" that macOS leaves."""
    found = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and not path.is_dir()
    ]
    return sorted(found, key=lambda path: natural_order(path.name))


def folders_in(folder: Path) -> list[Path]:
    found = [path for path in folder.iterdir() if path.is_dir() and not path.name.startswith(".")]
    found = [path for path in found if path.name != "__MACOSX"]
    return sorted(found, key=lambda path: natural_order(path.name))


def first_below(folder: Path, suffixes: Collection[str]) -> Path | None:
    """A file as `files_in` gives them, in a subfolder of any depth that is not hidden."""
    seen = {folder.resolve()}  # Links may form a circle.
    for parent, names, _ in os.walk(folder, followlinks=True):
        for name in sorted(names):
            below = Path(parent, name)
            if name.startswith(".") or below.resolve() in seen or not os.access(below, os.R_OK):
                names.remove(name)
            elif found := files_in(below, suffixes):
                return found[0]
            else:
                seen.add(below.resolve())
    return None


def starts_with(path: Path, signature: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(signature)) == signature


def refuse_lfs_pointer(path: Path) -> None:
    """Raise a ValueError that names `path` if it is a stand-in from Git LFS, and not the data.

    Call it before a library opens the file. A missing file is left for the caller to report.
    """
    if starts_with(path, _LFS_POINTER):
        raise ValueError(
            f"{path} is a Git LFS pointer, and not the data: run `git lfs pull` in its folder"
        )


def refuse_other_formats(path: Path) -> None:
    """Say what a file is, where a reader would only call it damaged."""
    refuse_lfs_pointer(path)
    suffix = path.suffix.lower()
    own_way = "pass each episode to a DatasetWriter's add_episode"
    if suffix == ".npy" or starts_with(path, b"\x93NUMPY"):
        raise ValueError(
            "it is one .npy array, which shows no actions and no episodes. Save each episode's "
            f"arrays with numpy.savez, or {own_way}"
        )
    if suffix in _OTHER_DATA:
        raise ValueError(f"{suffix} files are not read. Load it yourself, and {own_way}")
    if suffix in _PARTS:
        raise ValueError(f"a {suffix} file is only a part of a dataset: name the dataset's folder")
    if suffix in ARCHIVES or (suffix != ".npz" and starts_with(path, b"PK\3\4")):
        kind = suffix if suffix in ARCHIVES else ".zip"
        raise ValueError(f"it is a {kind} archive: unpack it, and convert what it holds")


def read_json(path: Path) -> Any:
    refuse_lfs_pointer(path)
    with blaming(f"{path.name} cannot be read as JSON"):
        return json.loads(path.read_text(encoding="utf-8-sig"))


def read_json_lines(path: Path) -> list[Any]:
    refuse_lfs_pointer(path)
    with blaming(f"{path.name} cannot be read as JSON"), path.open(encoding="utf-8-sig") as file:
        return [json.loads(line) for line in file if line.strip()]


def from_template(folder: Path, template: str, **values: str | int) -> Path:
    """The path that a dataset's metadata gives, such as "data/file-{file_index:03d}.parquet".

    `str.format` would also follow attributes, so only names with a plain width are filled in.
    The path is checked as it is spelled, because download caches are made of symbolic links.
    """
    text = re.sub(
        r"\{(\w+)(?::(\d{0,2}d))?\}",
        lambda field: format(values[field[1]], field[2] or ""),
        template,
    )
    if Path(text).anchor or ".." in Path(text).parts:
        raise ValueError(f"the path {text!r} in the metadata leaves the dataset's folder")
    return folder / text
