"""The options that all algorithms share. Flags, config files and checks come from such classes."""

import dataclasses
import math
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from fastframes.harness._config.values import to_float, to_int, unknown

OptionsT = TypeVar("OptionsT", bound="Options")

RAY_WORKERS = "With --ray: the actors that share the environments; unset, 2"
# These change how a run is carried out or recorded, not what it learns.
INCIDENTAL = (
    *("device", "threads", "progress_bar", "log_level"),
    *("histograms", "checkpoint_every", "keep_checkpoints"),
)
_TYPES = (bool, int, float, str, int | None, float | None, str | None, tuple[int, ...])
# The stop criteria, and the flags of `train` and `tune`.
_TAKEN = (
    *("steps", "iterations", "seconds", "return_mean", "info", "env", "seed", "out", "config"),
    *("resume", "ray", "debug", "help", "search", "searched", "samples", "scheduler", "trial"),
    "env_kwargs",
)


def option(
    default: Any, doc: str, low: float = 0, high: float = math.inf, choices: Sequence[str] = ()
) -> Any:
    metadata = {"doc": doc, "low": low, "high": high, "choices": choices}
    return dataclasses.field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Options:
    """What all algorithms share. A preset is a set of changes to these defaults."""

    preset: str = option("", "The named settings that the other options change")
    envs: int = option(8, "Environments stepped together (A3C: in each worker)", 1)
    episode_length: int | None = option(
        None,
        "Cut episodes short at this many steps, never past the environment's own limit. With "
        "this or episode_seed, Atari games are stepped in turn, which is slower",
        1,
    )
    episode_seed: int | None = option(
        None,
        "Repeat the one episode that this seed starts; unset, draw fresh ones. The run's seed "
        "still sets the weights and the actions",
        0,
        2**31 - 1,
    )
    policies: str = option(
        "auto",
        "Multi-agent: one network for all agents, or one each; auto shares if their spaces agree",
        choices=("auto", "shared", "separate"),
    )
    frame_stack: int = option(1, "Observations stacked into one input", 1, 1024)
    frame_size: int = option(84, "Atari: the side of the grey frame, in pixels", 18, 160)
    sticky_actions: float | None = option(
        None,
        "Atari: the chance that a frame repeats the last action; unset, the id's, which is 0.25 "
        "for -v5",
        0,
        1,
    )
    terminal_on_life_loss: bool = option(False, "Atari: learn as if a lost life ended the game")
    clip_rewards: bool = option(False, "Learn from rewards clipped to [-1, 1]")
    network: str = option(
        "mlp",
        "The network's body. small-cnn has three convolutions of stride 2 (16 4x4, 32 4x4, 32 "
        "3x3) and a dense layer of 256. multi has a CNN for each image, the small one below "
        "64x64, and an MLP for the rest, joined by a layer of 256",
        choices=("mlp", "small-cnn", "nature-cnn", "multi"),
    )
    encoder: str | None = option(None, "MODULE:FUNCTION that makes a body of your own instead")
    action_mask: str = option(
        "off",
        "The key of the legal actions, in the observation or in info; or off; or auto, which "
        "looks for action_mask",
    )
    hidden: tuple[int, ...] = option((64, 64), "The widths of the MLP's layers, such as 64,64", 1)
    layer_norm: bool = option(False, "Normalise each dense layer of the body before its activation")
    normalize_observations: bool = option(
        False,
        "Centre and scale the network's input by statistics of random play, which PPO goes on "
        "updating for vectors. Images lose their mean frame, so that small moving things stand "
        "out",
    )
    gamma: float = option(0.99, "The discount", 0, 1)
    learning_rate: float = option(1e-3, "The initial learning rate")
    schedule: str = option(
        "constant",
        "linear falls to 0 at zero_by_steps. budget does so by whichever of steps, iterations "
        "and seconds runs out first; with seconds, a seed does not fix the run. With no end, "
        "the rate is constant. Going on past the end stretches the schedule to the new steps or "
        "iterations, or else restores the initial rate",
        choices=("constant", "linear", "budget"),
    )
    zero_by_steps: int | None = option(
        None, "Where the schedule reaches 0; unset, the steps to stop at", 1
    )
    max_grad_norm: float = option(0.5, "Gradients are scaled down to this norm; 0 for no limit")
    return_window: int = option(20, "Episodes in the mean return and the mean info metrics", 1)
    checkpoint_every: int = option(10, "Iterations between checkpoints", 1)
    keep_checkpoints: int = option(10, "The best checkpoints kept beside the last", 1)
    device: str = option("cpu", "The PyTorch device of the network; only cpu has been tested")
    threads: int | None = option(
        None,
        "Threads for PyTorch and the emulator; unset, 1 for an MLP, else PyTorch's. Set 1 on a "
        "busy machine. An A3C worker always has 1",
        1,
    )
    histograms: bool = option(
        False,
        "Write TensorBoard histograms of weights, gradients, activations and optimiser state at "
        "each checkpoint",
    )
    progress_bar: bool = option(
        True, "Show progress: a bar on a terminal, or else a line every 30 seconds"
    )
    log_level: str = option(
        "info",
        "The least severe records logged; if given, the command also prints the log",
        choices=("debug", "info", "warning", "error"),
    )


