"""Batches of environments that restart by themselves and keep the score."""

import copy
import logging
import numbers
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

import fastframes
from fastframes.harness._logs import log, logger
from fastframes.harness._options import Options
from fastframes.harness._seeding import derive_seed

Env = gymnasium.Env[Any, Any]
# An array with a row for each environment, or a list of arrays or LazyFrames.
Observations = NDArray[Any] | list[Any]


def to_array(obs: Observations) -> NDArray[Any]:
    if isinstance(obs, np.ndarray):
        return obs
    return np.array(obs) if isinstance(obs[0], np.ndarray) else fastframes.stack(obs)


@dataclass(frozen=True)
class Episode:
    """A whole game, with its rewards as the environment gave them and its last numeric info."""

    total_reward: float
    length: int
    info: dict[str, float]


@dataclass
class Step:
    """One step of every environment. `next_obs` is from before any restart."""

    next_obs: Observations
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]


class Envs(ABC):
    """`obs` is what to act on next. Finished episodes gather until `take_episodes`."""

    obs: Observations

    def __init__(self, count: int, options: Options) -> None:
        self._options = options
        self._totals = np.zeros(count)
        self._lengths = np.zeros(count, np.int64)
        self._lives = np.zeros(count, np.int64)
        self._episodes: list[Episode] = []

    @abstractmethod
    def _step(self, actions: NDArray[Any]) -> tuple[Step, Mapping[int, Mapping[str, Any]], Any]:
        """Step and set `obs`. Also return the last info of each ended row, and all rows' lives."""

    @abstractmethod
    def close(self) -> None: ...

    def step(self, actions: NDArray[Any]) -> Step:
        """Step all environments. The result has the reward and the ends to learn from."""
        step, final_infos, lives = self._step(actions)
        if logger.isEnabledFor(logging.DEBUG):
            log(
                logging.DEBUG,
                "step",
                action=actions.tolist(),
                reward=step.reward.tolist(),
                terminated=step.terminated.tolist(),
                truncated=step.truncated.tolist(),
            )
        if not np.isfinite(step.reward).all():
            raise FloatingPointError("the environment gave a NaN or infinite reward")
        self._totals += step.reward
        self._lengths += 1
        for row, info in final_infos.items():
            metrics = {
                str(name): float(value)
                for name, value in info.items()
                if isinstance(value, numbers.Real | np.bool_) and np.isfinite(float(value))
            }
            self._episodes.append(
                Episode(float(self._totals[row]), int(self._lengths[row]), metrics)
            )
            self._totals[row] = self._lengths[row] = 0
        if self._options.terminal_on_life_loss:
            lives = np.array(lives)
            step.terminated = step.terminated | ((lives < self._lives) & ~step.truncated)
            lives[list(final_infos)] = 0
            self._lives = lives
        if self._options.clip_rewards:
            step.reward = step.reward.clip(-1, 1)
        return step

    def take_episodes(self) -> list[Episode]:
        episodes, self._episodes = self._episodes, []
        return episodes


class EnvList(Envs):
    """Single environments, stepped in turn. LazyFrames stay lazy."""

    def __init__(self, envs: Sequence[Env], options: Options, seed: int) -> None:
        super().__init__(len(envs), options)
        self._envs = envs
        self.obs = [
            _owned(env.reset(seed=derive_seed(seed, row))[0]) for row, env in enumerate(envs)
        ]

    def _step(self, actions: NDArray[Any]) -> tuple[Step, Mapping[int, Mapping[str, Any]], Any]:
        count = len(self._envs)
        next_obs: list[Any] = []
        step = Step(next_obs, np.zeros(count), np.zeros(count, bool), np.zeros(count, bool))
        self.obs, final_infos, lives = [], {}, []
        for row, (env, action) in enumerate(zip(self._envs, actions, strict=True)):
            obs, step.reward[row], terminated, truncated, info = env.step(action)
            step.terminated[row], step.truncated[row] = terminated, truncated
            next_obs.append(obs := _owned(obs))
            lives.append(info.get("lives", 0))
            if terminated or truncated:
                final_infos[row] = copy.copy(info)
                obs = _owned(env.reset()[0])
            self.obs.append(obs)
        return step, final_infos, lives

    def close(self) -> None:
        for env in self._envs:
            env.close()


def _owned(obs: Any) -> Any:
    """An observation that the environment cannot overwrite."""
    return obs if isinstance(obs, fastframes.LazyFrames) else np.array(obs)
