"""Atari through ale-py's native vector environment, which also skips, greys and resizes frames.

Vectors and single games use the same emulator code, so every agent sees the same pixels.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from fastframes.harness._config.options import Options
from fastframes.harness._envs.vectors import Episode, Step, Vector
from fastframes.harness._runtime.seeds import derive_seed


def is_atari(spec: EnvSpec) -> bool:
    return spec.entry_point == "ale_py.env:AtariEnv" and spec.kwargs.get("obs_type") != "ram"


def is_atari_game(env: Any) -> bool:
    """Also one that the user's own function has made and wrapped."""
    module = type(getattr(env, "unwrapped", env)).__module__
    return isinstance(env, AtariEnv) or module.startswith(("ale_py.", "pettingzoo.atari."))


def check_kwargs(spec: EnvSpec, given: Mapping[str, Any]) -> None:
    """Refuse what `emulators` would ignore."""
    taken = ("game", "full_action_space", "repeat_action_probability")
    variants = [name for name in ("mode", "difficulty") if spec.kwargs.get(name)]
    if stray := [name for name in (*given, *variants) if name not in taken]:
        raise ValueError(
            f"an Atari id takes only {', '.join(taken)}, not {stray[0]!r}: for other arguments, "
            "give a function that makes and wraps the game as the env"
        )


def frame_space(options: Options) -> gymnasium.Space[Any]:
    return gymnasium.spaces.Box(0, 255, (options.frame_size,) * 2, np.uint8)


def emulators(spec: EnvSpec, options: Options, count: int = 1, **changes: Any) -> Any:
    from ale_py.vector_env import AtariVectorEnv

    sticky = options.sticky_actions
    if sticky is None:
        sticky = spec.kwargs.get("repeat_action_probability", 0.25)
    size = options.frame_size
    settings: Any = {
        "num_threads": 1,
        "stack_num": 1,
        "img_height": size,
        "img_width": size,
    } | changes
    return AtariVectorEnv(
        spec.kwargs["game"],
        count,
        repeat_action_probability=sticky,
        full_action_space=spec.kwargs.get("full_action_space", False),
        reward_clipping=False,
        **settings,
    )


class AtariEnv(gymnasium.Env[NDArray[np.uint8], int]):
    """One game, one frame at a time."""

    def __init__(self, spec: EnvSpec, options: Options) -> None:
        self._ale = emulators(spec, options)
        self.observation_space = frame_space(options)
        self.action_space = self._ale.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.uint8], dict[str, Any]]:
        obs, info = self._ale.reset(seed=seed)
        return obs[0, 0], {"lives": info["lives"][0]}

    def step(self, action: int) -> tuple[NDArray[np.uint8], float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self._ale.step(np.array([action], np.int64))
        return obs[0, 0], reward[0], terminated[0], truncated[0], {"lives": info["lives"][0]}

    def close(self) -> None:
        self._ale = None  # The emulator's threads end with the object.


class AtariVector(Vector):
    """Games stepped in parallel by the emulator's threads."""

    def __init__(
        self, spec: EnvSpec, options: Options, count: int, seed: int, threads: int
    ) -> None:
        super().__init__(options)
        self._ale = emulators(
            spec,
            options,
            count,
            num_threads=min(threads, count),
            stack_num=options.frame_stack,
            autoreset_mode="SameStep",
        )
        seeds = np.array([derive_seed(seed, row) for row in range(count)])
        self.obs = [self._ale.reset(seed=seeds)[0]]
        self._totals, self._lengths = np.zeros(count), np.zeros(count, np.int64)

    def _step(self, actions: Sequence[NDArray[Any]]) -> tuple[list[Step], Any]:
        obs, reward, terminated, truncated, info = self._ale.step(actions[0])
        next_obs, ended = obs, terminated | truncated
        self._totals += reward
        self._lengths += 1
        if ended.any():
            next_obs = obs.copy()
            next_obs[ended] = info["final_obs"][ended]  # Its other rows are uninitialised.
            for total, length in zip(self._totals[ended], self._lengths[ended], strict=True):
                self._episodes.append(Episode(float(total), int(length), {}))
            self._totals[ended] = self._lengths[ended] = 0
        (before,), self.obs = self.obs, [obs]
        flags = terminated, truncated, ended, np.ones_like(ended)
        return [Step(before, actions[0], reward.astype(float), next_obs, *flags)], info["lives"]

    def close(self) -> None:
        self._ale = None
