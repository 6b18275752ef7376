"""PPO whose rollouts come from Ray actors, with the observations in packets."""

import contextlib
import dataclasses
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import fastframes
from fastframes.harness._envs import Episode, Observations, Step, to_array
from fastframes.harness._memory import Trace
from fastframes.harness._networks import ActorCritic, Moments
from fastframes.harness._options import PPOOptions
from fastframes.harness._ppo import PPO, Collected
from fastframes.harness._ray_actors import Pool, Worker
from fastframes.harness._rollout import Collector, Rollout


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


class _Sender:
    def __init__(self) -> None:
        self.writer = fastframes.TransitionWriter()

    def keep(self, obs: Observations, step: Step) -> None:
        next_obs = to_array(step.next_obs)
        self.writer.add_batch(
            to_array(obs),
            None,
            step.reward,
            next_obs,
            step.terminated,
            step.truncated,
            streams=np.arange(len(obs)),
        )


class RolloutWorker(Worker[PPOOptions, ActorCritic]):
    network_type = ActorCritic

    def own_options(self) -> PPOOptions:
        envs = len(self.seat.rows)
        steps = self.options.timesteps_per_actorbatch // self.options.envs * envs
        # The learner standardises the advantages, over all workers' steps.
        return dataclasses.replace(
            self.options,
            envs=envs,
            timesteps_per_actorbatch=steps,
            optim_batchsize=steps,
            normalize_advantages=False,
        )

    def start(self, seed: int) -> None:
        super().start(seed)
        self._moments = [_Recorded(network.return_moments) for network in self.networks]
        self._senders = [_Sender() for _ in self.networks]
        self._collector = Collector(self.envs, self.networks, self.own_options(), self._moments)

    def play(self, steps: int) -> tuple[list[_Piece], list[Episode]]:
        for moments in self._moments:
            moments.batches = []
        length = self.options.timesteps_per_actorbatch // self.options.envs
        rollouts = self._collector.collect(length, [sender.keep for sender in self._senders])
        pieces = [
            _Piece(sender.writer.flush(), rollout, moments.batches)
            for sender, rollout, moments in zip(self._senders, rollouts, self._moments, strict=True)
        ]
        return pieces, self.envs.take_episodes()


class _PacketStore:
    """The observations as they came. Only a minibatch at a time is decoded."""

    def __init__(self, pieces: Sequence[_Piece]) -> None:
        rows = sum(len(piece.rollout.actions) for piece in pieces)
        self._buffer = fastframes.ReplayBuffer(rows, threads=1)
        self._ids = np.concatenate([self._buffer.ingest(piece.packet) for piece in pieces])
        self._sent = sum(len(piece.packet) for piece in pieces)

    def get(self, rows: Tensor) -> NDArray[Any]:
        obs: NDArray[Any] = self._buffer.get(self._ids[rows.numpy()], fields=["obs"]).obs
        return obs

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


class RayPPO(PPO):
    """Every worker plays its share of each batch with the current weights, so it is on-policy."""

    def collect(self, seed: int) -> Generator[Collected, None, None]:
        options = self.options
        with contextlib.closing(Pool(RolloutWorker, self, seed)) as pool:
            workers = range(len(pool.shares))
            while True:
                for worker in workers:
                    pool.ask(worker)
                answers = dict(pool.answer() for _ in workers)
                played, episodes = zip(*(answers[worker] for worker in workers), strict=True)
                rollouts, stores = [], []
                for network, *pieces in zip(self.networks, *played, strict=True):
                    for piece in pieces:
                        for returns in piece.running_returns:
                            network.return_moments.update(returns)
                    parts = [piece.rollout for piece in pieces]
                    rollouts.append(join(parts, options.normalize_advantages, self.device))
                    stores.append(_PacketStore(pieces))
                self.recent_obs = [store.get(torch.arange(options.envs)) for store in stores]
                yield Collected(rollouts, stores, [one for part in episodes for one in part])
                pool.publish()