@dataclass(frozen=True)
class AlgorithmOptions(Options):
    """Those of an algorithm that learns as it goes, with iterations only for its reports."""

    workers: int | None = option(None, RAY_WORKERS, 1)
    steps_per_iteration: int = option(2000, "Steps between reports", 1)


class Declared(NamedTuple):
    type: Any
    default: Any
    doc: str = ""
    low: float = -math.inf
    high: float = math.inf
    choices: Sequence[str] = ()


def declared(cls: type[Options]) -> dict[str, Declared]:
    """The options of a class. One that has a plain default has no limits."""
    hints, found = typing.get_type_hints(cls), {}
    for field in dataclasses.fields(cls):
        name, kind = field.name, hints[field.name]
        if kind not in _TYPES or field.default is dataclasses.MISSING:
            raise TypeError(
                f"the option {name} needs a default, and a type among bool, int, float, str, the "
                f"last three with `| None`, and tuple[int, ...], but has {kind}"
            )
        if name in _TAKEN:
            raise TypeError(f"an option cannot be named {name}, which the harness uses")
        found[name] = Declared(kind, field.default, **field.metadata)
    for name in vars(cls).keys() - vars(cls).get("__annotations__", {}).keys():
        if isinstance(value := getattr(cls, name), int | float | str | tuple) and name[0] != "_":
            example = f"{name}: {type(value).__name__} = {value!r}"
            raise TypeError(f"the option {name} needs its type, as in `{example}`")
    return found


def build_options(cls: type[OptionsT], settings: Mapping[str, Any]) -> OptionsT:
    """Check and convert `settings`, which may hold the text of flags."""
    fields = declared(cls)
    for name in settings:
        if name not in fields:
            raise unknown("option", name, fields)
    return cls(**{name: _convert(name, fields[name], value) for name, value in settings.items()})


def _convert(name: str, field: Declared, value: object) -> Any:
    if value is None and field.type in (int | None, float | None, str | None):
        return None
    if field.type in (int, int | None):
        return to_int(name, value, field.low, field.high)
    if field.type in (float, float | None):
        return to_float(name, value, field.low, field.high)
    if field.type is bool:
        if not isinstance(value, bool):
            raise ValueError(f"{name} must be true or false, not {value!r}")
        return value
    if field.type in (str, str | None):
        if field.choices and str(value).lower() not in field.choices:
            raise unknown(name, value, field.choices)
        return str(value).lower() if field.choices or name in ("preset", "device") else str(value)
    if isinstance(value, str):
        value = value.split(",")
    items = value if isinstance(value, Sequence) else [value]
    if not items:
        raise ValueError(f"{name} must have at least one number")
    return tuple(to_int(name, item, field.low, field.high) for item in items)
