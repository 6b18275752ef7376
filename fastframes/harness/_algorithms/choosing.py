"""The algorithms by name, and their options from presets, checkpoints and the user's settings."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from gymnasium import spaces
from torch import nn

from fastframes.harness._algorithms.a3c import A3C
from fastframes.harness._algorithms.base import Algorithm
from fastframes.harness._algorithms.dqn import DQN
from fastframes.harness._algorithms.learners import Recipe
from fastframes.harness._algorithms.ppo import PPO
from fastframes.harness._config.options import build_options
from fastframes.harness._config.values import imported, unknown
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._envs.masks import AUTO
from fastframes.harness._nn.encoders import MakeEncoder, check_network
from fastframes.harness._runs.checkpoints import Checkpoint

ALGORITHMS: dict[str, type[Algorithm]] = {"ppo": PPO, "a3c": A3C, "dqn": DQN}

Encoders = Mapping[str, MakeEncoder]  # by the name that options and checkpoints have

# These describe the machine or one invocation, so a checkpoint does not hand them on.
_NOT_INHERITED = ("device", "threads", "progress_bar", "log_level")


def as_algorithm(agent: object) -> type[Algorithm] | None:
    """The class of a name, a `module:Class` or a class. None if that agent does not learn."""
    if isinstance(agent, str):
        agent = imported(agent) if ":" in agent else ALGORITHMS.get(agent)
    return agent if isinstance(agent, type) and issubclass(agent, Algorithm) else None


def algorithm_type(name: str) -> type[Algorithm]:
    if (algorithm := as_algorithm(name)) is not None:
        return algorithm
    if ":" in name:
        raise ValueError(f"{name} must name a subclass of fastframes.harness.Algorithm")
    raise unknown("agent", name, ALGORITHMS)


def name_of(algorithm: type[Algorithm]) -> str:
    return algorithm.__name__.lower() if algorithm in ALGORITHMS.values() else algorithm.__name__


def take_encoder(settings: dict[str, Any]) -> Encoders:
    """The encoder that the user gave, by name or as a function. `settings` keeps only its name."""
    if (encoder := settings.get("encoder")) is None:
        return {}
    make = imported(encoder) if isinstance(encoder, str) else encoder
    if isinstance(make, nn.Module) or not callable(make):
        raise TypeError(
            "encoder must be a function or a class that makes a new module from the observation "
            f"space, not the {type(make).__name__} itself"
        )
    settings["encoder"] = name = encoder if isinstance(encoder, str) else _own_name(make)
    return {name: make}


def _own_name(make: MakeEncoder) -> str:
    named = getattr(make, "func", make)  # A partial has no name of its own.
    return f"{named.__module__}:{getattr(named, '__qualname__', type(named).__name__)}"


def make_recipe(
    factory: EnvFactory,
    algorithm: type[Algorithm],
    settings: Mapping[str, Any],
    checkpoint: Checkpoint | None = None,
    encoders: Encoders | None = None,
) -> Recipe:
    """`settings` go over the checkpoint's options if there is one, or else over a preset."""
    if checkpoint is None:
        options = _over_preset(factory, algorithm, settings)
    else:
        options = _over_checkpoint(checkpoint, algorithm, settings)
        factory = factory.as_in(checkpoint.metadata)
    encoder = (encoders or {}).get(options.encoder)
    if options.encoder is not None:
        if encoder is None:
            raise ValueError(
                f"that run was trained with the encoder {options.encoder!r}, and loading imports "
                "nothing: pass it again, as encoder= or --encoder"
            )
        unused = {"network", "normalize_observations"}
        unused |= {"hidden", "layer_norm"} if algorithm in ALGORITHMS.values() else set()
        if stray := [name for name in settings if name in unused and settings[name]]:
            raise ValueError(
                "an encoder takes the place of the network's body, and gets the observations as "
                f"they are: leave out {' and '.join(stray)}"
            )
        if checkpoint is not None:
            before = checkpoint.metadata["options"].get("encoder")
            _check_same_encoder(before, options.encoder, encoder)
    if "network" in settings:
        for space in factory.observation_spaces.values():
            check_network(options, space, factory.height_axis(options.network)(space) is not None)
    if options.policies == "auto":
        shared = not factory.multi_agent or len(factory.roles(options)) == 1
        options = dataclasses.replace(options, policies="shared" if shared else "separate")
    recipe = Recipe(factory, algorithm, options, encoder)
    return recipe if checkpoint is None else recipe.seeded_as_in(checkpoint.metadata)


def _check_same_encoder(before: object, name: str, make: MakeEncoder) -> None:
    """Another may take the same weights, and compute something else with them."""
    # Without the module, since a script has another name when it is imported.
    saved, *given = (re.split("[:.]", str(path))[-1] for path in (before, name, _own_name(make)))
    if before is not None and saved not in (*given, "<lambda>"):
        raise ValueError(
            f"that run was trained with the encoder {before!r}, not {name!r}: pass that one or, if "
            f"this is the same network, name it {saved}"
        )


def _over_preset(
    factory: EnvFactory, algorithm: type[Algorithm], settings: Mapping[str, Any]
) -> Any:
    presets, built_in = algorithm.presets, algorithm in ALGORITHMS.values()
    default = next(iter(presets))
    if built_in:
        continuous = isinstance(factory.action_space, spaces.Box) and "continuous" in presets
        default = "fast" if factory.images else "continuous" if continuous else "discrete"
    name = str(settings.get("preset", default)).lower()
    if (found := {key.lower(): key for key in presets}.get(name)) is None:
        raise unknown(f"{name_of(algorithm)} preset", name, presets)
    preset = {"action_mask": AUTO, **presets[found]}
    is_for_atari = built_in and preset.get("clip_rewards")
    if is_for_atari and not factory.is_atari_game and factory.revision > 1:
        preset |= {"clip_rewards": False, "terminal_on_life_loss": False}
        preset |= {} if settings.get("clip_rewards") else algorithm._unclipped
    if settings.get("encoder") is not None:
        preset["normalize_observations"] = False
        if built_in and factory.atari is None:
            preset["frame_stack"] = 1
    elif factory.has_image and (not factory.images if built_in else "network" not in preset):
        preset["network"] = "multi"
    return build_options(algorithm.Options, {**preset, **settings, "preset": name})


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
