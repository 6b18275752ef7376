"""PPO (Schulman et al., 2017) with the clipped objective."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fastframes.harness._algorithms import rollouts
from fastframes.harness._algorithms.base import FAST, PIXELS, Algorithm, Metrics
from fastframes.harness._algorithms.rollouts import (
    ATARI,
    UNCLIPPED,
    ActorCriticOptions,
    Collector,
    Rollout,
)
from fastframes.harness._config.options import RAY_WORKERS, option
from fastframes.harness._envs.vectors import Step, mean_metrics
from fastframes.harness._nn.minibatch import MinibatchGradient
from fastframes.harness._nn.networks import ActorCritic
from fastframes.harness._nn.optim import adam
from fastframes.harness._nn.scaling import scalers
from fastframes.harness._nn.soap import SOAP
from fastframes.harness._runtime.devices import to_tensor, torch_threads


@dataclass(frozen=True)
class PPOOptions(ActorCriticOptions):
    timesteps_per_actorbatch: int = option(
        2048, "Steps collected in an iteration, by all environments together; a multiple of envs", 1
    )
    optim_batchsize: int = option(256, "Steps in a minibatch", 1)
    optim_epochs: int = option(10, "Passes over the collected steps", 1)
    clip_param: float = option(0.2, "How far the probability ratio may leave 1")
    anneal_clip: bool = option(False, "Shrink clip_param with the learning rate")
    optimizer: str = option(
        "adam",
        "What updates the weights. soap is Adam in the eigenbasis of each layer's gradient "
        "covariance; its time is cubic in a layer's sides, so those over 1,024 get plain Adam. "
        "Fixed on resuming",
        choices=("adam", "soap"),
    )
    workers: int | None = option(None, RAY_WORKERS, 1)

    def __post_init__(self) -> None:
        batch = f"timesteps_per_actorbatch ({self.timesteps_per_actorbatch})"
        if self.optim_batchsize > self.timesteps_per_actorbatch:
            raise ValueError(f"optim_batchsize ({self.optim_batchsize}) is larger than {batch}")
        if self.timesteps_per_actorbatch % self.envs:
            raise ValueError(f"{batch} must be a multiple of envs ({self.envs})")

    @property
    def steps_per_iteration(self) -> int:
        return self.timesteps_per_actorbatch


_VECTORS = {
    "envs": 16,
    "timesteps_per_actorbatch": 1024,
    "schedule": "linear",
    "normalize_observations": True,
    "normalize_rewards": True,
}
_PPO1 = {
    "envs": 1,
    "optim_batchsize": 64,
    "schedule": "linear",
    "anneal_clip": True,
    "value_coef": 1.0,
    "max_grad_norm": 0,
}
_PRESETS: dict[str, dict[str, Any]] = {
    "discrete": _VECTORS,
    "continuous": {**_VECTORS, "optim_batchsize": 128, "gamma": 0.98},
    "fast": {**FAST, "envs": 16, "optim_epochs": 3, "entropy_coef": 0.01},
    "atari": {
        **ATARI,
        "timesteps_per_actorbatch": 1024,
        "optim_epochs": 2,
    },
    "ppo1-atari": {
        **PIXELS,
        **_PPO1,
        "timesteps_per_actorbatch": 256,
        "optim_epochs": 4,
        "entropy_coef": 0.01,
    },
    "ppo1-continuous": {**_PPO1, "learning_rate": 3e-4, "normalize_observations": True},
}


class PPO(Algorithm):
    Options, presets = PPOOptions, _PRESETS
    options: PPOOptions
    _fixed_options = ("optimizer",)
    _unclipped = UNCLIPPED
    _acting_threads = 1  # PyTorch's idle threads would spin on the environments' cores.

    def setup(self) -> None:
        options, role = self.options, self._role
        lstm_size = options.lstm_size if options.lstm else None
        self.network = ActorCritic(self._blueprint, lstm_size).to(self.device)
        self.optimizer = (
            SOAP(self.network.parameters(), options.learning_rate)
            if options.optimizer == "soap"
            else adam(self.network, options.learning_rate, self.device)
        )
        self.collector = Collector(self.network, role, options)
        self._store = rollouts.make_store(role, options.timesteps_per_actorbatch)
        # An encoder of the user's may not be safe in several threads, or may normalise batches.
        in_parts = (
            self._blueprint.convolves and options.encoder is None and self.device.type == "cpu"
        )
        self._gradient = MinibatchGradient(
            self._threads if in_parts else 1, options.optim_batchsize
        )

    def act(self, obs: Any, explore: bool) -> Any:
        return self.collector.act(obs)

    def player(self, explore: bool) -> Callable[[Any], Any]:
        return rollouts.player(self.network, explore)

    def learn(self, step: Step) -> Metrics | None:
        options = self.options
        self._store.add(step)
        self.collector.record(step)
        if len(self.collector) * options.envs < options.timesteps_per_actorbatch:
            return None
        metrics = self.update(self.collector.finish(options.normalize_advantages), self._store.get)
        metrics |= self._store.metrics()
        self._store.clear()
        return metrics

    def update(self, rollout: Rollout, obs_of: Callable[[Tensor], Any]) -> dict[str, float]:
        """Several epochs of minibatches over one rollout."""
        options, network = self.options, self.network
        if not len(rollout.rows()):  # Its agents were absent throughout.
            return {}
        loss = functools.partial(self._loss, rollout, obs_of)
        size, updates = options.optim_batchsize * len(self._role.agents), []
        with torch_threads(self._threads), self._gradient.own_threads(), network.learning():
            for _ in range(options.optim_epochs):
                for rows in torch.split(rollout.shuffled(), size):
                    updates.append(self._gradient(loss, rows, network, options.max_grad_norm))
                    self.optimizer.step()

        # After the update, so that the ratios above start at exactly 1.
        for scaler in (scaler for scaler in scalers(network) if not scaler.images):
            rows = rollout.rows()
            for part in torch.split(rows, size) if self._role.has_image else [rows]:
                scaler.observe(to_tensor(self._role.unmasked(obs_of(part)), self.device))
        return mean_metrics(updates)

    def _loss(
        self, rollout: Rollout, obs_of: Callable[[Tensor], Any], rows: Tensor
    ) -> tuple[Tensor, dict[str, float]]:
        options, distribution = self.options, self.network.distribution
        clip = options.clip_param
        if options.anneal_clip and options.learning_rate:
            clip *= self.learning_rate / options.learning_rate
        outputs, values = self.network(to_tensor(obs_of(rows), self.device), rollout.state(rows))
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
