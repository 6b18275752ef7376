"""Frame stackers over an environment that does nothing but hand out recorded frames."""

from collections import deque
from collections.abc import Callable
from importlib import import_module

import gym
import gymnasium
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from .feed import Source
from .machine import baseline, resident
from .recordings import STACK
from .timing import Operation, Subject

_STEPS = 32  # in one timed call: enough to hide the clock, few enough to stay in the cache


class _Replayed:
    """Returns the arrays that `Stacking` has put in `queue`. It never ends an episode."""

    def __init__(self, shape):
        self.queue = deque()
        self.observation_space = self.spaces.Box(0, 255, shape, np.uint8)
        self.action_space = self.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return self.queue.popleft(), {}

    def step(self, action):
        return self.queue.popleft(), 0.0, False, False, {}


class GymEnv(_Replayed, gym.Env):
    spaces = gym.spaces


class GymnasiumEnv(_Replayed, gymnasium.Env):
    spaces = gymnasium.spaces


class SB3Env(VecEnv):
    def __init__(self, shape):
        self.queue = deque()
        count, single = shape[0], GymnasiumEnv(shape[1:])
        self._rest = np.zeros(count, np.float32), np.zeros(count, bool), [{}] * count
        super().__init__(count, single.observation_space, single.action_space)

    def reset(self):
        return self.queue.popleft()

    def step_wait(self):
        return self.queue.popleft(), *self._rest

    def get_attr(self, name, indices=None):
        return [None] * self.num_envs

    def _nothing(self, *args, **options):
        pass

    step_async = close = set_attr = env_method = env_is_wrapped = _nothing


class StandIn(gym.Wrapper):
    """The least that GenRL's or Baselines' stacker does, as neither installs: a deque, joined."""

    def __init__(self, env, size: int, join: Callable):
        super().__init__(env)
        self._frames, self._join = deque(maxlen=size), join

    def reset(self):
        self._frames.extend([self.env.reset()[0]] * self._frames.maxlen)

    def step(self, action):
        frame, reward, done, _, info = self.env.step(action)
        self._frames.append(frame)
        return self._join(list(self._frames)), reward, done, info


def genrl_stand_in(env, size):
    return StandIn(env, size, lambda frames: np.array(frames)[None])


def baselines_stand_in(env, size):
    return StandIn(env, size, lambda frames: np.concatenate(frames, axis=-1))


class Stacking(Subject):
    """The wrapper at the dotted `path`, over an `env` whose observations have this `shape`.

    A last axis of 1 is a channel, which stacks are joined on. A first axis is environments.
    """

    def __init__(self, source: Source, path: str, env=GymnasiumEnv, shape=(84, 84), **options):
        self._frames, self._shape, self._position = source.open().frames, shape, 0
        self._envs = int(np.prod(shape)) // self._frames[0].size
        module, _, name = path.rpartition(".")
        inner = env(shape)
        self._queue = inner.queue
        self._env = getattr(import_module(module), name)(inner, STACK, **options)
        self._kept = []
        self._supply(1)
        self._env.reset()

    def _frames_at(self, position: int) -> np.ndarray:
        """One frame for each environment, in a new array."""
        return self._frames.take(position + 1000 * np.arange(self._envs), axis=0, mode="wrap")

    def _supply(self, count: int = _STEPS) -> tuple:
        for position in range(self._position, self._position + count):
            self._queue.append(self._frames_at(position).reshape(self._shape))
        self._position += count
        return ()

    def _verify(self, obs, position: int) -> None:
        window = [self._frames_at(position - back) for back in reversed(range(STACK))]
        expected = np.stack(window, axis=-1 if self._shape[-1] == 1 else 1)
        obs = np.asarray(obs)
        assert obs.dtype == np.uint8
        assert np.array_equal(obs.squeeze(), expected.squeeze()), f"a wrong stack at {position}"

    def check(self) -> None:
        for step in range(200):
            self._supply(1)
            obs = self._env.step(0)[0]
            if step >= STACK:
                self._verify(obs, self._position - 1)

    def memory(self, count: int) -> float:
        """Resident bytes per observation, each read once and kept."""
        before, first = baseline(), self._position
        for _ in range(count // _STEPS):
            self._supply()
            self._step_and_keep()
        used = (resident() - before) / len(self._kept)
        for index in range(STACK, len(self._kept), 997):
            self._verify(self._kept[index], first + index)
        return used

    def _step_and_drop(self) -> None:
        step, asarray = self._env.step, np.asarray
        for _ in range(_STEPS):
            asarray(step(0)[0])

    def _step_and_keep(self) -> None:
        step, asarray, keep = self._env.step, np.asarray, self._kept.append
        for _ in range(_STEPS):
            obs = step(0)[0]
            asarray(obs)
            keep(obs)

    def dropping(self) -> Operation:
        return Operation(self._step_and_drop, self._supply, _STEPS)

    def keeping(self) -> Operation:
        return Operation(self._step_and_keep, self._supply, _STEPS)
