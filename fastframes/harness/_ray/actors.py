"""Ray actors that play with the learner's weights, and their replacement when they die."""

import dataclasses
import logging
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import ray
import torch
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fastframes.distributed._cluster import restarting
from fastframes.harness._algorithms.learners import Iteration, Learners, Recipe
from fastframes.harness._ray.cpus import Reservation
from fastframes.harness._runtime.logs import log
from fastframes.harness._runtime.seeds import derive_seed, seed_everything
from fastframes.harness._runtime.workers import WorkerTraceback

_DEFAULT_WORKERS = 2
_DEATHS_IN_A_ROW = 4  # Then it is the environment that kills the worker, not bad luck.


class Seat(NamedTuple):
    """One worker's part of the run."""

    number: int
    rows: range  # its environments, among all
    recipe: Recipe
    seed: int


class Worker(ABC):
    """What runs in an actor. Its options are the learner's, so `envs` counts all workers'.

    Its constructor takes nothing and cannot fail. Ray cannot restart an actor whose arguments
    were large, and would restart a constructor that crashes without end.
    """

    _started = False

    def ready(self) -> bool:
        """Answers once the actor is up."""
        return True

    def work(self, seat: Sequence[Any], steps: int, given: Any) -> Any:
        """`seat` is one reference, in a list so that Ray fetches it only when asked."""
        if not self._started:
            own = ray.get(seat[0])
            # A replacement starts at other steps, and so plays new episodes.
            seed_everything(seed := derive_seed(own.seed, own.number, steps))
            torch.set_num_threads(1)
            self.start(own, seed)
            self._started = True
        with torch.no_grad():
            return self.play(steps, given)

    @abstractmethod
    def start(self, seat: Seat, seed: int) -> None: ...

    @abstractmethod
    def play(self, steps: int, given: Any) -> Any:
        """The next piece of experience. The run has made `steps` steps."""


class ActingWorker(Worker):
    """One that chooses its own actions, with the weights that the learner has published."""

    _weights: object = None

    def start(self, seat: Seat, seed: int) -> None:
        self.rows, recipe = seat.rows, seat.recipe
        self.options = dataclasses.replace(recipe.options, device="cpu", threads=1)
        self.learners = Learners(dataclasses.replace(recipe, options=self.options))
        if recipe.setup_seed is not None:
            seed_everything(seed)
        self.learners.envs = recipe.factory.vector(self.options, len(seat.rows), seed)

    def follow(self, weights: Sequence[Any]) -> None:
        if weights[0] != self._weights:
            for member, arrays in zip(self.learners.members, ray.get(weights[0]), strict=True):
                member.network.load_state_dict({n: torch.tensor(a) for n, a in arrays.items()})
            self._weights = weights[0]


def publish(learners: Learners) -> list[Any]:
    """The networks as they are now, for `ActingWorker.follow`."""
    states = [member.network.state_dict() for member in learners.members]
    return [ray.put([{name: t.cpu().numpy() for name, t in state.items()} for state in states])]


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
        self._cluster, self.cpus = _cluster(), Reservation(len(self.shares))
        # Ray gives an actor its CPUs for life, but these wait without any between calls of `train`.
        actor = restarting(worker_type, num_cpus=0)
        self._actors = [
            actor.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, True)).remote()
            for node in self.cpus.take()
        ]
        self._seats = [
            ray.put(Seat(number, rows, learners.recipe, seed))
            for number, rows in enumerate(self.shares)
        ]
        self._calls: dict[Any, int] = {}
        self._given: dict[int, Any] = {}
        self._restarting: set[int] = set()
        self._deaths = [0] * len(self.shares)

    @property
    def is_connected(self) -> bool:
        return _cluster() == self._cluster

    def ask(self, worker: int, given: Any) -> None:
        self._given[worker] = given
        call = self._actors[worker].work.remote([self._seats[worker]], self._learners.steps, given)
        self._calls[call] = worker

    def ask_all(self, given: Sequence[Any]) -> list[Any]:
        for worker, own in enumerate(given):
            self.ask(worker, own)
        answers = dict(self.answer() for _ in given)
        return [answers[worker] for worker in range(len(given))]

    def answer(self) -> tuple[int, Any]:
        """A worker that has answered, the longest waiting first, and its result."""
        while True:
            (call,), _ = ray.wait(list(self._calls))
            worker = self._calls.pop(call)
            try:
                result = ray.get(call)
            except RayTaskError as error:
                failure = _failure(worker, error)
                traced = isinstance(failure, ChildProcessError)
                raise failure from WorkerTraceback(str(error)) if traced else None
            except RayError as error:
                self._replace(worker, error)
                continue
            if worker not in self._restarting:
                self._deaths[worker] = 0
                return worker, result
            self._restarting.remove(worker)
            self.ask(worker, self._given[worker])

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
        if self.is_connected:  # Otherwise they are gone, and any call would start a Ray.
            self.cpus.give_back()
            for actor in self._actors:
                ray.kill(actor)


class PooledLearners(Learners):
    """Learners whose environments are in a pool of `worker_type`."""

    worker_type: type[Worker]

    @property
    def can_go_on(self) -> bool:
        return super().can_go_on and self._pool.is_connected

    def _open(self, seed: int) -> None:
        self._pool = Pool(self.worker_type, self, seed)
        self._opened.callback(self._pool.close)

    def iterate(self) -> Iteration:
        self._pool.cpus.take()
        return super().iterate()

    def pause(self) -> None:
        self._pool.cpus.give_back()


def _cluster() -> tuple[str, str] | None:
    """What tells this connection to Ray from an earlier one."""
    if not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    return context.get_node_id(), context.get_job_id()


def _failure(worker: int, error: RayTaskError) -> Exception:
    name, cause = f"worker-{worker}", error.cause
    log(logging.ERROR, "worker failed", worker=name, traceback=str(error))
    text = " ".join(str(cause).split())
    if isinstance(cause, FloatingPointError):
        return FloatingPointError(f"{name} failed: {text}")
    return ChildProcessError(f"{name} failed: {type(cause).__name__}: {text}")
