"""`VecFrameStack`, with the whole batch of frames in one native deque."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common import vec_env
from stable_baselines3.common.vec_env import StackedObservations

from fastframes._wrappers.fields import Array, Fields, fits_deque
from fastframes._wrappers.reuse import End, ReuseCheck, protect_finals
from fastframes.compat.baselines import _Deque

_FINAL = "terminal_observation"


class VecFrameStack(vec_env.VecFrameStack):
    """Stable-Baselines3's `VecFrameStack`, made faster. Every call returns new arrays.

    Unlike in SB3, `stacked_obs.stacked_obs` is read-only.

    Args:
        venv: A `VecEnv` whose observations are a Box, or a Dict of them.
        n_stack: The frames in an observation.
        channels_order: "first" or "last", or a dict of those: the axis to stack along. By default
            it is an image's axis of channels, and otherwise the last.

    Raises:
        ValueError: From `step` or `reset`, if frames do not have the shape of the space, or
            the last frame of an episode that a time limit ended is missing or was overwritten.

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
        self._fields = Fields(venv.observation_space, gymnasium)
        layers = _layers_of(venv)
        is_local = isinstance(layers[-1], vec_env.DummyVecEnv)
        if is_local:
            protect_finals(layers[-1].envs)
        self._reuse = ReuseCheck(self._fields.labels, layers, is_local)

    def step_wait(self) -> Any:
        frames: Any
        frames, rewards, dones, infos = self.venv.step_wait()
        if ended := np.asarray(dones).nonzero()[0].tolist():
            self._check_finals(frames, ended, infos)
        stacks, infos = self.stacked_obs.update(frames, dones, infos)
        return stacks, rewards, dones, infos

    def _check_finals(self, frames: Any, rows: list[int], infos: list[dict[str, Any]]) -> None:
        """SB3 learns from a final frame only after a time limit. Any other may be a dummy."""
        fields, ends, timeouts = self._fields, [], []
        last = _newest(self.stacked_obs) if self._reuse.doubted else None
        for row in rows:
            info = infos[row]
            is_timeout = info.get("TimeLimit.truncated", False)
            if _FINAL not in info:
                if is_timeout:
                    raise ValueError(
                        f"a time limit ended environment {row}, so its value is read from "
                        f"info[{_FINAL!r}], but that is missing: put the episode's last frame there"
                    )
                continue
            final = fields.split(info[_FINAL], _FINAL)
            info[_FINAL] = fields.join(map(_as_frame, final, fields.spaces))
            if last is not None:
                before, first = ([b[row] for b in fields.split(x)] for x in (last, frames))
                ends.append(End(before, final, first))
                timeouts += ends[-1:] if is_timeout else []
        self._reuse.clear_by(ends)
        self._reuse.require_whole(timeouts)

    def __deepcopy__(self, memo: dict[int, Any]) -> "VecFrameStack":
        """Copy each wrapper's attributes.

        SB3's wrappers hold their class's members, which cannot be copied, and `VecNormalize` would
        leave out the vector inside it.
        """
        wrappers = [layer for layer in _layers_of(self)[:-1] if id(layer) not in memo]
        for wrapper in wrappers:
            memo[id(wrapper)] = object.__new__(type(wrapper))
            memo[id(wrapper.class_attributes)] = wrapper.class_attributes
        for wrapper in wrappers:
            vars(memo[id(wrapper)]).update(copy.deepcopy(vars(wrapper), memo))
        twin: VecFrameStack = memo[id(self)]
        return twin


def _layers_of(venv: Any) -> list[Any]:
    return [venv, *_layers_of(venv.venv)] if isinstance(venv, vec_env.VecEnvWrapper) else [venv]


def _newest(stacker: StackedObservations[Any]) -> Any:
    parts = getattr(stacker, "sub_stacked_observations", None)
    if parts is not None:
        return {key: _newest(part) for key, part in parts.items()}
    return np.split(stacker.stacked_obs, stacker.n_stack, stacker.stack_dimension)[-1]


def _as_frame(final: Any, space: Any) -> Any:
    """A vector shapes and casts what its environments return, but not their final frames."""
    if np.shape(final) == space.shape:
        return final
    if np.size(final) != 1 or math.prod(space.shape) != 1:
        raise ValueError(
            f"info[{_FINAL!r}] has shape {np.shape(final)}, but the observation space declares "
            f"{space.shape}"
        )
    return np.asarray(final, space.dtype).reshape(space.shape)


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
        stacks = self._deque._array().reshape(self._stacks_shape)
        stacks.flags.writeable = False  # It is a copy, so a write would be lost.
        return stacks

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
            if _FINAL in info:
                earlier = [frames[row].reshape(self._frames_shape[1:]) for frames in staying]
                info[_FINAL] = np.concatenate((*earlier, info[_FINAL]), self.repeat_axis)
        for frames in staying:
            frames[rows] = 0
            self._deque.append(frames)

    def _held(self, observations: Array) -> Array:
        frames = np.asarray(observations, self._dtype)
        # SubprocVecEnv stacks bare numbers as they come.
        if frames.shape != self._frames_shape and not (
            frames.size == self._frames_shape[0] == math.prod(self._frames_shape)
        ):
            raise ValueError(
                f"observations have shape {frames.shape}, but the observation space declares "
                f"{self._frames_shape}"
            )
        return frames.reshape(self._held_shape)
