"""Writing a dataset of ours through LeRobot's own writer."""

import os
import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastframes._convert.episodes import Array, Columns, library
from fastframes._convert.keys import picked
from fastframes._extras import require
from fastframes._images import image_axes, is_kept_as_frames
from fastframes._replay import Dataset
from fastframes._support import trees

_READ_AT_ONCE = 16
_ITS_OWN = ("timestamp", "frame_index", "episode_index", "index", "task_index")
_ENDS = {"reward": "next.reward", "terminated": "next.done"}
_STATES = ("observation.qpos", "observation.agent_pos")  # ALOHA's, and Diffusion Policy's
_SIDES = ["height", "width", "channels"]


class _Feature(NamedTuple):
    field: str
    path: trees.Path
    declared: dict[str, Any]
    convert: Callable[[Array], Any]


def write_folder(source: str, out: Path, keys: Sequence[str] | None) -> tuple[int, int]:
    dataset = Dataset.open(source, n_step=1)
    episodes, metadata = dataset.episodes(), dataset.metadata
    if not episodes:
        raise ValueError(f"{source} has no episodes")
    fps = _rate(metadata.get("fps"), source)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FileExistsError(f"cannot write to {out}: it exists, and is no empty folder")
    if not out.parent.is_dir():
        raise FileNotFoundError(f"cannot write to {out}: there is no folder {out.parent}")
    features = _features(dataset, keys, metadata.get("names"))
    kind = require("lerobot.datasets.lerobot_dataset", "lerobot", "to='lerobot'").LeRobotDataset
    if any(feature.declared["dtype"] == "video" for feature in features.values()):
        print(f"Colour becomes video, which loses detail: keep {source} too.", file=sys.stderr)
    if "observation.state" not in features:
        print("No key of obs is `state` or `qpos`, which most policies need.", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix=f".{out.name[:40]}.", dir=out.parent) as temporary:
        declared = {name: f.declared for name, f in features.items() if name != "task"}
        writer = kind.create(
            f"local/{re.sub(r'[^A-Za-z0-9_]', '_', out.name)}",
            fps,
            declared,
            root=Path(temporary, "dataset"),
            robot_type=metadata.get("robot_type"),
            image_writer_threads=4,
        )
        try:
            for ids in library("tqdm").tqdm(episodes, unit="episode", disable=None, leave=False):
                _add_episode(writer, dataset, ids, features)
        finally:
            writer.finalize()
        if out.exists():
            out.rmdir()
        os.rename(Path(temporary, "dataset"), out)
    return len(episodes), len(dataset)


def _add_episode(writer: Any, dataset: Dataset, ids: Array, features: dict[str, _Feature]) -> None:
    fields = sorted({feature.field for feature in features.values()})
    for start in range(0, len(ids), _READ_AT_ONCE):
        batch = dataset.get(ids[start : start + _READ_AT_ONCE], fields=fields)
        arrays = {n: trees.lookup(getattr(batch, f.field), f.path) for n, f in features.items()}
        for row in range(len(batch)):
            frame = {name: features[name].convert(arrays[name][row, ...]) for name in features}
            writer.add_frame({"task": ""} | frame)
    writer.save_episode(parallel_encoding=False)  # Its processes would import the caller's script.


def _rate(fps: Any, source: str) -> int:
    if fps is None:
        raise ValueError(
            f"LeRobot needs a frame rate, but the metadata of {source} has none, or its files "
            'differ. Add it with DatasetWriter(path, metadata={"fps": 30}).close()'
        )
    if not isinstance(fps, int | float) or fps < 1 or fps % 1:
        raise ValueError(f"LeRobot needs a whole frame rate, but that of {source} is {fps!r}")
    return int(fps)


