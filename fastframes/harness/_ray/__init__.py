"""Training with the environments in Ray's actors. Ray is imported only once it is needed."""

from fastframes._extras import require
from fastframes.harness._algorithms.a3c import A3C
from fastframes.harness._algorithms.dqn import DQN
from fastframes.harness._algorithms.learners import Learners, Recipe
from fastframes.harness._algorithms.ppo import PPO


def connect(ray: bool | str) -> None:
    """`ray` is a cluster's address, or else says nothing about where Ray runs."""
    if not isinstance(ray, bool | str):
        raise TypeError(f"ray must be True, False or a cluster's address, not {ray!r}")
    require("ray", "ray", "Training on Ray")
    from fastframes import distributed

    distributed.connect(ray if isinstance(ray, str) else None)


def check_without_workers(recipe: Recipe) -> None:
    if recipe.algorithm is not A3C and recipe.options.workers is not None:
        raise ValueError("workers counts the actors of one run on Ray: train with ray, or unset it")


def learners_on_ray(recipe: Recipe, debug: bool, ray: bool | str) -> Learners:
    """Refusals come before Ray starts."""
    algorithm, factory = recipe.algorithm, recipe.factory
    if algorithm is A3C:
        raise ValueError("a3c's workers share memory, so of ours only ppo and dqn can train on Ray")
    if debug:
        raise ValueError("debug keeps everything in this process, so it cannot train on Ray")
    if factory.multi_agent and algorithm is DQN:
        raise ValueError(f"dqn on Ray takes one agent, but {factory.name} has several: use ppo")
    require("ray", "ray", "Training on Ray")
    from fastframes.harness._ray import actors, dqn, ppo, remote

    actors.share_out(recipe.options)
    kinds: dict[type, type[Learners]] = {DQN: dqn.RayDQN, PPO: ppo.RayPPO}
    learners = kinds.get(algorithm, remote.RemoteLearners)(recipe)
    connect(ray)
    return learners
