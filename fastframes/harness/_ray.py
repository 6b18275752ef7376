"""The harness's ways into Ray, which is imported only once one is taken."""

from pathlib import Path
from typing import Any

from fastframes._extras import require
from fastframes.harness._agent import Agent
from fastframes.harness._agents import agent_type
from fastframes.harness._options import DQNOptions, Options, PPOOptions
from fastframes.harness._task import Task

SEARCH_FILE = "search.json"


def is_search(folder: Path | None) -> bool:
    return folder is not None and (folder / SEARCH_FILE).is_file()


def connect(ray: bool | str) -> None:
    """`ray` is a cluster's address, or else says nothing about where Ray runs."""
    if not isinstance(ray, bool | str):
        raise TypeError(f"ray must be True, False or a cluster's address, not {ray!r}")
    require("ray", "ray", "Training on Ray")
    from fastframes import distributed

    distributed.connect(ray if isinstance(ray, str) else None)


def check_without_workers(options: Options) -> None:
    if isinstance(options, PPOOptions | DQNOptions) and options.workers is not None:
        raise ValueError("workers counts the actors of one run on Ray: train with ray, or unset it")


def make_agent(
    name: str, task: Task, options: Options, debug: bool, ray: bool | str
) -> Agent[Any, Any]:
    """The agent, with Ray connected if it is to use it. Refusals come before Ray starts."""
    if ray is False:
        check_without_workers(options)
        return agent_type(name)(task, options, debug)
    if not isinstance(options, PPOOptions | DQNOptions):
        raise ValueError(f"{name}'s workers share memory, so only ppo and dqn can train on Ray")
    if debug:
        raise ValueError("debug keeps everything in this process, so it cannot train on Ray")
    if task.multi_agent and isinstance(options, DQNOptions):
        raise ValueError(f"dqn on Ray takes one agent, but {task.name} has several: use ppo")
    require("ray", "ray", "Training on Ray")
    from fastframes.harness import _ray_actors, _ray_dqn, _ray_ppo

    _ray_actors.share_out(options)
    agent = (
        _ray_ppo.RayPPO(task, options)
        if isinstance(options, PPOOptions)
        else _ray_dqn.RayDQN(task, options)
    )
    connect(ray)
    return agent
