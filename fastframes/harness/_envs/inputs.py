"""From an environment's observations to the arrays that the networks take."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

import fastframes
from fastframes.harness._envs.adapters import AgentID

_SMALLEST_IMAGE = 18  # The side that the small CNN needs.


class Encoding:
    """How one space's observations become arrays: flat, or images with height and width last."""

    def __init__(
        self, space: spaces.Space[Any], padding: Literal["reset", "zero"] = "reset"
    ) -> None:
        self.images, self.padding = _is_image(space), padding
        self._source = space
        self.convert: Callable[[Any], Any] | None = None
        if not isinstance(space, spaces.Box):
            if not space.is_np_flattenable:
                raise ValueError(f"observations must have a fixed size, but the space is {space}")
            self.convert = functools.partial(spaces.flatten, space)
            space = spaces.flatten_space(space)
            assert isinstance(space, spaces.Box)
        elif self.images and _channels_last(space):
            *rest, height, width, channels = space.shape
            self.convert = functools.partial(np.moveaxis, source=-1, destination=-3)
            space = spaces.Box(0, 255, (*rest, channels, height, width), np.uint8)
        self.space: spaces.Box = space

    def is_like(self, other: "Encoding") -> bool:
        if isinstance(self._source, spaces.Box):  # Its bounds play no part.
            return (
                isinstance(other._source, spaces.Box) and self._source.shape == other._source.shape
            )
        return self._source == other._source

    def stacks(self, frame_stack: int) -> bool:
        return self.images or frame_stack > 1


@dataclass(frozen=True)
class Role:
    """The agents that one network plays, and the spaces that they have in common."""

    agents: tuple[AgentID, ...]
    encoding: Encoding
    frame_stack: int
    action_space: spaces.Space[Any]

    @functools.cached_property
    def observation_space(self) -> spaces.Box:
        """That of the network's input."""
        space = self.encoding.space
        if not self.encoding.stacks(self.frame_stack):
            return space
        low, high = (np.stack([bound] * self.frame_stack) for bound in (space.low, space.high))
        return spaces.Box(low, high, dtype=low.dtype.type)

    def is_like(self, other: "Role") -> bool:
        """Whether one network can play both."""
        return self.describe() == other.describe() and self.encoding.is_like(other.encoding)

    def describe(self) -> dict[str, str]:
        """What a network's weights depend on in the environment."""
        return {
            "observations": f"{self.observation_space.dtype}{list(self.observation_space.shape)}",
            "actions": " ".join(str(self.action_space).split()),
        }


class Observer:
    """Turns one agent's observations, from its arrival on, into its network's inputs."""

    def __init__(self, role: Role) -> None:
        self._encoding, self._started, count = role.encoding, False, role.frame_stack
        self._frames = fastframes.FrameDeque(count) if role.encoding.stacks(count) else None

    def __call__(self, obs: Any) -> Any:
        convert, space = self._encoding.convert, self._encoding.space
        frame = np.array(obs if convert is None else convert(obs), space.dtype)
        if frame.size != math.prod(space.shape):
            raise ValueError(
                f"an observation has shape {frame.shape}, but its space has {space.shape}"
            )
        frame = frame.reshape(space.shape)
        if self._frames is None:
            return frame
        if not self._started:
            self._frames.reset(frame if self._encoding.padding == "reset" else np.zeros_like(frame))
            self._started = True
        self._frames.append(frame)
        return self._frames.stack()


def _channels_last(space: spaces.Box) -> bool:
    return len(space.shape) >= 3 and space.shape[-1] < _SMALLEST_IMAGE


def _is_image(space: spaces.Space[Any]) -> bool:
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) < 2:
        return False
    sides = space.shape[-3:-1] if _channels_last(space) else space.shape[-2:]
    return min(sides) >= _SMALLEST_IMAGE
