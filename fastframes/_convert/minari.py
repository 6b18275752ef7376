"""Minari: an episode has T + 1 observations, and the metadata describes them as spaces.

The spaces are read as JSON. The environment that the metadata names is never made.
"""

import contextlib
import dataclasses
import functools
import json
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from fastframes._convert import arrow, hdf5, pictures
from fastframes._convert.episodes import (
    Array,
    Column,
    Columns,
    Episode,
    blaming,
    library,
    single,
    sliced,
)
from fastframes._convert.files import files_in, read_json, refuse_lfs_pointer
from fastframes._images import image_axes
from fastframes._support import trees

HDF5_FILE = "main_data.hdf5"
_SMALLEST_PICTURE = 16  # A smaller array is a grid of codes, as in MiniGrid.

Space = dict[str, Any]


def is_data_folder(folder: Path) -> bool:
    """A "metadata.json" alone is not enough: a folder of videos may have one too."""
    has_episodes = (folder / HDF5_FILE).exists() or (folder / "0/metadata.json").exists()
    return has_episodes and (folder / "metadata.json").exists()


def episodes(folder: Path) -> list[Episode]:
    obs, action, kind, total = _values(
        folder,
        "metadata.json",
        "observation_space",
        "action_space",
        "data_format",
        "total_episodes",
    )
    with blaming("the spaces in metadata.json"):
        spaces = _parsed(json.loads(obs)), _parsed(json.loads(action))
    if kind not in ("hdf5", "arrow", "parquet"):
        raise ValueError(f"Minari's formats hdf5, arrow and parquet can be read, but not {kind!r}")
    found = []
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(hdf5.open_file(folder / HDF5_FILE)) if kind == "hdf5" else None
        for index in range(total):
            name = f"episode {index}"
            with blaming(name):
                if kind == "hdf5":
                    steps = len(hdf5.child(hdf5.child(file, f"episode_{index}"), "rewards"))
                    opener = functools.partial(_open_hdf5, folder, index, *spaces)
                else:
                    (steps,) = _values(folder, f"{index}/metadata.json", "total_steps")
                    opener = functools.partial(_open_arrow, folder / str(index), kind, *spaces)
                found.append(Episode(name, int(steps), opener))
    return found


def _values(folder: Path, name: str, *keys: str) -> list[Any]:
    metadata = read_json(folder / name)
    for key in keys:
        if not isinstance(metadata, dict) or key not in metadata:
            raise ValueError(f"{name} has no key {key!r}")
    return [metadata[key] for key in keys]


def _parsed(space: Space) -> Space:
    """`space`, with what each array is for `resize` under "content"."""
    parts = space.get("subspaces", ())
    if space["type"] == "Dict":
        return space | {"subspaces": {key: _parsed(parts[key]) for key in parts}}
    if space["type"] == "Tuple":
        return space | {"subspaces": [_parsed(part) for part in parts]}
    # Bytes with other bounds than those of a picture are the codes of things.
    is_label = _is_image(space) and (space["type"] != "Box" or np.min(space.get("high", 255)) < 255)
    return space | {"content": "label" if is_label else None}


def _is_image(space: Space) -> bool:
    return space.get("dtype") == "uint8" and bool(image_axes(tuple(_shape(space) or ()), np.uint8))


def _flags(column: Column, steps: int) -> Array:
    if column.length != steps:
        raise ValueError(f"it has {column.length} end flags, but {steps} rewards")
    return np.asarray(column.read(steps), bool).reshape(steps)


def _open_hdf5(
    folder: Path, index: int, obs: Space, action: Space, stack: contextlib.ExitStack
) -> Columns:
    file = stack.enter_context(hdf5.open_file(folder / HDF5_FILE))
    group = hdf5.child(file, f"episode_{index}")
    rewards = hdf5.child(group, "rewards")
    infos = hdf5.arrays(hdf5.child(group, "infos")) if "infos" in group else {}
    steps = len(rewards)

    def info(_: trees.Path, array: Any) -> Column:
        if not array.shape:
            return single(hdf5.column(array), steps)
        return hdf5.column(array, len(array) == steps + 1)  # Only some have the reset's info.

    return Columns(
        obs=_from_hdf5(hdf5.child(group, "observations"), obs),
        action=_from_hdf5(hdf5.child(group, "actions"), action),
        reward=hdf5.column(rewards),
        extras=trees.convert("infos", infos, info),
        terminated=_flags(hdf5.column(hdf5.child(group, "terminations")), steps),
        truncated=_flags(hdf5.column(hdf5.child(group, "truncations")), steps),
        has_reset_row=("obs",),
    )


