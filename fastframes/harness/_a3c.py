"""A3C (Mnih et al., 2016): workers update one shared network, with no lock and no barrier."""

import contextlib
import copy
import functools
import logging
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fastframes.harness._agent import Agent, Iteration, joined, to_tensor
from fastframes.harness._envs import Episode, Observations, Step, mean_metrics
from fastframes.harness._logs import log
from fastframes.harness._networks import ActorCritic
from fastframes.harness._optim import Schedule, SharedRMSprop, backward, set_learning_rate
from fastframes.harness._options import A3COptions
from fastframes.harness._rollout import Collector, Rollout
from fastframes.harness._seeding import derive_seed, seed_everything
from fastframes.harness._workers import in_processes, in_turn


@dataclass(frozen=True)
class _Report:
    episodes: list[Episode]
    metrics: dict[str, float]
    obs: Sequence[Observations]


class _Held(list[object]):
    """A rollout's observations. For images these are LazyFrames, which share their frames."""

    def add(self, obs: Observations, step: Step) -> None:
        self.extend(obs)


class A3C(Agent[A3COptions, ActorCritic]):
    options_type = A3COptions
    network_type = ActorCritic

    def make_optimizer(self, network: ActorCritic) -> SharedRMSprop:
        # The shared weights stay in main memory; only the workers' copies go to the device.
        return SharedRMSprop(network.parameters())

    def iterations(self, schedule: Schedule, seed: int) -> Generator[Iteration, None, None]:
        options = self.options
        shared = joined(self.networks).share_memory()
        for optimizer in self.optimizers:
            assert isinstance(optimizer, SharedRMSprop)
            optimizer.share_memory()
        # A counter for each worker, so that no two processes write the same number.
        steps = torch.zeros(options.workers, dtype=torch.int64)
        steps[0] = self.steps
        gradients = [torch.zeros_like(p) for p in shared.parameters()]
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
                self.recent_obs = reports[-1].obs
                for parameter, gradient in zip(shared.parameters(), gradients, strict=True):
                    parameter.grad = gradient.clone()
                yield Iteration(
                    [episode for report in reports for episode in report.episodes],
                    mean_metrics([report.metrics for report in reports]),
                )

    def _work(
        self, index: int, schedule: Schedule, seed: int, steps: Tensor, gradients: list[Tensor]
    ) -> Generator[_Report, None, None]:
        """A worker's loop. In its process, `self` is a copy whose tensors are the shared ones."""
        options = self.options
        seed_everything(seed := derive_seed(seed, index))
        local = [copy.deepcopy(network).to(self.device) for network in self.networks]
        mine, theirs = (list(joined(networks).parameters()) for networks in (local, self.networks))
        with contextlib.closing(self.task.make_list(options, seed)) as envs:
            log(logging.INFO, "worker started", worker=index, seed=seed)
            collector = Collector(envs, local, options, [n.return_moments for n in self.networks])
            while True:
                with torch.no_grad():
                    for own, shared in zip(mine, theirs, strict=True):
                        own.copy_(shared)

                held = [_Held() for _ in local]
                rollouts = collector.collect(options.rollout_steps, [obs.add for obs in held])

                rate = schedule(int(steps.sum()))
                updates = [
                    self._update(policy, local[policy], held[policy], rollout, rate)
                    for policy, rollout in enumerate(rollouts)
                    if len(rollout.rows())  # Its agents may have been absent throughout.
                ]
                steps[index] += options.rollout_steps * options.envs

                obs = []
                if options.histograms:
                    obs = [group.obs for group in envs.groups]
                    for own, shown in zip(mine, gradients, strict=True):
                        if own.grad is not None:
                            shown.copy_(own.grad)
                metrics = updates[0] if len(updates) == 1 else mean_metrics(updates)
                yield _Report(envs.take_episodes(), {"learning_rate": rate, **metrics}, obs)

    def _update(
        self, policy: int, local: ActorCritic, held: list[object], rollout: Rollout, rate: float
    ) -> dict[str, float]:
        """Apply the gradient of a worker's copy to the shared network."""
        options, rows = self.options, rollout.rows()
        obs = to_tensor([held[row] for row in rows.tolist()], self.device)
        outputs, values = local(obs, rollout.memory(rows))
        log_probs = local.distribution.log_prob(outputs, rollout.actions[rows])
        policy_loss = -(log_probs * rollout.advantages[rows]).mean()
        value_loss = (values - rollout.returns[rows]).square().mean()
        entropy = local.distribution.entropy(outputs).mean()
        loss = policy_loss + options.value_coef * value_loss
        norm = backward(loss - options.entropy_coef * entropy, local, options.max_grad_norm)

        for own, shared in zip(local.parameters(), self.networks[policy].parameters(), strict=True):
            assert own.grad is not None
            shared.grad = own.grad.cpu()
        set_learning_rate(self.optimizers[policy], rate)
        self.optimizers[policy].step()
        return {
            "policy_loss": policy_loss.item(),
            "value_loss": value_loss.item(),
            "entropy": entropy.item(),
            "grad_norm": norm,
        }
