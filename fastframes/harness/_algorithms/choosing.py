"""The algorithms by name, and their options from presets, checkpoints and the user's settings."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from gymnasium import spaces

from fastframes.harness._algorithms.a3c import A3C
from fastframes.harness._algorithms.base import Algorithm
from fastframes.harness._algorithms.dqn import DQN
from fastframes.harness._algorithms.learners import Recipe
from fastframes.harness._algorithms.ppo import PPO
from fastframes.harness._config.options import build_options
from fastframes.harness._config.values import unknown
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._runs.checkpoints import Checkpoint

ALGORITHMS: dict[str, type[Algorithm]] = {"ppo": PPO, "a3c": A3C, "dqn": DQN}

# These describe the machine or one invocation, so a checkpoint does not hand them on.
_NOT_INHERITED = ("device", "threads", "progress_bar", "log_level")


def algorithm_type(name: str) -> type[Algorithm]:
    if name not in ALGORITHMS:
        raise unknown("agent", name, ALGORITHMS)
    return ALGORITHMS[name]


def name_of(algorithm: type[Algorithm]) -> str:
    return algorithm.__name__.lower()


def make_recipe(
    factory: EnvFactory,
    algorithm: type[Algorithm],
    settings: Mapping[str, Any],
    checkpoint: Checkpoint | None = None,
) -> Recipe:
    """`settings` go over the checkpoint's options if there is one, or else over a preset."""
    if checkpoint is None:
        options = _over_preset(factory, algorithm, settings)
    else:
        options = _over_checkpoint(checkpoint, algorithm, settings)
    if options.policies == "auto":
        shared = not factory.multi_agent or len(factory.roles(options)) == 1
        options = dataclasses.replace(options, policies="shared" if shared else "separate")
    return Recipe(factory, algorithm, options)


def _over_preset(
    factory: EnvFactory, algorithm: type[Algorithm], settings: Mapping[str, Any]
) -> Any:
    presets = algorithm.presets
    continuous = isinstance(factory.action_space, spaces.Box) and "continuous" in presets
    default = "fast" if factory.images else "continuous" if continuous else "discrete"
    preset = str(settings.get("preset", default)).lower()
    if preset not in presets:
        raise unknown(f"{name_of(algorithm)} preset", preset, presets)
    return build_options(algorithm.Options, {**presets[preset], **settings, "preset": preset})


def _over_checkpoint(
    checkpoint: Checkpoint, algorithm: type[Algorithm], settings: Mapping[str, Any]
) -> Any:
    if (trained := checkpoint.metadata["agent"]) != (name := name_of(algorithm)):
        raise ValueError(
            f"{checkpoint.path} was trained with {trained}, not {name}: name that agent instead"
        )
    saved = checkpoint.metadata["options"]
    inherited = {name: value for name, value in saved.items() if name not in _NOT_INHERITED}
    if algorithm is not A3C:  # Then they are Ray's, and the next invocation may do without it.
        inherited.pop("workers", None)
    options = build_options(algorithm.Options, {**inherited, **settings})
    if options.preset != saved.get("preset"):
        raise ValueError(
            f"{checkpoint.path} was trained with preset {saved.get('preset')}, not "
            f"{options.preset}: to resume, change single options only"
        )
    return options
