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


def numeric(info: Mapping[Any, Any]) -> dict[str, float]:
    return {
        str(name): float(value)
        for name, value in info.items()
        if isinstance(value, numbers.Real | np.bool_) and np.isfinite(float(value))
    }


def mean_metrics(rows: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """The mean of each name, over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


@dataclass(frozen=True)
class Episode:
    """A whole game, with its rewards as the environment gave them and its last numeric info."""

    total_reward: float
    length: int
    info: dict[str, float]


@dataclass
class Step:
    """One step of every row. `next_obs` is from before any restart.

    A row whose agent was absent counts as terminated, with no reward.
    """

    next_obs: Observations
    reward: NDArray[np.float64]
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    game_over: NDArray[np.bool_] | None = None  # Set where `terminated` also counts lost lives.

    @property
    def ended(self) -> NDArray[np.bool_]:
        """The rows whose next observation starts afresh."""
        return self.terminated | self.truncated if self.game_over is None else self.game_over


class Group:
    """The rows that one network acts for. `obs` is what to act on next.

    `active` says which rows have an agent, or is None if all always do. A step replaces both.
    """

    obs: Observations
    active: NDArray[np.bool_] | None = None


class Batch(ABC):
    """Environments with a group for each network. Episodes gather until `take_episodes`."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._episodes: list[Episode] = []

    @property
    @abstractmethod
    def groups(self) -> Sequence[Group]: ...

    @abstractmethod
    def step_groups(self, actions: Sequence[NDArray[Any]]) -> list[Step]:
        """Step all environments, with an action for each row of each group."""

    @abstractmethod
    def close(self) -> None: ...

    def take_episodes(self) -> list[Episode]:
        episodes, self._episodes = self._episodes, []
        return episodes

    def _check(self, actions: NDArray[Any], step: Step) -> None:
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

    def _clip(self, step: Step) -> None:
        if self._options.clip_rewards:
            step.reward = step.reward.clip(-1, 1)


class Envs(Batch, Group):
    """Single-agent environments: one group, with a row for each."""

    def __init__(self, count: int, options: Options) -> None:
        super().__init__(options)
        self._totals = np.zeros(count)
        self._lengths = np.zeros(count, np.int64)
        self._lives = np.zeros(count, np.int64)

    @abstractmethod
    def _step(self, actions: NDArray[Any]) -> tuple[Step, Mapping[int, Mapping[str, Any]], Any]:
        """Step and set `obs`. Also return the last info of each ended row, and all rows' lives."""

    @property
    def groups(self) -> Sequence[Group]:
        return (self,)

    def step_groups(self, actions: Sequence[NDArray[Any]]) -> list[Step]:
        return [self.step(actions[0])]

    def step(self, actions: NDArray[Any]) -> Step:
        """Step all environments. The result has the reward and the ends to learn from."""
        step, final_infos, lives = self._step(actions)
        self._check(actions, step)
        self._totals += step.reward
        self._lengths += 1
        for row, info in final_infos.items():
            self._episodes.append(
                Episode(float(self._totals[row]), int(self._lengths[row]), numeric(info))
            )
            self._totals[row] = self._lengths[row] = 0
        if self._options.terminal_on_life_loss:
            lives, step.game_over = np.array(lives), step.ended
            step.terminated = step.terminated | ((lives < self._lives) & ~step.truncated)
            lives[list(final_infos)] = 0
            self._lives = lives
        self._clip(step)
        return step


class EnvList(Envs):
    """Single environments, stepped in turn. LazyFrames stay lazy."""

    def __init__(self, envs: Sequence[Env], options: Options, seed: int) -> None:
        super().__init__(len(envs), options)
        self._envs = envs
        self.obs = [self._start(env, derive_seed(seed, row)) for row, env in enumerate(envs)]

    def _start(self, env: Env, seed: int | None) -> Any:
        seed = seed if self._options.episode_seed is None else self._options.episode_seed
        return _owned((env.reset() if seed is None else env.reset(seed=seed))[0])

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
                obs = self._start(env, None)
            self.obs.append(obs)
        return step, final_infos, lives

    def close(self) -> None:
        for env in self._envs:
            env.close()


def _owned(obs: Any) -> Any:
    """An observation that the environment cannot overwrite."""
    return obs if isinstance(obs, fastframes.LazyFrames) else np.array(obs)
