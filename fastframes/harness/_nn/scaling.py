"""From observations to floats near unit size."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn


class Moments(nn.Module):
    """A running mean and variance, in buffers so that checkpoints hold them."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: Sequence[int] = ()) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(()))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))

    def update(self, batch: Tensor) -> None:
        variance, mean = torch.var_mean(batch.to(self.mean), 0, correction=0)
        if not torch.isfinite(variance).all():
            raise FloatingPointError("the environment gave NaN or infinite observations or rewards")
        self.count += len(batch)
        share = len(batch) / self.count
        self.variance.lerp_(variance + (1 - share) * (mean - self.mean).square(), share)
        self.mean.lerp_(mean, share)


class Scaler(nn.Module):
    """Observations to floats near unit size: (batch, features), or channels-last images.

    With a `key`, it takes that part of a dict.
    """

    def __init__(self, space: Any, images: bool, normalize: bool, key: str | None = None) -> None:
        super().__init__()
        self.images, self._key = images, key
        self.shape: tuple[int, ...] = (math.prod(space.shape),)
        if images:
            self.shape = (math.prod(space.shape[:-2]), *space.shape[-2:])
        self.moments = Moments(self.shape) if normalize else None

    def observe(self, obs: Any) -> None:
        if self.moments is not None and len(rows := self._rows(obs)):
            self.moments.update(rows)

    def _rows(self, obs: Any) -> Any:
        return (obs if self._key is None else obs[self._key]).reshape(-1, *self.shape)

    def forward(self, obs: Any) -> Any:
        obs = self._rows(obs)
        if not self.images:
            if self.moments is None:
                return obs.float()
            # The floor keeps a feature that never moved in random play from swamping the rest.
            deviation = (self.moments.variance + 1e-6).sqrt()
            return ((obs.float() - self.moments.mean) / deviation).clamp_(-10, 10)
        # Transposed while still bytes, and by `stack`, which is faster at it than `contiguous`.
        pixels = torch.stack(obs.unbind(1), -1).float()
        if self.moments is None:
            pixels.mul_(1 / 255)
        else:
            offset = torch.stack(self.moments.mean.unbind(), -1).mul_(-1 / 32)
            torch.add(offset, pixels, alpha=1 / 32, out=pixels)
        return pixels.permute(0, 3, 1, 2)


def scalers(*modules: nn.Module) -> list[Scaler]:
    """Those that keep statistics."""
    parts = nn.ModuleList(modules).modules()
    return [part for part in parts if isinstance(part, Scaler) and part.moments is not None]
