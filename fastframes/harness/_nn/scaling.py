"""From observations to floats near unit size."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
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


class Extremes(nn.Module):
    """The lowest and the highest value that each channel has shown."""

    low: Tensor
    high: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("low", torch.full([channels], math.inf))
        self.register_buffer("high", torch.full([channels], -math.inf))

    def update(self, images: Tensor) -> None:
        images = images.float()
        if not images.isfinite().all():
            raise FloatingPointError("the environment gave a NaN or infinite observation")
        self.low.clamp_(max=images.amin((0, 2, 3)))
        self.high.clamp_(min=images.amax((0, 2, 3)))

    def origin_and_span(self) -> tuple[Tensor, Tensor]:
        low, span = self.low.nan_to_num(posinf=0), self.high - self.low
        return low, torch.where(span > 0, span, low.abs().clamp(min=1))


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
        # A space's bounds seldom give the size of depth or of floats, so random play has to.
        self.extremes = Extremes(self.shape[0]) if images and space.dtype != np.uint8 else None

    def observe(self, obs: Any) -> None:
        for statistics in (self.moments, self.extremes):
            if statistics is not None and len(rows := self._rows(obs)):
                statistics.update(rows)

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
        if self.extremes is not None:  # As for bytes, with the span in place of 255.
            origin, span = self.extremes.origin_and_span()
            if self.moments is not None:
                origin, span = self.moments.mean.permute(1, 2, 0), span / 8
            pixels.sub_(origin).div_(span)
        elif self.moments is None:
            pixels.mul_(1 / 255)
        else:
            offset = torch.stack(self.moments.mean.unbind(), -1).mul_(-1 / 32)
            torch.add(offset, pixels, alpha=1 / 32, out=pixels)
        return pixels.permute(0, 3, 1, 2)


def scalers(*modules: nn.Module) -> list[Scaler]:
    """Those that keep statistics."""
    parts = nn.ModuleList(modules).modules()
    return [part for part in parts if isinstance(part, Scaler) and (part.moments or part.extremes)]
