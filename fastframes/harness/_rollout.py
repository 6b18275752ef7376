"""Collecting steps with a policy and estimating their advantages, for PPO and A3C."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastframes.harness._agent import to_tensor
from fastframes.harness._envs import Batch, Group, Observations, Step
from fastframes.harness._memory import Memory, Trace
from fastframes.harness._networks import ActorCritic, Moments
from fastframes.harness._options import ActorCriticOptions

# Stores the observations that were acted on.
Keep = Callable[[Observations, Step], object]


@dataclass(frozen=True)
class Rollout:
    """One network's steps, a row each, ordered by time, then by environment, then by agent.

    `acted` lists the rows to learn from, each agent's in the order of time. It is None where
    that is all of them, and their order does not matter.
    """

    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor
    acted: Tensor | None = None
    trace: Trace | None = None

    def rows(self) -> Tensor:
        return torch.arange(len(self.actions)) if self.acted is None else self.acted

    def shuffled(self) -> Tensor:
        rows = self.rows()
        return rows[torch.randperm(len(rows))] if self.trace is None else self.trace.shuffle(rows)

    def memory(self, rows: Tensor) -> Memory | None:
        return None if self.trace is None else self.trace.replay(rows)


def estimate_advantages(
    rewards: NDArray[np.float64],
    values: NDArray[np.float64],
    next_values: NDArray[np.float64],
    terminated: NDArray[np.bool_],
    truncated: NDArray[np.bool_],
    gamma: float,
    gae_lambda: float,
) -> NDArray[np.float64]:
    """GAE over (time, environment). Truncation cuts the sum but keeps the next value."""
    advantages = rewards + gamma * np.where(terminated, 0, next_values) - values
    carried = gamma * gae_lambda * ~(terminated | truncated)
    for time in reversed(range(len(rewards) - 1)):
        advantages[time] += carried[time] * advantages[time + 1]
    return advantages


class Collector:
    """Plays a batch of environments, with a network for each of its groups."""

    def __init__(
        self,
        envs: Batch,
        networks: Sequence[ActorCritic],
        options: ActorCriticOptions,
        return_moments: Sequence[Moments] | None = None,
    ) -> None:
        self.envs = envs
        moments = return_moments or [network.return_moments for network in networks]
        self._actors = [
            _Actor(*parts, options) for parts in zip(envs.groups, networks, moments, strict=True)
        ]

    @torch.no_grad()
    def collect(self, length: int, keeps: Sequence[Keep]) -> list[Rollout]:
        """Take `length` steps in each environment."""
        for actor in self._actors:
            actor.begin(length)
        for time in range(length):
            seen = [group.obs for group in self.envs.groups]
            steps = self.envs.step_groups([actor.act(time) for actor in self._actors])
            for actor, keep, obs, step in zip(self._actors, keeps, seen, steps, strict=True):
                keep(obs, step)
                actor.record(time, step)
        return [actor.finish() for actor in self._actors]


class _Actor:
    """One network's share of a rollout. Its memory carries over from one rollout to the next."""

    def __init__(
        self,
        group: Group,
        network: ActorCritic,
        return_moments: Moments,
        options: ActorCriticOptions,
    ) -> None:
        self._group, self._network, self._options = group, network, options
        self._device = next(network.parameters()).device
        self._return_moments = return_moments
        self._running_returns = np.zeros(len(group.obs))
        self._memory = network.blank_memory(len(group.obs))

    def begin(self, length: int) -> None:
        shape = (length, len(self._group.obs))
        self._rewards, self._final_values = np.zeros(shape), np.zeros(shape)
        self._terminated, self._truncated, self._ended = np.zeros((3, *shape), bool)
        self._active = np.ones(shape, bool)
        self._outputs: list[Tensor] = []
        self._actions: list[Tensor] = []
        self._values: list[Tensor] = []
        self._states: list[Tensor] = []

    def act(self, time: int) -> NDArray[Any]:
        group, distribution = self._group, self._network.distribution
        if group.active is not None:
            self._active[time] = group.active
        if self._memory is not None:
            self._states.append(self._memory.state.clone())
        output, value = self._network(to_tensor(group.obs, self._device), self._memory)
        action = distribution.sample(output)
        self._outputs.append(output)
        self._actions.append(action)
        self._values.append(value)
        return distribution.to_env(action)

    def record(self, time: int, step: Step) -> None:
        self._rewards[time] = step.reward
        self._terminated[time], self._truncated[time] = step.terminated, step.truncated
        if step.truncated.any():
            self._final_values[time] = self._value(step.next_obs).cpu().numpy()
        if self._memory is not None:
            self._ended[time] = step.ended
            self._memory.state[torch.from_numpy(self._ended[time])] = 0

    def finish(self) -> Rollout:
        options, active = self._options, self._active
        rewards = self._normalized_rewards() if options.normalize_rewards else self._rewards
        values = torch.stack([*self._values, self._value(self._group.obs)])
        value_table = values.cpu().numpy().astype(np.float64)
        advantages = estimate_advantages(
            rewards,
            value_table[:-1],
            np.where(self._truncated, self._final_values, value_table[1:]),
            self._terminated,
            self._truncated,
            options.gamma,
            options.gae_lambda,
        )
        returns = advantages + value_table[:-1]
        if options.normalize_advantages and len(counted := advantages[active]) > 1:
            advantages = (advantages - counted.mean()) / (counted.std() + 1e-8)
        rows = np.arange(active.size).reshape(active.shape)
        plain = self._memory is None and self._group.active is None
        taken = torch.cat(self._actions)
        return Rollout(
            taken,
            self._network.distribution.log_prob(torch.cat(self._outputs), taken),
            torch.as_tensor(advantages.ravel(), dtype=torch.float32, device=self._device),
            torch.as_tensor(returns.ravel(), dtype=torch.float32, device=self._device),
            None if plain else torch.from_numpy(rows.T[active.T]),
            None if self._memory is None else self._trace(rows),
        )

    def _trace(self, rows: NDArray[np.int64]) -> Trace:
        previous = np.full_like(rows, -1)
        previous[1:] = np.where(self._ended[:-1], -1, rows[:-1])
        previous[:: self._options.lstm_steps] = -1
        return Trace(torch.cat(self._states), torch.from_numpy(previous.ravel()))

    def _value(self, obs: Observations) -> Tensor:
        """The value of what comes next, which leaves the memory as it is."""
        memory = None if self._memory is None else Memory(self._memory.state.clone())
        value: Tensor = self._network(to_tensor(obs, self._device), memory)[1]
        return value

    def _normalized_rewards(self) -> NDArray[np.float64]:
        returns, ended = np.empty_like(self._rewards), self._terminated | self._truncated
        for time, reward in enumerate(self._rewards):
            returns[time] = self._running_returns * self._options.gamma + reward
            self._running_returns = np.where(ended[time], 0, returns[time])
        if self._active.any():
            self._return_moments.update(torch.from_numpy(returns[self._active]))
        deviation = (self._return_moments.variance.item() + 1e-8) ** 0.5
        scaled: NDArray[np.float64] = np.clip(self._rewards / deviation, -10, 10)
        return scaled
