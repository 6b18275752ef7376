"""robomimic: one HDF5 file, with a group "data/demo_N" for each episode."""

import contextlib
import functools
from pathlib import Path

from fastframes._convert import hdf5
from fastframes._convert.episodes import Columns, Episode, blaming, repeated
from fastframes._convert.files import natural_order
from fastframes._replay import trees


def episodes(path: Path) -> list[Episode]:
    with hdf5.open_file(path) as file:
        if "data" not in file or not hdf5.is_group(data := hdf5.child(file, "data")):
            raise ValueError(
                "it has no group 'data', which a robomimic file has. For another layout, pass each "
                "episode to ReplayBuffer.add_episode, and save the buffer"
            )
        masks = hdf5.arrays(hdf5.child(file, "mask")) if "mask" in file else {}
        splits = {
            split: set(names.asstr("utf-8")[:]) for split, names in masks.items() if names.size
        }
        found = []
        for name in sorted(data, key=natural_order):
            with blaming(f"episode {name}"):
                steps = len(hdf5.child(hdf5.child(data, name), "actions"))
            opener = functools.partial(_open, path, name, splits)
            found.append(Episode(f"episode {name}", steps, opener))
    return found


def _open(
    path: Path, name: str, splits: dict[str, set[str]], stack: contextlib.ExitStack
) -> Columns:
    file = stack.enter_context(hdf5.open_file(path))
    demo = hdf5.child(hdf5.child(file, "data"), name)
    arrays = hdf5.arrays(demo)
    if "obs" not in arrays:
        raise ValueError("it has no 'obs': robomimic's dataset_states_to_obs.py renders them")
    steps = len(arrays["actions"])
    dones = arrays.pop("dones", None)
    if "states" in arrays and not arrays["states"].size:  # As on a real robot.
        del arrays["states"]
    rest = trees.convert(name, arrays, lambda _, array: hdf5.column(array))
    for key in demo:
        if getattr(node := hdf5.child(demo, key), "shape", None) == ():
            rest[key] = repeated(node[()], steps)
    if splits:
        rest["mask"] = {split: repeated(name in names, steps) for split, names in splits.items()}
    return Columns(
        obs=rest.pop("obs"),
        next_obs=rest.pop("next_obs", None),
        action=rest.pop("actions"),
        reward=rest.pop("rewards", None),
        extras=rest,
        terminated=dones is not None and bool(dones[-1:].any()),
    )
