"""What the algorithms have in common."""

import contextlib
import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from gymnasium.vector.utils import batch_space
from torch import Tensor

from fastframes.harness._checkpoints import Checkpoint
from fastframes.harness._envs import Episode, Observations, to_array
from fastframes.harness._networks import Network
from fastframes.harness._optim import Schedule
from fastframes.harness._options import Options
from fastframes.harness._task import Task

OptionsT = TypeVar("OptionsT", bound=Options)
NetworkT = TypeVar("NetworkT", bound=Network)

_CALIBRATION_STEPS = 1024


@dataclass(frozen=True)
class Iteration:
    episodes: list[Episode]
    metrics: dict[str, float]


class Agent(ABC, Generic[OptionsT, NetworkT]):
    """A network, its optimiser and the loop that trains them."""

    options_type: ClassVar[type[Options]]
    network_type: type[NetworkT]

    def __init__(self, task: Task, options: OptionsT, debug: bool = False) -> None:
        self.task, self.options, self.debug = task, options, debug
        self.device = _usable_device(options.device)
        self.threads = options.threads or (1 if options.network == "mlp" else _usable_threads())
        self.observation_space = task.observation_space(options)
        with torch_threads(1):  # The orthogonal initialisation's bits depend on the threads.
            self.network = self.network_type(
                self.observation_space, task.action_space, task.images, options
            )
        self.optimizer = self.make_optimizer()
        self.steps = 0
        self.recent_obs: Observations | None = None  # The input for histograms of activations.

    def make_optimizer(self) -> torch.optim.Optimizer:
        """Put the network where it is updated, and return its optimiser."""
        self.network.to(self.device)
        fused = self.device.type in ("cpu", "cuda")
        return torch.optim.Adam(self.network.parameters(), eps=1e-5, fused=fused)

    @abstractmethod
    def iterations(self, schedule: Schedule, seed: int) -> Generator[Iteration, None, None]:
        """Train without end, counting `steps`. Closing the generator frees all that it started."""

    def act(self, obs: Observations, explore: bool) -> Tensor:
        """The likeliest actions or, to explore, those that training would draw."""
        outputs = self.network.outputs(to_tensor(obs, self.device))
        distribution = self.network.distribution
        return distribution.sample(outputs) if explore else distribution.mode(outputs)

    def calibrate(self, seed: int) -> None:
        """Give the input scaler its first statistics, from random play."""
        if not self.options.normalize_observations:
            return
        options = dataclasses.replace(self.options, envs=4)
        actions = batch_space(self.task.action_space, options.envs)
        actions.seed(seed)
        with contextlib.closing(self.task.make_batch(options, seed, self.threads)) as envs:
            for _ in range(_CALIBRATION_STEPS // options.envs):
                envs.step(actions.sample())
                self.network.scaler.observe(to_tensor(envs.obs, self.device))

    def spaces(self) -> dict[str, str]:
        """What a checkpoint's weights depend on in the environment."""
        return {
            "observations": f"{self.observation_space.dtype}{list(self.observation_space.shape)}",
            "actions": " ".join(str(self.task.action_space).split()),
        }

    def save(self, folder: Path) -> None:
        Checkpoint.write_tensors(folder, self.tensors())

    def tensors(self) -> dict[str, Tensor]:
        tensors = prefixed("network", self.network.state_dict())
        for name, parameter in self.network.named_parameters():
            tensors |= prefixed(f"optimizer/{name}", self.optimizer.state.get(parameter, {}))
        return tensors

    def load_network(self, checkpoint: Checkpoint) -> None:
        if checkpoint.metadata["spaces"] != self.spaces():
            raise ValueError(
                f"{checkpoint.path} is for {checkpoint.metadata['spaces']}, but {self.task.name} "
                f"has {self.spaces()}: use the environment and the options that it was trained with"
            )
        checkpoint.load_into(self.network, "network")
        self.steps = checkpoint.steps

    def load(self, checkpoint: Checkpoint) -> None:
        self.load_network(checkpoint)
        for name, parameter in self.network.named_parameters():
            # Statistics take the parameter's strides, which fused optimisers assume.
            self.optimizer.state[parameter] |= {
                key: torch.empty_like(parameter).copy_(value)
                if value.ndim
                else value.to(parameter.device)
                for key, value in checkpoint.tensors(f"optimizer/{name}").items()
            }


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def to_tensor(obs: Observations, device: torch.device) -> Tensor:
    return torch.as_tensor(to_array(obs), device=device)


def mean_metrics(rows: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """The mean of each name, over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


def _usable_threads() -> int:
    """PyTorch's own choice, which follows OMP_NUM_THREADS, within this process's affinity."""
    affinity = getattr(os, "sched_getaffinity", None)
    threads = torch.get_num_threads()
    return min(threads, len(affinity(0))) if affinity else threads


def _usable_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"device {name!r} cannot be used: {cause}") from None
    return device
