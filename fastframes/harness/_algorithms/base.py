"""`Algorithm`: what learns one policy."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from fastframes.harness._algorithms import state
from fastframes.harness._config.options import AlgorithmOptions
from fastframes.harness._envs.inputs import Role
from fastframes.harness._envs.vectors import Step
from fastframes.harness._nn.optim import Schedule
from fastframes.harness._runtime.devices import usable_device, usable_threads

Metrics = Mapping[str, float]

# What the presets for pixels start from.
PIXELS = {
    "frame_stack": 4,
    "clip_rewards": True,
    "terminal_on_life_loss": True,
    "network": "nature-cnn",
}
FAST = {**PIXELS, "frame_size": 42, "network": "small-cnn", "normalize_observations": True}


class Algorithm(ABC):
    """Learns one policy. The harness steps the environments, and keeps the checkpoints."""

    Options: ClassVar[Any] = AlgorithmOptions
    presets: ClassVar[Mapping[str, Mapping[str, Any]]]
    _fixed_options: ClassVar[tuple[str, ...]] = ()  # A resumed run cannot change these.

    def __init__(self, role: Role, options: Any) -> None:
        self.options, self.action_space, self._role = options, role.action_space, role
        self.device, self.steps = usable_device(options.device), 0
        self.learning_rate: float = options.learning_rate
        self._schedule = Schedule("constant", self.learning_rate)
        self._threads = options.threads or (1 if options.network == "mlp" else usable_threads())
        self.setup()

    @abstractmethod
    def setup(self) -> None:
        """Make the networks, optimisers and buffers, as attributes."""

    @abstractmethod
    def act(self, obs: Any, explore: bool) -> Any:
        """The environments' actions for a batch of observations."""

    @abstractmethod
    def learn(self, step: Step) -> Metrics | None:
        """Take in what the last actions led to. An update returns numbers for progress.csv."""

    def report(self) -> Metrics:
        """Called at the end of each iteration, for more numbers."""
        return {}

    def player(self, explore: bool) -> Callable[[Any], Any]:
        """What acts for one agent through one episode of evaluation."""
        return functools.partial(self.act, explore=explore)

    def _follow_schedule(self, steps: int) -> None:
        self.learning_rate = self._schedule(steps)
        for optimizer in state.optimizers(self).values():
            for group in optimizer.param_groups:
                group["lr"] = self.learning_rate
