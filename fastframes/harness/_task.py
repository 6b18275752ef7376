"""From an id or a factory to environments whose observations the networks take."""

import contextlib
import importlib
from collections.abc import Callable
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import CloudpickleWrapper
from gymnasium.wrappers import FlattenObservation, TransformObservation

import fastframes
from fastframes._extras import require
from fastframes.harness._atari import AtariBatch, AtariGame, is_atari
from fastframes.harness._envs import Env, EnvList, Envs
from fastframes.harness._options import Options
from fastframes.harness._values import unknown

_SMALLEST_IMAGE = 18  # The side that the small CNN needs.


class Task:
    """A recipe for environments. It pickles for worker processes, even with a lambda inside."""

    def __init__(self, env: str | Callable[[], Env]) -> None:
        self.id = env if isinstance(env, str) else None
        self._atari: EnvSpec | None = None
        self._factory: Callable[[], Env]
        if isinstance(env, str):
            spec = _find(env)
            self.name = spec.id
            self._atari = spec if is_atari(spec) else None
            self._factory = CloudpickleWrapper(lambda: gymnasium.make(spec))
        elif callable(env):
            self.name = getattr(env, "__name__", "env")
            self._factory = CloudpickleWrapper(env)
        else:
            raise TypeError(f"env must be an id or a function that makes one, not {env!r}")
        with self._make_unstacked(Options()) as probe:
            self.images = _is_image(probe.observation_space)
            self.action_space = probe.action_space

    def _make_unstacked(self, options: Options) -> Env:
        if self._atari is not None:
            return AtariGame(self._atari, options)
        try:
            env = self._factory()
        except gymnasium.error.DependencyNotInstalled as error:
            raise ImportError(f"{self.name} cannot be made: {error}") from None
        if not isinstance(env, gymnasium.Env):
            raise TypeError(f"{self.name} must return a gymnasium.Env, not {type(env)}")
        space = env.observation_space
        if not isinstance(space, spaces.Box):
            if not space.is_np_flattenable:
                raise ValueError(f"observations must have a fixed size, but the space is {space}")
            return FlattenObservation(env)
        if _channels_last(space) and _is_image(space):
            *rest, height, width, channels = space.shape
            moved = spaces.Box(0, 255, (*rest, channels, height, width), np.uint8)
            return TransformObservation(env, lambda obs: np.moveaxis(obs, -1, -3), moved)
        return env

    def make(self, options: Options) -> Env:
        """One environment. Images and stacks come as LazyFrames, with height and width last."""
        env = self._make_unstacked(options)
        if self.images or options.frame_stack > 1:
            # The emulator pads its own stacks with zeros.
            padding = "reset" if self._atari is None else "zero"
            return cast(Env, fastframes.FrameStack(env, options.frame_stack, padding=padding))
        return env

    def observation_space(self, options: Options) -> spaces.Box:
        with self.make(options) as env:
            space = env.observation_space
        assert isinstance(space, spaces.Box)
        return space

    def make_list(self, options: Options, seed: int) -> Envs:
        return EnvList([self.make(options) for _ in range(options.envs)], options, seed)

    def make_batch(self, options: Options, seed: int, threads: int) -> Envs:
        """The fastest batch that there is for this task."""
        if self._atari is not None:
            return AtariBatch(self._atari, options, seed, threads)
        return self.make_list(options, seed)


def _channels_last(space: spaces.Box) -> bool:
    return len(space.shape) >= 3 and space.shape[-1] < _SMALLEST_IMAGE


def _is_image(space: spaces.Space[Any]) -> bool:
    if not isinstance(space, spaces.Box) or space.dtype != np.uint8 or len(space.shape) < 2:
        return False
    sides = space.shape[-3:-1] if _channels_last(space) else space.shape[-2:]
    return min(sides) >= _SMALLEST_IMAGE


def _find(env_id: str) -> EnvSpec:
    """The registration of `name` or, as Gymnasium spells it, `module:name`."""
    module, _, name = env_id.rpartition(":")
    if module:
        importlib.import_module(module)
    if name.startswith("ALE/") or "NoFrameskip" in name:
        require("ale_py", "atari", name)
    elif name not in gymnasium.registry:
        with contextlib.suppress(ImportError):
            importlib.import_module("ale_py")
    if name not in gymnasium.registry:
        raise unknown("environment", name, gymnasium.registry)
    return gymnasium.registry[name]
