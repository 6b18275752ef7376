"""The observations of a Stable-Baselines3 buffer, kept in a `fastframes.ReplayBuffer`."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer

from fastframes._replay import ReplayBuffer
from fastframes._wrappers.fields import Array
from fastframes.compat.sb3._view import ObservationView


class ObservationStore:
    """A grid of `(obs, next_obs)` pairs, one row per `add` and one column per environment.

    Attributes:
        core: Holds the pairs. Its rewards and end flags are placeholders: SB3's users write to
            those fields, so they stay in SB3's own arrays.
        tickets: Each cell's id in `core` plus one. Zero, which costs no memory, is an empty cell.
    """

    def __init__(self, owner: BaseBuffer, core: ReplayBuffer, tickets: Array) -> None:
        self.core, self.tickets = core, tickets
        space, shape, envs = owner.observation_space, owner.obs_shape, owner.n_envs
        parts = space.spaces if isinstance(space, spaces.Dict) else {None: space}
        shapes: dict[Any, Any] = shape if isinstance(shape, dict) else {None: shape}
        self._fields = {
            key: ((envs, *shapes[key]), np.dtype(part.dtype), isinstance(part, spaces.Discrete))
            for key, part in parts.items()
        }
        self._no_reward, self._no_end = np.zeros(envs, np.float32), np.zeros(envs, bool)

    @classmethod
    def empty(cls, owner: BaseBuffer, threads: int | None) -> "ObservationStore":
        core = ReplayBuffer(owner.buffer_size * owner.n_envs, threads=threads)
        return cls(owner, core, np.zeros((owner.buffer_size, owner.n_envs), np.int64))

    def row_of(self, obs: Any, name: str) -> Any:
        """Return `obs` with the shapes and dtypes of the observation space."""
        row = {}
        for key, (shape, dtype, discrete) in self._fields.items():
            value = obs if key is None else obs[key]
            row[key] = assigned(np.reshape(value, shape) if discrete else value, shape, dtype, name)
        return row.get(None, row)

    def put(self, position: int, obs: Any, next_obs: Any) -> None:
        """Store two results of `row_of`."""
        row = self.tickets[position]
        if len(row) == 1 and not isinstance(obs, dict):  # The usual case, and the cheaper call.
            row[0] = self.core.add(obs[0], None, 0.0, next_obs[0], False) + 1
        else:
            np.add(self.core.add_batch(obs, None, self._no_reward, next_obs, self._no_end), 1, row)

    def ids(self, rows: Array, envs: Array) -> Array:
        ids: Array = self.tickets[rows, envs] - 1
        return ids

    def clear(self) -> None:
        self.core.clear()
        self.tickets = np.zeros(self.tickets.shape, np.int64)

    def views(self, next_obs: bool) -> Any:
        """Return what stands for SB3's array of observations, or for its dict of them."""
        views = {
            key: ObservationView(self.core, self.tickets, key, next_obs, shape[1:], dtype)
            for key, (shape, dtype, _) in self._fields.items()
        }
        return views.get(None, views)


def assigned(value: Any, shape: tuple[int, ...], dtype: Any, name: str) -> Array:
    """Return what an array of this shape and dtype would hold after `array[...] = value`.

    That is how SB3 stores, so its users rely on the casting and the broadcasting.
    """
    array = np.asarray(value)
    if array.shape == shape:
        return array if array.dtype == dtype else array.astype(dtype)
    row = np.empty(shape, dtype)
    try:
        row[...] = array
    except ValueError as error:
        raise ValueError(
            f"{name} has shape {array.shape}, but this buffer holds rows of {shape}"
        ) from error
    return row


def require_space(buffer: BaseBuffer, keyed: bool, other: str) -> None:
    """Refuse a space that is for the class named `other`, with the exception that SB3 raises."""
    if isinstance(buffer.observation_space, spaces.Dict) != keyed:
        raise (AssertionError if keyed else TypeError)(
            f"{type(buffer).__name__} cannot hold observations of {buffer.observation_space}: "
            f"use {other}"
        )
