"""What `FrameStack` and `RecordTransitions` do with an environment of dm_env's."""

import functools
import sys
from typing import Any

import numpy as np

from fastframes._frames import FrameDeque
from fastframes._support import trees
from fastframes._wrappers.abandoned import Abandoned
from fastframes._wrappers.arrays import as_rewards, copy_of


def is_dm_env(env: Any) -> bool:
    return isinstance(env, getattr(sys.modules.get("dm_env"), "Environment", ()))


class DmWrapper:
    """Passes on all that a wrapper does not change. It comes before `dm_env.Environment`."""

    env: Any
    _dm: Any

    def observation_spec(self) -> Any:
        return self._dm.observation_spec()

    def action_spec(self) -> Any:
        return self.env.action_spec()

    def reward_spec(self) -> Any:
        return self.env.reward_spec()

    def discount_spec(self) -> Any:
        return self.env.discount_spec()

    def close(self) -> None:
        self.env.close()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "env":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.env, name)


def _like(tree: Any, plain: Any) -> Any:
    """`plain`, with the types of dict that `tree` has, such as dm_control's ordered ones."""
    if isinstance(tree, dict):
        return type(tree)((key, _like(tree[key], plain[key])) for key in tree)
    return plain


class DmStacks:
    def __init__(self, env: Any, size: int, compress: bool, padding: Any, lazy: bool) -> None:
        self._env, self._size, self._lazy = env, size, lazy
        self._tree = env.observation_spec()
        self._plain = trees.convert("observation_spec()", self._tree, lambda _, spec: spec)
        self._specs = trees.leaves(self._plain)
        self._labels = [trees.label("observation", path) for path in trees.paths(self._plain)]
        self._deques = [FrameDeque(size, compress) for _ in self._specs]
        self._padding: list[Any] | None = None
        if not isinstance(padding, str):
            self._padding = [frame.copy() for frame in self._frames_of(padding)]
        elif padding == "zero":
            self._padding = [_nearest_to_zero(spec) for spec in self._specs]
        elif padding != "reset":
            raise ValueError(f'padding must be "reset", "zero" or a frame, but is {padding!r}')
        self._has_begun = False

    def observation_spec(self) -> Any:
        stacked = map(functools.partial(_stacked, self._size), self._specs)
        return _like(self._tree, trees.unflatten(self._plain, stacked))

    def reset(self) -> Any:
        return self._observe(self._env.reset())

    def step(self, action: Any) -> Any:
        """As in dm_env, a step before the first reset or after an end starts an episode."""
        return self._observe(self._env.step(action)) if self._has_begun else self.reset()

    def _frames_of(self, observation: Any) -> list[Any]:
        values: list[Any] = []
        trees.flatten("observation", self._plain, observation, values)
        frames = [
            np.asarray(value, spec.dtype) if np.isscalar(value) else np.asarray(value)
            for value, spec in zip(values, self._specs, strict=True)
        ]
        for frame, spec, label in zip(frames, self._specs, self._labels, strict=True):
            if (frame.shape, frame.dtype) != (spec.shape, spec.dtype):
                raise ValueError(
                    f"{label} is {frame.dtype} of shape {frame.shape}, but observation_spec() says "
                    f"{spec.dtype} of shape {spec.shape}"
                )
        return frames

    def _observe(self, time_step: Any) -> Any:
        frames = self._frames_of(time_step.observation)
        for deque, frame, pad in zip(self._deques, frames, self._padding or frames, strict=True):
            if time_step.first():
                deque.reset(pad)
            if self._padding or not time_step.first():
                deque.append(frame)
        self._has_begun = True
        stacks = (deque.stack() if self._lazy else deque._array() for deque in self._deques)
        observation = _like(self._tree, trees.unflatten(self._plain, stacks))
        return time_step._replace(observation=observation)


def _nearest_to_zero(spec: Any) -> Any:
    zeros = np.zeros(spec.shape, spec.dtype)
    return np.asarray(zeros.clip(spec.minimum, spec.maximum)) if hasattr(spec, "minimum") else zeros


def _stacked(size: int, spec: Any) -> Any:
    specs, shape = sys.modules["dm_env.specs"], (size, *spec.shape)
    if hasattr(spec, "minimum"):
        return specs.BoundedArray(shape, spec.dtype, spec.minimum, spec.maximum, spec.name)
    return specs.Array(shape, spec.dtype, spec.name)


class DmRecorder:
    def __init__(self, env: Any, buffer: Any, new_stream: Any) -> None:
        self._env, self._buffer, self._new_stream = env, buffer, new_stream
        self._stream, self._abandoned = new_stream(), Abandoned()
        self._obs: Any = None  # Our copy of the last observation, while an episode is under way.

    def observation_spec(self) -> Any:
        return self._env.observation_spec()

    def reset(self) -> Any:
        return self._begin(self._env.reset())

    def step(self, action: Any) -> Any:
        if self._obs is None:
            return self.reset()
        self._abandoned.publish(self._buffer, self._stream)
        taken = copy_of(action)
        time_step = self._env.step(action)
        if time_step.first():
            return self._begin(time_step)
        obs, next_obs = self._obs, copy_of(time_step.observation)
        is_last = time_step.last()
        self._obs = None if is_last else next_obs
        discount = None if time_step.discount is None else as_rewards(time_step.discount)
        terminated = is_last and discount == 0
        ends = bool(terminated), is_last and not terminated
        discount = None if terminated else discount
        reward = as_rewards(time_step.reward)
        self._buffer.add(
            obs, taken, reward, next_obs, *ends, stream=self._stream, discount=discount
        )
        return time_step

    def _begin(self, time_step: Any) -> Any:
        self._abandoned.streams.append(self._stream)
        if self._obs is not None:  # Or an abandoned episode could seem to go on.
            self._stream = self._new_stream()
        self._obs = copy_of(time_step.observation)
        return time_step
