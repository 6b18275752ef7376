"""PPO whose rollouts come from Ray actors, with the observations in packets."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

import fastframes
from fastframes.harness._algorithms.base import Metrics
from fastframes.harness._algorithms.rollouts import Rollout
from fastframes.harness._envs.vectors import Episode
from fastframes.harness._nn.lstm import Trace
from fastframes.harness._nn.scaling import Moments
from fastframes.harness._ray.actors import ActingWorker, PooledLearners, Seat, publish


class _Piece(NamedTuple):
    """One worker's rollout for one network."""

    packet: bytes
    rollout: Rollout
    running_returns: list[Tensor]  # for the learner's scale of rewards


class _Recorded(Moments):
    """Updates a network's moments, and keeps the batches so that the learner can do the same."""

    def __init__(self, moments: Moments) -> None:
        super().__init__()
        self._buffers = moments._buffers
        self.batches: list[Tensor] = []

    def update(self, batch: Tensor) -> None:
        super().update(batch)
        self.batches.append(batch)


class RolloutWorker(ActingWorker):
    def start(self, seat: Seat, seed: int) -> None:
        super().start(seat, seed)
        self._writers = [fastframes.TransitionWriter() for _ in self.learners.members]

    def play(self, steps: int, weights: Any) -> tuple[list[_Piece], list[Episode]]:
        self.follow(weights)
        collectors = [member.collector for member in self.learners.members]
        for collector in collectors:
            collector.moments = _Recorded(collector.moments)
        for _ in range(self.options.timesteps_per_actorbatch // self.options.envs):
            played = self.learners.play()
            for collector, writer, step in zip(collectors, self._writers, played, strict=True):
                dataclasses.replace(step, action=None).add_to(writer, absent=True)
                collector.record(step)
        # The learner standardises the advantages, over all workers' steps.
        pieces = [
            _Piece(writer.flush(), collector.finish(False), collector.moments.batches)
            for collector, writer in zip(collectors, self._writers, strict=True)
        ]
        return pieces, self.learners.envs.take_episodes()


class _PacketStore:
    """The observations as they came. Only a minibatch at a time is decoded."""

    def __init__(self, pieces: Sequence[_Piece]) -> None:
        rows = sum(len(piece.rollout.actions) for piece in pieces)
        self._buffer = fastframes.ReplayBuffer(rows, threads=1)
        self._ids = np.concatenate([self._buffer.ingest(piece.packet) for piece in pieces])
        self._sent = sum(len(piece.packet) for piece in pieces)

    def get(self, rows: Tensor) -> Any:
        return self._buffer.get(self._ids[rows.numpy()], fields=["obs"]).obs

    def metrics(self) -> dict[str, float]:
        return {"packet_bytes_per_transition": self._sent / len(self._ids)}


def join(rollouts: Sequence[Rollout], normalize: bool, device: torch.device) -> Rollout:
    """One worker's rows after another's."""
    starts = np.cumsum([0, *(len(rollout.actions) for rollout in rollouts)]).tolist()
    columns = {
        name: torch.cat([getattr(rollout, name) for rollout in rollouts]).to(device)
        for name in ("actions", "log_probs", "advantages", "returns")
    }
    acted = trace = None
    if rollouts[0].acted is not None:
        acted = torch.cat([r.rows() + start for r, start in zip(rollouts, starts, strict=False)])
    if traces := [rollout.trace for rollout in rollouts if rollout.trace is not None]:
        previous = [
            torch.where(part.previous < 0, -1, part.previous + start)
            for part, start in zip(traces, starts, strict=False)
        ]
        trace = Trace(torch.cat([part.states for part in traces]).to(device), torch.cat(previous))
    rollout = Rollout(**columns, acted=acted, trace=trace)
    if normalize and len(counted := rollout.advantages[rollout.rows()]) > 1:
        rollout.advantages.sub_(counted.mean()).div_(counted.std(correction=0) + 1e-8)
    return rollout


class RayPPO(PooledLearners):
    """Every worker plays its share of each batch with the current weights, so it is on-policy."""

    worker_type = RolloutWorker

    def _iterate(self, end: int) -> tuple[list[Episode], list[Metrics]]:
        pool, options = self._pool, self.options
        played, episodes = zip(*pool.ask_all([publish(self)] * len(pool.shares)), strict=True)
        updates, self.recent_obs = [], []
        for ppo, *pieces in zip(self.members, *played, strict=True):
            for piece in pieces:
                for returns in piece.running_returns:
                    ppo.network.return_moments.update(returns)
            parts, store = [piece.rollout for piece in pieces], _PacketStore(pieces)
            rollout = join(parts, options.normalize_advantages, ppo.device)
            updates.append(ppo.update(rollout, store.get) | store.metrics())
            self.recent_obs.append(store.get(torch.arange(options.envs)))
        self.count(end - self.steps)
        return [episode for part in episodes for episode in part], updates
