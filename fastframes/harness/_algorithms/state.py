"""What a checkpoint keeps of an algorithm: the modules, optimisers and buffers in its attributes.

A tensor's name starts with its attribute. `tag` follows: "2." for the third of several policies.
"""

from collections.abc import Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

import fastframes
from fastframes.harness._runs.checkpoints import Checkpoint

T = TypeVar("T")


def _found(learner: object, kind: type[T]) -> dict[str, T]:
    attributes = vars(learner).items()
    return {name: value for name, value in attributes if isinstance(value, kind) and name[0] != "_"}


def modules(learner: object) -> dict[str, nn.Module]:
    return _found(learner, nn.Module)


def optimizers(learner: object) -> dict[str, torch.optim.Optimizer]:
    return _found(learner, torch.optim.Optimizer)


def buffers(learner: object) -> dict[str, fastframes.ReplayBuffer]:
    return _found(learner, fastframes.ReplayBuffer)


def statistics(learner: Any, tag: str) -> Iterator[tuple[str, Tensor, dict[str, Tensor]]]:
    """Each optimised parameter, between its name and what its optimiser keeps of it."""
    for attribute, optimizer in optimizers(learner).items():
        for name, parameter in learner.network.named_parameters():
            yield f"{attribute}/{tag}{name}", parameter, optimizer.state[parameter]


def tensors(learner: object, tag: str) -> dict[str, Tensor]:
    """The tensors themselves, not copies."""
    found: dict[str, Tensor] = {}
    for attribute, module in modules(learner).items():
        found |= module.state_dict(prefix=f"{attribute}/{tag}", keep_vars=True)
    for name, _, kept in statistics(learner, tag):
        found |= {f"{name}/{key}": value for key, value in kept.items()}
    return found


def load_weights(learner: object, tag: str, checkpoint: Checkpoint) -> None:
    for attribute, module in modules(learner).items():
        try:
            module.load_state_dict(checkpoint.tensors(attribute, tag))
        except RuntimeError:
            raise ValueError(
                f"{checkpoint.path} holds another network: keep the network, hidden, lstm, "
                "layer_norm and normalize_observations options that it was trained with"
            ) from None


def load_statistics(learner: object, tag: str, checkpoint: Checkpoint) -> None:
    for name, parameter, kept in statistics(learner, tag):
        for key, value in checkpoint.tensors(name).items():
            # With the parameter's strides, which fused optimisers assume.
            kept[key] = torch.empty_like(parameter).copy_(value) if value.ndim else value
            kept[key] = kept[key].to(parameter.device)
