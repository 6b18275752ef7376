"""The observations of a Stable-Baselines3 buffer, kept in a store of frames."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer

from fastframes._replay.stores.frames import FrameStore
from fastframes._replay.stores.keeper import Keeper
from fastframes._wrappers.fields import Array
from fastframes.compat.sb3._arguments import observation_row
from fastframes.compat.sb3._view import ObservationView


class ObservationStore:
    """A grid of `(obs, next_obs)` pairs, one row per `add` and one column per environment.

    Attributes:
        core: Holds the pairs. Rewards and end flags stay in SB3's own arrays, which users write to.
        tickets: Each cell's id in `core` plus one. Zero, which costs no memory, is an empty cell.
    """

    # The row that each add in `core` went to. Only a buffer whose `pos` was moved needs it.
    _owners: Array | None = None
    # The first ticket that the next add may drop, or under 1 for none. It saves asking `core`.
    _at_risk = 1

    def __init__(self, owner: BaseBuffer, core: Keeper, tickets: Array) -> None:
        self.core, self.tickets = FrameStore.of(core), tickets
        space, shape, envs = owner.observation_space, owner.obs_shape, owner.n_envs
        parts = space.spaces if isinstance(space, spaces.Dict) else {None: space}
        shapes: dict[Any, Any] = shape if isinstance(shape, dict) else {None: shape}
        self._fields = {
            key: ((envs, *shapes[key]), np.dtype(part.dtype), isinstance(part, spaces.Discrete))
            for key, part in parts.items()
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, core=FrameStore.of(state["core"]))

    @classmethod
    def empty(cls, owner: BaseBuffer, threads: int | None) -> "ObservationStore":
        core = FrameStore(owner.buffer_size * owner.n_envs, threads=threads)
        return cls(owner, core, np.zeros((owner.buffer_size, owner.n_envs), np.int64))

    def row_of(self, obs: Any, name: str) -> Any:
        """Return `obs` with the shapes and dtypes of the observation space."""
        row = {}
        for key, (shape, dtype, discrete) in self._fields.items():
            value, label = (obs, name) if key is None else (obs[key], f"{name}[{key!r}]")
            row[key] = observation_row(value, shape, dtype, discrete, label)
        return row.get(None, row)

    def put(self, position: int, obs: Any, next_obs: Any) -> None:
        """Store two results of `row_of` in the row at `position`. A rollout has no `obs`."""
        if self._at_risk > 0 and (replaced := self.tickets.item(position, 0)) != self._at_risk:
            self._keep_oldest_rows(replaced)
        self._append(position, obs, next_obs)

    def _keep_oldest_rows(self, replaced: int) -> None:
        """Add again the rows that `core` would drop next, though the grid still has them.

        A full `core` drops its oldest row, which is the one being replaced unless the user has
        moved `pos`. `replaced` is the first ticket of that row.
        """
        if len(self.core) < self.tickets.size or replaced == self.core.ids.start + 1:
            return
        if self._owners is None:
            self._owners = np.zeros(len(self.tickets), np.intp)
            held = np.flatnonzero(self.tickets[:, 0] > self.core.ids.start)
            self._owners[self._slot(self.tickets[held, 0])] = held
        while (oldest := self.core.ids.start + 1) != replaced:
            position = int(self._owners[self._slot(oldest)])
            if self.tickets[position, 0] != oldest:  # It has been written over since.
                return
            batch = self.core.get(self.tickets[position] - 1)
            self._append(position, batch.obs, batch.next_obs)

    def _slot(self, ticket: Any) -> Any:
        """Return the place in `_owners` of the add that gave out `ticket`."""
        rows, envs = self.tickets.shape
        return (ticket - 1) // envs % rows

    def _append(self, position: int, obs: Any, next_obs: Any) -> None:
        row = self.tickets[position]
        if len(row) == 1 and not isinstance(next_obs, dict) and self.core.schema:  # It is cheaper.
            row[0] = self.core.add([None if obs is None else obs[0]], [next_obs[0]], [], 0) + 1
        else:
            np.add(self.core.add_batch(next_obs, np.arange(len(row)), before=obs), 1, row)
        self._at_risk = row.item(-1) + 1 - self.tickets.size
        if self._owners is not None:
            self._owners[self._slot(row[0])] = position

    def ids(self, rows: Array, envs: Array) -> Array:
        ids: Array = self.tickets[rows, envs] - 1
        return ids

    def read(self, rows: Array, envs: Array, next_obs: bool) -> Any:
        """Return the observations of these cells, with zeros for the empty ones."""
        views = self.views(next_obs)
        if isinstance(views, dict):
            return {key: view[rows, envs] for key, view in views.items()}
        return views[rows, envs]

    def leads_to_next_row(self, rows: Array, envs: Array) -> Array:
        """Return whether each cell's `next_obs` has the bytes of the `obs` one row further on."""
        ends = self.read(rows, envs, next_obs=True)
        starts = self.read((rows + 1) % len(self.tickets), envs, next_obs=False)
        same = np.ones(len(rows), bool)
        for key in self._fields:
            end, start = (ends, starts) if key is None else (ends[key], starts[key])
            same &= [a.tobytes() == b.tobytes() for a, b in zip(end, start, strict=True)]
        return same

    def clear(self) -> None:
        self.core.clear()
        self._owners = None
        self.tickets = np.zeros(self.tickets.shape, np.int64)

    def views(self, next_obs: bool) -> Any:
        """Return what stands for SB3's array of observations, or for its dict of them."""
        views = {
            key: ObservationView(self.core, self.tickets, key, next_obs, shape[1:], dtype)
            for key, (shape, dtype, _) in self._fields.items()
        }
        return views.get(None, views)
