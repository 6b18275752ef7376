"""Writing a dump, which is many files, so that no mix of two dumps is ever loaded."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from fastframes._support.atomic import sync_folder

_STAGE = ".unfinished"  # a folder in the dump's, where the new files are written
_MIXED = ".mixed"  # a file that exists while they take the place of the old ones


@contextlib.contextmanager
def replacing_files(folder: Path) -> Iterator[Path]:
    """A folder whose files move into `folder` once all are on disk. Other files there stay."""
    folder.mkdir(exist_ok=True)
    stage = folder / _STAGE
    shutil.rmtree(stage, ignore_errors=True)  # A process that was killed left it.
    stage.mkdir()
    try:
        yield stage
        names = [path.relative_to(stage) for path in stage.rglob("*") if path.is_file()]
        for name in names:
            with open(stage / name, "r+b") as file:
                os.fsync(file.fileno())
        (folder / _MIXED).touch()
        sync_folder(folder)
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(stage / name, folder / name)
        for parent in {name.parent for name in names}:
            sync_folder(folder / parent)
        (folder / _MIXED).unlink()
        sync_folder(folder)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


def require_whole(folder: Path) -> None:
    if (folder / _MIXED).exists():
        raise ValueError(
            f"{str(folder)!r} has the files of two dumps, since the last did not finish. Load "
            "another folder"
        )
