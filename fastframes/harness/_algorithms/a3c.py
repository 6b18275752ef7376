"""A3C (Mnih et al., 2016): workers update one shared network, with no lock and no barrier."""

import contextlib
import copy
import functools
import logging
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fastframes.harness._algorithms import rollouts
from fastframes.harness._algorithms.base import FAST, PIXELS, Algorithm, Metrics
from fastframes.harness._algorithms.learners import Learners, Recipe
from fastframes.harness._algorithms.rollouts import (
    ATARI,
    UNCLIPPED,
    ActorCriticOptions,
    Collector,
    Rollout,
)
from fastframes.harness._config.options import option
from fastframes.harness._envs.vectors import Episode, Step
from fastframes.harness._nn.networks import ActorCritic
from fastframes.harness._nn.optim import SharedRMSprop, backward
from fastframes.harness._nn.soap import SOAP
from fastframes.harness._runtime.devices import to_tensor
from fastframes.harness._runtime.logs import log
from fastframes.harness._runtime.seeds import derive_seed, seed_everything
from fastframes.harness._runtime.workers import Portable, in_processes, in_turn


@dataclass(frozen=True)
class A3COptions(ActorCriticOptions):
    workers: int = option(2, "Worker processes", 1)
    rollout_steps: int = option(5, "Steps of each environment between a worker's updates", 1)
    optimizer: str = option(
        "rmsprop",
        "What updates the weights. soap is Adam in the eigenbasis of each layer's gradient "
        "covariance; its time is cubic in a layer's sides, so those over 1,024 get plain Adam. "
        "Fixed on resuming",
        choices=("rmsprop", "soap"),
    )
    steps_per_iteration: int = option(2000, "Steps between reports", 1)


_VECTORS = {
    "envs": 8,
    "rollout_steps": 8,
    "learning_rate": 2e-3,
    "schedule": "linear",
    "normalize_observations": True,
    "normalize_rewards": True,
    "normalize_advantages": False,
    "max_grad_norm": 5,
}
_PRESETS: dict[str, dict[str, Any]] = {
    "discrete": _VECTORS,
    "continuous": {**_VECTORS, "gamma": 0.95},
    "fast": {
        **FAST,
        "envs": 6,
        "rollout_steps": 16,
        "learning_rate": 1.5e-3,
        "gae_lambda": 0.9,
        "entropy_coef": 0.01,
        "value_coef": 0.5,
        "max_grad_norm": 5,
        "steps_per_iteration": 5000,
    },
    "atari": {**ATARI, "rollout_steps": 16, "max_grad_norm": 5, "steps_per_iteration": 5000},
    "classic": {
        **PIXELS,
        "envs": 1,
        "learning_rate": 1e-4,
        "gae_lambda": 1.0,
        "entropy_coef": 0.01,
        "normalize_advantages": False,
        "max_grad_norm": 5,
    },
}


class A3C(Algorithm):
    """One worker's view. `network` is the shared one, and stays in main memory."""

    Options, presets = A3COptions, _PRESETS
    options: A3COptions
    _fixed_options = ("optimizer",)
    _unclipped = UNCLIPPED

    def setup(self) -> None:
        options = self.options
        self.network = ActorCritic(self._blueprint, options.lstm_size if options.lstm else None)
        optimizer = SOAP if options.optimizer == "soap" else SharedRMSprop
        self.optimizer = optimizer(self.network.parameters(), options.learning_rate)

    def start_working(self) -> None:
        """Make the copy that this worker acts and differentiates with."""
        self._own = copy.deepcopy(self.network).to(self.device)
        self._pairs = list(zip(self._own.parameters(), self.network.parameters(), strict=True))
        # Such as the statistics of a batch norm in the user's encoder.
        bodies = (
            nn.ModuleList([n.body, nn.Identity() if n.value_body is None else n.value_body])
            for n in (self._own, self.network)
        )
        self._statistics = list(zip(*(body.buffers() for body in bodies), strict=True))
        self.collector = Collector(self._own, self._role, self.options)
        self.collector.moments = self.network.return_moments
        self._store = rollouts.make_store(
            self._role, self.options.rollout_steps * self.options.envs
        )

    def act(self, obs: Any, explore: bool) -> Any:
        if not len(self.collector):
            for own, shared in (*self._pairs, *self._statistics):
                own.copy_(shared)
        return self.collector.act(obs)

    def player(self, explore: bool) -> Callable[[Any], Any]:
        return rollouts.player(self.network.to(self.device), explore)

    def learn(self, step: Step) -> Metrics | None:
        self._store.add(step)
        self.collector.record(step)
        if len(self.collector) < self.options.rollout_steps:
            return None
        rollout = self.collector.finish(self.options.normalize_advantages)
        metrics = self._update(rollout) if len(rollout.rows()) else None  # All may be absent.
        self._store.clear()
        return metrics

    def _update(self, rollout: Rollout) -> Metrics:
        """Apply the gradient of the worker's copy to the shared network."""
        options, own, rows = self.options, self._own, rollout.rows()
        obs = to_tensor(self._store.get(rows), self.device)
        with own.learning():
            outputs, values = own(obs, rollout.state(rows))
        log_probs = own.distribution.log_prob(outputs, rollout.actions[rows])
        policy_loss = -(log_probs * rollout.advantages[rows]).mean()
        value_loss = (values - rollout.returns[rows]).square().mean()
        entropy = own.distribution.entropy(outputs).mean()
        loss = policy_loss + options.value_coef * value_loss
        norm = backward(loss - options.entropy_coef * entropy, own, options.max_grad_norm)

        for mine, shared in self._pairs:
            shared.grad = None if mine.grad is None else mine.grad.cpu()
        self.optimizer.step()
        for statistic, shared_statistic in self._statistics:
            shared_statistic.copy_(statistic)
        return {
            "learning_rate": self.learning_rate,
            "policy_loss": policy_loss.item(),
            "value_loss": value_loss.item(),
            "entropy": entropy.item(),
            "grad_norm": norm,
        }