def _features(dataset: Dataset, keys: Sequence[str] | None, names: Any) -> dict[str, _Feature]:
    first = dataset.get(dataset.ids[:1])
    extras = first.extras if isinstance(first.extras, dict) else {}
    kept = Columns(obs=first.obs, extras=extras, always_kept=("task",))
    kept = kept if keys is None else picked(kept, keys)
    parts = {"obs": kept.obs, "action": first.action}
    parts["extras"] = kept.extras if extras else first.extras
    parts |= {field: getattr(first, field) for field, name in _ENDS.items() if name not in extras}
    features: dict[str, _Feature] = {}
    for field, tree in parts.items():
        for path in trees.paths(tree):
            label, row = trees.label(field, path), trees.lookup(tree, path)[0, ...]
            declared, convert = _declared(label, row, path)
            name = _name(field, path, declared["dtype"] in ("video", "image"))
            if name in features:
                raise ValueError(f"{label} and another field would both be LeRobot's {name!r}")
            if declared["names"] is None and isinstance(names, dict):
                declared["names"] = names.get(name) or names.get(".".join(map(str, path)))
            if name == "task" and declared["dtype"] != "string":
                raise ValueError(f"{label} must be one text, since it is LeRobot's task")
            if name not in _ITS_OWN:
                features[name] = _Feature(field, path, declared, convert)
            elif name == "timestamp":  # LeRobot sets its own from the frame rate.
                features["recorded_timestamp"] = _Feature(field, path, declared, convert)
    for name in _STATES:
        if name in features and "observation.state" not in features:
            features["observation.state"] = features.pop(name)
    return features


def _are_levels(image: Array) -> bool:
    """As Diffusion Policy keeps PushT's pictures."""
    return bool(np.array_equal(image, np.rint(image).clip(0, 255)))


def _name(field: str, path: trees.Path, is_camera: bool) -> str:
    key = ".".join(map(str, path)).replace("/", ".")
    if field == "obs":
        if key.startswith("observation."):
            return key
        if is_camera:
            return f"observation.images.{key.removeprefix('images.') or 'camera'}"
        return f"observation.{key or 'state'}"
    if field == "action":
        return key if key.partition(".")[0] == "action" else f"action.{key}".rstrip(".")
    return _ENDS.get(field) or key or field


def _declared(
    label: str, row: Array, path: trees.Path
) -> tuple[dict[str, Any], Callable[[Array], Any]]:
    """LeRobot's description of a feature, and what makes its value from a row."""
    if row.dtype == object and not row.shape:
        return {"dtype": "string", "shape": (1,), "names": None}, lambda text: text.item()
    axes = image_axes(row.shape, row.dtype)
    if row.dtype.kind in "biuf" and not axes and not is_kept_as_frames(row.shape, row.dtype, path):
        return {"dtype": row.dtype.name, "shape": row.shape or (1,), "names": None}, np.atleast_1d
    axes = axes or image_axes(row.shape, row.dtype, is_declared=True)

    def channels_last(image: Array) -> Array:
        assert axes
        return image[..., None] if axes.channels is None else np.moveaxis(image, axes.channels, -1)

    shape = channels_last(row).shape if axes and row.ndim <= 3 else ()
    if row.dtype == np.uint8 and shape[2:] in ((1,), (3,)):
        declared = {"dtype": "video", "shape": (*shape[:2], 3), "names": _SIDES}
        return declared, lambda image: np.broadcast_to(channels_last(image), (*shape[:2], 3)).copy()
    if row.dtype.kind == "f" and shape[2:] == (3,) and _are_levels(row):

        def as_bytes(image: Array) -> Array:
            if not _are_levels(image):
                raise ValueError(f"{label} has floats that are no whole numbers from 0 to 255")
            return channels_last(image).astype(np.uint8)

        return {"dtype": "video", "shape": shape, "names": _SIDES}, as_bytes
    is_depth = any("depth" in str(part).lower() for part in path)
    if is_depth and row.dtype in (np.uint16, np.float32) and shape[2:] == (1,):
        info = {"is_depth_map": True}  # As pictures, which keep every value.
        return {"dtype": "image", "shape": shape, "names": _SIDES, "info": info}, channels_last
    raise ValueError(
        f"{label} is {row.dtype} {row.shape}, but LeRobot takes numbers, one text, uint8 pictures "
        "of 1 or 3 channels, and uint16 or float32 under a key with 'depth'. keys can leave it out"
    )
