"""The folders of runs and searches, and the JSON in them."""

import contextlib
import json
import re
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

SEARCH_FILE = "search.json"


def is_search(folder: Path | None) -> bool:
    return folder is not None and (folder / SEARCH_FILE).is_file()


@contextlib.contextmanager
def locked(folder: Path, seconds: float = 0) -> Iterator[None]:
    """Make the folder, and keep other runs out. The system frees the lock of a killed process."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=seconds)
    except filelock.Timeout:
        raise FileExistsError(
            f"another run is training in {folder}: wait for it, or choose another folder"
        ) from None
    try:
        yield
    finally:
        lock.release()


def new_folder(algorithm: str, env: str) -> Path:
    name = re.sub(r"[^\w-]+", "_", env).strip("_")
    stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
    return Path("runs") / f"{algorithm}-{name}-{stamp}"


@contextlib.contextmanager
def reading(file: Path, version: int | None = None) -> Iterator[dict[str, Any]]:
    """The JSON in `file`. If the block cannot make sense of it, the error names the file."""
    try:
        state = json.loads(file.read_bytes())
        if version is None or (found := state["format"]) == version:
            yield state
            return
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(f"{file} is damaged: {type(error).__name__}: {error}") from None
    raise ValueError(f"{file} has format {found}, but this fastframes reads {version}")
