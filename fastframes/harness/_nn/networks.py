"""The networks: an input scaler, a CNN or MLP body, perhaps an LSTM, and the heads."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from fastframes.harness._config.options import Options
from fastframes.harness._envs.inputs import Role
from fastframes.harness._nn.distributions import distribution_for
from fastframes.harness._nn.lstm import LSTMState, make_lstm
from fastframes.harness._runtime.devices import torch_threads

# The (channels, kernel, stride) of each convolution, and the width of the dense layer.
_CNNS = {
    "small-cnn": (((16, 4, 2), (32, 4, 2), (32, 3, 2)), 256),
    "nature-cnn": (((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512),
}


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
    """Observations to floats near unit size: (batch, features), or channels-last images."""

    def __init__(self, space: spaces.Box, images: bool, normalize: bool) -> None:
        super().__init__()
        self.images = images
        self.shape: tuple[int, ...] = (math.prod(space.shape),)
        if images:
            self.shape = (math.prod(space.shape[:-2]), *space.shape[-2:])
        self.moments = Moments(self.shape) if normalize else None

    def observe(self, obs: Tensor) -> None:
        if self.moments is not None and len(obs):
            self.moments.update(obs.reshape(-1, *self.shape))

    def forward(self, obs: Tensor) -> Tensor:
        obs = obs.reshape(-1, *self.shape)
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
    return [part for part in nn.ModuleList(modules).modules() if isinstance(part, Scaler)]


def _initialized(layer: nn.Linear | nn.Conv2d, gain: float = math.sqrt(2)) -> nn.Module:
    with torch_threads(1):  # The last bits depend on the threads.
        nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def _dense(inputs: int, width: int, layer_norm: bool) -> list[nn.Module]:
    return [_initialized(nn.Linear(inputs, width)), *([nn.LayerNorm(width)] if layer_norm else [])]


def cnn(name: str, shape: Sequence[int], layer_norm: bool = False) -> tuple[nn.Sequential, int]:
    convolutions, features = _CNNS[name]
    channels, height, width = shape
    layers: list[nn.Module] = []
    for outputs, kernel, stride in convolutions:
        layers += [_initialized(nn.Conv2d(channels, outputs, kernel, stride)), nn.ReLU(True)]
        channels = outputs
        height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
        if min(height, width) < 1:
            raise ValueError(f"images of {shape[1]}x{shape[2]} are too small for {name}")
    dense = _dense(channels * height * width, features, layer_norm)
    return nn.Sequential(*layers, nn.Flatten(), *dense, nn.ReLU(True)), features


class Network(nn.Module):
    """Observations to one output for each logit, action mean or Q-value."""

    activation: type[nn.Module] = nn.ReLU
    head_gain = 1.0

    def __init__(self, role: Role, options: Options, lstm_size: int | None = None) -> None:
        super().__init__()
        observations, images = role.observation_space, role.encoding.images
        if options.network != "mlp" and not images:
            raise ValueError(
                f"network {options.network} (preset {options.preset}) needs uint8 images, but the "
                f"observations are {observations.dtype} of shape {observations.shape}"
            )
        self.scaler = Scaler(observations, images, options.normalize_observations)
        self.distribution = distribution_for(role.action_space)
        self.body, self.features = self._make_body(options)
        self.lstm: nn.LSTM | None = None
        if lstm_size is not None:
            self.lstm = make_lstm(self.features, lstm_size)
            self.features = lstm_size
        self.head = _initialized(nn.Linear(self.features, self.distribution.size), self.head_gain)

    def _make_body(self, options: Options) -> tuple[nn.Module, int]:
        if options.network != "mlp":
            body, features = cnn(options.network, self.scaler.shape, options.layer_norm)
            for parameter in body.parameters():
                if parameter.ndim == 4:
                    parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
            return body, features
        body, features = nn.Sequential(nn.Flatten()), math.prod(self.scaler.shape)
        for width in options.hidden:
            body.extend([*_dense(features, width, options.layer_norm), self.activation()])
            features = width
        return body, features

    def blank_state(self, rows: int) -> LSTMState | None:
        """That of agents who have seen nothing yet, or None if the network has no LSTM."""
        if self.lstm is None:
            return None
        lstms = sum(isinstance(child, nn.LSTM) for child in self.children())
        device = next(self.parameters()).device
        return LSTMState(torch.zeros(rows, lstms, 2, self.features, device=device))

    def _recalled(self, features: Tensor, state: LSTMState | None) -> Tensor:
        if self.lstm is None:
            return features
        assert state is not None
        return state.through(self.lstm, 0, features)

    def outputs(self, obs: Tensor, state: LSTMState | None = None) -> Tensor:
        result: Tensor = self.head(self._recalled(self.body(self.scaler(obs)), state))
        return result

    def forward(self, obs: Tensor, state: LSTMState | None = None) -> Any:
        return self.outputs(obs, state)


class ActorCritic(Network):
    """Also gives the value: from a CNN's body and LSTM, or from an MLP and LSTM of its own."""

    activation = nn.Tanh
    head_gain = 0.01

    def __init__(self, role: Role, options: Options, lstm_size: int | None = None) -> None:
        super().__init__(role, options, lstm_size)
        self.value_body = self._make_body(options)[0] if options.network == "mlp" else None
        self.value_lstm: nn.LSTM | None = None
        if self.lstm is not None and self.value_body is not None:
            self.value_lstm = make_lstm(self.lstm.input_size, self.features)
        self.value_head = _initialized(nn.Linear(self.features, 1), 1.0)
        self.return_moments = Moments()

    def forward(self, obs: Tensor, state: LSTMState | None = None) -> tuple[Tensor, Tensor]:
        inputs = self.scaler(obs)
        features = self._recalled(self.body(inputs), state)
        value_features = features if self.value_body is None else self.value_body(inputs)
        if state is not None and self.value_lstm is not None:
            value_features = state.through(self.value_lstm, 1, value_features)
        return self.head(features), self.value_head(value_features)[:, 0]
