"""Finding a source's files."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from fastframes._convert.episodes import blaming

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def natural_order(name: str) -> list[Any]:
    """A sort key that puts "demo_2" before "demo_10"."""
    parts = re.split(r"([0-9]+)", name)
    return [[int(part) if i % 2 else part for i, part in enumerate(parts)], name]


def files_in(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """In natural order, without hidden files such as the "._clip.mp4" that macOS leaves."""
    found = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in suffixes and not path.name.startswith(".") and not path.is_dir()
    ]
    return sorted(found, key=lambda path: natural_order(path.name))


def refuse_lfs_pointer(path: Path) -> None:
    """Raise a ValueError that names `path` if it is a stand-in from Git LFS, and not the data.

    Call it before a library opens the file. A missing file is left for the caller to report.
    """
    if not path.is_file():
        return
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise ValueError(
                f"{path} is a Git LFS pointer, and not the data: run `git lfs pull` in its folder"
            )


def read_json(path: Path) -> Any:
    refuse_lfs_pointer(path)
    with blaming(path.name):
        return json.loads(path.read_text(encoding="utf-8-sig"))


def read_json_lines(path: Path) -> list[Any]:
    refuse_lfs_pointer(path)
    with blaming(path.name), path.open(encoding="utf-8-sig") as file:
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
