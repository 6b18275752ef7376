"""What a policy is given: its agents' observations, stacked, with their action masks."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import fastframes
from fastframes._wrappers.fields import Fields
from fastframes.harness._envs import masks
from fastframes.harness._envs.adapters import AgentID, EnvAdapter
from fastframes.harness._envs.encodings import Encoding


@dataclass(frozen=True)
class Role:
    """The agents that one policy plays, and the spaces that they have in common."""

    agents: tuple[AgentID, ...]
    encoding: Encoding
    action_space: spaces.Space[Any]
    action_mask: str  # the option
    zero_padding: bool  # Otherwise a stack starts with copies of the first frame.

    @functools.cached_property
    def mask_key(self) -> str | None:
        """None unless the policy's observations have masks."""
        named = self.action_mask not in (masks.OFF, masks.AUTO)
        return self.action_mask if named and masks.choices(self.action_space) else None

    @functools.cached_property
    def observation_space(self) -> Any:
        if self.mask_key is None:
            return self.encoding.space
        mask = spaces.Box(0, 1, (sum(masks.choices(self.action_space)),), np.bool_)  # type: ignore[arg-type]
        return spaces.Dict([("observation", self.encoding.space), ("action_mask", mask)])

    @functools.cached_property
    def fields(self) -> Fields:
        """Those of `observation_space`. A mask is the last."""
        return Fields(self.observation_space, gymnasium)

    @property
    def has_image(self) -> bool:
        return self.encoding.has_image

    def blank(self, rows: int) -> list[Any]:
        """The fields of agents that are absent: zeros, and masks that allow all."""
        arrays = [np.zeros((rows, *space.shape), space.dtype) for space in self.fields.spaces]
        arrays[-1][:] = self.mask_key is not None
        return arrays

    def unmasked(self, obs: Any) -> Any:
        return obs if self.mask_key is None else obs["observation"]

    def is_like(self, other: "Role") -> bool:
        """Whether one policy can play both. The bounds of a Box play no part."""
        ours, theirs = self.encoding.source, other.encoding.source
        boxes = isinstance(ours, spaces.Box) and isinstance(theirs, spaces.Box)
        alike = ours.shape == theirs.shape if boxes else ours == theirs
        return alike and self.describe() == other.describe()

    def describe(self) -> dict[str, str]:
        """What a network's weights depend on in the environment."""
        actions = " ".join(str(self.action_space).split())
        return {"observations": self.encoding.describe(), "actions": actions}


class Observer:
    """Turns one agent's observations, from its arrival on, into the fields of its role."""

    def __init__(self, role: Role, adapter: EnvAdapter, agent: AgentID) -> None:
        self._role, self._adapter, self._agent = role, adapter, agent
        self._stacks: dict[int, fastframes.FrameDeque] = {}

    def __call__(self, obs: Any) -> Iterable[Any]:
        role, encoding, arrays = self._role, self._role.encoding, []
        for index, value in enumerate(encoding.split(obs)):
            space = encoding.frames[index]
            frame = np.array(value, space.dtype)
            if frame.shape != space.shape:
                if frame.size != math.prod(space.shape):
                    raise ValueError(
                        f"an observation has shape {frame.shape}, but its space has {space.shape}"
                    )
                frame = frame.reshape(space.shape)
            arrays.append(self._stacked(index, frame) if encoding.stacked[index] else frame)
        if (mask := masks.legal(self._adapter, self._agent, obs, role.action_mask)) is not None:
            arrays.append(mask)
        return arrays

    def _stacked(self, index: int, frame: Any) -> Any:
        if index not in self._stacks:
            self._stacks[index] = fastframes.FrameDeque(self._role.encoding.frame_stack)
            self._stacks[index].reset(np.zeros_like(frame) if self._role.zero_padding else frame)
        self._stacks[index].append(frame)
        return self._stacks[index].stack()
