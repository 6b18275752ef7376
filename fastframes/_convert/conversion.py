"""Checking the arguments, and adding a source's steps to the output."""

import contextlib
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fastframes._convert import hdf5, picture_folders, videos
from fastframes._convert.episodes import library
from fastframes._convert.errors import spelled_out
from fastframes._convert.files import ARCHIVES
from fastframes._convert.flat import LAYOUTS
from fastframes._convert.pipeline import read_in_order
from fastframes._convert.resizing import checked_sizes
from fastframes._convert.slabs import Options, Slab
from fastframes._convert.sources import Source, recognise
from fastframes._paths import Pathlike, expanded, file_to_write
from fastframes._replay.formats.files import is_ours, require_replaceable
from fastframes._replay.stores.streaming import FileBuffer, writing

# The size is estimated after a tenth of the steps, or after this many uncompressed bytes.
_ENOUGH_TO_ESTIMATE = 256 << 20
_OTHER_FORMATS = (
    *(*videos.SUFFIXES, *picture_folders.SUFFIXES, *hdf5.SUFFIXES, *ARCHIVES),
    *(".npz", ".npy", ".zarr", ".parquet", ".arrow", ".csv", ".json", ".pkl", ".pt", ".tfrecord"),
)


@spelled_out()
def write(
    source: Pathlike, out: Pathlike, resize: Any, keys: Any, layout: Any, *, announce: bool
) -> tuple[int, int]:
    """Convert, and count the episodes and steps. `announce` tells the size without a terminal."""
    options = Options(checked_sizes(resize), _keys(keys))
    if layout not in (None, *LAYOUTS):
        raise ValueError(f"layout must be one of {', '.join(map(repr, LAYOUTS))}, not {layout!r}")
    target = file_to_write(out)
    if is_ours(expanded(source)):
        raise ValueError(
            f"{source} is a fastframes file already: Dataset.open reads it, and `to` exports it"
        )
    _check_target(Path(target), Path(expanded(source)))
    _refuse_suffix(Path(target), _OTHER_FORMATS, "a fastframes file. Name it such as demos.ffrb")
    with contextlib.ExitStack() as stack:
        return _write(recognise(expanded(source), layout, stack), target, options, announce)


@spelled_out()
def export(
    source: Pathlike, out: Pathlike, resize: Any, keys: Any, layout: Any, to: Any
) -> tuple[int, int]:
    """Write a file of ours in another format, and count the episodes and steps."""
    if to != "lerobot":
        raise ValueError(f"to must be 'lerobot' or None, not {to!r}")
    if resize is not None or layout is not None:
        raise ValueError("resize and layout are for reading another format, so leave them out")
    folder, path = Path(os.path.abspath(expanded(out))), expanded(source)
    _refuse_suffix(folder, (*_OTHER_FORMATS, ".ffrb"), "a LeRobot dataset, which is a folder")
    if os.path.isfile(path) and not is_ours(path):
        raise ValueError(f"{source} is no fastframes file: convert it to one first")
    from fastframes._convert.to_lerobot import write_folder

    return write_folder(path, folder, _keys(keys))


def _refuse_suffix(out: Path, suffixes: Iterable[str], written: str) -> None:
    if out.suffix.lower() in suffixes:
        raise ValueError(
            f"{out.name} has another format's suffix, but what is written is {written}"
        )


def _write(found: Source, target: str, options: Options, announce: bool) -> tuple[int, int]:
    tqdm = library("tqdm").tqdm
    total = sum(episode.steps for episode in found.episodes)
    episodes = done = raw_bytes = 0
    with (
        writing(target, found.metadata) as buffer,
        tqdm(total=total, desc=found.kind, unit="step", disable=None, leave=False) as bar,
        contextlib.closing(read_in_order(found.episodes, options)) as slabs,
    ):
        announce = announce or not bar.disable
        for slab in slabs:
            _add(buffer, slab)
            episodes += int(np.sum(slab.fields["terminated"] | slab.fields["truncated"]))
            done += slab.steps
            raw_bytes += slab.nbytes
            bar.update(slab.steps)
            if announce and total and (10 * done >= total or raw_bytes >= _ENOUGH_TO_ESTIMATE):
                announce = False
                stored = buffer.nbytes - buffer.stats()["bytes"]["working"]
                expected = tqdm.format_sizeof(stored * max(total / done, 1), "B")
                bar.write(f"{found.kind}, {total:,} steps: expect about {expected}", sys.stderr)
    return episodes, done


def read_only(source: Pathlike, *, resize: Any = None, keys: Iterable[str] | None = None) -> int:
    """Read and decode a source as `convert` does, but store nothing. Returns the steps."""
    options = Options(checked_sizes(resize), _keys(keys))
    with contextlib.ExitStack() as stack:
        episodes = recognise(expanded(source), None, stack).episodes
        slabs = stack.enter_context(contextlib.closing(read_in_order(episodes, options)))
        return sum(slab.steps for slab in slabs)


def _add(buffer: FileBuffer, slab: Slab) -> None:
    rows = slab.fields
    if rows["reward"].dtype.kind == "f" and (bad := ~np.isfinite(rows["reward"])).any():
        raise ValueError(
            f"{slab.episode}: a reward is {rows['reward'][bad][0]}, which would spoil every target "
            "that it enters. Put a number there in the source, such as 0"
        )
    try:
        buffer.add_recorded(rows, slab.ends_lack_next_obs)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{slab.episode}: {error}. keys can leave out an observation or an extra, "
            "and resize gives images one size"
        ) from error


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
    is_inside = source.exists() and target.resolve().is_relative_to(source.resolve())
    if is_inside and target.is_file() and target.stat().st_size and not is_ours(target):
        raise ValueError(f"cannot write to {target}: that would overwrite a file of the source")
    require_replaceable(target)
