"""Atari through ale-py's native vector environment, which also skips, greys and resizes frames.

Batches and single games use the same emulator code, so every agent sees the same pixels.
"""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from numpy.typing import NDArray

from fastframes.harness._envs import Envs, Step
from fastframes.harness._options import Options
from fastframes.harness._seeding import derive_seed


def is_atari(spec: EnvSpec) -> bool:
    return spec.entry_point == "ale_py.env:AtariEnv" and spec.kwargs.get("obs_type") != "ram"


def _emulators(spec: EnvSpec, options: Options, count: int, **settings: Any) -> Any:
    from ale_py.vector_env import AtariVectorEnv

    sticky = options.sticky_actions
    if sticky is None:
        sticky = spec.kwargs.get("repeat_action_probability", 0.25)
    return AtariVectorEnv(
        spec.kwargs["game"],
        count,
        repeat_action_probability=sticky,
        full_action_space=spec.kwargs.get("full_action_space", False),
        img_height=options.frame_size,
        img_width=options.frame_size,
        reward_clipping=False,
        **settings,
    )


class AtariGame(gymnasium.Env[NDArray[np.uint8], int]):
    """One game, one frame at a time."""

    def __init__(self, spec: EnvSpec, options: Options) -> None:
        self._ale = _emulators(spec, options, 1, num_threads=1, stack_num=1)
        self.observation_space = gymnasium.spaces.Box(0, 255, (options.frame_size,) * 2, np.uint8)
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


class AtariBatch(Envs):
    """Games stepped in parallel by the emulator's threads."""

    def __init__(self, spec: EnvSpec, options: Options, seed: int, threads: int) -> None:
        super().__init__(options.envs, options)
        self._ale = _emulators(
            spec,
            options,
            options.envs,
            num_threads=min(threads, options.envs),
            stack_num=options.frame_stack,
            autoreset_mode="SameStep",
        )
        seeds = np.array([derive_seed(seed, row) for row in range(options.envs)])
        self.obs = self._ale.reset(seed=seeds)[0]

    def _step(self, actions: NDArray[Any]) -> tuple[Step, Mapping[int, Mapping[str, Any]], Any]:
        obs, reward, terminated, truncated, info = self._ale.step(actions)
        self.obs = next_obs = obs
        ended = np.flatnonzero(terminated | truncated)
        if len(ended):
            next_obs = obs.copy()
            next_obs[ended] = info["final_obs"][ended]  # Its other rows are uninitialised.
        step = Step(next_obs, reward.astype(np.float64), terminated, truncated)
        return step, {int(row): {} for row in ended}, info["lives"]

    def close(self) -> None:
        self._ale = None
