"""Which arrays of a `StepBuffer`'s steps are images, and how they lie in its `ReplayBuffer`.

Images are the keys of `obs`, each named by its path as JSON. All else keeps its place in `extras`,
where None stands for an image. `action` holds the stream, and `reward` is empty.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastframes._replay import bfloat16, trees
from fastframes._replay.batch import Batch, Name
from fastframes._replay.series import is_image
from fastframes._replay.slots import numeric_array
from fastframes._replay.texts import is_text

# `obs` must have an array, even where the steps have no image.
NO_IMAGE = "none"


def key_of(path: trees.Path) -> str:
    return json.dumps(path)


class StepLayout:
    def __init__(self, images: Iterable[trees.Path], names: Iterable[Any]) -> None:
        self.images, self.names = list(images), list(names)

    @classmethod
    def of_rows(cls, steps: Mapping[Any, Any], codec: Any) -> "StepLayout":
        if "is_first" not in steps:
            raise ValueError(f'a step must have the key "is_first", but has only {list(steps)}')
        if "ids" in steps:
            raise ValueError('a step cannot have the key "ids", which sample adds')
        images = []
        for path, value in zip(trees.paths(steps), trees.leaves(steps), strict=True):
            if is_text(value) or bfloat16.is_type_of(value):
                continue
            array = numeric_array(trees.label("step", path), value)
            named = None if isinstance(codec, str) else trees.lookup(codec, path)
            if named != "none" and (named or is_image(array.shape[1:], array.dtype)):
                images.append(path)
        return cls(images, steps)

    def check_known(self, steps: Iterable[Any]) -> None:
        if unknown := [name for name in steps if name not in self.names]:
            raise ValueError(f"the keys {unknown} are unknown: the steps have only {self.names}")

    def split(self, steps: Any) -> tuple[dict[str, Any], Any]:
        """The images by their keys, and the steps without them."""
        images = {}

        def take(path: trees.Path, value: Any) -> Any:
            if path not in self.images:
                return value
            images[key_of(path)] = numeric_array(trees.label("step", path), value)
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

    def join(self, batch: Batch[Any]) -> dict[Any, Any]:
        steps = batch.extras or {}
        for path in self.images:
            if key_of(path) in (batch.next_obs or {}):
                steps = _with(steps, path, batch.next_obs[key_of(path)])
        return {**{name: steps[name] for name in self.names if name in steps}, "ids": batch.ids}

    def placeholder(self, rows: int) -> dict[str, Any]:
        return {} if self.images else {NO_IMAGE: np.empty((rows, 0), np.uint8)}


def _with(tree: Any, path: trees.Path, value: Any) -> Any:
    if not path:
        return value
    if isinstance(tree, tuple):
        return tuple(_with(t, path[1:], value) if i == path[0] else t for i, t in enumerate(tree))
    tree = dict(tree or {})
    return tree | {path[0]: _with(tree.get(path[0]), path[1:], value)}
