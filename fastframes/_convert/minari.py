"""Minari: an episode has T + 1 observations, and the metadata describes them as spaces.

The spaces are read as JSON. The environment that the metadata names is never made.
"""

import contextlib
import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

from fastframes._convert import arrow, hdf5, pictures
from fastframes._convert.episodes import Column, Columns, Episode, blaming, library, sliced
from fastframes._convert.files import files_in, read_json
from fastframes._replay import trees

HDF5_FILE = "main_data.hdf5"

Space = dict[str, Any]


def is_data_folder(folder: Path) -> bool:
    """A "metadata.json" alone is not enough: a folder of videos may have one too."""
    has_episodes = (folder / HDF5_FILE).exists() or (folder / "0/metadata.json").exists()
    return has_episodes and (folder / "metadata.json").exists()


def episodes(folder: Path) -> list[Episode]:
    metadata = read_json(folder / "metadata.json")
    spaces = json.loads(metadata["observation_space"]), json.loads(metadata["action_space"])
    kind = metadata["data_format"]
    if kind not in ("hdf5", "arrow"):
        raise ValueError(f"Minari's formats 'hdf5' and 'arrow' can be read, but not {kind!r}")
    found = []
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(hdf5.open_file(folder / HDF5_FILE)) if kind == "hdf5" else None
        for index in range(metadata["total_episodes"]):
            name = f"episode {index}"
            with blaming(name):
                if kind == "hdf5":
                    steps = len(hdf5.child(hdf5.child(file, f"episode_{index}"), "rewards"))
                    opener = functools.partial(_open_hdf5, folder, index, *spaces)
                else:
                    steps = read_json(folder / f"{index}/metadata.json")["total_steps"]
                    opener = functools.partial(_open_arrow, folder, index, *spaces)
                found.append(Episode(name, int(steps), opener))
    return found


def _open_hdf5(
    folder: Path, index: int, obs: Space, action: Space, stack: contextlib.ExitStack
) -> Columns:
    file = stack.enter_context(hdf5.open_file(folder / HDF5_FILE))
    group = hdf5.child(file, f"episode_{index}")
    rewards = hdf5.child(group, "rewards")
    infos = hdf5.arrays(hdf5.child(group, "infos")) if "infos" in group else {}
    return Columns(
        obs=_from_hdf5(hdf5.child(group, "observations"), obs),
        action=_from_hdf5(hdf5.child(group, "actions"), action),
        reward=hdf5.column(rewards),
        # Some datasets have the reset's info, and some don't.
        extras=trees.convert(
            "infos", infos, lambda _, array: hdf5.column(array, len(array) == len(rewards) + 1)
        ),
        terminated=bool(hdf5.child(group, "terminations")[-1:].any()),
        has_reset_row=("obs",),
    )


def _from_hdf5(node: Any, space: Space) -> Any:
    parts = space.get("subspaces", ())
    if space["type"] == "Dict":
        return {key: _from_hdf5(hdf5.child(node, key), parts[key]) for key in parts}
    if space["type"] == "Tuple":
        return tuple(_from_hdf5(hdf5.child(node, f"_index_{i}"), s) for i, s in enumerate(parts))
    # A row of JPEG is a run of bytes. Older metadata doesn't say whether JPEG was used.
    if space.get("dtype") == "uint8" and len(space.get("shape", ())) >= 2 and node.ndim <= 2:
        return dataclasses.replace(hdf5.column(node), decode=pictures.decode)
    return hdf5.column(node)


def _open_arrow(
    folder: Path, index: int, obs: Space, action: Space, stack: contextlib.ExitStack
) -> Columns:
    """All columns have T + 1 rows. The last action, reward and flags are padding."""
    pyarrow = library("pyarrow")
    paths = files_in(folder / str(index), [".arrow"])
    if not paths:
        raise ValueError(f"there is no .arrow file in {folder / str(index)}")
    maps = [stack.enter_context(pyarrow.memory_map(str(path))) for path in paths]
    table = pyarrow.concat_tables(pyarrow.ipc.open_file(file).read_all() for file in maps)
    table.validate(full=True)
    has_infos = "infos" in table.column_names
    return Columns(
        obs=_from_arrow(table["observations"], obs),
        action=_from_arrow(table["actions"][:-1], action),
        reward=arrow.column(table["rewards"][:-1]),
        extras=_arrow_infos(table["infos"][1:]) if has_infos else {},
        terminated=any(table["terminations"][-2:-1].to_pylist()),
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
        return dataclasses.replace(files, decode=pictures.decode)
    return arrow.column(values, _shape(space))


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
