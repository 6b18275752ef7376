"""Checking the arguments, and adding a source's steps to the output."""

import contextlib
import operator
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fastframes._convert.episodes import library
from fastframes._convert.pictures import Size
from fastframes._convert.pipeline import read_in_order
from fastframes._convert.slabs import Options, Slab
from fastframes._convert.sources import recognise
from fastframes._paths import Pathlike, expanded, file_to_write
from fastframes._replay import ReplayBuffer
from fastframes._replay.streaming import writing

# The size is estimated after a tenth of the steps, or after this many uncompressed bytes.
_ENOUGH_TO_ESTIMATE = 256 << 20
_LONGEST_SIDE = 16384


def write(
    source: Pathlike, out: Pathlike, resize: Any, keys: Any, *, announce: bool
) -> tuple[int, int]:
    """Convert, and count the episodes and steps. `announce` tells the size without a terminal."""
    options = Options(_size(resize), _keys(keys))
    target = file_to_write(out)
    tqdm = library("tqdm").tqdm
    if _is_ours(Path(expanded(source))):
        raise ValueError(f"{source} is a fastframes file already: Dataset.open reads it")
    found = recognise(expanded(source))
    _check_target(Path(target), found.root)
    total = sum(episode.steps for episode in found.episodes)
    done = raw_bytes = 0
    with (
        writing(target) as buffer,
        tqdm(total=total, desc=found.kind, unit="step", disable=None, leave=False) as bar,
        contextlib.closing(read_in_order(found.episodes, options)) as slabs,
    ):
        announce = announce or not bar.disable
        for slab in slabs:
            _add(buffer, slab)
            done += slab.steps
            raw_bytes += slab.nbytes
            bar.update(slab.steps)
            if announce and total and (10 * done >= total or raw_bytes >= _ENOUGH_TO_ESTIMATE):
                announce = False
                stored = buffer.nbytes - buffer.stats()["bytes"]["working"]
                expected = tqdm.format_sizeof(stored * max(total / done, 1), "B")
                bar.write(f"{found.kind}, {total:,} steps: expect about {expected}", sys.stderr)
    return len(found.episodes), done


def read_only(
    source: Pathlike, *, resize: Size | None = None, keys: Iterable[str] | None = None
) -> int:
    """Read and decode a source as `convert` does, but store nothing. Returns the steps."""
    options = Options(_size(resize), _keys(keys))
    episodes = recognise(expanded(source)).episodes
    with contextlib.closing(read_in_order(episodes, options)) as slabs:
        return sum(slab.steps for slab in slabs)


def _add(buffer: ReplayBuffer, slab: Slab) -> None:
    try:
        buffer.add_batch(**slab.fields, streams=0)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{slab.episode}: {error}. keys can leave out an observation or an extra, "
            "and resize gives images one size"
        ) from error


def _size(resize: Any) -> Size | None:
    if resize is None:
        return None
    try:
        height, width = map(operator.index, resize)
    except (TypeError, ValueError):
        raise TypeError(f"resize must be two integers, (height, width), not {resize!r}") from None
    if not (1 <= height <= _LONGEST_SIDE and 1 <= width <= _LONGEST_SIDE):
        raise ValueError(f"resize must have sides from 1 to {_LONGEST_SIDE:,}, not {resize!r}")
    return height, width


def _keys(keys: Any) -> list[str] | None:
    if keys is None:
        return None
    names = list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else None
    if names is None or not all(isinstance(name, str) for name in names):
        raise TypeError(f"keys must be a list of names, such as ['image'], not {keys!r}")
    return names


def _check_target(target: Path, source: Path) -> None:
    """Refuse now what would otherwise fail, or do harm, after all the reading."""
    if target.is_dir():
        raise IsADirectoryError(f"cannot write to {target}: it is a folder, so add a file's name")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write to {target}: there is no folder {target.parent}")
    if not target.exists():
        return
    # An .ffrb file in the source's folder is an earlier output, which may be replaced.
    inside = [
        Path(folder, name)
        for folder, _, names in os.walk(source, followlinks=True)
        for name in names
        if not name.endswith(".ffrb")
    ]
    if any(path.exists() and path.samefile(target) for path in [source, *inside]):
        raise ValueError(f"cannot write to {target}: that would overwrite a file of the source")
    if target.suffix != ".ffrb" and target.stat().st_size and not _is_ours(target):
        raise FileExistsError(f"cannot write to {target}: it exists, and is no fastframes file")


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(5) == b"\x89FFRB"
