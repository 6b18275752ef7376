"""Double DQN (van Hasselt et al., 2016) with n-step targets and optional prioritized replay."""

import contextlib
import copy
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

import fastframes
from fastframes.harness._agent import Agent, Iteration, joined, prefixed
from fastframes.harness._checkpoints import Checkpoint
from fastframes.harness._envs import Batch, Observations, mean_metrics, to_array
from fastframes.harness._memory import Memory
from fastframes.harness._networks import Network
from fastframes.harness._optim import Schedule, backward, set_learning_rate
from fastframes.harness._options import DQNOptions
from fastframes.harness._task import Task

_REPLAY_OPTIONS = ("buffer_size", "prioritized", "priority_alpha")
_LEAST_PRIORITY = 1e-6  # The buffer never draws a priority of zero.


class DQN(Agent[DQNOptions, Network]):
    options_type = DQNOptions
    network_type = Network

    def __init__(self, task: Task, options: DQNOptions, debug: bool = False) -> None:
        super().__init__(task, options, debug)
        for role in self.roles:
            if not isinstance(role.action_space, spaces.Discrete):
                raise ValueError(
                    f"dqn needs Discrete actions, but {task.name} has {role.action_space}: use ppo"
                )
        self.targets = [copy.deepcopy(network).requires_grad_(False) for network in self.networks]
        self._batches: dict[int, Iterator[fastframes.Batch[Any]]] = {}  # by policy
        # One thread decodes: the batches are small, and PyTorch's threads hold the other cores.
        self.buffers = [
            fastframes.PrioritizedReplayBuffer(
                options.buffer_size, alpha=options.priority_alpha, threads=1
            )
            if options.prioritized
            else fastframes.ReplayBuffer(options.buffer_size, threads=1)
            for _ in self.networks
        ]

    def iterations(self, schedule: Schedule, seed: int) -> Generator[Iteration, None, None]:
        options = self.options
        self.begin(seed)
        with contextlib.closing(self.task.make_batch(options, seed, self.threads)) as envs:
            while True:
                updates = []
                end = self.steps + options.steps_per_iteration
                while self.steps < end:
                    self._step(envs)
                    updates += self.learn(options.envs, schedule)
                self.recent_obs = [group.obs for group in envs.groups]
                self.drop_batches()
                yield Iteration(envs.take_episodes(), self.metrics(schedule, updates))

    def drop_batches(self) -> None:
        """Call at an iteration's end. A checkpoint has no batches, so none may be drawn ahead."""
        self._batches.clear()

    def begin(self, seed: int) -> None:
        self.drop_batches()
        for policy, buffer in enumerate(self.buffers):
            buffer.seed(seed + policy)
        if self.steps == 0:
            self._copy_to_targets()  # Now with the input's scale.

    def learn(self, steps: int, schedule: Schedule) -> list[dict[str, float]]:
        """Count `steps` new steps, and make the updates and the copies that fall due in them."""
        options, before = self.options, self.steps
        self.steps += steps

        def due(period: int) -> int:
            return self.steps // period - before // period

        updates = []
        for policy, buffer in enumerate(self.buffers):
            if self.steps >= options.learning_starts and len(buffer):
                set_learning_rate(self.optimizers[policy], schedule(self.steps))
                updates += [self._update(policy) for _ in range(due(options.train_every))]
        if due(options.target_update_every):
            self._copy_to_targets()
        return updates

    def metrics(self, schedule: Schedule, updates: list[dict[str, float]]) -> dict[str, float]:
        held = sum(map(len, self.buffers))
        return {
            "learning_rate": schedule(self.steps),
            "epsilon": self._epsilon(),
            "buffer_transitions": held,
            "bytes_per_transition": sum(buffer.nbytes for buffer in self.buffers) / max(held, 1),
            **mean_metrics(updates),
        }

    def _copy_to_targets(self) -> None:
        for network, target in zip(self.networks, self.targets, strict=True):
            target.load_state_dict(network.state_dict())

    def _epsilon(self) -> float:
        remaining = max(0.0, 1 - self.steps / self.options.epsilon_steps)
        return self.options.epsilon_final + (1 - self.options.epsilon_final) * remaining

    def act(
        self, obs: Observations, explore: bool, policy: int = 0, memory: Memory | None = None
    ) -> Tensor:
        greedy = super().act(obs, False, policy)[:, 0].cpu()
        if not explore:
            return greedy
        random = torch.randint_like(greedy, self.networks[policy].distribution.size)
        return torch.where(torch.rand(len(greedy)) < self._epsilon(), random, greedy)

    @torch.no_grad()
    def _step(self, envs: Batch) -> None:
        before = [(to_array(group.obs), group.active) for group in envs.groups]
        actions = [self.act(obs, True, policy) for policy, (obs, _) in enumerate(before)]
        steps = envs.step_groups(
            [net.distribution.to_env(a) for net, a in zip(self.networks, actions, strict=True)]
        )
        for policy, ((obs, active), step) in enumerate(zip(before, steps, strict=True)):
            next_obs = to_array(step.next_obs)
            # Now, not when it is sampled: by then checkpoints would hold it.
            if not self.task.images and not np.isfinite([obs, next_obs]).all():
                raise FloatingPointError("the environment gave a NaN or infinite observation")
            ends = step.terminated, step.truncated
            self.buffers[policy].add_batch(
                obs,
                actions[policy].numpy(),
                step.reward,
                next_obs,
                *ends,
                mask=active,
                streams=np.arange(len(obs)),
            )

    def _next_batch(self, policy: int) -> "fastframes.Batch[Any]":
        options = self.options
        if policy not in self._batches:
            self._batches[policy] = self.buffers[policy].batches(
                options.batch_size,
                prefetch=1,  # Each batch that is drawn ahead misses one more update of priorities.
                device=self.device,
                n_step=options.n_step,
                gamma=options.gamma,
                beta=options.priority_beta if options.prioritized else None,
                fields=["obs", "action", "reward", "next_obs", "discount", "weight"],
            )
        return next(self._batches[policy])

    def _update(self, policy: int) -> dict[str, float]:
        options, network, buffer = self.options, self.networks[policy], self.buffers[policy]
        batch = self._next_batch(policy)

        with torch.no_grad():
            best = network(batch.next_obs).argmax(1, keepdim=True)
            next_value = self.targets[policy](batch.next_obs).gather(1, best)[:, 0]
            target = batch.reward + batch.discount * next_value
        q = network(batch.obs).gather(1, batch.action[:, None])[:, 0]
        losses = torch.nn.functional.huber_loss(q, target, "none", options.huber_delta)
        loss = (losses * batch.weight if options.prioritized else losses).mean()
        norm = backward(loss, network, options.max_grad_norm)
        self.optimizers[policy].step()

        if isinstance(buffer, fastframes.PrioritizedReplayBuffer):
            buffer.update_priorities(batch.ids, (q - target).abs() + _LEAST_PRIORITY)
        return {"q_loss": loss.item(), "q_mean": q.detach().mean().item(), "grad_norm": norm}

    def tensors(self) -> dict[str, Tensor]:
        return super().tensors() | prefixed("target", joined(self.targets).state_dict())

    def save(self, folder: Path) -> None:
        super().save(folder)
        for buffer, file in zip(self.buffers, self._replay_files(folder), strict=True):
            buffer.save(file)

    def load(self, checkpoint: Checkpoint) -> None:
        for name in _REPLAY_OPTIONS:
            if (saved := checkpoint.metadata["options"][name]) != getattr(self.options, name):
                raise ValueError(f"{name} must stay {saved} to resume the saved replay buffer")
        super().load(checkpoint)
        checkpoint.load_into(joined(self.targets), "target")
        self.buffers = list(map(fastframes.ReplayBuffer.load, self._replay_files(checkpoint.path)))

    def _replay_files(self, folder: Path) -> list[Path]:
        if len(self.buffers) == 1:
            return [folder / "replay.bin"]
        return [folder / f"replay-{policy}.bin" for policy in range(len(self.buffers))]
