"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each layer's gradient covariance.

The gradients of a layer that looks at pixels are strongly correlated, which Adam's scale for each
weight cannot undo. In the eigenbasis it can.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

_MOMENTUM = 0.9
_DECAY = 0.99  # of the squares and of the covariances
_EPSILON = 1e-8
_REFRESH_EVERY = 16  # steps between new bases, which cost more than several steps
_LONGEST_SIDE = 1024  # A longer side of a weight matrix keeps its own axes.
_LARGEST_STEP = 10  # in units of the rate. The squares lag behind a basis that has just turned.

State = dict[str, Tensor]


class SOAP(torch.optim.Optimizer):
    """All state is made at once and changed in place, so that processes can share it."""

    def __init__(self, params: ParamsT, lr: float = 1e-3) -> None:
        super().__init__(params, {"lr": lr})
        for group in self.param_groups:
            for parameter in group["params"]:
                self.state[parameter] = _blank_state(parameter)

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        direction = _direction(_matrix(parameter.grad), self.state[parameter])
                        parameter.sub_(direction.reshape(parameter.shape), alpha=group["lr"])
        return loss


def _matrix(tensor: Tensor) -> Tensor:
    return tensor.flatten(1) if tensor.ndim > 1 else tensor


def _blank_state(parameter: Tensor) -> State:
    shape = _matrix(parameter).shape
    state = {
        "step": torch.zeros((), dtype=torch.int64),
        "exp_avg": parameter.new_zeros(shape),
        "exp_avg_sq": parameter.new_zeros(shape),
    }
    for side, length in zip(("left", "right"), shape, strict=False):
        if len(shape) == 2 and 1 < length <= _LONGEST_SIDE:
            state[f"{side}_covariance"] = parameter.new_zeros(length, length)
            state[f"{side}_basis"] = torch.eye(length).to(parameter)
    return state


def _direction(gradient: Tensor, state: State) -> Tensor:
    step = int(state["step"].add_(1))
    if step % 2:  # Every other gradient is enough for these.
        for side, rows in (("left", gradient), ("right", gradient.t())):
            if (covariance := state.get(f"{side}_covariance")) is not None:
                covariance.addmm_(rows, rows.t(), beta=_DECAY**2, alpha=1 - _DECAY**2)
    if step % _REFRESH_EVERY == 0 or step in (1, 2, 4, 8):
        _refresh(state)

    rotated = _into_basis(gradient, state)
    mean = state["exp_avg"].lerp_(rotated, 1 - _MOMENTUM)
    square = state["exp_avg_sq"].lerp_(rotated.square(), 1 - _DECAY)
    scale = (square / (1 - _DECAY**step)).sqrt_().add_(_EPSILON).mul_(1 - _MOMENTUM**step)
    return _out_of_basis((mean / scale).clamp_(-_LARGEST_STEP, _LARGEST_STEP), state)


def _refresh(state: State) -> None:
    """One round of power iteration. The momentum stays the same direction of the weights."""
    momentum = _out_of_basis(state["exp_avg"], state)
    for axis, side in enumerate(("left", "right")):
        if (basis := state.get(f"{side}_basis")) is None:
            continue
        moved = state[f"{side}_covariance"] @ basis
        eigenvalues = (basis * moved).sum(0)
        order = eigenvalues.argsort(descending=True, stable=True)
        # The small part of the old basis keeps the directions that no gradient has had.
        moved = moved / eigenvalues.max().clamp(min=1e-30) + 1e-7 * basis
        basis.copy_(torch.linalg.qr(moved[:, order].cpu()).Q)
        state["exp_avg_sq"].copy_(state["exp_avg_sq"].index_select(axis, order))
    state["exp_avg"].copy_(_into_basis(momentum, state))


def _into_basis(matrix: Tensor, state: State) -> Tensor:
    if "left_basis" in state:
        matrix = state["left_basis"].t() @ matrix
    return matrix @ state["right_basis"] if "right_basis" in state else matrix


def _out_of_basis(matrix: Tensor, state: State) -> Tensor:
    if "left_basis" in state:
        matrix = state["left_basis"] @ matrix
    return matrix @ state["right_basis"].t() if "right_basis" in state else matrix
