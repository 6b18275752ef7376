"""Distributions over actions, one for each kind of action space."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor, nn


def entropy_from_logits(logits: Tensor) -> Tensor:
    """Compute the entropy of categorical distributions, safely for masked actions.

    Args:
        logits: Logits along the last axis. One of `-inf` adds nothing to the result or to its
            gradient.

    Returns:
        The entropy in nats, without the last axis.

    Example:
        >>> import torch
        >>> from fastframes.harness import entropy_from_logits
        >>> entropy_from_logits(torch.tensor([0, 0, -torch.inf]))
        tensor(0.6931)
    """
    log_p = logits.log_softmax(-1)
    p = log_p.exp()
    return (p * -log_p.masked_fill(p == 0, 0)).sum(-1)


class Distribution(nn.Module, ABC):
    """Turns a batch of `size` network outputs into actions, shaped (batch, components)."""

    size: int

    @abstractmethod
    def sample(self, outputs: Tensor) -> Tensor: ...

    @abstractmethod
    def mode(self, outputs: Tensor) -> Tensor: ...

    @abstractmethod
    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor: ...

    @abstractmethod
    def entropy(self, outputs: Tensor) -> Tensor: ...

    @abstractmethod
    def to_env(self, actions: Tensor) -> NDArray[Any]:
        """The same actions as members of the environment's space."""


class Categorical(Distribution):
    """Independent choices. Shorter ones are padded with `-inf`, to treat all in one operation."""

    slots: Tensor
    padding: Tensor

    def __init__(self, space: "spaces.Discrete[Any] | spaces.MultiDiscrete") -> None:
        super().__init__()
        self.space = space
        counts = torch.tensor(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        counts = counts.long().reshape(-1, 1)
        self.size = int(counts.sum())
        choice = torch.arange(int(counts.max()))
        slots = (counts.cumsum(0) - counts + choice).clamp(max=self.size - 1)
        self.register_buffer("slots", slots, persistent=False)
        self.register_buffer("padding", choice >= counts, persistent=False)

    def _logits(self, outputs: Tensor) -> Tensor:
        if len(self.slots) == 1:
            return outputs[:, None]
        return outputs[:, self.slots].masked_fill(self.padding, -math.inf)

    def sample(self, outputs: Tensor) -> Tensor:
        logits = self._logits(outputs)
        noise = torch.empty_like(logits).exponential_().clamp_(min=1e-30)
        return (logits - noise.log_()).argmax(-1)  # Gumbel-max

    def mode(self, outputs: Tensor) -> Tensor:
        return self._logits(outputs).argmax(-1)

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        return self._logits(outputs).log_softmax(-1).gather(-1, actions[..., None]).sum((1, 2))

    def entropy(self, outputs: Tensor) -> Tensor:
        return entropy_from_logits(self._logits(outputs)).sum(-1)

    def to_env(self, actions: Tensor) -> NDArray[Any]:
        choices = actions.cpu().numpy().reshape(len(actions), *(self.space.shape or ()))
        return np.asarray(choices + self.space.start, self.space.dtype)


class Gaussian(Distribution):
    """A diagonal normal with a learned deviation. [-1, 1] spans each bounded component."""

    def __init__(self, space: spaces.Box) -> None:
        super().__init__()
        self.space = space
        self.size = math.prod(space.shape)
        self.log_std = nn.Parameter(torch.zeros(self.size))
        # Some spaces say "unbounded" with the largest float.
        bounded = (space.low > -1e30) & (space.high < 1e30)
        low, high = np.where(bounded, space.low, -1.0), np.where(bounded, space.high, 1.0)
        self._centre, self._radius = (high + low) / 2, (high - low) / 2

    def sample(self, outputs: Tensor) -> Tensor:
        return outputs + self.log_std.exp() * torch.randn_like(outputs)

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs

    def log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        z = (actions - outputs) / self.log_std.exp()
        return -(z.square() / 2 + self.log_std + math.log(2 * math.pi) / 2).sum(-1)

    def entropy(self, outputs: Tensor) -> Tensor:
        return (self.log_std + math.log(2 * math.pi * math.e) / 2).sum().expand(len(outputs))

    def to_env(self, actions: Tensor) -> NDArray[Any]:
        unit = actions.cpu().numpy().reshape(len(actions), *self.space.shape)
        clipped = np.clip(self._centre + self._radius * unit, self.space.low, self.space.high)
        return np.asarray(clipped, self.space.dtype)


def distribution_for(space: spaces.Space[Any]) -> Distribution:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return Categorical(space)
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return Gaussian(space)
    raise ValueError(f"actions must be Discrete, MultiDiscrete or a Box of floats, not {space}")
