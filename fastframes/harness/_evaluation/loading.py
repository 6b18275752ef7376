"""From an agent's name, class or object to something that plays, and a record of what it is."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fastframes.harness._algorithms.base import Algorithm
from fastframes.harness._algorithms.choosing import (
    ALGORITHMS,
    Encoders,
    as_algorithm,
    make_recipe,
    name_of,
)
from fastframes.harness._config.options import Options, build_options, declared
from fastframes.harness._config.values import imported, to_int, unknown
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._envs.masks import AUTO
from fastframes.harness._evaluation.baselines import BruteForce, Fixed, Random
from fastframes.harness._evaluation.cells import Dynamic, GreedyAll, GreedyBest
from fastframes.harness._evaluation.players import Custom, Player, Team, Trained
from fastframes.harness._runs.checkpoints import Checkpoint
from fastframes.harness._runtime.seeds import MAX_SEED, generators_kept

AnyAgent = str | Player | type[Player] | type[Algorithm]

# The options that shape episodes or their display, whoever plays.
PLAY_OPTIONS = ("episode_length", "sticky_actions", "progress_bar", "action_mask")
# Those that a trained agent takes from the user, and not from its checkpoint.
_TRAINED_OPTIONS = ("device", "encoder", "action_mask")

_BASELINES: dict[str, Callable[..., Team]] = {
    "random": Random,
    "fixed": Fixed,
    "brute-force": BruteForce,
    "greedy-best": GreedyBest,
    "greedy-all": GreedyAll,
    "dynamic": Dynamic,
}


@dataclass(frozen=True)
class Loaded:
    """An agent that is ready to play. Without a `seed`, its draws follow the episodes' seed."""

    name: str
    factory: EnvFactory
    team: Team
    options: Options
    seed: int | None
    metadata: dict[str, Any]


def check_agent(agent: AnyAgent) -> str:
    """The agent's name, if there is such an agent."""
    if (algorithm := as_algorithm(agent)) is not None:
        return name_of(algorithm)
    if not isinstance(agent, str):
        if not isinstance(agent, Player):  # A class with the two methods passes as well.
            raise TypeError(
                f"agent must be a name or an Algorithm's class, or have reset(env, seed) and "
                f"act(obs), not {agent!r}"
            )
        return (agent if isinstance(agent, type) else type(agent)).__name__
    names = [*ALGORITHMS, *_BASELINES]
    if agent in names or ":" in agent:
        return agent
    error = str(unknown("agent", agent, names))
    lead = f"{error} Or" if error.endswith("?") else f"unknown agent {agent!r}:"
    raise ValueError(f"{lead} choose from {', '.join(names)}")


def load(
    factory: EnvFactory,
    agent: AnyAgent,
    checkpoint: Checkpoint | None,
    explore: bool,
    seed: int | None,
    settings: Mapping[str, Any],
    agent_options: Mapping[str, Any],
    encoders: Encoders,
) -> Loaded:
    name = check_agent(agent)
    seed = None if seed is None else to_int("seed", seed, 0, MAX_SEED)
    team: Team
    used: dict[str, Any]
    if (algorithm := as_algorithm(agent)) is not None:
        _arguments(name, lambda: None, agent_options)
        if checkpoint is None:
            raise ValueError(f"{name} has no checkpoint to play: train it first, or name a run")
        own = {key: settings[key] for key in _TRAINED_OPTIONS if key in settings}
        recipe = make_recipe(factory, algorithm, own, checkpoint, encoders)
        factory = recipe.factory
        if "action_mask" in own:
            recipe = dataclasses.replace(recipe, options=factory.with_mask_key(recipe.options))
        with generators_kept():
            team, options, used = Trained(recipe, checkpoint, explore), recipe.options, {}
    else:
        if checkpoint is not None:
            raise ValueError(f"{name} is not trained, so it takes no run: leave out one of them")
        if explore:
            raise ValueError(f"only a trained agent explores: leave that out for {name}")
        team, used = _untrained(factory, agent, name, agent_options)
        if stray := sorted({"device", "encoder"} & settings.keys()):
            raise ValueError(f"{name} has no network: leave out {' and '.join(stray)}")
        options = Options()
        if not isinstance(team, Custom):
            wanted = with_settings(options, {"action_mask": settings.get("action_mask", AUTO)})
            team.mask_key = factory.with_mask_key(wanted).action_mask
    chosen = {key: settings[key] for key in PLAY_OPTIONS if key in settings}
    options = with_settings(options, chosen)
    team.check(factory, options)
    trained = {} if checkpoint is None else checkpoint.metadata
    metadata = {
        "agent": name,
        "agent_options": used,
        "env": factory.name,
        "env_kwargs": factory.kwargs,
        "checkpoint": None if checkpoint is None else str(checkpoint.path),
        "training_steps": None if checkpoint is None else checkpoint.steps,
        "training_seed": trained.get("seed"),
        "stop_criteria": trained.get("stop_criteria"),
        "policies": options.policies if trained and factory.multi_agent else None,
        "lstm": getattr(options, "lstm", False) if trained else None,
        "explore": bool(explore),
    }
    return Loaded(name, factory, team, options, seed, metadata)


def with_settings(options: Options, settings: Mapping[str, Any]) -> Options:
    checked = build_options(Options, settings)
    return dataclasses.replace(options, **{name: getattr(checked, name) for name in settings})


def option_names(agent: AnyAgent) -> list[str]:
    """What a configuration may set for this agent."""
    algorithm = as_algorithm(agent)
    return list(PLAY_OPTIONS if algorithm is None else declared(algorithm.Options))


def _untrained(
    factory: EnvFactory, agent: AnyAgent, name: str, options: Mapping[str, Any]
) -> tuple[Team, dict[str, Any]]:
    """The agent, and the value of each option that it takes."""
    if isinstance(agent, str) and agent in _BASELINES:
        names = _arguments(name, _BASELINES[agent], options)
        team = _BASELINES[agent](**options)
        return team, {option: getattr(team, option) for option in names}
    player: Any = _imported(agent) if isinstance(agent, str) else agent
    if not isinstance(player, type):
        _arguments(name, lambda: None, options)
        return Custom(player, factory.multi_agent), {}
    return Custom(player(**options), factory.multi_agent), dict(options)


def _arguments(name: str, make: Callable[..., object], options: Mapping[str, Any]) -> list[str]:
    names = list(inspect.signature(make).parameters)
    for option in options:
        if not names:
            raise ValueError(f"{name} takes no options: leave out {option}")
        if option not in names:
            raise unknown(f"{name} option", option, names)
    return names


def _imported(path: str) -> Any:
    found = imported(path)
    if not isinstance(found, Player):
        raise ValueError(f"{path} must name a class with reset(env, seed) and act(obs)")
    return found
