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
from fastframes.harness._runtime.workers import WorkerTraceback

_DEFAULT_WORKERS = 2
_PLACING_SECONDS = 10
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


def node_resources(name: str) -> list[float]:
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    return [node["Resources"].get(name, 0) for node in nodes if node["Alive"]]


def _cpus_for_each(workers: int) -> float:
    """More workers than CPUs share them. No worker can span nodes, so their sum would not do."""
    nodes = node_resources("CPU")
    fitting = (n for n in range(100, 0, -1) if sum(cpus * 100 // n for cpus in nodes) >= workers)
    return next(fitting, 100) / 100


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
        self._cpus = _cpus_for_each(len(self.shares))
        actor = restarting(worker_type, num_cpus=self._cpus)
        self._actors = [actor.remote() for _ in self.shares]
        self._seats = [
            ray.put(Seat(number, rows, learners.recipe, seed))
            for number, rows in enumerate(self.shares)
        ]
        self._calls: dict[Any, int] = {}
        self._given: dict[int, Any] = {}
        self._restarting: set[int] = set()
        self._deaths = [0] * len(self.shares)
        self._unplaced: list[Any] = [actor.ready.remote() for actor in self._actors]

    def ask(self, worker: int, given: Any) -> None:
        self._given[worker] = given
        call = self._actors[worker].work.remote([self._seats[worker]], self._learners.steps, given)
        self._calls[call] = worker

    def ask_all(self, given: Sequence[Any]) -> list[Any]:
        for worker, own in enumerate(given):
            self.ask(worker, own)
        answers = dict(self.answer() for _ in given)
        return [answers[worker] for worker in range(len(given))]

    def _warn_of_unplaced(self) -> None:
        calls, self._unplaced = self._unplaced, []
        waiting = ray.wait(calls, num_returns=len(calls), timeout=_PLACING_SECONDS)[1]
        free = ray.available_resources().get("CPU", 0)
        if waiting and free < self._cpus * len(waiting):
            log(
                logging.WARNING,
                f"{len(waiting)} of {len(calls)} workers wait for {self._cpus:g} CPU each, and Ray "
                f"has {free:g} free: end other work there, or lower workers",
            )

    def answer(self) -> tuple[int, Any]:
        """A worker that has answered, the longest waiting first, and its result."""
        if self._unplaced:
            self._warn_of_unplaced()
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
        for actor in self._actors:
            ray.kill(actor)


def _failure(worker: int, error: RayTaskError) -> Exception:
    name, cause = f"worker-{worker}", error.cause
    log(logging.ERROR, "worker failed", worker=name, traceback=str(error))
    text = " ".join(str(cause).split())
    if isinstance(cause, FloatingPointError):
        return FloatingPointError(f"{name} failed: {text}")
    return ChildProcessError(f"{name} failed: {type(cause).__name__}: {text}")
