"""One run: its learners, its folder, and the loop of iterations, reports and checkpoints."""

import contextlib
import dataclasses
import json
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastframes.harness._algorithms.a3c import A3C, A3CWorkers
from fastframes.harness._algorithms.base import Algorithm
from fastframes.harness._algorithms.choosing import make_recipe, name_of
from fastframes.harness._algorithms.learners import Learners, Recipe
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._nn.optim import Schedule
from fastframes.harness._ray import check_without_workers, learners_on_ray
from fastframes.harness._runs.checkpoints import Checkpoint, list_checkpoints, write_checkpoint
from fastframes.harness._runs.folders import new_folder
from fastframes.harness._runs.history import Row, read_history
from fastframes.harness._runtime.devices import torch_threads
from fastframes.harness._runtime.logs import JSONFormatter, log, logging_to, versions
from fastframes.harness._runtime.seeds import derive_seed, seed_everything
from fastframes.harness._runtime.signals import deferred_interrupt
from fastframes.harness._training.progress import STOP_NAMES, Progress, check_stop_criteria
from fastframes.harness._training.reporting import Reporter


@dataclass(frozen=True)
class TrainResult:
    """What `Simulation.train` returns. `history` has a row for each iteration of the run.

    After a search it is the best trial's, and `trials` describes them all, the best first.
    """

    best_checkpoint: Path
    last_checkpoint: Path
    history: list[dict[str, float]]
    stopped_by: str
    trials: list[dict[str, Any]] = dataclasses.field(default_factory=list)


@dataclass(frozen=True)
class TrainSpec:
    """What the user asked for. A seed that was only drawn gives way to a resumed run's."""

    factory: EnvFactory
    algorithm: type[Algorithm]
    settings: Mapping[str, Any]
    seed: int
    seed_was_drawn: bool
    debug: bool
    criteria: Mapping[str, float]
    out: Path | None
    resumed: Path | None
    ray: bool | str


def describe(agent: str, factory: EnvFactory, seed: int, options: Any) -> dict[str, Any]:
    return {
        "agent": agent,
        "env": factory.id,
        "env_name": factory.name,
        "seed": seed,
        "options": dataclasses.asdict(options),
        "versions": versions(),
    }


