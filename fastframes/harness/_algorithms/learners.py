"""A learner for each policy, and the loop in which they play and learn."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from gymnasium.vector.utils import batch_space
from torch import Tensor

import fastframes
from fastframes.harness._algorithms import state
from fastframes.harness._algorithms.base import Algorithm, Metrics
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._envs.vectors import Episode, Step, Vector, mean_metrics
from fastframes.harness._nn.networks import scalers
from fastframes.harness._nn.optim import Schedule
from fastframes.harness._runs.checkpoints import Checkpoint
from fastframes.harness._runtime.devices import to_tensor, torch_threads

_CALIBRATION_STEPS, _CALIBRATION_ENVS = 1024, 4


@dataclass(frozen=True)
class Recipe:
    """All that it takes to build the same learners in another process."""

    factory: EnvFactory
    algorithm: type[Algorithm]
    options: Any


@dataclass(frozen=True)
class Iteration:
    episodes: list[Episode]
    metrics: dict[str, float]


class Learners:
    """There is one learner, unless agents have separate policies."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.options = recipe, recipe.options
        self.roles = recipe.factory.roles(self.options)
        self.members: list[Any] = [recipe.algorithm(role, self.options) for role in self.roles]
        self.threads: int = max(member._threads for member in self.members)
        several = len(self.members) > 1
        self.tagged = {f"{n}." if several else "": member for n, member in enumerate(self.members)}
        self.steps = 0
        self.recent_obs: list[Any] = []  # Inputs for histograms of activations.
        self._opened = contextlib.ExitStack()

    def start(self, seed: int, schedule: Schedule) -> None:
        """Open the environments, until `close`."""
        for policy, member in enumerate(self.members):
            member._schedule = schedule
            for buffer in state.buffers(member).values():
                buffer.seed(seed + policy)
        self._open(seed)

    def _open(self, seed: int) -> None:
        self.envs: Vector = self.recipe.factory.vector(
            self.options, self.options.envs, seed, self.threads
        )
        self._opened.callback(self.envs.close)

    def close(self) -> None:
        self._opened.close()

    def iterate(self) -> Iteration:
        for member in self.members:
            member._follow_schedule(self.steps)
        episodes, updates = self._iterate(self.steps + self.options.steps_per_iteration)
        reports = mean_metrics([member.report() for member in self.members])
        metrics = {"learning_rate": self.members[0].learning_rate} | mean_metrics(updates) | reports
        if buffers := [b for member in self.members for b in state.buffers(member).values()]:
            metrics["buffer_transitions"] = held = sum(map(len, buffers))
            metrics["bytes_per_transition"] = sum(b.nbytes for b in buffers) / max(held, 1)
        return Iteration(episodes, metrics)

    def _iterate(self, end: int) -> tuple[list[Episode], list[Metrics]]:
        """Play and learn until the run has `end` steps."""
        updates = []
        with torch_threads(getattr(self.members[0], "_acting_threads", self.threads)):
            while self.steps < end:
                steps = self.play()
                self.count(self.options.envs)
                updates += [m.learn(step) for m, step in zip(self.members, steps, strict=True)]
        self.recent_obs = self.envs.obs
        return self.envs.take_episodes(), [update for update in updates if update]

    @torch.no_grad()
    def play(self) -> list[Step]:
        """One step of all environments."""
        seen = zip(self.members, self.envs.obs, strict=True)
        return self.envs.step([m.act(to_tensor(obs, m.device), True) for m, obs in seen])

    def count(self, steps: int) -> None:
        self.steps += steps
        for member in self.members:
            member.steps = self.steps

    def calibrate(self, seed: int) -> None:
        """Give the input scalers their first statistics, from random play."""
        if not self.options.normalize_observations:
            return
        count, members = _CALIBRATION_ENVS, self.members
        actions = [batch_space(role.action_space, count * len(role.agents)) for role in self.roles]
        for policy, space in enumerate(actions):
            space.seed(seed + policy)
        inputs = [scalers(*state.modules(member).values()) for member in members]
        envs = self.recipe.factory.vector(self.options, count, seed, self.threads)
        with contextlib.closing(envs):
            for _ in range(_CALIBRATION_STEPS // count):
                envs.step([space.sample() for space in actions])
                for policy, member in enumerate(members):
                    obs = to_tensor(envs.obs[policy][envs.active(policy)], member.device)
                    for scaler in inputs[policy]:
                        scaler.observe(obs)

    def spaces(self) -> dict[str, Any]:
        """What a checkpoint's weights depend on in the environment."""
        if len(self.roles) == 1:
            return self.roles[0].describe()
        return {str(role.agents[0]): role.describe() for role in self.roles}

    def tensors(self) -> dict[str, Tensor]:
        found = (state.tensors(member, tag) for tag, member in self.tagged.items())
        return {name: tensor for tensors in found for name, tensor in tensors.items()}

    def save(self, folder: Path) -> None:
        Checkpoint.write_tensors(folder, self.tensors())
        for tag, member in self.tagged.items():
            for attribute, buffer in state.buffers(member).items():
                buffer.save(_buffer_file(folder, attribute, tag))

    def load_weights(self, checkpoint: Checkpoint) -> None:
        saved, name = checkpoint.metadata["spaces"], self.recipe.factory.name
        if list(saved.items()) != list(self.spaces().items()):  # In order: that of the policies.
            raise ValueError(
                f"{checkpoint.path} is for {saved}, but {name} has {self.spaces()}: use the "
                "environment and the options that it was trained with"
            )
        for tag, member in self.tagged.items():
            state.load_weights(member, tag, checkpoint)
        self.count(checkpoint.steps)

    def load(self, checkpoint: Checkpoint) -> None:
        for name in self.recipe.algorithm._fixed_options:
            if (saved := checkpoint.metadata["options"][name]) != getattr(self.options, name):
                raise ValueError(f"{name} must stay {saved} to resume {checkpoint.path}")
        self.load_weights(checkpoint)
        for tag, member in self.tagged.items():
            state.load_statistics(member, tag, checkpoint)
            for attribute in state.buffers(member):
                file = _buffer_file(checkpoint.path, attribute, tag)
                setattr(member, attribute, fastframes.ReplayBuffer.load(file))


def _buffer_file(folder: Path, attribute: str, tag: str) -> Path:
    return folder / (f"{attribute}-{tag}bin" if tag else f"{attribute}.bin")
