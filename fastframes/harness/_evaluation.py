"""Playing episodes with a checkpoint's policy."""

import os
from typing import Any

import numpy as np
import torch

from fastframes.harness._agent import torch_threads
from fastframes.harness._agents import agent_type, resolve_options
from fastframes.harness._checkpoints import Checkpoint
from fastframes.harness._envs import EnvList, Episode
from fastframes.harness._seeding import MAX_SEED, derive_seed
from fastframes.harness._task import Task
from fastframes.harness._values import to_int


def evaluate(
    run: str | os.PathLike[str],
    *,
    checkpoint: str = "best",
    episodes: int | str = 10,
    seed: int | str = 0,
    env: str | None = None,
    explore: bool = False,
) -> dict[str, Any]:
    """Play and summarise episodes. Episode `i` depends only on `seed` and `i`."""
    episodes, seed = to_int("episodes", episodes, 1), to_int("seed", seed, 0, MAX_SEED)
    found = Checkpoint.find(run, checkpoint)
    task, name = Task(env or _saved_env(found)), found.metadata["agent"]
    options = resolve_options(name, task, {}, found)
    played: list[Episode] = []
    with torch_threads(1), torch.no_grad(), task.make(options) as game:
        agent = agent_type(name)(task, options)
        agent.load_network(found)
        for index in range(episodes):
            # A longer path than any in training, so that these episodes are new to the agent.
            episode_seed = derive_seed(seed, index, 0, 0)
            torch.manual_seed(episode_seed)
            envs = EnvList([game], options, episode_seed)
            while len(played) == index:
                envs.step(agent.network.distribution.to_env(agent.act(envs.obs, explore)))
                played += envs.take_episodes()
    returns = [episode.total_reward for episode in played]
    return {
        "agent": name,
        "env": task.id,
        "checkpoint": str(found.path),
        "steps": found.steps,
        "seed": seed,
        "explore": explore,
        "episodes": episodes,
        "return_mean": float(np.mean(returns)),
        "return_std": float(np.std(returns)),
        "length_mean": float(np.mean([episode.length for episode in played])),
        "returns": returns,
    }


def _saved_env(checkpoint: Checkpoint) -> str:
    env: str | None = checkpoint.metadata["env"]
    if env is None:
        raise ValueError(f"{checkpoint.path} was trained on a factory: name an id with --env")
    if ":" in env:
        raise ValueError(
            f"{checkpoint.path} names {env!r}, which imports a module: if you trust it, pass "
            "that id with --env"
        )
    return env
