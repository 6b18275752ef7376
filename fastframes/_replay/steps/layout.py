"""Which arrays of a `StepBuffer`'s steps are images, and how they lie in its `FrameStore`.

Images are the frames, each named by its path as JSON. All else keeps its place in the columns,
where None stands for an image.
"""

import dataclasses
import itertools
import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastframes._images import is_kept_as_frames
from fastframes._replay.batch.batch import Batch, Name
from fastframes._replay.reading.field_names import node_at
from fastframes._replay.reading.forms import TransformList, choose
from fastframes._replay.reading.transform import Transform, fit
from fastframes._replay.schema.schema import Schema
from fastframes._replay.schema.slots import batch_length, numeric_array
from fastframes._replay.schema.texts import is_text
from fastframes._support import bfloat16, trees

# A store must have a frame, even where the steps have no image.
NO_IMAGE = "none"


def key_of(path: trees.Path) -> str:
    return json.dumps(path)


class StepLayout:
    def __init__(self, images: Iterable[trees.Path], others: Any) -> None:
        """`others` is a tree with a leaf for each array of a step that is no image."""
        self.images, self.names = list(images), list(others)
        self._tree = trees.convert("step", others, lambda *_: True)
        for path in self.images:
            self._tree = _with(self._tree, path, True)
        paths = trees.paths(self._tree)
        self._image_places = [paths.index(path) for path in self.images]
        self._other_places = [i for i, path in enumerate(paths) if path not in self.images]
        self._no_frames = [] if self.images else [np.empty(0, np.uint8)]
        self._none_before = [None] * max(len(self.images), 1)

    def leaves(self, step: Any) -> tuple[list[Any], list[Any], list[Any]]:
        """One step as the values that `FrameStore.add` takes."""
        found: list[Any] = []
        trees.flatten("step", self._tree, step, found)
        images = [found[i] for i in self._image_places] or self._no_frames
        return self._none_before, images, [found[i] for i in self._other_places]

    @classmethod
    def of_rows(cls, steps: Mapping[Any, Any], codec: Any) -> "StepLayout":
        if "is_first" not in steps:
            raise ValueError(f'a step must have the key "is_first", but has only {list(steps)}')
        if "ids" in steps:
            raise ValueError('a step cannot have the key "ids", which sample adds')
        images = []
        for path, value in zip(trees.paths(steps), trees.leaves(steps), strict=True):
            if is_text(value):
                continue
            array = _array(path, value)
            named = None if isinstance(codec, str) else trees.lookup(codec, path)
            if named != "none" and (named or is_kept_as_frames(array.shape[1:], array.dtype, path)):
                images.append(path)
        return cls(images, steps)

    def check_known(self, steps: Iterable[Any]) -> None:
        if unknown := [name for name in steps if name not in self.names]:
            raise ValueError(f"the keys {unknown} are unknown: the steps have only {self.names}")

    def split(self, steps: Any) -> tuple[dict[str, Any], Any]:
        """The frames by their keys, and the steps without them."""
        rows = batch_length("step['is_first']", steps["is_first"])
        images = {} if self.images else {NO_IMAGE: np.empty((rows, 0), np.uint8)}

        def take(path: trees.Path, value: Any) -> Any:
            if path not in self.images:
                return value
            images[key_of(path)] = _array(path, value)
            return None

        return images, trees.convert("step", steps, take)

    def fields(self, keys: Iterable[Any] | None) -> list[Name]:
        """What to read for these top-level keys."""
        names = self.names if keys is None else [keys] if isinstance(keys, str) else list(keys)
        for name in names:
            if name not in self.names and name != "ids":
                raise KeyError(f"keys has {name!r}, but the steps have only {self.names}")
        images = [("next_obs", key_of(path)) for path in self.images if path[0] in names]
        return [*images, *[("extras", name) for name in names if name != "ids"]]

    def transforms(
        self, transform: TransformList, fields: list[Name], schema: Schema
    ) -> dict[Name, Transform]:
        """`transform` names a step's keys. The result names each image as the store has it."""
        paths = trees.paths(self._tree)
        names = [("next_obs", key_of(p)) if p in self.images else ("extras", *p) for p in paths]
        stored = {"next_obs": schema.obs, "extras": schema.extras}
        slots = [
            dataclasses.replace(trees.lookup(stored, name), name=trees.label("step", path))
            for name, path in zip(names, paths, strict=True)
        ]
        places = trees.unflatten(self._tree, itertools.count())
        chosen = choose(
            transform, slots, lambda name: node_at("transform", name, places, "a step"), [()]
        )
        for place, (each, axes) in chosen.items():
            if ("extras", paths[place][0]) in fields:  # Here an error names the step's own key.
                fit(each, slots[place], axes)
        return {names[place]: each for place, (each, _) in chosen.items()}

    def join(self, batch: Batch[Any]) -> dict[Any, Any]:
        steps = batch.extras or {}
        for path in self.images:
            if key_of(path) in (batch.next_obs or {}):
                steps = _with(steps, path, batch.next_obs[key_of(path)])
        return {**{name: steps[name] for name in self.names if name in steps}, "ids": batch.ids}


def _array(path: trees.Path, value: Any) -> Any:
    return value if bfloat16.is_type_of(value) else numeric_array(trees.label("step", path), value)


def _with(tree: Any, path: trees.Path, value: Any) -> Any:
    if not path:
        return value
    if isinstance(tree, tuple):
        return tuple(_with(t, path[1:], value) if i == path[0] else t for i, t in enumerate(tree))
    tree = dict(tree or {})
    return tree | {path[0]: _with(tree.get(path[0]), path[1:], value)}
