"""An algorithm of the user's on Ray: it acts and learns here, and actors step its environments."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastframes.harness._algorithms.learners import Learners
from fastframes.harness._envs.vectors import Episode, Step, Vector, concatenated
from fastframes.harness._ray.actors import Pool, PooledLearners, Seat, Worker


class Stepper(Worker):
    def start(self, seat: Seat, seed: int) -> None:
        self._envs = seat.recipe.factory.vector(seat.recipe.options, len(seat.rows), seed)
        self._fresh = True

    def play(self, steps: int, actions: Any) -> tuple[list[Step] | None, list[Any], list[Episode]]:
        """New environments ignore the actions, which were chosen for those that they replace."""
        played = None if self._fresh else self._envs.step(actions)
        self._fresh = False
        return played, self._envs.obs, self._envs.take_episodes()


class _RemoteVector(Vector):
    def __init__(self, pool: Pool, learners: Learners) -> None:
        super().__init__(learners.options)
        self._pool, self._agents = pool, [len(role.agents) for role in learners.roles]
        self._gather([None] * len(pool.shares))

    def _gather(self, actions: Sequence[Any]) -> Sequence[list[Step] | None]:
        played, self._seen, episodes = zip(*self._pool.ask_all(actions), strict=True)
        self.obs = [concatenated(parts) for parts in zip(*self._seen, strict=True)]
        self._episodes += [episode for part in episodes for episode in part]
        return played

    def step(self, actions: Sequence[NDArray[Any]]) -> list[Step]:
        return self._step(actions)[0]  # The workers have clipped the rewards, and counted lives.

    def _step(self, actions: Sequence[NDArray[Any]]) -> tuple[list[Step], None]:
        policies, seen = list(zip(actions, self._agents, strict=True)), self._seen
        shares = [[a[s.start * n : s.stop * n] for a, n in policies] for s in self._pool.shares]
        steps = [
            played or list(map(_lost, obs, chosen))
            for played, obs, chosen in zip(self._gather(shares), seen, shares, strict=True)
        ]
        names = [field.name for field in dataclasses.fields(Step)]
        return [
            Step(*(concatenated([getattr(part, name) for part in parts]) for name in names))
            for parts in zip(*steps, strict=True)
        ], None

    def close(self) -> None:
        self._pool.close()


def _lost(obs: Any, actions: NDArray[Any]) -> Step:
    """The step of a worker that died in it: as if its agents had been absent."""
    yes = np.ones(len(actions), bool)
    return Step(obs, actions, np.zeros(len(actions)), obs, yes, ~yes, yes, ~yes)


class RemoteLearners(PooledLearners):
    worker_type = Stepper

    def _open(self, seed: int) -> None:
        super()._open(seed)
        self.envs = _RemoteVector(self._pool, self)
