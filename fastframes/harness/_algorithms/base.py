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

# What the presets for pixels start from. They are made for Atari.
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
    checkpoints, resuming, evaluation and searches.

    Attributes:
        Options: A subclass of `Algorithm.Options` adds options, each with a type and a default.
            The types are bool, int, float, str, the last three with `| None`, and tuple[int, ...].
        presets: Named changes to those defaults. The first is taken unless the user names another.
        options: This run's `Options`.
        observation_space: That of one row of the observations that `act` gets.
        action_space: That of one row of the actions that it returns.
        device: Where observations are sent, and so where networks belong.
        learning_rate: The option, as the schedule has lowered it. Optimisers follow by themselves.

    Raises:
        TypeError: A subclass's `Options` is not a subclass of `Algorithm.Options`.

    Example:
        >>> import torch
        >>> from fastframes.harness import Algorithm, Simulation
        >>> class Guessing(Algorithm):
        ...     def setup(self):
        ...         self.logits = torch.zeros(self.action_space.n)
        ...
        ...     def act(self, obs, explore):
        ...         return torch.distributions.Categorical(logits=self.logits).sample([len(obs)])
        ...
        ...     def learn(self, step):
        ...         return {"reward": step.reward.mean()}
        >>> Simulation("CartPole-v1", Guessing).train({"iterations": 1}).history[-1]["reward"]
        1.0
    """

    Options: ClassVar[Any] = AlgorithmOptions
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"default": {}}
    _is_built_in: ClassVar[bool]
    _fixed_options: ClassVar[tuple[str, ...]] = ()  # A resumed run cannot change these.
    _unclipped: ClassVar[Mapping[str, Any]] = {}  # What takes the place of `clip_rewards`.

    def __init_subclass__(cls) -> None:
        if not (isinstance(cls.Options, type) and issubclass(cls.Options, Options)):
            raise TypeError(f"{cls.__name__}.Options must be a subclass of Algorithm.Options")
        if "__dataclass_fields__" not in vars(cls.Options):
            dataclasses.dataclass(frozen=True)(cls.Options)
        declared(cls.Options)
        cls._is_built_in = cls.__module__.startswith(__name__.rpartition(".")[0])

    def __init__(self, blueprint: Blueprint) -> None:
        """The harness calls this. A subclass writes `setup` instead."""
        self._blueprint, self._role = blueprint, blueprint.role
        self.options: Any = blueprint.options
        self.observation_space = self._role.observation_space
        self.action_space: Any = self._role.action_space
        self.device, self._steps = usable_device(self.options.device), 0
        self.learning_rate: float = self.options.learning_rate
        self._schedule: Callable[[int], float] = Schedule("constant", self.learning_rate)
        self._threads = self.options.threads or (usable_threads() if blueprint.convolves else 1)
        self._encoders: list[Encoder] = []
        self._has_state_dict = self._overrides("state_dict")
        self._harness_names = {*vars(self), "_harness_names", "_first"}
        self.setup()
        self._first = state.First(self)
        if blueprint.users is not None and not (self._is_built_in or self._encoders):
            raise ValueError(f"{type(self).__name__} takes no encoder: it never calls make_encoder")

    @property
    def steps(self) -> int:
        """The run's steps so far, in all environments together."""
        return self._steps

    @steps.setter
    def steps(self, _: object) -> None:
        raise AttributeError("the harness counts `steps`: give your attribute another name")

    @abstractmethod
    def setup(self) -> None:
        """Make the networks, optimisers and buffers, as attributes: checkpoints keep those.

        It is called in place of `__init__`, also to resume and for every evaluation. The checkpoint
        is loaded next, and evaluation then puts all modules in evaluation mode. A number or an
        array that only `setup` has set follows any options that the user changes.
        """

    @abstractmethod
    def act(self, obs: Any, explore: bool) -> Any:
        """Choose actions. It is called without gradients.

        Args:
            obs: Tensors on `device`, with a row for each agent of each environment. Without an
                `encoder`, an image is (frames, channels, height, width), and a Dict with images
                has "image0", "image1" and so on, and "vector" for the rest. With action masks it
                is {"observation": ..., "action_mask": ...}, whose boolean mask must be obeyed.
            explore: True in training, and in evaluation only if it is asked to explore.

        Returns:
            An action of `action_space` for each row, as a tensor or an array.
        """

    @abstractmethod
    def learn(self, step: Step) -> Metrics | None:
        """Take in what the last actions led to.

        Args:
            step: NumPy arrays `obs`, `action`, `reward`, `next_obs`, `terminated`, `truncated`,
                `ended` and `active`. `step.add_to(buffer)` stores them in a `ReplayBuffer`.
                `next_obs` is from before any reset. `ended` is true where the next `act` starts an
                episode, which a lost life does not. `active` is false where the agent was absent,
                and `add_to` skips those rows.

        Returns:
            None, or a dict of numbers, whose means over the iteration go into progress.csv. A
            NaN there does not stop the run, as one in an action or a weight does.
        """

    def report(self) -> Metrics:
        """Give more numbers at the end of each iteration.

        Returns:
            A dict of numbers for progress.csv. By default it is empty.
        """
        return {}

    def player(self, explore: bool) -> Callable[[Any], Any]:
        """Make what acts for one agent through one episode of evaluation.

        Args:
            explore: Whether the evaluation was asked to explore.

        Returns:
            A function from a batch of one observation to its action, which may keep a memory. By
            default it calls `act`.
        """
        return functools.partial(self.act, explore=explore)

    def state_dict(self) -> Mapping[str, Any]:
        """Give what a checkpoint must keep beyond the attributes that it finds by itself.

        Without this method, training is refused if any other attribute changes.

        Returns:
            Tensors, arrays, numbers and text, in any nesting of dicts, lists, tuples, sets and
            deques. By default it is empty.
        """
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take back what `state_dict` gave, for evaluation or to resume. `setup` has run.

        Args:
            state: A copy, in which every mapping is a plain dict.

        Raises:
            ValueError: The subclass has not written this method.
        """
        raise ValueError(f"{type(self).__name__} needs a load_state_dict for this checkpoint")

    def make_encoder(self) -> Encoder:
        """Make the user's `encoder`, or else what the options `network` and `hidden` describe.

        Returns:
            A new module on `device`, from observations to the shape `(batch, module.features)`.
        """
        self._encoders.append(encoder := Encoder(self._blueprint).to(self.device))
        return encoder

    def to_tensors(self, obs: Any) -> Any:
        """Send arrays to `device`.

        Args:
            obs: An array, or dicts and tuples of them, such as `step.obs`.

        Returns:
            Tensors in the same structure.
        """
        return to_tensor(obs, self.device)

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Algorithm, method)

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