class Run:
    """Making one refuses what cannot train, and writes nothing."""

    def __init__(self, spec: TrainSpec) -> None:
        self._started = time.monotonic()
        checkpoint = None if spec.resumed is None else Checkpoint.find(spec.resumed, "last")
        saved = {} if checkpoint is None else checkpoint.metadata
        self._criteria = spec.criteria or check_stop_criteria(saved.get("stop_criteria", {}))
        if not self._criteria:
            raise ValueError(f"say when to stop, with one of {', '.join(STOP_NAMES)}")
        self.folder = choose_folder(spec, checkpoint)
        recipe = make_recipe(spec.factory, spec.algorithm, spec.settings, checkpoint)
        self._options = recipe.options
        self._progress = progress = Progress(self._options.return_window, checkpoint)
        self._history: list[Row] = []
        self.seed: int = saved.get("seed", spec.seed) if spec.seed_was_drawn else spec.seed
        self._spell_seed = derive_seed(
            self.seed, progress.steps
        )  # A resumed run plays new episodes.

        seed_everything(self._spell_seed)
        self._learners = _make_learners(recipe, spec)
        if checkpoint is not None:
            self._history = read_history(checkpoint.run, progress.iterations)
            self._learners.load(checkpoint)
        self._schedule = _schedule(self._options, self._criteria, saved.get("schedule", {}))
        self.metadata = describe(
            name_of(spec.algorithm), spec.factory, self.seed, self._options
        ) | {
            "spaces": self._learners.spaces(),
            "stop_criteria": self._criteria,
            "schedule": dataclasses.asdict(self._schedule),
            "restored_from": None if checkpoint is None else str(checkpoint.path),
        }

    def train(self, on_checkpoint: Callable[[Path, Row], None] | None = None) -> TrainResult:
        """`on_checkpoint` gets each new checkpoint's path and the run's summary."""
        options, learners, criteria = self._options, self._learners, self._criteria
        self._on_checkpoint, steps = on_checkpoint, learners.steps
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "metadata.json").write_text(json.dumps(self.metadata, indent=1) + "\n")
        handler = logging.FileHandler(self.folder / "log.jsonl", encoding="utf-8")
        handler.setFormatter(JSONFormatter())
        with logging_to(handler, options.log_level), torch_threads(learners.threads):
            log(logging.INFO, "start", steps=steps, **self.metadata)
            if self._schedule.kind != options.schedule:
                log(logging.INFO, "the rate stays constant: set steps or zero_by_steps to decay it")
            if self._schedule(int(criteria.get("steps", steps + 1)) - 1) == 0:
                log(logging.WARNING, "the learning rate reaches 0 before the run stops")
            if self.metadata["restored_from"] is None:
                learners.calibrate(derive_seed(self._spell_seed, 0, 0))
            self._reporter = Reporter(
                self.folder, self._history, steps, criteria.get("steps"), options.progress_bar
            )
            with contextlib.closing(self._reporter):
                reason = self._loop()
        best, last = (Checkpoint.find(self.folder, which).path for which in ("best", "last"))
        return TrainResult(best, last, self._history, reason)

    def _loop(self) -> str:
        learners, progress = self._learners, self._progress
        origin = self._started - progress.seconds
        try:
            with deferred_interrupt() as interrupted, contextlib.closing(learners):
                learners.start(self._spell_seed, self._schedule)
                while (reason := progress.met(self._criteria)) is None and not interrupted.is_set():
                    iteration = learners.iterate()
                    row = progress.advance(iteration, learners.steps, time.monotonic() - origin)
                    self._reporter.add(row)
                    if progress.iterations % self._options.checkpoint_every == 0:
                        self._save()
                self._save()
        except KeyboardInterrupt:
            self._save()
            log(logging.INFO, "stop", reason="interrupt")
            raise
        except Exception as error:
            # Nothing is saved: the learners' state may be what went wrong.
            log(logging.ERROR, "stop", reason="error", error=str(error))
            raise
        assert reason is not None
        log(logging.INFO, "stop", reason=reason)
        return reason

    def _save(self) -> None:
        learners, saved = self._learners, list_checkpoints(self.folder)
        if learners.steps == (Checkpoint.read(saved[-1]).steps if saved else 0):
            return
        state = {
            "steps": learners.steps,
            "return_mean": self._progress.summary().get("return_mean"),
            "progress": self._progress.state(),
            "metadata": self.metadata,
        }
        path = write_checkpoint(self.folder, state, learners.save, self._options.keep_checkpoints)
        log(logging.INFO, "checkpoint", path=str(path), return_mean=state["return_mean"])
        if self._options.histograms:
            self._reporter.add_histograms(learners)
        if self._on_checkpoint is not None:
            self._on_checkpoint(path, self._progress.summary())


def _make_learners(recipe: Recipe, spec: TrainSpec) -> Learners:
    if spec.ray is not False:
        return learners_on_ray(recipe, spec.debug, spec.ray)
    check_without_workers(recipe)
    return A3CWorkers(recipe, spec.debug) if recipe.algorithm is A3C else Learners(recipe)


def choose_folder(spec: TrainSpec, checkpoint: Checkpoint | None) -> Path:
    """A folder where training overwrites nothing: a new one, or the run that it extends."""

    def ends_at_checkpoint(run: Path) -> bool:
        paths = list_checkpoints(run)
        return bool(checkpoint and paths and paths[-1].samefile(checkpoint.path))

    if spec.out is not None:
        if list_checkpoints(spec.out) and not ends_at_checkpoint(spec.out):
            raise FileExistsError(
                f"{spec.out} already holds a run: resume it from its last checkpoint, or "
                "choose another folder"
            )
        return spec.out
    if checkpoint is not None and ends_at_checkpoint(checkpoint.run):
        return checkpoint.run
    return new_folder(name_of(spec.algorithm), spec.factory.name)


def _schedule(options: Any, criteria: Mapping[str, float], saved: Mapping[str, Any]) -> Schedule:
    """A resumed run keeps its slope, unless it is to go on past the old end."""
    end = options.zero_by_steps or max(criteria.get("steps", 0), saved.get("zero_by_steps") or 0)
    if options.schedule == "constant" or not end:
        return Schedule("constant", options.learning_rate)
    return Schedule("linear", options.learning_rate, int(end))
