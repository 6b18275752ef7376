"""Collecting steps with a policy and estimating their advantages, for PPO and A3C."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastframes.harness._agent import to_tensor
from fastframes.harness._envs import Envs, Observations, Step
from fastframes.harness._networks import ActorCritic, Moments
from fastframes.harness._options import ActorCriticOptions


@dataclass(frozen=True)
class Rollout:
    """A row for each step, ordered by time and then by environment."""

    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    returns: Tensor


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
    def __init__(
        self, envs: Envs, network: ActorCritic, return_moments: Moments, options: ActorCriticOptions
    ) -> None:
        self.envs, self.network, self.options = envs, network, options
        self._device = next(network.parameters()).device
        self._return_moments = return_moments
        self._running_returns = np.zeros(options.envs)

    @torch.no_grad()
    def collect(self, length: int, keep: Callable[[Observations, Step], object]) -> Rollout:
        """Take `length` steps in each environment. `keep` stores the observations acted on."""
        envs, options, distribution = self.envs, self.options, self.network.distribution
        shape = (length, options.envs)
        rewards, final_values = np.zeros(shape), np.zeros(shape)
        terminated, truncated = np.zeros(shape, bool), np.zeros(shape, bool)
        outputs, actions, values = [], [], []
        for time in range(length):
            obs = envs.obs
            output, value = self.network(to_tensor(obs, self._device))
            action = distribution.sample(output)
            step = envs.step(distribution.to_env(action))
            keep(obs, step)
            outputs.append(output)
            actions.append(action)
            values.append(value)
            rewards[time] = step.reward
            terminated[time], truncated[time] = step.terminated, step.truncated
            if step.truncated.any():
                final_values[time] = self._value(step.next_obs).cpu().numpy()
        values.append(self._value(envs.obs))

        if options.normalize_rewards:
            rewards = self._normalized(rewards, terminated | truncated)
        value_table = torch.stack(values).cpu().numpy().astype(np.float64)
        next_values = np.where(truncated, final_values, value_table[1:])
        advantages = estimate_advantages(
            rewards,
            value_table[:-1],
            next_values,
            terminated,
            truncated,
            options.gamma,
            options.gae_lambda,
        )
        returns = advantages + value_table[:-1]
        if options.normalize_advantages and advantages.size > 1:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        taken = torch.cat(actions)
        return Rollout(
            taken,
            distribution.log_prob(torch.cat(outputs), taken),
            torch.as_tensor(advantages.ravel(), dtype=torch.float32, device=self._device),
            torch.as_tensor(returns.ravel(), dtype=torch.float32, device=self._device),
        )

    def _value(self, obs: Observations) -> Tensor:
        value: Tensor = self.network(to_tensor(obs, self._device))[1]
        return value

    def _normalized(
        self, rewards: NDArray[np.float64], ended: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        returns = np.empty_like(rewards)
        for time, reward in enumerate(rewards):
            returns[time] = self._running_returns * self.options.gamma + reward
            self._running_returns = np.where(ended[time], 0, returns[time])
        self._return_moments.update(torch.from_numpy(returns.ravel()))
        deviation = (self._return_moments.variance.item() + 1e-8) ** 0.5
        scaled: NDArray[np.float64] = np.clip(rewards / deviation, -10, 10)
        return scaled
