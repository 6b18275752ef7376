"""Double DQN (van Hasselt et al., 2016) with n-step targets and optional prioritized replay."""

import contextlib
import copy
from collections.abc import Generator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

import fastframes
from fastframes.harness._agent import Agent, Iteration, mean_metrics, prefixed
from fastframes.harness._checkpoints import Checkpoint
from fastframes.harness._envs import Envs, Observations, to_array
from fastframes.harness._networks import Network
from fastframes.harness._optim import Schedule, backward, set_learning_rate
from fastframes.harness._options import DQNOptions
from fastframes.harness._task import Task

_REPLAY_FILE = "replay.bin"
_REPLAY_OPTIONS = ("buffer_size", "prioritized", "priority_alpha")
_LEAST_PRIORITY = 1e-6  # The buffer never draws a priority of zero.


class DQN(Agent[DQNOptions, Network]):
    options_type = DQNOptions
    network_type = Network

    def __init__(self, task: Task, options: DQNOptions, debug: bool = False) -> None:
        if not isinstance(task.action_space, spaces.Discrete):
            raise ValueError(
                f"dqn needs Discrete actions, but {task.name} has {task.action_space}: use ppo"
            )
        super().__init__(task, options, debug)
        self.target = copy.deepcopy(self.network).requires_grad_(False)
        # One thread: the batches are small, and PyTorch's threads hold the other cores.
        self.buffer = (
            fastframes.PrioritizedReplayBuffer(
                options.buffer_size, alpha=options.priority_alpha, threads=1
            )
            if options.prioritized
            else fastframes.ReplayBuffer(options.buffer_size, threads=1)
        )

    def iterations(self, schedule: Schedule, seed: int) -> Generator[Iteration, None, None]:
        options = self.options
        self.buffer.seed(seed)
        if self.steps == 0:
            self.target.load_state_dict(self.network.state_dict())  # Now with the input's scale.
        with contextlib.closing(self.task.make_batch(options, seed, self.threads)) as envs:
            while True:
                updates = []
                end = self.steps + options.steps_per_iteration
                while self.steps < end:
                    self._step(envs)
                    self.steps += options.envs

                    if self.steps >= options.learning_starts:
                        set_learning_rate(self.optimizer, schedule(self.steps))
                        updates += [self._update() for _ in range(self._due(options.train_every))]
                    if self._due(options.target_update_every):
                        self.target.load_state_dict(self.network.state_dict())

                self.recent_obs = envs.obs
                metrics = {
                    "learning_rate": schedule(self.steps),
                    "epsilon": self._epsilon(),
                    "buffer_transitions": len(self.buffer),
                    "bytes_per_transition": self.buffer.nbytes / len(self.buffer),
                }
                yield Iteration(envs.take_episodes(), metrics | mean_metrics(updates))

    def _due(self, period: int) -> int:
        """How many multiples of `period` the latest step of all environments passed."""
        return self.steps // period - (self.steps - self.options.envs) // period

    def _epsilon(self) -> float:
        remaining = max(0.0, 1 - self.steps / self.options.epsilon_steps)
        return self.options.epsilon_final + (1 - self.options.epsilon_final) * remaining

    def act(self, obs: Observations, explore: bool) -> Tensor:
        greedy = super().act(obs, explore=False)[:, 0].cpu()
        if not explore:
            return greedy
        random = torch.randint_like(greedy, self.network.distribution.size)
        return torch.where(torch.rand(len(greedy)) < self._epsilon(), random, greedy)

    @torch.no_grad()
    def _step(self, envs: Envs) -> None:
        obs = to_array(envs.obs)
        actions = self.act(obs, explore=True)
        step = envs.step(self.network.distribution.to_env(actions))
        next_obs = to_array(step.next_obs)
        # Now, not when it is sampled: by then checkpoints would hold it.
        if not self.task.images and not np.isfinite([obs, next_obs]).all():
            raise FloatingPointError("the environment gave a NaN or infinite observation")
        self.buffer.add_batch(
            obs, actions.numpy(), step.reward, next_obs, step.terminated, step.truncated
        )

    def _update(self) -> dict[str, float]:
        options = self.options
        settings: dict[str, Any] = {"n_step": options.n_step, "gamma": options.gamma}
        if options.prioritized:
            settings["beta"] = options.priority_beta
        sampled = self.buffer.sample(options.batch_size, **settings)
        batch = sampled.to_torch(self.device)

        with torch.no_grad():
            best = self.network(batch.next_obs).argmax(1, keepdim=True)
            next_value = self.target(batch.next_obs).gather(1, best)[:, 0]
            target = batch.reward + batch.discount * next_value
        q = self.network(batch.obs).gather(1, batch.action[:, None])[:, 0]
        losses = torch.nn.functional.huber_loss(q, target, "none", options.huber_delta)
        loss = (losses * batch.weight if options.prioritized else losses).mean()
        norm = backward(loss, self.network, options.max_grad_norm)
        self.optimizer.step()

        if isinstance(self.buffer, fastframes.PrioritizedReplayBuffer):
            errors = (q.detach() - target).abs().cpu().numpy()
            self.buffer.update_priorities(sampled.ids, errors + _LEAST_PRIORITY)
        return {"q_loss": loss.item(), "q_mean": q.detach().mean().item(), "grad_norm": norm}

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | prefixed("target", self.target.state_dict())

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.buffer.save(folder / _REPLAY_FILE)

    def load(self, checkpoint: Checkpoint) -> None:
        for name in _REPLAY_OPTIONS:
            if (saved := checkpoint.metadata["options"][name]) != getattr(self.options, name):
                raise ValueError(f"{name} must stay {saved} to resume the saved replay buffer")
        super().load(checkpoint)
        checkpoint.load_into(self.target, "target")
        self.buffer = fastframes.ReplayBuffer.load(checkpoint.path / _REPLAY_FILE)
