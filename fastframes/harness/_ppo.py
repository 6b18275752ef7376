"""PPO (Schulman et al., 2017) with the clipped objective."""

import contextlib
import functools
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import fastframes
from fastframes.harness._agent import Agent, Iteration, to_tensor, torch_threads
from fastframes.harness._envs import Episode, Observations, Step, mean_metrics, to_array
from fastframes.harness._minibatch import MinibatchGradient
from fastframes.harness._networks import ActorCritic
from fastframes.harness._optim import Schedule, set_learning_rate
from fastframes.harness._options import PPOOptions
from fastframes.harness._rollout import Collector, Rollout


class Store(Protocol):
    """A rollout's observations, by row."""

    def get(self, rows: Tensor) -> NDArray[Any]: ...

    def metrics(self) -> dict[str, float]: ...


@dataclass(frozen=True)
class Collected:
    """An iteration's steps, with a rollout and a store for each network."""

    rollouts: Sequence[Rollout]
    stores: Sequence[Store]
    episodes: list[Episode]


class PPO(Agent[PPOOptions, ActorCritic]):
    options_type = PPOOptions
    network_type = ActorCritic

    def iterations(self, schedule: Schedule, seed: int) -> Generator[Iteration, None, None]:
        options = self.options
        in_parts = options.network != "mlp" and self.device.type == "cpu"
        gradient = MinibatchGradient(self.threads if in_parts else 1, options.optim_batchsize)
        with contextlib.closing(self.collect(seed)) as batches, contextlib.closing(gradient):
            for batch in batches:
                rate, clip = schedule(self.steps), options.clip_param
                if options.anneal_clip and schedule.initial:
                    clip *= rate / schedule.initial
                updates = []
                for policy, optimizer in enumerate(self.optimizers):
                    set_learning_rate(optimizer, rate)
                    updates += self._learn(policy, batch, clip, gradient)

                self.steps += options.timesteps_per_actorbatch
                stored = mean_metrics([store.metrics() for store in batch.stores])
                metrics = {"learning_rate": rate, **mean_metrics(updates), **stored}
                yield Iteration(batch.episodes, metrics)

    def collect(self, seed: int) -> Generator[Collected, None, None]:
        """Batch after batch, each played with the weights as they are then."""
        options, steps = self.options, self.options.timesteps_per_actorbatch
        stores: list[_ImageStore | _ArrayStore] = [
            _ImageStore(options, len(role.agents)) if role.encoding.images else _ArrayStore()
            for role in self.roles
        ]
        with contextlib.closing(self.task.make_batch(options, seed, self.threads)) as envs:
            collector = Collector(envs, self.networks, options)
            while True:
                for store in stores:
                    store.clear()
                # PyTorch's idle threads would spin on the cores that the environments need.
                with torch_threads(1):
                    rollouts = collector.collect(steps // options.envs, [s.add for s in stores])
                self.recent_obs = [group.obs for group in envs.groups]
                yield Collected(rollouts, stores, envs.take_episodes())

    def _learn(
        self, policy: int, batch: Collected, clip: float, gradient: MinibatchGradient
    ) -> list[dict[str, float]]:
        options, network, role = self.options, self.networks[policy], self.roles[policy]
        rollout, store = batch.rollouts[policy], batch.stores[policy]
        if not len(rollout.rows()):  # Its agents were absent throughout.
            return []
        loss = functools.partial(self._loss, network, store, rollout, clip)
        updates = []
        with gradient.own_threads():
            for _ in range(options.optim_epochs):
                for rows in torch.split(
                    rollout.shuffled(), options.optim_batchsize * len(role.agents)
                ):
                    updates.append(gradient(loss, rows, network, options.max_grad_norm))
                    self.optimizers[policy].step()

        # After the update, so that the ratios above start at exactly 1.
        if not role.encoding.images:
            network.scaler.observe(torch.as_tensor(store.get(rollout.rows())))
        return updates

    def _loss(
        self, network: ActorCritic, store: Store, rollout: Rollout, clip: float, rows: Tensor
    ) -> tuple[Tensor, dict[str, float]]:
        options, distribution = self.options, network.distribution
        outputs, values = network(to_tensor(store.get(rows), self.device), rollout.memory(rows))
        log_ratio = distribution.log_prob(outputs, rollout.actions[rows]) - rollout.log_probs[rows]
        ratio, advantages = log_ratio.exp(), rollout.advantages[rows]
        clipped = ratio.clamp(1 - clip, 1 + clip)
        policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
        value_loss = (values - rollout.returns[rows]).square().mean()
        entropy = distribution.entropy(outputs).mean()
        loss = policy_loss + options.value_coef * value_loss - options.entropy_coef * entropy
        with torch.no_grad():
            return loss, {
                "policy_loss": policy_loss.item(),
                "value_loss": value_loss.item(),
                "entropy": entropy.item(),
                "approx_kl": (ratio - 1 - log_ratio).mean().item(),
                "clip_fraction": (ratio != clipped).float().mean().item(),
            }


class _ImageStore:
    """A rollout's observations, compressed. Only a minibatch at a time is decoded."""

    def __init__(self, options: PPOOptions, agents: int = 1) -> None:
        self._buffer = fastframes.ReplayBuffer(options.timesteps_per_actorbatch * agents, threads=1)
        self.clear = self._buffer.clear

    def add(self, obs: Observations, step: Step) -> None:
        next_obs = to_array(step.next_obs)
        self._buffer.add_batch(
            to_array(obs),
            None,
            step.reward,
            next_obs,
            step.terminated,
            step.truncated,
            streams=np.arange(len(obs)),
        )

    def get(self, rows: Tensor) -> NDArray[Any]:
        ids = rows.numpy() + self._buffer.ids.start
        obs: NDArray[Any] = self._buffer.get(ids, fields=["obs"]).obs
        return obs

    def metrics(self) -> dict[str, float]:
        return {"bytes_per_transition": self._buffer.nbytes / len(self._buffer)}


class _ArrayStore:
    """The same for vectors, which are too small to gain from compression."""

    def __init__(self) -> None:
        self._parts: list[NDArray[Any]] = []
        self.clear = self._parts.clear

    def add(self, obs: Observations, step: Step) -> None:
        self._parts.append(to_array(obs))

    def get(self, rows: Tensor) -> NDArray[Any]:
        if len(self._parts) > 1:
            self._parts[:] = [np.concatenate(self._parts)]
        return np.take(self._parts[0], rows.numpy(), axis=0)

    def metrics(self) -> dict[str, float]:
        return {}
