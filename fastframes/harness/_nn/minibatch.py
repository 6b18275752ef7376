"""The gradient of a minibatch, computed in parts at the same time."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn

from fastframes.harness._nn.optim import backward, clip_gradients
from fastframes.harness._runtime.devices import torch_threads

# For some rows: their mean loss, and other means to report.
Loss = Callable[[Tensor], tuple[Tensor, dict[str, float]]]

_SMALLEST_PART = 64  # Below this, the threads mostly wait for the interpreter.


class MinibatchGradient:
    """Gives each thread a part of the rows.

    PyTorch would share out each operation instead. A small CNN's are so short that its threads
    spend a third of their time waiting for each other.
    """

    def __init__(self, threads: int, batch_size: int) -> None:
        self._parts = max(1, min(threads, batch_size // _SMALLEST_PART))
        self._pool = ThreadPoolExecutor(
            self._parts, "gradient", _set_threads, (max(1, threads // self._parts),)
        )

    def own_threads(self) -> AbstractContextManager[None]:
        """Surrounds the updates: PyTorch's idle threads would spin on the parts' cores."""
        return torch_threads(1) if self._parts > 1 else nullcontext()

    def __call__(
        self, loss_of: Loss, rows: Tensor, network: nn.Module, max_norm: float
    ) -> dict[str, float]:
        """Leave clipped gradients on `network`. Returns the loss's metrics and `grad_norm`."""
        if self._parts == 1:
            loss, metrics = loss_of(rows)
            return {**metrics, "grad_norm": backward(loss, network, max_norm)}
        parameters = list(network.parameters())

        def differentiate(part: Tensor) -> tuple[Tensor, dict[str, float], tuple[Tensor, ...]]:
            share = len(part) / len(rows)
            loss, metrics = loss_of(part)
            loss = loss * share
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            return loss.detach(), {name: share * mean for name, mean in metrics.items()}, gradients

        results = self._pool.map(differentiate, rows.chunk(self._parts))
        losses, reports, gradients = zip(*results, strict=True)
        for parameter, (first, *rest) in zip(parameters, zip(*gradients, strict=True), strict=True):
            # With the parameter's strides, which fused optimisers assume.
            parameter.grad = torch.empty_like(parameter).copy_(first)
            for gradient in rest:
                parameter.grad.add_(gradient)
        metrics = {name: sum(report[name] for report in reports) for name in reports[0]}
        return {
            **metrics,
            "grad_norm": clip_gradients(torch.stack(losses).sum(), network, max_norm),
        }


def _set_threads(count: int) -> None:
    torch.get_num_threads()  # A thread's first call takes the process's count, over any set before.
    torch.set_num_threads(count)
