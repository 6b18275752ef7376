"""Collecting steps with a policy and estimating their advantages, for PPO and A3C."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import fastframes
from fastframes.harness._algorithms.base import FAST
from fastframes.harness._config.options import Options, option
from fastframes.harness._envs.adapters import SOLO
from fastframes.harness._envs.inputs import Role
from fastframes.harness._envs.vectors import Step, concatenated
from fastframes.harness._nn.lstm import LSTMState, Trace
from fastframes.harness._nn.networks import ActorCritic
from fastframes.harness._runtime.devices import count_rows, map_arrays, to_tensor


@dataclass(frozen=True)
class ActorCriticOptions(Options):
    gae_lambda: float = option(0.95, "The lambda of generalised advantage estimation", 0, 1)
    entropy_coef: float = option(0.0, "The weight of the entropy bonus")
    value_coef: float = option(0.25, "The weight of the value's mean squared error")
    normalize_advantages: bool = option(True, "Standardise the advantages of each rollout")
    normalize_rewards: bool = option(
        False,
        "Divide rewards by the deviation of the return, or by a tenth of the largest reward if "
        "that is more",
    )
    lstm: bool = option(
        False,
        "Give the network a memory: an LSTM between body and heads. Policy and value share it "
        "with a CNN, and have one each with an MLP",
    )
    lstm_size: int = option(128, "The width of the LSTM", 1)
    lstm_steps: int = option(32, "The most steps that the LSTM's gradient flows back", 1)


UNCLIPPED = {"normalize_rewards": True}  # Large rewards would drown the policy's gradient.
# What PPO's and A3C's presets named "atari" share.
ATARI = {
    **FAST,
    "envs": 16,
    "layer_norm": True,
    "optimizer": "soap",
    "learning_rate": 3e-3,
    "schedule": "budget",
    "gamma": 0.985,
    "gae_lambda": 0.9,
    "entropy_coef": 0.02,
    "value_coef": 0.5,
}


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

    def state(self, rows: Tensor) -> LSTMState | None:
        return None if self.trace is None else self.trace.replay(rows)


def estimate_advantages(
    rewards: NDArray[np.float64],
    values: NDArray[np.float64],
    next_values: NDArray[np.float64],
    terminated: NDArray[np.bool_],
    truncated: NDArray[np.bool_],
    options: ActorCriticOptions,
) -> NDArray[np.float64]:
    """GAE over (time, environment). Truncation cuts the sum but keeps the next value."""
    advantages = rewards + options.gamma * np.where(terminated, 0, next_values) - values
    carried = options.gamma * options.gae_lambda * ~(terminated | truncated)
    for time in reversed(range(len(rewards) - 1)):
        advantages[time] += carried[time] * advantages[time + 1]
    return advantages


class Collector:
    """Acts for one policy, and keeps its rollout. LSTM states carry over to the next one."""

    def __init__(self, network: ActorCritic, role: Role, options: ActorCriticOptions) -> None:
        self._network, self._role, self._options = network, role, options
        self._device = next(network.parameters()).device
        self.moments = network.return_moments
        self._running_returns: Any = 0.0
        self._largest_reward = 0.0
        self._state: LSTMState | None = None
        self._acts: list[tuple[Tensor, Tensor, Tensor]] = []  # outputs, actions and values
        self._states: list[Tensor] = []
        self._steps: list[tuple[NDArray[Any], ...]] = []

    def __len__(self) -> int:
        return len(self._steps)

    def act(self, obs: Any) -> NDArray[Any]:
        network = self._network
        self._state = self._state or network.blank_state(count_rows(obs))
        if self._state is not None:
            self._states.append(self._state.state.clone())
        output, value = network(obs, self._state)
        action = network.distribution.sample(output)
        self._acts.append((output, action, value))
        return network.distribution.to_env(action)

    def record(self, step: Step) -> None:
        self._last_obs = step.next_obs
        final = self._value(step.next_obs).cpu().numpy() if step.truncated.any() else step.reward
        flags = step.terminated, step.truncated, step.ended, step.active
        self._steps.append((step.reward, final, *flags))
        if self._state is not None:
            self._state.state[torch.from_numpy(step.ended)] = 0

    @torch.no_grad()
    def finish(self, standardize: bool) -> Rollout:
        """The steps since the last call."""
        options, device = self._options, self._device
        rewards, final_values, terminated, truncated, ended, active = map(
            np.array, zip(*self._steps, strict=True)
        )
        outputs, actions, values = zip(*self._acts, strict=True)
        if options.normalize_rewards:
            rewards = self._normalized(rewards, terminated | truncated, active)
        table = torch.stack([*values, self._value(self._last_obs)]).cpu().numpy().astype(float)
        next_values = np.where(truncated, final_values, table[1:])
        advantages = estimate_advantages(
            rewards, table[:-1], next_values, terminated, truncated, options
        )
        returns = advantages + table[:-1]
        if standardize and len(counted := advantages[active]) > 1:
            advantages = (advantages - counted.mean()) / (counted.std() + 1e-8)
        rows, taken = np.arange(active.size).reshape(active.shape), torch.cat(actions)
        plain = self._state is None and self._role.agents == (SOLO,)
        rollout = Rollout(
            taken,
            self._network.distribution.log_prob(torch.cat(outputs), taken),
            torch.as_tensor(advantages.ravel(), dtype=torch.float32, device=device),
            torch.as_tensor(returns.ravel(), dtype=torch.float32, device=device),
            None if plain else torch.from_numpy(rows.T[active.T]),
            None if self._state is None else self._trace(rows, ended),
        )
        self._acts, self._states, self._steps = [], [], []
        return rollout

    def _trace(self, rows: NDArray[np.int64], ended: NDArray[np.bool_]) -> Trace:
        previous = np.full_like(rows, -1)
        previous[1:] = np.where(ended[:-1], -1, rows[:-1])
        previous[:: self._options.lstm_steps] = -1
        return Trace(torch.cat(self._states), torch.from_numpy(previous.ravel()))

    @torch.no_grad()
    def _value(self, obs: Any) -> Tensor:
        """The value of what comes next, which leaves the LSTM's state as it is."""
        state = None if self._state is None else LSTMState(self._state.state.clone())
        value: Tensor = self._network(to_tensor(obs, self._device), state)[1]
        return value

    def _normalized(self, rewards: Any, ended: Any, active: Any) -> Any:
        returns = np.empty_like(rewards)
        for time, reward in enumerate(rewards):
            returns[time] = self._running_returns * self._options.gamma + reward
            self._running_returns = np.where(ended[time], 0, returns[time])
        if active.any():
            self.moments.update(torch.from_numpy(returns[active]))
        # Rare rewards are far above the deviation. Clipping them would make a 1 worth a 5.
        self._largest_reward = max(self._largest_reward, np.abs(rewards).max())
        deviation = (self.moments.variance.item() + 1e-8) ** 0.5
        return rewards / max(deviation, self._largest_reward / 10)


