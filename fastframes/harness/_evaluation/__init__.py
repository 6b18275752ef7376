"""Playing episodes with any agent, and the tables and pictures that come of them."""

import os
from collections.abc import Mapping
from typing import Any

from fastframes.harness._algorithms.choosing import ALGORITHMS, take_encoder
from fastframes.harness._config.values import to_int, to_path
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._evaluation.loading import check_agent, load
from fastframes.harness._evaluation.running import run_episodes
from fastframes.harness._runs.checkpoints import Checkpoint
from fastframes.harness._runtime.seeds import MAX_SEED


def evaluate(
    run: str | os.PathLike[str] | None = None,
    *,
    agent: str | None = None,
    env: str | None = None,
    env_kwargs: Mapping[str, Any] | str | None = None,
    checkpoint: str = "best",
    episodes: int | str = 10,
    seed: int | str = 0,
    explore: bool = False,
    out: str | None = None,
    settings: Mapping[str, Any] | None = None,
    agent_options: Mapping[str, Any] | None = None,
    **how: Any,
) -> dict[str, Any]:
    """What `fastframes eval` does and prints. `how` goes to `run_episodes`."""
    episodes, seed = to_int("episodes", episodes, 1), to_int("seed", seed, 0, MAX_SEED)
    found = None if run is None else Checkpoint.find(run, checkpoint)
    if agent is None:
        if found is None:
            raise ValueError("name a RUN to evaluate, or a baseline with --agent NAME --env ID")
        agent = found.metadata["agent"]
        if agent not in ALGORITHMS:  # Any other name could import a module.
            raise ValueError(
                f"{found.path} was trained with {agent!r}, and loading imports nothing: name that "
                "class with --agent MODULE:CLASS"
            )
    check_agent(agent)
    factory = EnvFactory(env or _saved_env(found), env_kwargs, found.metadata if found else None)
    encoders = take_encoder(settings := dict(settings or {}))
    loaded = load(factory, agent, found, explore, None, settings, agent_options or {}, encoders)
    folder = None if out is None else to_path(out)
    result = run_episodes(
        loaded, seed, episodes, folder=folder, write_results=out is not None, **how
    )
    return {
        "agent": loaded.name,
        "env": factory.id,
        "env_kwargs": factory.kwargs,
        "checkpoint": result.metadata["checkpoint"],
        "steps": result.metadata["training_steps"],
        "seed": seed,
        "explore": explore,
        "episodes": episodes,
        "return_mean": result.return_mean,
        "return_std": result.return_std,
        "length_mean": result.length_mean,
        "returns": result.returns,
        "info": result.info,
        "files": [str(file) for file in result.files],
    }


def _saved_env(checkpoint: Checkpoint | None) -> str:
    if checkpoint is None:
        raise ValueError("name the environment to play with --env ID")
    env: str | None = checkpoint.metadata["env"]
    if env is None:
        raise ValueError(f"{checkpoint.path} was trained on a factory: name an id with --env")
    if ":" in env:
        raise ValueError(
            f"{checkpoint.path} names {env!r}, which imports a module: if you trust it, pass "
            "that id with --env"
        )
    return env
