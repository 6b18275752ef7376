"""Rollout buffers for Stable-Baselines3's on-policy algorithms."""

from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common import buffers

from fastframes._wrappers.fields import Array
from fastframes.compat.sb3._arguments import action_row, assigned, require_space
from fastframes.compat.sb3._store import ObservationStore
from fastframes.compat.sb3._view import ObservationView

_FLOAT_COLUMNS = ("rewards", "returns", "episode_starts", "values", "log_probs", "advantages")


class RolloutBuffer(buffers.RolloutBuffer):
    """Stable-Baselines3's `RolloutBuffer`, with its observations shared and compressed.

    `observations` is a read-only view, through which SB3's own code draws the minibatches.

    Args:
        buffer_size, observation_space, action_space, device, gae_lambda, gamma, n_envs: The
            algorithm gives these.
        threads: The most threads to decode with. By default, as many as the process may use.

    Raises:
        IndexError: From `add`, if the rollout is full.
        ValueError: From `add`, if a value does not have the shape of its space.

    Example:
        >>> from stable_baselines3 import A2C
        >>> from fastframes.compat.sb3 import RolloutBuffer
        >>> model = A2C("MlpPolicy", "CartPole-v1", rollout_buffer_class=RolloutBuffer)
        >>> model.learn(5).rollout_buffer.full
        True
    """

    __module__ = "fastframes.compat.sb3"

    _keyed: ClassVar[bool] = False

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        device: torch.device | str = "auto",
        gae_lambda: float = 1,
        gamma: float = 0.99,
        n_envs: int = 1,
        *,
        threads: int | None = None,
    ) -> None:
        buffers.BaseBuffer.__init__(
            self, buffer_size, observation_space, action_space, device, n_envs
        )
        require_space(self, self._keyed, "RolloutBuffer" if self._keyed else "DictRolloutBuffer")
        self.gae_lambda, self.gamma = gae_lambda, gamma
        self._threads = threads
        self.reset()

    @property
    def nbytes(self) -> int:
        """The memory that the rollout takes."""
        columns = (self.actions, self._store.tickets, *(vars(self)[c] for c in _FLOAT_COLUMNS))
        return int(self._store.core.nbytes + sum(column.nbytes for column in columns))

    def reset(self) -> None:
        buffers.BaseBuffer.reset(self)
        # A new store, so that a view kept from the last rollout stays whole, as SB3's array would.
        self._store = ObservationStore.empty(self, self._threads)
        self.observations = self._store.views(next_obs=True)
        grid = (self.buffer_size, self.n_envs)
        self.actions = np.zeros((*grid, self.action_dim), self.action_space.dtype)
        for name in _FLOAT_COLUMNS:
            setattr(self, name, np.zeros(grid, np.float32))
        self.generator_ready = False

    def add(
        self,
        obs: Any,
        action: Array,
        reward: Array,
        episode_start: Array,
        value: torch.Tensor,
        log_prob: torch.Tensor,
    ) -> None:
        if self.pos >= self.buffer_size:
            raise IndexError(f"the rollout already has its {self.buffer_size} rows: call reset")
        action = action_row(self, action, reward, self.actions.dtype)
        numbers = [
            (column, assigned(given, (self.n_envs,), np.float32, name))
            for column, given, name in (
                (self.rewards, reward, "reward"),
                (self.episode_starts, episode_start, "episode_start"),
                (self.values, value.cpu().numpy().ravel(), "value"),
                (self.log_probs, log_prob.cpu().numpy(), "log_prob"),
            )
        ]
        self._store.put(self.pos, None, self._store.row_of(obs, "obs"))
        self.actions[self.pos] = action
        for column, given in numbers:
            column[self.pos] = given
        self.pos += 1
        self.full = self.pos == self.buffer_size

    @staticmethod
    def swap_and_flatten(arr: Any) -> Any:
        if isinstance(arr, ObservationView):
            return arr.by_environment()
        return buffers.BaseBuffer.swap_and_flatten(arr)


class DictRolloutBuffer(RolloutBuffer, buffers.DictRolloutBuffer):
    """The drop-in `RolloutBuffer` for Dict observations. Each key is compressed apart.

    Args:
        buffer_size, observation_space, action_space, device, gae_lambda, gamma, n_envs: The
            algorithm gives these.
        threads: The most threads to decode with. By default, as many as the process may use.

    Raises:
        IndexError: From `add`, if the rollout is full.
        ValueError: From `add`, if a value does not have the shape of its space.

    Example:
        >>> from stable_baselines3 import A2C
        >>> from stable_baselines3.common.envs import BitFlippingEnv
        >>> from fastframes.compat.sb3 import DictRolloutBuffer
        >>> env = BitFlippingEnv(4)
        >>> model = A2C("MultiInputPolicy", env, rollout_buffer_class=DictRolloutBuffer)
        >>> model.learn(5).rollout_buffer.full
        True
    """

    __module__ = "fastframes.compat.sb3"

    _keyed = True