class ImageStore:
    """A rollout's observations, compressed. Only a minibatch at a time is decoded."""

    def __init__(self, rows: int) -> None:
        self._buffer = fastframes.ReplayBuffer(rows, threads=1)
        self.clear = self._buffer.clear

    def add(self, step: Step) -> None:
        replace(step, action=None).add_to(self._buffer, absent=True)

    def get(self, rows: Tensor) -> Any:
        return self._buffer.get(rows.numpy() + self._buffer.ids.start, fields=["obs"]).obs

    def metrics(self) -> dict[str, float]:
        return {"bytes_per_transition": self._buffer.nbytes / len(self._buffer)}


class ArrayStore:
    """The same for vectors, which are too small to gain from compression."""

    def __init__(self) -> None:
        self._parts: list[Any] = []
        self.clear = self._parts.clear

    def add(self, step: Step) -> None:
        self._parts.append(step.obs)

    def get(self, rows: Tensor) -> Any:
        if len(self._parts) > 1:
            self._parts[:] = [concatenated(self._parts)]
        return map_arrays(lambda array: np.take(array, rows.numpy(), axis=0), self._parts[0])

    def metrics(self) -> dict[str, float]:
        return {}


def make_store(role: Role, steps: int) -> ImageStore | ArrayStore:
    return ImageStore(steps * len(role.agents)) if role.has_image else ArrayStore()


def player(network: ActorCritic, explore: bool) -> Callable[[Any], Any]:
    """Acts for one agent, whose LSTM state it keeps."""
    state, distribution = network.blank_state(1), network.distribution
    choose = distribution.sample if explore else distribution.mode
    return lambda obs: distribution.to_env(choose(network.outputs(obs, state)))
