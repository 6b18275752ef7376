"""Vectors: environments that are stepped together, restart by themselves and keep the score."""

import logging
import numbers
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes._support import trees
from fastframes.harness._config.options import Options
from fastframes.harness._runtime.logs import log, logger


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


def concatenated(parts: Sequence[Any]) -> Any:
    """The rows of all these arrays, or of dicts and tuples of them."""
    columns = zip(*map(trees.leaves, parts), strict=True)
    return trees.unflatten(parts[0], map(np.concatenate, columns))


@dataclass(frozen=True)
class Episode:
    """A whole episode, with its rewards as the environment gave them and its last numeric info."""

    total_reward: float
    length: int
    info: dict[str, float]


@dataclass
class Step:
    """One step of a policy's agents, as NumPy arrays with a row for each agent of each environment.

    `next_obs` is from before any restart. `active` is false where the agent was absent: that row
    counts as terminated, and has nothing to learn from. `ended` marks the rows that start afresh,
    which are fewer than the terminated and the truncated if lost lives count as ends.
    """

    obs: Any
    action: Any
    reward: NDArray[np.float64]
    next_obs: Any
    terminated: NDArray[np.bool_]
    truncated: NDArray[np.bool_]
    ended: NDArray[np.bool_]
    active: NDArray[np.bool_]

    def add_to(self, buffer: Any, *, absent: bool = False) -> None:
        """Store the rows in a `ReplayBuffer`. With `absent`, those without an agent too."""
        parts = self.obs, self.action, self.reward, self.next_obs, self.terminated, self.truncated
        mask = None if absent or self.active.all() else self.active
        buffer.add_batch(*parts, mask=mask, streams=np.arange(len(self.reward)))


class Vector(ABC):
    """`obs` is what each policy acts on next. A step replaces its arrays, and never writes them."""

    obs: list[Any]

    def __init__(self, options: Options) -> None:
        self._options = options
        self._episodes: list[Episode] = []
        self._lives: Any = 0

    @abstractmethod
    def _step(self, actions: Sequence[NDArray[Any]]) -> tuple[list[Step], Any]:
        """The steps as the environments gave them, and each one's lives if it has one agent."""

    @abstractmethod
    def close(self) -> None: ...

    def active(self, policy: int) -> NDArray[np.bool_] | slice:
        """Selects the rows of `obs[policy]` that have an agent."""
        return slice(None)

    def step(self, actions: Sequence[NDArray[Any]]) -> list[Step]:
        """Take each policy's actions. The results have the rewards and the ends to learn from."""
        steps, lives = self._step(actions)
        for step in steps:
            if logger.isEnabledFor(logging.DEBUG):
                names = ("action", "reward", "terminated", "truncated")
                log(logging.DEBUG, "step", **{name: getattr(step, name).tolist() for name in names})
            if not np.isfinite(step.reward).all():
                raise FloatingPointError("the environment gave a NaN or infinite reward")
            if self._options.clip_rewards:
                step.reward = step.reward.clip(-1, 1)
            if self._options.terminal_on_life_loss and lives is not None:
                step.terminated = step.terminated | (np.less(lives, self._lives) & ~step.truncated)
                self._lives = np.where(step.ended, 0, lives)
        return steps

    def take_episodes(self) -> list[Episode]:
        """Those that have ended since the last call."""
        episodes, self._episodes = self._episodes, []
        return episodes
