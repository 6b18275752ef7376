"""Replay buffers for Stable-Baselines3's off-policy algorithms."""

import operator
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common import buffers
from stable_baselines3.common.type_aliases import DictReplayBufferSamples, ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from fastframes._wrappers.fields import Array
from fastframes.compat.sb3._arguments import action_row, assigned, require_space
from fastframes.compat.sb3._store import ObservationStore

_DEFAULT_GAMMA = 0.99
_PICKLE_VERSION = 1
_TORCH_ALIGNMENT = 64


class ReplayBuffer(buffers.ReplayBuffer):
    """Stable-Baselines3's `ReplayBuffer`, with its observations shared and compressed.

    It draws from `np.random` as SB3's does, so a seeded run samples the same batches.

    Unlike in SB3, a refused `add` changes nothing, `n_steps` also works with Dict observations and
    with `optimize_memory_usage`, and the views of observations read as zeros after `reset`. The
    other fields are SB3's own writable arrays. A loaded buffer needs the `n_envs` that it was saved
    with.

    `pos` and `full` may be set. In a full buffer the rows that `pos` skips are encoded again, which
    makes the next `add` slow, and moving it backwards skips all the other rows.

    Args:
        buffer_size, observation_space, action_space, device, n_envs: The algorithm gives these.
        optimize_memory_usage: Saves nothing here. It only makes `sample` draw the rows that SB3
            would.
        handle_timeout_termination: Whether a time limit counts as no termination, as in SB3.
        n_steps: The most steps to sum rewards over, as in SB3's `NStepReplayBuffer`.
        gamma: The discount in those sums, which must be the algorithm's. SB3 does not pass that
            on, so give it whenever `n_steps` is over 1.
        threads: The most threads to decode with. By default, as many as the process may use.

    Raises:
        ValueError: `n_steps` or `gamma` is out of range or missing, or `optimize_memory_usage` and
            `handle_timeout_termination` are both true.

    Example:
        >>> from stable_baselines3 import DQN
        >>> from fastframes.compat.sb3 import ReplayBuffer
        >>> model = DQN("MlpPolicy", "CartPole-v1", replay_buffer_class=ReplayBuffer)
        >>> model.learn(20).replay_buffer.size()
        20
    """

    __module__ = "fastframes.compat.sb3"

    _keyed: ClassVar[bool] = False
    _samples: ClassVar[Any] = ReplayBufferSamples

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        device: torch.device | str = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        *,
        n_steps: int = 1,
        gamma: float | None = None,
        threads: int | None = None,
    ) -> None:
        rows = max(buffer_size // n_envs, 1)
        buffers.BaseBuffer.__init__(self, rows, observation_space, action_space, device, n_envs)
        require_space(self, self._keyed, "ReplayBuffer" if self._keyed else "DictReplayBuffer")
        if optimize_memory_usage and (self._keyed or handle_timeout_termination):
            raise (AssertionError if self._keyed else ValueError)(
                "as in Stable-Baselines3, optimize_memory_usage goes with neither Dict "
                "observations nor handle_timeout_termination: leave it out, as it saves nothing"
            )
        if operator.index(n_steps) < 1:
            raise ValueError(f"n_steps must be at least 1, not {n_steps}")
        if gamma is None:
            if n_steps > 1:
                raise ValueError(
                    f"n_steps is {n_steps}, but gamma was not given, and SB3 does not pass the "
                    "algorithm's on: add it to replay_buffer_kwargs, as in "
                    f'{{"n_steps": {n_steps}, "gamma": {_DEFAULT_GAMMA}}}'
                )
            gamma = _DEFAULT_GAMMA
        if not 0 <= gamma <= 1:
            raise ValueError(f"gamma must be from 0 to 1, not {gamma}")
        self.optimize_memory_usage = optimize_memory_usage
        self.handle_timeout_termination = handle_timeout_termination
        self.n_steps, self.gamma = n_steps, gamma
        self._store = ObservationStore.empty(self, threads)
        action_dtype = self._maybe_cast_dtype(action_space.dtype)
        self.actions = np.zeros((rows, n_envs, self.action_dim), action_dtype)
        self.rewards, self.dones, self.timeouts = (
            np.zeros((rows, n_envs), np.float32) for _ in range(3)
        )

    @property
    def observations(self) -> Any:  # type: ignore[override]
        """A read-only view that decodes what is indexed."""
        return self._store.views(next_obs=False)

    @property
    def next_observations(self) -> Any:  # type: ignore[override]
        """A read-only view that decodes what is indexed."""
        return self._store.views(next_obs=True)

    @property
    def nbytes(self) -> int:
        """The memory that the transitions now held take."""
        columns = (self.actions, self.rewards, self.dones, self.timeouts, self._store.tickets)
        return int(self._store.core.nbytes + sum(c[: self.size()].nbytes for c in columns))

    def add(
        self, obs: Any, next_obs: Any, action: Array, reward: Array, done: Array, infos: Any
    ) -> None:
        # Everything is converted before anything is written, so that a refusal changes nothing.
        store, position, envs = self._store, self.pos, (self.n_envs,)
        action = action_row(self, action, reward, self.actions.dtype)
        reward = assigned(reward, envs, np.float32, "reward")
        done = assigned(done, envs, np.float32, "done")
        timeouts = None
        if self.handle_timeout_termination:
            flags = [info.get("TimeLimit.truncated", False) for info in infos]
            timeouts = assigned(flags, envs, bool, "infos")
        store.put(position, store.row_of(obs, "obs"), store.row_of(next_obs, "next_obs"))
        self.actions[position] = action
        self.rewards[position] = reward
        self.dones[position] = done
        if timeouts is not None:
            self.timeouts[position] = timeouts
        self.pos = (position + 1) % self.buffer_size
        if self.pos == 0:
            self.full = True

    def reset(self) -> None:
        super().reset()
        self._store.clear()

    def _get_samples(self, batch_inds: Array, env: VecNormalize | None = None) -> Any:
        store, rows = self._store, np.asarray(batch_inds)
        if self.n_envs == 1:  # A draw from one value takes time, but no randomness.
            envs = np.zeros(len(rows), np.intp)
        else:
            envs = np.random.randint(0, self.n_envs, len(rows))
        ids = store.ids(rows, envs)
        if self.n_steps == 1:
            last, discounts = rows, None
            rewards = self._normalize_reward(self.rewards[rows, envs][:, None], env)
        else:
            last, rewards, factors = self._n_step(rows, envs, env)
            discounts = self._tensor(factors)
        # Rows that were never added are zeros, as in SB3.
        if len(ids) and (ids.min() < 0 or (last is not rows and store.ids(last, envs).min() < 0)):
            obs, next_obs = store.read(rows, envs, False), store.read(last, envs, True)
        elif self.n_steps == 1:
            batch = store.core.get(ids, fields=("obs", "next_obs"))
            obs, next_obs = batch.obs, batch.next_obs
        else:
            obs = store.core.get(ids, fields=["obs"]).obs
            next_obs = store.core.get(store.ids(last, envs), fields=["next_obs"]).next_obs
        dones = self.dones[last, envs] * (1 - self.timeouts[last, envs])
        return self._samples(
            self._tensor(self._normalize_obs(obs, env)),
            self._tensor(self.actions[rows, envs]),
            self._tensor(self._normalize_obs(next_obs, env)),
            self._tensor(dones[:, None]),
            self._tensor(rewards),
            discounts,
        )

    def _n_step(
        self, rows: Array, envs: Array, env: VecNormalize | None
    ) -> tuple[Array, Array, Array]:
        """Return each window's last row, summed reward and discount.

        The sum is not the core's, because SB3 normalises each reward first, lets users edit them,
        and must be matched to the last bit.
        """
        steps = np.arange(self.n_steps)
        window = ((rows[:, None] + steps) % self.buffer_size, envs[:, None])
        ids = self._store.ids(*window)
        goes_on = (self.dones[window] == 0) & (self.timeouts[window] == 0)
        taken = np.ones(ids.shape, bool)
        # Past the newest row lie older or empty ones.
        goes_on &= window[0] != (self.pos - 1) % self.buffer_size
        # The core has compared rows that were added in turn. Moving `pos` brings others together.
        in_turn = (ids[:, 1:] == ids[:, :-1] + self.n_envs) & (ids[:, :-1] >= 0)
        joined, apart = goes_on[:, :-1] & in_turn, goes_on[:, :-1] & ~in_turn
        if joined.any():
            later = self._store.core.get(ids[:, 1:][joined], fields=["is_first"])
            joined[joined.copy()] = ~np.asarray(later.is_first)
        if apart.any():
            samples, places = apart.nonzero()
            joined[apart] = self._store.leads_to_next_row(window[0][samples, places], envs[samples])
        taken[:, 1:] = np.logical_and.accumulate(joined, axis=1)
        count = taken.sum(axis=1, keepdims=True)
        rewards = self._normalize_reward(self.rewards[window], env)
        terms = np.where(taken, rewards * self.gamma ** steps.astype(np.float32), np.float32(0))
        return (
            (rows + count[:, 0] - 1) % self.buffer_size,
            terms.sum(axis=1, keepdims=True),
            self.gamma ** count.astype(np.float32),
        )

    def _tensor(self, value: Any) -> Any:
        """Hand over arrays that nobody else holds, without SB3's copy where that is safe."""
        if isinstance(value, dict):
            return {key: self._tensor(value[key]) for key in self.obs_shape}
        tensor = self.to_torch(value, copy=False)
        # Matrix products may round differently on memory that is aligned unlike PyTorch's own.
        if value.dtype.kind == "f" and tensor.data_ptr() % _TORCH_ALIGNMENT:
            return tensor.clone()
        return tensor

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        store = state.pop("_store")
        return {**state, "_version": _PICKLE_VERSION, "_store": (store.core, store.tickets)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_version")
        if version != _PICKLE_VERSION:
            raise ValueError(
                f"this {type(self).__name__} was pickled in format {version}, but this fastframes "
                f"reads format {_PICKLE_VERSION}: upgrade it"
            )
        vars(self).update(state)
        self._store = ObservationStore(self, *state["_store"])


class DictReplayBuffer(ReplayBuffer, buffers.DictReplayBuffer):  # type: ignore[override]
    """The drop-in `ReplayBuffer` for Dict observations. Each key is compressed apart.

    Args:
        buffer_size, observation_space, action_space, device, n_envs: The algorithm gives these.
        optimize_memory_usage: Must be false, as in SB3.
        handle_timeout_termination, n_steps, gamma, threads: As for the drop-in `ReplayBuffer`.

    Raises:
        ValueError: `n_steps` or `gamma` is out of range.

    Example:
        >>> from stable_baselines3 import DQN
        >>> from stable_baselines3.common.envs import BitFlippingEnv
        >>> from fastframes.compat.sb3 import DictReplayBuffer
        >>> model = DQN("MultiInputPolicy", BitFlippingEnv(4), replay_buffer_class=DictReplayBuffer)
        >>> model.learn(20).replay_buffer.size()
        20
    """

    __module__ = "fastframes.compat.sb3"

    _keyed = True
    _samples = DictReplayBufferSamples
