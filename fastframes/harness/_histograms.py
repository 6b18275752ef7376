"""The tensors of an agent that TensorBoard shows as histograms."""

from typing import Any

import torch
from torch import Tensor, nn

from fastframes.harness._agent import Agent, joined, to_tensor


def histograms(agent: Agent[Any, Any]) -> dict[str, Tensor]:
    tensors = _activations(agent)
    for name, parameter, state in agent.parameters():
        tensors[f"weights/{name}"] = parameter
        if parameter.grad is not None:
            tensors[f"gradients/{name}"] = parameter.grad
        tensors |= {f"optimizer/{key}/{name}": value for key, value in state.items() if value.ndim}
    return tensors


@torch.no_grad()
def _activations(agent: Agent[Any, Any]) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    names = {
        layer: f"activations/{name}"
        for name, layer in joined(agent.networks).named_modules()
        if isinstance(layer, nn.ReLU | nn.Tanh) or name.endswith("head")
    }
    hooks = [
        layer.register_forward_hook(lambda layer, _, output: found.update({names[layer]: output}))
        for layer in names
    ]
    try:
        for network, obs in zip(agent.networks, agent.recent_obs, strict=False):  # It may be empty.
            device = next(network.parameters()).device
            network(to_tensor(obs, device), network.blank_memory(len(obs)))
    finally:
        for hook in hooks:
            hook.remove()
    return found