def _from_hdf5(node: Any, space: Space) -> Any:
    parts = space.get("subspaces", ())
    if space["type"] == "Dict":
        return {key: _from_hdf5(hdf5.child(node, key), parts[key]) for key in parts}
    if space["type"] == "Tuple":
        return tuple(_from_hdf5(hdf5.child(node, f"_index_{i}"), s) for i, s in enumerate(parts))
    column = dataclasses.replace(hdf5.column(node), content=space["content"])
    # A row of JPEG is a run of bytes. Older metadata doesn't say whether JPEG was used.
    if space.get("dtype") == "uint8" and len(_shape(space) or ()) >= 2 and node.ndim <= 2:
        return _as_jpeg(column, space)
    return column


def _as_jpeg(files: Column, space: Space) -> Column:
    def refuse(_: object) -> NoReturn:
        raise pictures.lost_to_jpeg("a grid of numbers")

    if space["content"] == "label" or min((_shape(space) or [0])[:2]) < _SMALLEST_PICTURE:
        return dataclasses.replace(files, decode=refuse)  # Not now, since `keys` may drop it.
    return dataclasses.replace(files, decode=pictures.decode, content="picture")


def _open_arrow(
    folder: Path, kind: str, obs: Space, action: Space, stack: contextlib.ExitStack
) -> Columns:
    """All columns have T + 1 rows. The last action, reward and flags are padding."""
    pyarrow = library("pyarrow")
    tables = []
    for path in files_in(folder, [f".{kind}"]):
        refuse_lfs_pointer(path)
        file = stack.enter_context(pyarrow.memory_map(str(path)))
        if kind == "arrow":
            tables.append(pyarrow.ipc.open_file(file).read_all())
        else:
            tables.append(library("pyarrow.parquet").ParquetFile(file).read(use_threads=False))
    if not tables:
        raise ValueError(f"there is no .{kind} file in {folder}")
    table = pyarrow.concat_tables(tables)
    table.validate(full=True)
    has_infos = "infos" in table.column_names
    return Columns(
        obs=_from_arrow(table["observations"], obs),
        action=_from_arrow(table["actions"][:-1], action),
        reward=arrow.column(table["rewards"][:-1]),
        extras=_arrow_infos(table["infos"][1:]) if has_infos else {},
        terminated=_flags(arrow.column(table["terminations"][:-1]), len(table) - 1),
        truncated=_flags(arrow.column(table["truncations"][:-1]), len(table) - 1),
        has_reset_row=("obs",),
    )


def _from_arrow(values: Any, space: Space) -> Any:
    if space["type"] in ("Dict", "Tuple"):
        parts = space["subspaces"]
        members = dict(zip((field.name for field in values.type), values.flatten(), strict=True))
        if space["type"] == "Dict":
            return {key: _from_arrow(members[key], parts[key]) for key in parts}
        return tuple(_from_arrow(members[str(i)], part) for i, part in enumerate(parts))
    if library("pyarrow").types.is_binary(values.type):
        files = sliced(len(values), lambda start, stop: values[start:stop].to_pylist())
        return _as_jpeg(files, space)
    return dataclasses.replace(arrow.column(values, _shape(space)), content=space["content"])


def _shape(space: Space) -> list[int] | None:
    if space["type"] == "MultiBinary":
        return [int(side) for side in np.atleast_1d(space["n"])]
    return list(np.shape(space["nvec"])) if space["type"] == "MultiDiscrete" else space.get("shape")


def _arrow_infos(values: Any) -> dict[str, Any]:
    infos: dict[str, Column | dict[str, Any]] = {}
    for field, member in zip(values.type, values.flatten(), strict=True):
        if library("pyarrow").types.is_struct(field.type):
            infos[field.name] = _arrow_infos(member)
        elif b"shape" in (field.metadata or {}):
            shape = [int(side) for side in field.metadata[b"shape"].split(b",") if side]
            infos[field.name] = arrow.column(member, shape)
        else:
            infos[field.name] = arrow.column(member)
    return infos


def metadata(folder: Path) -> dict[str, Any]:
    facts = read_json(folder / "metadata.json")
    return {k: facts.get(k) for k in ("dataset_id", "env_spec", "ref_min_score", "ref_max_score")}