class _Report(NamedTuple):
    episodes: list[Episode]
    updates: list[Metrics]
    obs: list[Any]


class _Pace:
    """What the workers follow, in shared memory. They play only the iteration that is under way."""

    def __init__(self, steps: int, workers: int) -> None:
        # A counter for each worker, so that no two processes write the same number.
        self.steps = torch.tensor([steps] + [0] * (workers - 1))
        self.end = torch.tensor(0)  # of the iteration, or -1 once the workers are to exit
        self.rate = torch.tensor(0, dtype=torch.float64)

    def wait_for_work(self) -> bool:
        nap = 1e-4
        while int(self.steps.sum()) >= (end := int(self.end)) >= 0:
            time.sleep(nap := min(2 * nap, 0.05))
        return end >= 0


class A3CWorkers(Learners):
    """This process only holds the shared tensors, and gathers what the workers report."""

    def __init__(self, recipe: Recipe, debug: bool) -> None:
        super().__init__(recipe)
        self._debug = debug

    @property
    def most_iteration_steps(self) -> int:
        return self._rounded_up(self.options.rollout_steps * self.options.envs)

    def _open(self, seed: int) -> None:
        options = self.options
        self._pace = pace = _Pace(self.steps, options.workers)
        gradients = []  # for histograms
        for parameter in _parameters(self):
            parameter.grad = torch.zeros_like(parameter)
            gradients.append(parameter.grad)
        tensors = {name: tensor.detach() for name, tensor in self.tensors().items()}
        for tensor in (*vars(pace).values(), *gradients, *tensors.values()):
            tensor.share_memory_()
        shared = Portable(self.recipe), pace, tensors, gradients
        jobs = [
            functools.partial(_work, index, derive_seed(seed, index), *shared)
            for index in range(options.workers)
        ]
        self._reports = in_turn(jobs) if self._debug else in_processes(jobs, options.log_level)
        self._opened.callback(self._reports.close)
        self._opened.callback(pace.end.fill_, -1)

    def _iterate(self, end: int) -> tuple[list[Episode], list[Metrics]]:
        episodes, updates, pace = [], [], self._pace
        while self.steps < end:
            pace.rate.fill_(self.members[0]._schedule(self.steps))
            pace.end.fill_(end)
            report = next(self._reports)
            self.count(self.options.rollout_steps * self.options.envs)
            episodes += report.episodes
            updates += report.updates
            self.recent_obs = report.obs
        return episodes, updates


def _work(
    index: int,
    seed: int,
    recipe: Portable[Recipe],
    pace: _Pace,
    tensors: dict[str, Tensor],
    gradients: list[Tensor],
) -> Generator[_Report, None, None]:
    """A worker's loop. It builds learners of its own, and gives them the shared tensors."""
    learners = Learners(recipe.value)
    options, learners.threads = learners.options, 1
    for name, tensor in learners.tensors().items():
        tensor.data = tensors[name]
    for member in learners.members:
        member.start_working()
    seed_everything(seed)
    with contextlib.closing(learners):
        learners.start(seed, lambda _: float(pace.rate))
        log(logging.INFO, "worker started", worker=index, seed=seed)
        while pace.wait_for_work():
            for member in learners.members:
                member._follow_schedule(learners.steps)
            count = options.rollout_steps * options.envs
            episodes, updates = learners._iterate(learners.steps + count)
            pace.steps[index] += count
            if options.histograms:
                for parameter, shown in zip(_parameters(learners), gradients, strict=True):
                    shown.copy_(shown if parameter.grad is None else parameter.grad)
            yield _Report(episodes, updates, learners.recent_obs if options.histograms else [])


def _parameters(learners: Learners) -> list[Tensor]:
    return [parameter for member in learners.members for parameter in member.network.parameters()]
