"""PPO (Schulman et al., 2017) with the clipped objective."""

import contextlib
import functools
from collections.abc import Generator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import fastframes
from fastframes.harness._agent import Agent, Iteration, mean_metrics, to_tensor, torch_threads
from fastframes.harness._envs import Observations, Step, to_array
from fastframes.harness._minibatch import MinibatchGradient
from fastframes.harness._networks import ActorCritic
from fastframes.harness._optim import Schedule, set_learning_rate
from fastframes.harness._options import PPOOptions
from fastframes.harness._rollout import Collector, Rollout


class PPO(Agent[PPOOptions, ActorCritic]):
    options_type = PPOOptions
    network_type = ActorCritic

    def iterations(self, schedule: Schedule, seed: int) -> Generator[Iteration, None, None]:
        options, batch = self.options, self.options.timesteps_per_actorbatch
        store = _ImageStore(options) if self.task.images else _ArrayStore()
        in_parts = options.network != "mlp" and self.device.type == "cpu"
        gradient = MinibatchGradient(self.threads if in_parts else 1, options.optim_batchsize)
        envs = self.task.make_batch(options, seed, self.threads)
        with contextlib.closing(envs), contextlib.closing(gradient):
            collector = Collector(envs, self.network, self.network.return_moments, options)
            while True:
                store.clear()
                # PyTorch's idle threads would spin on the cores that the environments need.
                with torch_threads(1):
                    rollout = collector.collect(batch // options.envs, store.add)

                rate, clip = schedule(self.steps), options.clip_param
                set_learning_rate(self.optimizer, rate)
                if options.anneal_clip and schedule.initial:
                    clip *= rate / schedule.initial
                loss = functools.partial(self._loss, store, rollout, clip)
                updates = []
                with gradient.own_threads():
                    for _ in range(options.optim_epochs):
                        for rows in torch.randperm(batch).split(options.optim_batchsize):  # type: ignore[no-untyped-call]
                            updates.append(
                                gradient(loss, rows, self.network, options.max_grad_norm)
                            )
                            self.optimizer.step()

                # After the update, so that the ratios above start at exactly 1.
                if not self.task.images:
                    self.network.scaler.observe(torch.as_tensor(store.get(torch.arange(batch))))
                self.steps += batch
                self.recent_obs = envs.obs
                metrics = {"learning_rate": rate, **mean_metrics(updates), **store.metrics()}
                yield Iteration(envs.take_episodes(), metrics)

    def _loss(
        self, store: "_ImageStore | _ArrayStore", rollout: Rollout, clip: float, rows: Tensor
    ) -> tuple[Tensor, dict[str, float]]:
        options, distribution = self.options, self.network.distribution
        outputs, values = self.network(to_tensor(store.get(rows), self.device))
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

    def __init__(self, options: PPOOptions) -> None:
        self._buffer = fastframes.ReplayBuffer(options.timesteps_per_actorbatch, threads=1)
        self.clear = self._buffer.clear

    def add(self, obs: Observations, step: Step) -> None:
        unused = np.zeros(len(obs), np.uint8)
        next_obs = to_array(step.next_obs)
        self._buffer.add_batch(
            to_array(obs), unused, step.reward, next_obs, step.terminated, step.truncated
        )

    def get(self, rows: Tensor) -> NDArray[Any]:
        obs: NDArray[Any] = self._buffer._observations(rows.numpy() + self._buffer.ids.start)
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
