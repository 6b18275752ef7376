"""Double DQN (van Hasselt et al., 2016) with n-step targets and optional prioritized replay."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

import fastframes
from fastframes._support import trees
from fastframes.harness._algorithms.base import FAST, PIXELS, Algorithm, Metrics
from fastframes.harness._config.options import AlgorithmOptions, option
from fastframes.harness._envs.vectors import Step, mean_metrics
from fastframes.harness._nn.networks import Network
from fastframes.harness._nn.optim import adam, backward
from fastframes.harness._runtime.devices import to_tensor

LEAST_PRIORITY = 1e-6  # The buffer never draws a priority of zero.


@dataclass(frozen=True)
class DQNOptions(AlgorithmOptions):
    buffer_size: int = option(
        100_000, "Transitions that the replay buffer holds; fixed on resuming", 1
    )
    batch_size: int = option(64, "Transitions in an update", 1)
    n_step: int = option(3, "Rewards summed in a target", 1)
    huber_delta: float = option(1.0, "The TD error past which the loss is linear", 1e-6)
    learning_starts: int = option(1000, "Steps before the first update")
    train_every: int = option(4, "Steps for each update", 1)
    target_update_every: int = option(500, "Steps between copies to the target network", 1)
    epsilon_final: float = option(0.01, "The chance of a random action in the end", 0, 1)
    epsilon_steps: int = option(10_000, "Steps over which that chance falls from 1", 1)
    prioritized: bool = option(False, "Sample by the size of the TD error; fixed on resuming")
    priority_alpha: float = option(0.6, "The exponent of priorities; fixed on resuming")
    priority_beta: float = option(0.4, "The exponent of importance weights", 0, 1)

    def __post_init__(self) -> None:
        if self.batch_size > self.buffer_size:
            raise ValueError(
                f"batch_size ({self.batch_size}) is larger than buffer_size ({self.buffer_size})"
            )


# At 1, rare terminal steps cannot hold back rising values, and rare large rewards count for little.
_UNCLIPPED = {"huber_delta": 100}
_PRESETS: dict[str, dict[str, Any]] = {
    "discrete": {
        "envs": 4,
        "hidden": (128, 128),
        "batch_size": 128,
        "n_step": 5,
        "train_every": 8,
        "target_update_every": 500,
        **_UNCLIPPED,
        "schedule": "linear",
        "normalize_observations": True,
        "max_grad_norm": 10,
    },
    "fast": {
        **FAST,
        "learning_rate": 5e-4,
        "learning_starts": 5000,
        "train_every": 8,
        "target_update_every": 2000,
        "epsilon_steps": 30_000,
        "max_grad_norm": 10,
    },
    "nature": {
        **PIXELS,
        "buffer_size": 1_000_000,
        "batch_size": 32,
        "learning_rate": 1e-4,
        "learning_starts": 50_000,
        "target_update_every": 10_000,
        "epsilon_steps": 1_000_000,
        "max_grad_norm": 10,
        "steps_per_iteration": 10_000,
    },
}


class DQN(Algorithm):
    Options, presets = DQNOptions, _PRESETS
    options: DQNOptions
    _fixed_options = ("buffer_size", "prioritized", "priority_alpha")
    _unclipped = _UNCLIPPED

    def setup(self) -> None:
        options, space = self.options, self.action_space
        if not isinstance(space, spaces.Discrete):
            raise ValueError(f"dqn needs Discrete actions, not {space}: use ppo")
        self._first_action = int(space.start)
        self.network = Network(self._blueprint).to(self.device)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        self.optimizer = adam(self.network, options.learning_rate, self.device)
        # One thread decodes: the batches are small, and PyTorch's threads hold the other cores.
        size, alpha = options.buffer_size, options.priority_alpha
        self.replay = (
            fastframes.PrioritizedReplayBuffer(size, alpha=alpha, threads=1)
            if options.prioritized
            else fastframes.ReplayBuffer(size, threads=1)
        )
        self._batches: Iterator[fastframes.Batch[Any]] | None = None

    def act(self, obs: Any, explore: bool) -> Any:
        q = self.network(obs).cpu()
        choices = self.explore(q, self._epsilon()) if explore else q.argmax(1)
        return self.network.distribution.to_env(choices)

    def explore(self, q: torch.Tensor, epsilon: Any) -> torch.Tensor:
        """The greedy choices, each replaced by a random legal one with the chance `epsilon`."""
        random = torch.randint(q.shape[1], q.shape[:1])
        if self._role.mask_key is not None:
            random = torch.rand(q.shape).masked_fill(q.isneginf(), -1).argmax(1)
        return torch.where(torch.rand(len(q)) < epsilon, random, q.argmax(1))

    def _epsilon(self) -> float:
        remaining = max(0.0, 1 - self.steps / self.options.epsilon_steps)
        return self.options.epsilon_final + (1 - self.options.epsilon_final) * remaining

    def learn(self, step: Step) -> Metrics:
        self.store(step, self.replay)
        return self.catch_up(self.options.envs)

    def store(self, step: Step, buffer: Any) -> None:
        # Checked now, not when it is sampled: by then checkpoints would hold it.
        for array in trees.leaves((step.obs, step.next_obs)):
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise FloatingPointError("the environment gave a NaN or infinite observation")
        replace(step, action=step.action.astype(np.int64) - self._first_action).add_to(buffer)

    def catch_up(self, steps: int) -> Metrics:
        """Make the updates and the copies that fell due in the last `steps` steps."""
        options, updates = self.options, []

        def due(period: int) -> int:
            return self.steps // period - (self.steps - steps) // period

        if self.steps >= options.learning_starts and len(self.replay):
            updates = [self._update() for _ in range(due(options.train_every))]
        if due(options.target_update_every):
            self.target.load_state_dict(self.network.state_dict())
        return updates[0] if len(updates) == 1 else mean_metrics(updates)

    def _update(self) -> Metrics:
        options, network = self.options, self.network
        if self._batches is None:
            self._batches = self.replay.batches(
                options.batch_size,
                prefetch=1,  # Each batch that is drawn ahead misses one more update of priorities.
                device="cpu" if self.device.type == "mps" else self.device,
                n_step=options.n_step,
                gamma=options.gamma,
                beta=options.priority_beta if options.prioritized else None,
                fields=["obs", "action", "reward", "next_obs", "discount", "weight"],
            )
        batch = next(self._batches)
        if self.device.type == "mps":  # It needs float64 narrowed.
            batch = batch._map(lambda tensor: to_tensor(tensor, self.device))

        with torch.no_grad():
            best = network(batch.next_obs).argmax(1, keepdim=True)
            next_value = self.target(batch.next_obs).gather(1, best)[:, 0]
            target = batch.reward + batch.discount * next_value
        with network.learning():
            q = network(batch.obs).gather(1, batch.action[:, None])[:, 0]
        losses = torch.nn.functional.huber_loss(q, target, "none", options.huber_delta)
        loss = (losses * batch.weight if options.prioritized else losses).mean()
        norm = backward(loss, network, options.max_grad_norm)
        self._follow_schedule(self.steps)
        self.optimizer.step()

        if isinstance(self.replay, fastframes.PrioritizedReplayBuffer):
            self.replay.update_priorities(batch.ids, (q - target).abs() + LEAST_PRIORITY)
        return {
            "learning_rate": self.learning_rate,
            "q_loss": loss.item(),
            "q_mean": q.detach().mean().item(),
            "grad_norm": norm,
        }

    def report(self) -> Metrics:
        self._batches = None  # A checkpoint has no batches, so none may stay drawn ahead.
        return {"epsilon": self._epsilon()}
