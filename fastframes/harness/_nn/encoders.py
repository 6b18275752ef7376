"""Encoders: from a batch of observations to a batch of features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from gymnasium import spaces
from torch import Tensor, nn

from fastframes.harness._config.options import Options
from fastframes.harness._envs.images import SMALLEST_SIDE
from fastframes.harness._envs.inputs import Role
from fastframes.harness._nn.scaling import Scaler
from fastframes.harness._runtime.devices import to_tensor, torch_threads

MakeEncoder = Callable[[Any], nn.Module]

# The (channels, kernel, stride) of each convolution, and the width of the dense layer.
_CNNS = {
    "small-cnn": (((16, 4, 2), (32, 4, 2), (32, 3, 2)), 256),
    "nature-cnn": (((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512),
}
_LARGE_SIDE = 64  # From here on, "multi" gives an image the larger CNN.
_JOINT_WIDTH = 256


def initialized(layer: nn.Linear | nn.Conv2d, gain: float = math.sqrt(2)) -> nn.Module:
    with torch_threads(1):  # The last bits depend on the threads.
        nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def _dense(inputs: int, width: int, layer_norm: bool) -> list[nn.Module]:
    return [initialized(nn.Linear(inputs, width)), *([nn.LayerNorm(width)] if layer_norm else [])]


def _padding(convolutions: Sequence[tuple[int, int, int]], side: int) -> int:
    """What the first convolution needs for the strides to reach the last pixel of a side."""
    seen, stride = 1, 1
    for _, kernel, step in convolutions:
        seen, stride = seen + (kernel - 1) * stride, stride * step
    return math.ceil((seen - side) % stride / 2) if side > seen else 0


def cnn(
    name: str, shape: Sequence[int], layer_norm: bool = False, padded: bool = True
) -> tuple[nn.Sequential, int]:
    convolutions, features = _CNNS[name]
    channels, height, width = shape
    rows, columns = (_padding(convolutions, side) if padded else 0 for side in (height, width))
    height, width, padding = height + 2 * rows, width + 2 * columns, (rows, columns)
    layers: list[nn.Module] = []
    for outputs, kernel, stride in convolutions:
        layer = nn.Conv2d(channels, outputs, kernel, stride, padding)
        layers += [initialized(layer), nn.ReLU(True)]
        channels, padding = outputs, (0, 0)
        height, width = (height - kernel) // stride + 1, (width - kernel) // stride + 1
        if min(height, width) < 1:
            raise ValueError(f"images of {shape[1]}x{shape[2]} are too small for {name}")
    dense = _dense(channels * height * width, features, layer_norm)
    body = nn.Sequential(*layers, nn.Flatten(), *dense, nn.ReLU(True))
    for parameter in body.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    return body, features


def check_network(options: Options, space: spaces.Space[Any], is_image: bool) -> None:
    if options.network in _CNNS and options.encoder is None and not is_image:
        raise ValueError(
            f"network {options.network} (preset {options.preset}) needs uint8 images, or float or "
            f"depth ones, with sides of {SMALLEST_SIDE} or more, but the observation space is "
            f"{space}: choose the network mlp, or multi for images in a Dict"
        )


class _SideBySide(nn.ModuleDict):
    def forward(self, obs: Any) -> Tensor:
        return torch.cat([part(obs) for part in self.values()], 1)


@dataclass(frozen=True)
class Blueprint:
    """Makes the two halves of a policy's encoder: a scaler, and a body that follows it."""

    role: Role
    options: Options
    users: MakeEncoder | None
    padded: bool  # Whether a CNN sees every pixel of an image of any size.

    @property
    def convolves(self) -> bool:
        """Whether the body looks at images, and so costs more than all the rest."""
        return self.role.has_image and (self.users is not None or self.options.network != "mlp")

    def scaler(self) -> nn.Module:
        encoding = self.role.encoding
        check_network(self.options, encoding.source, encoding.is_image)
        if self.users is not None or isinstance(encoding.space, spaces.Dict):
            return nn.Identity()  # The body scales each part in its own way.
        return Scaler(encoding.space, encoding.is_image, self.options.normalize_observations)

    def body(self, activation: type[nn.Module]) -> tuple[nn.Module, int]:
        """A new one, and the number of its features."""
        space, options = self.role.encoding.space, self.options
        if self.users is not None:
            return self._users_body(self.users)
        if not isinstance(space, spaces.Dict):
            return self._body_of(Scaler(space, self.convolves, False), activation)
        parts, total = _SideBySide(), 0
        for key, part in space.items():
            scaler = Scaler(part, key != "vector", options.normalize_observations, key)
            body, features = self._body_of(scaler, activation)
            parts[key], total = nn.Sequential(scaler, body), total + features
        if len(parts) == 1:
            return parts, total
        # Without a joint layer, no output could depend on one part in the light of another.
        joint = _dense(total, _JOINT_WIDTH, options.layer_norm)
        return nn.Sequential(parts, *joint, nn.ReLU(True)), _JOINT_WIDTH

    def _body_of(self, scaler: Scaler, activation: type[nn.Module]) -> tuple[nn.Module, int]:
        options, shape = self.options, scaler.shape
        if scaler.images:
            by_size = "nature-cnn" if min(shape[1:]) >= _LARGE_SIDE else "small-cnn"
            name = by_size if options.network == "multi" else options.network
            return cnn(name, shape, options.layer_norm, self.padded)
        body, features = nn.Sequential(nn.Flatten()), math.prod(shape)
        for width in options.hidden:
            body.extend([*_dense(features, width, options.layer_norm), activation()])
            features = width
        return body, features

    def _users_body(self, make: MakeEncoder) -> tuple[nn.Module, int]:
        name, role = self.options.encoder, self.role
        body = make(role.encoding.space)
        if not isinstance(body, nn.Module):
            raise TypeError(f"the encoder {name} must return a torch.nn.Module, not {body!r}")
        obs = to_tensor(role.unmasked(role.fields.join(role.blank(3))), torch.device("cpu"))
        with torch.no_grad():
            features = body.cpu().eval()(obs)
        body.train()
        found = (features.dtype, *features.shape) if isinstance(features, Tensor) else (features,)
        if len(found) != 3 or found[:2] != (torch.float32, 3):
            raise ValueError(
                f"the encoder {name} must give a float32 tensor of shape (batch, features), but "
                f"for a batch of 3 it gave {found}"
            )
        return body, features.shape[1]


class Encoder(nn.Module):
    """From an algorithm's observations, with their masks if any, to `(batch, features)`."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self._role, self.scaler = blueprint.role, blueprint.scaler()
        self.body, self.features = blueprint.body(nn.ReLU)

    def forward(self, obs: Any) -> Any:
        return self.body(self.scaler(self._role.unmasked(obs)))
