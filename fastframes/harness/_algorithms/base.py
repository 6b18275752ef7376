"""`Algorithm`: what learns one policy."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from fastframes.harness._algorithms import state
from fastframes.harness._config.options import AlgorithmOptions, Options, declared
from fastframes.harness._envs.vectors import Step
from fastframes.harness._nn.encoders import Blueprint, Encoder
from fastframes.harness._nn.optim import Schedule
from fastframes.harness._runtime.devices import to_tensor, usable_device, usable_threads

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
    """Learns one policy. Subclass it, and pass the class to `Simulation` as its agent.

    Write `setup`, `act` and `learn`. The harness steps the environments, and does the logging,
    checkpoints, resuming, evaluation and searches. docs/extending.md has an example.

    Attributes:
        Options: A subclass of `Algorithm.Options` adds options, each with a type and a default.
        presets: Named changes to those defaults. The first is taken unless the user names another.
        options: This run's `Options`.
        observation_space: That of one row of the observations that `act` gets.
        action_space: That of one row of the actions that it returns.
        device: Where observations are sent, and so where networks belong.
        steps: The run's steps so far, in all environments together.
        learning_rate: The option, as the schedule has lowered it. Optimisers follow by themselves.
    """

    Options: ClassVar[Any] = AlgorithmOptions
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"default": {}}
    _fixed_options: ClassVar[tuple[str, ...]] = ()  # A resumed run cannot change these.

    def __init_subclass__(cls) -> None:
        if not (isinstance(cls.Options, type) and issubclass(cls.Options, Options)):
            raise TypeError(f"{cls.__name__}.Options must be a subclass of Algorithm.Options")
        if "__dataclass_fields__" not in vars(cls.Options):
            dataclasses.dataclass(frozen=True)(cls.Options)
        declared(cls.Options)

    def __init__(self, blueprint: Blueprint) -> None:
        """The harness calls this. A subclass writes `setup` instead."""
        self._blueprint, self._role = blueprint, blueprint.role
        self.options: Any = blueprint.options
        self.observation_space = self._role.observation_space
        self.action_space: Any = self._role.action_space
        self.device, self._steps = usable_device(self.options.device), 0
        self.learning_rate: float = self.options.learning_rate
        self._schedule = Schedule("constant", self.learning_rate)
        self._threads = self.options.threads or (usable_threads() if blueprint.convolves else 1)
        self._is_built_in = type(self).__module__.startswith(__name__.rpartition(".")[0])
        self._encoders: list[Encoder] = []
        self.setup()
        self._first = state.First(self)
        self._first.values = state.plain_values(self)
        if blueprint.users is not None and not (self._is_built_in or self._encoders):
            raise ValueError(f"{type(self).__name__} takes no encoder: it never calls make_encoder")

    @property
    def steps(self) -> int:
        return self._steps

    @steps.setter
    def steps(self, _: object) -> None:
        raise AttributeError("the harness counts `steps`: give your attribute another name")

    @abstractmethod
    def setup(self) -> None:
        """Make the networks, optimisers and buffers, as attributes: checkpoints keep those."""

    @abstractmethod
    def act(self, obs: Any, explore: bool) -> Any:
        """An action for each row of the tensors `obs`, as a tensor or an array. No gradients.

        Training always explores, and evaluation only if it is asked to.
        """

    @abstractmethod
    def learn(self, step: Step) -> Metrics | None:
        """Take in what the last actions led to. Return any numbers to average in progress.csv."""

    def report(self) -> Metrics:
        """Called at the end of each iteration, for more numbers."""
        return {}

    def player(self, explore: bool) -> Callable[[Any], Any]:
        """What acts for one agent through one episode of evaluation. It may keep a memory."""
        return functools.partial(self.act, explore=explore)

    def make_encoder(self) -> Encoder:
        """A new module from observations to `(batch, its .features)`, on `device`.

        It is the user's `encoder`, or else what the options `network` and `hidden` describe.
        """
        self._encoders.append(encoder := Encoder(self._blueprint).to(self.device))
        return encoder

    def to_tensors(self, obs: Any) -> Any:
        """Arrays, such as `step.obs`, as tensors on `device`, in the same dicts and tuples."""
        return to_tensor(obs, self.device)

    def _explore(self, obs: Any) -> Any:
        """`act` in training. An encoder of the user's may have dropout or a batch norm."""
        in_training = [e for e in self._encoders if e.training] if self._blueprint.users else []
        for encoder in in_training:
            encoder.eval()
        actions = self.act(obs, True)
        for encoder in in_training:
            encoder.train()
        return actions

    def _follow_schedule(self, steps: int) -> None:
        rate, initial = self._schedule(steps), self.options.learning_rate
        if rate != self.learning_rate:
            self.learning_rate = rate
            for optimizer in state.optimizers(self).values():
                for group in optimizer.param_groups:
                    group["lr"] = rate * (group.setdefault("initial_lr", group["lr"]) / initial)
