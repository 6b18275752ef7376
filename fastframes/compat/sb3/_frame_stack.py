"""`VecFrameStack`, with the whole batch of frames in one native deque."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from stable_baselines3.common import vec_env
from stable_baselines3.common.vec_env import StackedObservations

from fastframes._wrappers.fields import Array, fits_deque
from fastframes.compat.baselines import _Deque


class VecFrameStack(vec_env.VecFrameStack):
    """Stable-Baselines3's `VecFrameStack`, made faster. Every call returns new arrays.

    Args:
        venv: A `VecEnv` whose observations are a Box, or a Dict of them.
        n_stack: The frames in an observation.
        channels_order: "first" or "last", or a dict of those: the axis to stack along. By default
            it is an image's axis of channels, and otherwise the last.

    Raises:
        ValueError: From `step` or `reset`, if frames do not have the shape of the space.

    Example:
        >>> from stable_baselines3.common.env_util import make_vec_env
        >>> from fastframes.compat.sb3 import VecFrameStack
        >>> VecFrameStack(make_vec_env("CartPole-v1", 2), 3).reset().shape
        (2, 12)
    """

    __module__ = "fastframes.compat.sb3"

    def __init__(
        self,
        venv: vec_env.VecEnv,
        n_stack: int,
        channels_order: str | Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(venv, n_stack, channels_order)
        self.stacked_obs = _native(self.stacked_obs, venv.num_envs)


def _native(stacker: StackedObservations[Any], envs: int) -> StackedObservations[Any]:
    parts = getattr(stacker, "sub_stacked_observations", None)
    if parts is not None:
        parts.update({key: _native(part, envs) for key, part in parts.items()})
    elif fits_deque(stacker.observation_space, stacker.n_stack, envs):
        return _NativeStack(stacker)
    return stacker


class _NativeStack(StackedObservations[Array]):
    """Stands in for the stacker of one Box.

    The deque joins frames on their last axis. Joining on the first is the same operation once each
    environment's frame is flattened.
    """

    def __init__(self, original: StackedObservations[Any]) -> None:
        state = dict(vars(original))
        stacks = state.pop("stacked_obs")
        vars(self).update(state)
        self._stacks_shape, self._dtype = stacks.shape, stacks.dtype
        self._frames_shape = (len(stacks), *(self.observation_space.shape or ()))
        self._held_shape = (len(stacks), -1) if self.channels_first else self._frames_shape
        self._deque = _Deque(self.n_stack, compress=False)
        self.stacked_obs = stacks

    @property
    def stacked_obs(self) -> Array:
        return self._deque._array().reshape(self._stacks_shape)

    @stacked_obs.setter
    def stacked_obs(self, stacks: Array) -> None:
        for frames in np.split(stacks, self.n_stack, self.stack_dimension):
            self._deque.append(self._held(frames))

    def reset(self, observation: Array) -> Array:
        frames = self._held(observation)
        self._deque.reset(np.zeros_like(frames))
        return self._deque._push_array(frames).reshape(self._stacks_shape)

    def update(
        self, observations: Array, dones: Array, infos: list[dict[str, Any]]
    ) -> tuple[Array, list[dict[str, Any]]]:
        frames = self._held(observations)
        ended = np.asarray(dones).nonzero()[0]
        if len(ended):
            self._end_episodes(ended, infos)
        return self._deque._push_array(frames).reshape(self._stacks_shape), infos

    def _end_episodes(self, rows: Array, infos: list[dict[str, Any]]) -> None:
        window = self._deque.stack()
        staying = [window._frame(i) for i in range(1, self.n_stack)]
        for row in rows.tolist():
            info = infos[row]
            if "terminal_observation" in info:
                earlier = [frames[row].reshape(self._frames_shape[1:]) for frames in staying]
                info["terminal_observation"] = np.concatenate(
                    (*earlier, info["terminal_observation"]), self.repeat_axis
                )
            else:
                warnings.warn(
                    "VecFrameStack wrapping a VecEnv without terminal_observation info",
                    stacklevel=2,
                )
        for frames in staying:
            frames[rows] = 0
            self._deque.append(frames)

    def _held(self, observations: Array) -> Array:
        frames = np.asarray(observations, self._dtype)
        if frames.shape != self._frames_shape:
            raise ValueError(
                f"observations have shape {frames.shape}, but the observation space declares "
                f"{self._frames_shape}"
            )
        return frames.reshape(self._held_shape)
