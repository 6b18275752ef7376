"""What the algorithms have in common."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import torch
from gymnasium.vector.utils import batch_space
from torch import Tensor, nn

from fastframes._replay._core import usable_cpus
from fastframes.harness._checkpoints import Checkpoint
from fastframes.harness._envs import Episode, Observations, to_array
from fastframes.harness._envs import mean_metrics as mean_metrics
from fastframes.harness._memory import Memory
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
    """Networks, their optimisers and the loop that trains them.

    There is a network for each of `roles`: just one, unless agents have separate policies.
    """

    options_type: ClassVar[type[Options]]
    network_type: type[NetworkT]

    def __init__(self, task: Task, options: OptionsT, debug: bool = False) -> None:
        self.task, self.options, self.debug = task, options, debug
        self.device = _usable_device(options.device)
        self.threads = options.threads or (1 if options.network == "mlp" else _usable_threads())
        self.roles = task.roles(options)
        with torch_threads(1):  # The orthogonal initialisation's bits depend on the threads.
            self.networks = [
                self.network_type(r.observation_space, r.action_space, r.encoding.images, options)
                for r in self.roles
            ]
        self.optimizers = [self.make_optimizer(network) for network in self.networks]
        self.network, self.optimizer = self.networks[0], self.optimizers[0]
        self.steps = 0
        self.recent_obs: Sequence[Observations] = ()  # Inputs for histograms of activations.

    def make_optimizer(self, network: NetworkT) -> torch.optim.Optimizer:
        """Put the network where it is updated, and return its optimiser."""
        network.to(self.device)
        fused = self.device.type in ("cpu", "cuda")
        return torch.optim.Adam(network.parameters(), eps=1e-5, fused=fused)

    @abstractmethod
    def iterations(self, schedule: Schedule, seed: int) -> Generator[Iteration, None, None]:
        """Train without end, counting `steps`. Closing the generator frees all that it started."""

    def act(
        self, obs: Observations, explore: bool, policy: int = 0, memory: Memory | None = None
    ) -> Tensor:
        """The likeliest actions or, to explore, those that training would draw."""
        network = self.networks[policy]
        outputs = network.outputs(to_tensor(obs, self.device), memory)
        distribution = network.distribution
        return distribution.sample(outputs) if explore else distribution.mode(outputs)

    def calibrate(self, seed: int) -> None:
        """Give the input scalers their first statistics, from random play."""
        if not self.options.normalize_observations:
            return
        options = dataclasses.replace(self.options, envs=4)
        actions = [batch_space(r.action_space, options.envs * len(r.agents)) for r in self.roles]
        for index, space in enumerate(actions):
            space.seed(seed + index)
        with contextlib.closing(self.task.make_batch(options, seed, self.threads)) as envs:
            for _ in range(_CALIBRATION_STEPS // options.envs):
                envs.step_groups([space.sample() for space in actions])
                for network, group in zip(self.networks, envs.groups, strict=True):
                    obs = to_array(group.obs)
                    if len(obs := obs if group.active is None else obs[group.active]):
                        network.scaler.observe(to_tensor(obs, self.device))

    def spaces(self) -> dict[str, Any]:
        """What a checkpoint's weights depend on in the environment."""
        if len(self.roles) == 1:
            return self.roles[0].describe()
        return {str(role.agents[0]): role.describe() for role in self.roles}

    def save(self, folder: Path) -> None:
        Checkpoint.write_tensors(folder, self.tensors())

    def tensors(self) -> dict[str, Tensor]:
        tensors = prefixed("network", joined(self.networks).state_dict())
        for name, _, state in self.parameters():
            tensors |= prefixed(f"optimizer/{name}", state)
        return tensors

    def parameters(self) -> Iterator[tuple[str, Tensor, dict[str, Tensor]]]:
        """Each parameter of every network, between its name and its optimiser's state."""
        names = {parameter: name for name, parameter in joined(self.networks).named_parameters()}
        for network, optimizer in zip(self.networks, self.optimizers, strict=True):
            for parameter in network.parameters():
                yield names[parameter], parameter, optimizer.state[parameter]

    def load_network(self, checkpoint: Checkpoint) -> None:
        # In order, which is that of the networks.
        if list(checkpoint.metadata["spaces"].items()) != list(self.spaces().items()):
            raise ValueError(
                f"{checkpoint.path} is for {checkpoint.metadata['spaces']}, but {self.task.name} "
                f"has {self.spaces()}: use the environment and the options that it was trained with"
            )
        checkpoint.load_into(joined(self.networks), "network")
        self.steps = checkpoint.steps

    def load(self, checkpoint: Checkpoint) -> None:
        self.load_network(checkpoint)
        for name, parameter, state in self.parameters():
            # Statistics take the parameter's strides, which fused optimisers assume.
            state |= {
                key: torch.empty_like(parameter).copy_(value)
                if value.ndim
                else value.to(parameter.device)
                for key, value in checkpoint.tensors(f"optimizer/{name}").items()
            }


def joined(networks: Sequence[nn.Module]) -> nn.Module:
    """One module, whose names start with the network's number if there are several."""
    return networks[0] if len(networks) == 1 else nn.ModuleList(networks)


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def to_tensor(obs: Observations, device: torch.device) -> Tensor:
    return torch.as_tensor(to_array(obs), device=device)


@contextlib.contextmanager
def torch_threads(count: int) -> Iterator[None]:
    previous = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous)


def _usable_threads() -> int:
    """PyTorch's own choice, which follows OMP_NUM_THREADS, within the affinity and the quota."""
    return min(torch.get_num_threads(), usable_cpus())


def _usable_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise ValueError(f"device {name!r} cannot be used: {cause}") from None
    return device
