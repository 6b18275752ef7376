"""Result files, under names that say what they hold and that nothing else has."""

import itertools
import os
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

DEFAULT_FOLDER = Path("results")

_LONGEST_WORD = 60


def prepare(folder: Path) -> None:
    """Fail before the work is done, not after."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        message = f"cannot write results in {folder} ({error.strerror}): choose another folder"
        raise type(error)(message) from None


def write_new(
    folder: Path, words: Sequence[str], contents: Sequence[tuple[str, str, bytes]]
) -> list[Path]:
    """Write each `(part, extension, data)` as WORDS-TIME.PART.EXTENSION, all under one new stem."""
    endings: dict[str, bytes] = {}
    for part, extension, data in contents:
        ending = f".{_safe(part).lower()}" if part else ""
        while f"{ending}.{extension}" in endings:
            ending += "_"
        endings[f"{ending}.{extension}"] = data
    base = "-".join([*map(_safe, words), time.strftime("%Y%m%d-%H%M%S")])
    for attempt in itertools.count(1):
        stem = base if attempt == 1 else f"{base}-{attempt}"
        paths = {folder / f"{stem}{ending}": data for ending, data in endings.items()}
        if not any(name.startswith(f"{stem}.") for name in os.listdir(folder)) and _create(paths):
            break
    return list(paths)


def _create(contents: dict[Path, bytes]) -> bool:
    """All of the files or, if another process has just taken a name, none."""
    created: list[Path] = []
    try:
        for path, data in contents.items():
            with path.open("xb") as stream:
                created.append(path)
                stream.write(data)
    except FileExistsError:
        for path in created:
            path.unlink()
        return False
    return True


def _safe(word: str) -> str:
    return re.sub(r"[^\w-]+", "_", word, flags=re.ASCII).strip("_-")[:_LONGEST_WORD] or "_"
