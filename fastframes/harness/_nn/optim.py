"""Rate schedules, TensorFlow 1's RMSProp, and the guarded backward pass."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.optimizer import ParamsT

from fastframes.harness._config.values import to_float, unknown


@dataclass(frozen=True)
class Schedule:
    """A learning rate as a function of steps. Call it with the steps so far to get the rate.

    Args:
        kind: "constant", or "linear" for a rate that falls to 0 and stays there.
        initial: The rate at step 0.
        zero_by_steps: The step at which a linear rate reaches 0.

    Raises:
        ValueError: `kind` is unknown, or a number is out of range.

    Example:
        >>> from fastframes.harness import Schedule
        >>> Schedule("linear", 1.0, 1000)(250)
        0.75
    """

    kind: str
    initial: float
    zero_by_steps: int | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("constant", "linear"):
            raise unknown("schedule", self.kind, ("constant", "linear"))
        to_float("initial", self.initial, 0)
        if self.kind == "linear":
            to_float("zero_by_steps", self.zero_by_steps, 1)

    def __call__(self, steps: int) -> float:
        if self.kind == "constant" or self.zero_by_steps is None:
            return self.initial
        return self.initial * max(0.0, 1 - steps / self.zero_by_steps)


@dataclass(frozen=True)
class BudgetSchedule(Schedule):
    """Falls with whichever is used up sooner: the steps, or the seconds since `origin`."""

    zero_by_seconds: float | None = None
    origin: float = 0  # on the monotonic clock, which all processes share

    def __post_init__(self) -> None:
        """Its numbers are checked options and criteria."""

    def __call__(self, steps: int) -> float:
        by_steps = steps / (self.zero_by_steps or math.inf)
        by_time = (time.monotonic() - self.origin) / (self.zero_by_seconds or math.inf)
        return self.initial * max(0.0, 1 - max(by_steps, by_time))


class SharedRMSprop(torch.optim.Optimizer):
    """RMSProp as TensorFlow 1 defines it, with statistics that processes can share.

    The mean square `v` starts at 1, becomes `decay * v + (1 - decay) * g**2`, and a step is
    `lr * g / sqrt(v + eps)`. `torch.optim.RMSprop` starts `v` at 0 and adds `eps` outside the root,
    so a rate that is tuned for one does not suit the other.

    Args:
        params: The parameters to optimise, or groups of them.
        lr: The learning rate.
        decay: How much of `v` each step keeps, from 0 to 1.
        eps: What is added to `v` under the root.

    Raises:
        ValueError: A number is out of range.

    Example:
        >>> import torch
        >>> from fastframes.harness import SharedRMSprop
        >>> weight = torch.zeros(1, requires_grad=True)
        >>> optimizer = SharedRMSprop([weight], lr=0.1)
        >>> weight.sum().backward()
        >>> optimizer.step()
        >>> round(weight.item(), 3)
        -0.1
    """

    def __init__(
        self, params: ParamsT, lr: float = 1e-4, *, decay: float = 0.99, eps: float = 1e-5
    ) -> None:
        defaults = {
            "lr": to_float("lr", lr, 0),
            "decay": to_float("decay", decay, 0, 1),
            "eps": to_float("eps", eps, 0),
        }
        super().__init__(params, defaults)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Add parameters, and make their statistics at once.

        Args:
            param_group: A dict with "params", and any options of its own.
        """
        super().add_param_group(param_group)
        # Made now, not at the first step, when each process would make its own.
        for parameter in self.param_groups[-1]["params"]:
            self.state[parameter]["square_avg"] = torch.ones_like(parameter)

    def share_memory(self) -> None:
        """Move the statistics to shared memory. Call it before starting the processes."""
        for state in self.state.values():
            state["square_avg"].share_memory_()

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        """Update the parameters from their gradients.

        Args:
            closure: A function that computes the loss and the gradients first.

        Returns:
            What `closure` returned, or None.
        """
        loss = None if closure is None else closure()
        with torch.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if (gradient := parameter.grad) is None:
                        continue
                    square_avg = self.state[parameter]["square_avg"]
                    square_avg.lerp_(gradient.square(), 1 - group["decay"])
                    scale = square_avg.add(group["eps"]).sqrt_()
                    parameter.addcdiv_(gradient, scale, value=-group["lr"])
        return loss


def adam(network: nn.Module, rate: float, device: torch.device) -> torch.optim.Optimizer:
    fused = device.type in ("cpu", "cuda")
    return torch.optim.Adam(network.parameters(), rate, eps=1e-5, fused=fused)


def backward(loss: Tensor, network: nn.Module, max_norm: float) -> float:
    """Leave clipped gradients on `network` and return their norm before clipping."""
    network.zero_grad()
    torch.autograd.backward(loss)
    return clip_gradients(loss, network, max_norm)


def clip_gradients(loss: Tensor, network: nn.Module, max_norm: float) -> float:
    """Raises if they or the loss are not finite, so that no such step ever reaches the weights."""
    norm = nn.utils.clip_grad_norm_(network.parameters(), max_norm or float("inf"))
    if not torch.isfinite(norm + loss.detach()):
        raise FloatingPointError(
            f"the loss is {loss.item():.3g} and its gradient's norm {norm.item():.3g}: look for "
            "NaN or infinity in the environment's observations and rewards, or lower learning_rate"
        )
    return norm.item()
