"""Ray actors that play with the learner's weights, and their replacement when they die."""

import dataclasses
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import ray
import torch
from ray.exceptions import RayError, RayTaskError

from fastframes.distributed._cluster import restarting
from fastframes.harness._algorithms.learners import Learners, Recipe
from fastframes.harness._runtime.logs import log
from fastframes.harness._runtime.seeds import derive_seed, seed_everything

_DEFAULT_WORKERS = 2
_DEATHS_IN_A_ROW = 4  # Then it is the environment that kills the worker, not bad luck.


class Seat(NamedTuple):
    """One worker's part of the run."""

    number: int
    rows: range  # its environments, among all
    recipe: Recipe
    seed: int


class Worker(ABC):
    """What runs in an actor. Its options are the learner's, so `envs` counts all workers'."""

    def __init__(self, seat: Seat) -> None:
        # Nothing here can fail: Ray would restart a constructor that crashes without end.
        self.seat = seat
        self._weights: object = None

    def ready(self) -> bool:
        """Answers once the actor is up."""
        return True

    def work(self, weights: Sequence[Any], steps: int) -> Any:
        """`weights` is one reference, in a list so that Ray fetches it only when asked."""
        if self._weights is None:
            # A replacement starts at other steps, and so plays new episodes.
            self.start(derive_seed(self.seat.seed, self.seat.number, steps))
        if weights[0] != self._weights:
            for member, arrays in zip(self.learners.members, ray.get(weights[0]), strict=True):
                member.network.load_state_dict({n: torch.tensor(a) for n, a in arrays.items()})
            self._weights = weights[0]
        with torch.no_grad():
            return self.play(steps)

    def start(self, seed: int) -> None:
        torch.set_num_threads(1)
        seed_everything(seed)
        recipe = self.seat.recipe
        self.options = dataclasses.replace(recipe.options, device="cpu", threads=1)
        self.learners = Learners(dataclasses.replace(recipe, options=self.options))
        self.learners.envs = recipe.factory.vector(self.options, len(self.seat.rows), seed)

    @abstractmethod
    def play(self, steps: int) -> Any:
        """The next piece of experience. The run has made `steps` steps."""


def share_out(options: Any) -> list[range]:
    """Each worker's environments."""
    envs = options.envs
    workers = options.workers or min(_DEFAULT_WORKERS, envs)
    if workers > envs:
        raise ValueError(f"{workers} workers need an environment each, but envs is {envs}")
    return [range(envs * i // workers, envs * (i + 1) // workers) for i in range(workers)]


class Pool:
    """A `Worker` for each share of the environments. Each has at most one call under way."""

    def __init__(self, worker_type: type[Worker], learners: Learners, seed: int) -> None:
        self._learners = learners
        self.shares = share_out(learners.options)
        # More workers than CPUs share them, where Ray would leave some waiting for ever.
        cpus = ray.cluster_resources().get("CPU", 0) * 100 // len(self.shares) / 100
        actor = restarting(worker_type, num_cpus=min(1, cpus or 1))
        self._actors = [
            actor.remote(Seat(number, rows, learners.recipe, seed))
            for number, rows in enumerate(self.shares)
        ]
        self._calls: dict[Any, int] = {}
        self._restarting: set[int] = set()
        self._deaths = [0] * len(self.shares)
        self.publish()

    def publish(self) -> None:
        """Calls from now on play with the networks as they are now."""
        states = [member.network.state_dict() for member in self._learners.members]
        self._weights = ray.put([{n: t.cpu().numpy() for n, t in s.items()} for s in states])

    def ask(self, worker: int) -> None:
        call = self._actors[worker].work.remote([self._weights], self._learners.steps)
        self._calls[call] = worker

    def answer(self) -> tuple[int, Any]:
        """A worker that has answered, the longest waiting first, and its result."""
        while True:
            (call,), _ = ray.wait(list(self._calls))
            worker = self._calls.pop(call)
            try:
                result = ray.get(call)
            except RayTaskError as error:
                raise _failure(worker, error) from None
            except RayError as error:
                self._replace(worker, error)
                continue
            if worker not in self._restarting:
                self._deaths[worker] = 0
                return worker, result
            self._restarting.remove(worker)
            self.ask(worker)

    def _replace(self, worker: int, error: Exception) -> None:
        """Ray restarts the actor. Its work is asked for again once it is back."""
        self._deaths[worker] += 1
        if worker in self._restarting or self._deaths[worker] == _DEATHS_IN_A_ROW:
            log(logging.ERROR, "worker failed", worker=f"worker-{worker}", traceback=str(error))
            cause = "cannot start" if worker in self._restarting else "keeps dying"
            raise ChildProcessError(f"worker-{worker} {cause}: see log.jsonl") from None
        log(logging.WARNING, f"worker-{worker} died and is being replaced", worker=worker)
        self._restarting.add(worker)
        self._calls[self._actors[worker].ready.options(max_task_retries=-1).remote()] = worker

    def close(self) -> None:
        for actor in self._actors:
            ray.kill(actor)


def _failure(worker: int, error: RayTaskError) -> Exception:
    name, cause = f"worker-{worker}", error.cause
    log(logging.ERROR, "worker failed", worker=name, traceback=str(error))
    text = " ".join(str(cause).split())
    if isinstance(cause, FloatingPointError):
        return FloatingPointError(f"{name} failed: {text}")
    return ChildProcessError(f"{name} failed: {type(cause).__name__}: {text}")
