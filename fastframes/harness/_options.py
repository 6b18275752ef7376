"""Every option of every agent. Flags, config files and validation all come from these classes."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fastframes.harness._values import to_float, to_int, unknown


def _option(
    default: Any, doc: str, low: float = 0, high: float = math.inf, choices: Sequence[str] = ()
) -> Any:
    metadata = {"doc": doc, "low": low, "high": high, "choices": choices}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Options:
    """What all agents share. A preset is a set of changes to these defaults."""

    preset: str = _option("", "The named settings that the other options change")
    envs: int = _option(8, "Environments stepped together (A3C: in each worker)", 1)
    episode_length: int | None = _option(None, "Cut episodes short at this many steps", 1)
    episode_seed: int | None = _option(
        None, "Repeat the one episode that this seed starts; unset, draw fresh ones", 0, 2**31 - 1
    )
    policies: str = _option(
        "auto",
        "Multi-agent: one network for all agents, or one each; auto shares if their spaces agree",
        choices=("auto", "shared", "separate"),
    )
    frame_stack: int = _option(1, "Observations stacked into one input", 1, 1024)
    frame_size: int = _option(84, "Atari: the side of the grey frame, in pixels", 18, 160)
    sticky_actions: float | None = _option(
        None, "Atari: the chance that a frame repeats the last action; unset, the id's", 0, 1
    )
    terminal_on_life_loss: bool = _option(False, "Atari: learn as if a lost life ended the game")
    clip_rewards: bool = _option(False, "Learn from rewards clipped to [-1, 1]")
    network: str = _option("mlp", "The network's body", choices=("mlp", "small-cnn", "nature-cnn"))
    hidden: tuple[int, ...] = _option((64, 64), "The widths of the MLP's layers", 1)
    layer_norm: bool = _option(
        False, "Normalise each dense layer of the body before its activation"
    )
    normalize_observations: bool = _option(False, "Centre and scale the network's input")
    gamma: float = _option(0.99, "The discount", 0, 1)
    learning_rate: float = _option(1e-3, "The initial learning rate")
    schedule: str = _option("constant", "How the rate changes", choices=("constant", "linear"))
    zero_by_steps: int | None = _option(
        None, "Where a linear schedule reaches 0; unset, the steps to stop at", 1
    )
    max_grad_norm: float = _option(0.5, "Gradients are scaled down to this norm; 0 for no limit")
    return_window: int = _option(20, "Episodes in the mean return and the mean info metrics", 1)
    checkpoint_every: int = _option(10, "Iterations between checkpoints", 1)
    keep_checkpoints: int = _option(10, "The best checkpoints kept beside the last", 1)
    device: str = _option("cpu", "The PyTorch device of the network")
    threads: int | None = _option(
        None, "Threads for PyTorch and the emulator; unset, 1 for an MLP, else PyTorch's", 1
    )
    histograms: bool = _option(False, "Write TensorBoard histograms at each checkpoint")
    progress_bar: bool = _option(True, "Show the progress bar")
    log_level: str = _option(
        "info", "The least severe records logged", choices=("debug", "info", "warning", "error")
    )


@dataclass(frozen=True)
class ActorCriticOptions(Options):
    gae_lambda: float = _option(0.95, "The lambda of generalised advantage estimation", 0, 1)
    entropy_coef: float = _option(0.0, "The weight of the entropy bonus")
    value_coef: float = _option(0.25, "The weight of the value's mean squared error")
    normalize_advantages: bool = _option(True, "Standardise the advantages of each batch")
    normalize_rewards: bool = _option(False, "Divide rewards by the deviation of the return")
    lstm: bool = _option(False, "Give the network a memory: an LSTM between body and heads")
    lstm_size: int = _option(128, "The width of the LSTM", 1)
    lstm_steps: int = _option(32, "The most steps that the LSTM's gradient flows back", 1)


@dataclass(frozen=True)
class PPOOptions(ActorCriticOptions):
    timesteps_per_actorbatch: int = _option(
        2048, "Steps collected in an iteration, by all environments together", 1
    )
    optim_batchsize: int = _option(256, "Steps in a minibatch", 1)
    optim_epochs: int = _option(10, "Passes over the collected steps", 1)
    clip_param: float = _option(0.2, "How far the probability ratio may leave 1")
    anneal_clip: bool = _option(False, "Shrink clip_param with the learning rate")
    workers: int | None = _option(
        None, "With --ray: the actors that share the environments; unset, 2", 1
    )

    def __post_init__(self) -> None:
        batch = f"timesteps_per_actorbatch ({self.timesteps_per_actorbatch})"
        if self.optim_batchsize > self.timesteps_per_actorbatch:
            raise ValueError(f"optim_batchsize ({self.optim_batchsize}) is larger than {batch}")
        if self.timesteps_per_actorbatch % self.envs:
            raise ValueError(f"{batch} must be a multiple of envs ({self.envs})")


@dataclass(frozen=True)
class A3COptions(ActorCriticOptions):
    workers: int = _option(2, "Worker processes", 1)
    rollout_steps: int = _option(5, "Steps of each environment between a worker's updates", 1)
    steps_per_iteration: int = _option(2000, "Steps between reports", 1)


@dataclass(frozen=True)
class DQNOptions(Options):
    buffer_size: int = _option(100_000, "Transitions that the replay buffer holds", 1)
    batch_size: int = _option(64, "Transitions in an update", 1)
    n_step: int = _option(3, "Rewards summed in a target", 1)
    huber_delta: float = _option(1.0, "The TD error past which the loss is linear", 1e-6)
    learning_starts: int = _option(1000, "Steps before the first update")
    train_every: int = _option(4, "Steps for each update", 1)
    target_update_every: int = _option(500, "Steps between copies to the target network", 1)
    epsilon_final: float = _option(0.01, "The chance of a random action in the end", 0, 1)
    epsilon_steps: int = _option(10_000, "Steps over which that chance falls from 1", 1)
    prioritized: bool = _option(False, "Sample by the size of the TD error")
    priority_alpha: float = _option(0.6, "The exponent of priorities")
    priority_beta: float = _option(0.4, "The exponent of importance weights", 0, 1)
    workers: int | None = _option(
        None, "With --ray: the actors that share the environments; unset, 2", 1
    )
    steps_per_iteration: int = _option(2000, "Steps between reports", 1)

    def __post_init__(self) -> None:
        if self.batch_size > self.buffer_size:
            raise ValueError(
                f"batch_size ({self.batch_size}) is larger than buffer_size ({self.buffer_size})"
            )


def build_options(cls: type[Options], settings: Mapping[str, Any]) -> Options:
    """Check and convert `settings`, which may hold the text of flags."""
    fields = {field.name: field for field in dataclasses.fields(cls)}
    for name in settings:
        if name not in fields:
            raise unknown("option", name, fields)
    return cls(**{name: _convert(fields[name], value) for name, value in settings.items()})


def _convert(field: "dataclasses.Field[Any]", value: object) -> Any:
    name, low, high = field.name, field.metadata["low"], field.metadata["high"]
    if value is None and field.default is None:
        return None
    if field.type in (int, int | None):
        return to_int(name, value, low, high)
    if field.type in (float, float | None):
        return to_float(name, value, low, high)
    if field.type is bool:
        if not isinstance(value, bool):
            raise ValueError(f"{name} must be true or false, not {value!r}")
        return value
    if field.type is str:
        text, choices = str(value).lower(), field.metadata["choices"]
        if choices and text not in choices:
            raise unknown(name, value, choices)
        return text
    if isinstance(value, str):
        value = value.split(",")
    items = value if isinstance(value, Sequence) else [value]
    if not items:
        raise ValueError(f"{name} must have at least one number")
    return tuple(to_int(name, item, low, high) for item in items)
