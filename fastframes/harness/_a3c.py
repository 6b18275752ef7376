"""A3C (Mnih et al., 2016): workers update one shared network, with no lock and no barrier."""

import contextlib
import copy
import functools
import logging
from collections.abc import Generator
from dataclasses import dataclass

import torch
from torch import Tensor

from fastframes.harness._agent import Agent, Iteration, mean_metrics, to_tensor
from fastframes.harness._envs import Episode, Observations
from fastframes.harness._logs import log
from fastframes.harness._networks import ActorCritic
from fastframes.harness._optim import Schedule, SharedRMSprop, backward, set_learning_rate
from fastframes.harness._options import A3COptions
from fastframes.harness._rollout import Collector
from fastframes.harness._seeding import derive_seed, seed_everything
from fastframes.harness._workers import in_processes, in_turn


@dataclass(frozen=True)
class _Report:
    episodes: list[Episode]
    metrics: dict[str, float]
    obs: Observations | None


class A3C(Agent[A3COptions, ActorCritic]):
    options_type = A3COptions
    network_type = ActorCritic
    optimizer: SharedRMSprop

    def make_optimizer(self, network: ActorCritic) -> SharedRMSprop:
        # The shared weights stay in main memory; only the workers' copies go to the device.
        return SharedRMSprop(network.parameters())

    def iterations(self, schedule: Schedule, seed: int) -> Generator[Iteration, None, None]:
        options = self.options
        self.network.share_memory()
        self.optimizer.share_memory()
        # A counter for each worker, so that no two processes write the same number.
        steps = torch.zeros(options.workers, dtype=torch.int64)
        steps[0] = self.steps
        gradients = [torch.zeros_like(p) for p in self.network.parameters()]
        for tensor in (steps, *gradients):
            tensor.share_memory_()  # type: ignore[no-untyped-call]
        jobs = [
            functools.partial(self._work, index, schedule, seed, steps, gradients)
            for index in range(options.workers)
        ]
        stream = in_turn(jobs) if self.debug else in_processes(jobs, options.log_level)
        with contextlib.closing(stream):
            while True:
                reports: list[_Report] = []
                end = self.steps + options.steps_per_iteration
                while self.steps < end:
                    reports.append(next(stream))
                    self.steps += options.rollout_steps * options.envs
                self.recent_obs = [reports[-1].obs]
                for parameter, gradient in zip(self.network.parameters(), gradients, strict=True):
                    parameter.grad = gradient.clone()
                yield Iteration(
                    [episode for report in reports for episode in report.episodes],
                    mean_metrics([report.metrics for report in reports]),
                )

    def _work(
        self, index: int, schedule: Schedule, seed: int, steps: Tensor, gradients: list[Tensor]
    ) -> Generator[_Report, None, None]:
        """A worker's loop. In its process, `self` is a copy whose tensors are the shared ones."""
        options, shared = self.options, self.network
        seed_everything(seed := derive_seed(seed, index))
        local = copy.deepcopy(shared).to(self.device)
        pairs = list(zip(local.parameters(), shared.parameters(), strict=True))
        held: list[object] = []  # For images these are LazyFrames, which share their frames.
        with contextlib.closing(self.task.make_list(options, seed)) as envs:
            log(logging.INFO, "worker started", worker=index, seed=seed)
            collector = Collector(envs, local, shared.return_moments, options)
            while True:
                with torch.no_grad():
                    for mine, theirs in pairs:
                        mine.copy_(theirs)

                held.clear()
                rollout = collector.collect(options.rollout_steps, lambda obs, _: held.extend(obs))

                outputs, values = local(to_tensor(held, self.device))
                log_probs = local.distribution.log_prob(outputs, rollout.actions)
                policy_loss = -(log_probs * rollout.advantages).mean()
                value_loss = (values - rollout.returns).square().mean()
                entropy = local.distribution.entropy(outputs).mean()
                loss = policy_loss + options.value_coef * value_loss
                norm = backward(loss - options.entropy_coef * entropy, local, options.max_grad_norm)

                for (mine, theirs), shown in zip(pairs, gradients, strict=True):
                    assert mine.grad is not None
                    theirs.grad = mine.grad.cpu()
                    if options.histograms:
                        shown.copy_(theirs.grad)
                rate = schedule(int(steps.sum()))
                set_learning_rate(self.optimizer, rate)
                self.optimizer.step()
                steps[index] += len(held)

                metrics = {
                    "learning_rate": rate,
                    "policy_loss": policy_loss.item(),
                    "value_loss": value_loss.item(),
                    "entropy": entropy.item(),
                    "grad_norm": norm,
                }
                obs = envs.obs if options.histograms else None
                yield _Report(envs.take_episodes(), metrics, obs)
