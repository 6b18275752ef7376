"""How an environment's observations become arrays, before any stacking."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from fastframes._wrappers.fields import Fields, stacked_space
from fastframes.harness._envs.images import HeightAxis

Space = spaces.Space[Any]


class Encoding(ABC):
    """Each observation of `source` becomes an array for each of `frames`."""

    frames: list[Any]  # spaces
    stacked: list[bool]  # whether each of them gets a first axis of `frame_stack` frames
    space: Any  # that of the stacked arrays, in their dicts and tuples

    def __init__(self, source: Space, frame_stack: int, height_axis: HeightAxis) -> None:
        self.source, self.frame_stack = source, frame_stack
        self._fields = Fields(source, gymnasium)
        self._is_image = [height_axis(space) is not None for space in self._fields.spaces]
        self.has_image = any(self._is_image)
        self.is_image = height_axis(source) is not None

    @abstractmethod
    def split(self, obs: Any) -> list[Any]: ...

    def describe(self) -> str:
        """What a network's weights depend on."""
        parts = zip(self._fields.labels, self._fields.spaces, strict=True)
        listed = " ".join(f"{label}{_shaped(space)}" for label, space in parts)
        return f"{self.frame_stack} x {listed}"


class OneArray(Encoding):
    """A Box as it is, but images with their height and width last. Anything else is flattened."""

    def __init__(self, source: Space, frame_stack: int, height_axis: HeightAxis) -> None:
        super().__init__(source, frame_stack, height_axis)
        self._height = height_axis(source)
        frame: Any = source
        if not isinstance(source, spaces.Box):
            if not source.is_np_flattenable:
                raise ValueError(f"observations must have a fixed size, but the space is {source}")
            frame = spaces.flatten_space(source)
        elif self._height not in (None, len(source.shape) - 2):
            frame = spaces.Box(
                self._moved(source.low), self._moved(source.high), None, source.dtype
            )
        self.frames, self.stacked = [frame], [self.is_image or frame_stack > 1]
        self.space = stacked_space(frame, frame_stack, gymnasium) if self.stacked[0] else frame

    def split(self, obs: Any) -> list[Any]:
        if self.frames[0] is self.source:
            return [obs]
        return [self._moved(obs) if self.is_image else spaces.flatten(self.source, obs)]

    def _moved(self, image: Any) -> Any:
        assert self._height is not None
        return np.moveaxis(image, (self._height, self._height + 1), (-2, -1))

    def describe(self) -> str:
        return _shaped(self.space)


class ImagesAndRest(Encoding):
    """A dict of "image0", "image1" and so on, and of "vector", which has all else flattened."""

    def __init__(self, source: Space, frame_stack: int, height_axis: HeightAxis) -> None:
        super().__init__(source, frame_stack, height_axis)
        *images, rest = self._sorted(self._fields.spaces)
        named = {f"image{number}": image for number, image in enumerate(images)}
        named |= {"vector": spaces.Tuple(rest)} if rest else {}
        self._parts = [OneArray(space, frame_stack, height_axis) for space in named.values()]
        self.frames = [part.frames[0] for part in self._parts]
        self.stacked = [part.stacked[0] for part in self._parts]
        self.space = spaces.Dict([(n, p.space) for n, p in zip(named, self._parts, strict=True)])

    def _sorted(self, leaves: list[Any]) -> list[Any]:
        """The images, and then a tuple of the others."""
        pairs = list(zip(leaves, self._is_image, strict=True))
        rest = tuple(leaf for leaf, image in pairs if not image)
        return [*(leaf for leaf, image in pairs if image), rest]

    def split(self, obs: Any) -> list[Any]:
        values = self._sorted(self._fields.split(obs))
        return [part.split(value)[0] for part, value in zip(self._parts, values, strict=False)]


class AsGiven(Encoding):
    """For an encoder of the user's."""

    def __init__(self, source: Space, frame_stack: int, height_axis: HeightAxis) -> None:
        super().__init__(source, frame_stack, height_axis)
        self._fields.require_arrays("an encoder")
        self.frames, self.stacked = (
            self._fields.spaces,
            [frame_stack > 1] * len(self._fields.spaces),
        )
        self.space = stacked_space(source, frame_stack, gymnasium) if frame_stack > 1 else source

    def split(self, obs: Any) -> list[Any]:
        return self._fields.split(obs)


def _shaped(space: Any) -> str:
    return f"{space.dtype}{list(space.shape)}"
