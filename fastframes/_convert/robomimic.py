"""robomimic, and LIBERO and Isaac Lab after it: a group "data/demo_N" for each episode."""

import contextlib
import dataclasses
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

from fastframes._convert import hdf5
from fastframes._convert.episodes import Column, Columns, Episode, blaming, repeated, single
from fastframes._convert.facts import plain
from fastframes._convert.outcomes import with_outcomes
from fastframes._paths import natural_order
from fastframes._replay.formats.metadata import shared_by
from fastframes._support import trees


def is_layout_of(file: Any) -> bool:
    return "data" in file and hdf5.is_group(hdf5.child(file, "data"))


def episodes(paths: list[Path]) -> list[Episode]:
    """LIBERO has a file for each task, and their scenes' `states` differ in length."""
    found: list[Episode] = []
    widths: set[int] = set()
    for path in paths:
        with blaming(path.name) if len(paths) > 1 else contextlib.nullcontext():
            found += _episodes(path, f"{path.stem}/" * (len(paths) > 1), widths)
    return found


def metadata(paths: list[Path]) -> dict[str, Any]:
    each = []
    for path in paths:
        with hdf5.open_file(path) as file:
            text = hdf5.child(file, "data").attrs.get("env_args", "{}")
        facts = {"env_args": text}
        with contextlib.suppress(ValueError, TypeError, LookupError):
            facts["env_args"] = json.loads(text)
            facts["fps"] = facts["env_args"]["env_kwargs"]["control_freq"]
        each.append(plain(facts))
    return shared_by(each)


def _episodes(path: Path, prefix: str, widths: set[int]) -> list[Episode]:
    with hdf5.open_file(path) as file:
        data = hdf5.child(file, "data")
        masks = hdf5.arrays(hdf5.child(file, "mask")) if "mask" in file else {}
        splits = {
            split: set(names.asstr("utf-8")[:])
            for split, names in masks.items()
            if any(names.shape)
        }
        task = _instruction(data, "problem_info", "language_instruction")  # LIBERO's
        lengths, tasks, successes = {}, {}, {}
        for name in sorted(data, key=natural_order):
            with blaming(f"episode {name}"):
                demo = hdf5.child(data, name)
                if "actions" not in demo and demo.attrs.get("num_samples") == 0:
                    continue  # Isaac Lab records a reset that no step followed.
                lengths[name] = _steps(hdf5.child(demo, "actions"))
                states = hdf5.child(demo, "states") if "states" in demo else None
                widths.update(getattr(states, "shape", ())[1:2] if prefix else ())
                tasks[name] = _instruction(demo, "ep_meta", "lang") or task  # RoboCasa's
                if "success" in demo.attrs:  # Isaac Lab's
                    successes[name] = bool(demo.attrs["success"])
    found, has_tasks = [], any(tasks.values())
    for name, steps in lengths.items():
        facts: dict[str, Any] = {"task": tasks[name]} if has_tasks else {}
        if successes:
            facts["success"] = successes.get(name, False)
        if splits:
            facts["mask"] = {split: name in names for split, names in splits.items()}
        facts["episode"] = prefix + name
        opener = functools.partial(_open, path, name, steps, facts, widths)
        found.append(Episode(f"episode {prefix}{name}", steps, opener))
    return found


def _steps(actions: Any) -> int:
    if hdf5.is_group(actions):
        return max(map(len, trees.leaves(hdf5.arrays(actions))), default=0)
    return len(actions)


def _instruction(group: Any, attribute: str, key: str) -> str:
    """A text in an attribute that holds JSON. LIBERO's may be in pieces, and in quotes."""
    if attribute not in group.attrs:
        return ""
    with blaming(f"the JSON in the attribute {attribute}"):
        text = "".join(json.loads(group.attrs[attribute]).get(key) or "")
    return text[1:-1] if text.count('"') == 2 and text[0] == text[-1] == '"' else text


def _open(
    path: Path,
    name: str,
    steps: int,
    facts: dict[str, Any],
    widths: set[int],
    stack: contextlib.ExitStack,
) -> Columns:
    """`facts` are the values that the file has for the demo outside its arrays."""
    file = stack.enter_context(hdf5.open_file(path))
    arrays = hdf5.arrays(hdf5.child(hdf5.child(file, "data"), name))
    if "obs" not in arrays:
        raise ValueError("it has no 'obs': robomimic's dataset_states_to_obs.py renders them")
    if getattr(arrays.get("states"), "size", None) == 0:  # As on a real robot.
        del arrays["states"]

    def column(path: trees.Path, array: Any) -> Column:
        is_single = not array.shape or (path[0] == "initial_state" and len(array) == 1)
        return single(hdf5.column(array), steps) if is_single else hdf5.column(array)

    rest = trees.convert(name, facts, lambda _, value: repeated(value, steps))
    rest |= trees.convert(name, arrays, column)
    states: Any = arrays.get("states")
    if len(widths) > 1 and getattr(states, "ndim", 0) == 2 and states.dtype.kind == "f":
        rest["states"] = _widened(rest["states"], max(widths) - states.shape[1])
    obs, next_obs = (_take_rows(rest, field) for field in ("obs", "next_obs"))
    columns = Columns(
        obs=obs,
        next_obs=next_obs,
        action=rest.pop("actions"),
        extras=rest,
        always_kept=("task",) if "task" in facts else (),
    )
    return with_outcomes(columns, steps, "none")


def _widened(column: Column, more: int) -> Column:
    def read(count: int) -> Any:
        return np.pad(column.read(count), [(0, 0), (0, more)], constant_values=np.nan)

    return dataclasses.replace(column, read=read)


def _take_rows(tree: dict[str, Any], key: str) -> Any:
    """Move `tree[key]` out, but for its single values, which are no observations."""
    node = tree.get(key)
    if not isinstance(node, dict):
        return None if node is None or node.is_single else tree.pop(key)
    taken = {name: part for name in list(node) if (part := _take_rows(node, name))}
    if not node:
        del tree[key]
    return taken or None
