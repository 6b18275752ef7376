"""One run: its learners, its folder, and the loop of iterations, reports and checkpoints."""

import contextlib
import dataclasses
import json
import logging
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from fastframes.harness._algorithms.a3c import A3C, A3CWorkers
from fastframes.harness._algorithms.choosing import name_of
from fastframes.harness._algorithms.learners import Learners, Recipe, as_numbers
from fastframes.harness._ray import check_without_workers, connect, learners_on_ray
from fastframes.harness._runs.checkpoints import Checkpoint, list_checkpoints, write_checkpoint
from fastframes.harness._runs.folders import locked
from fastframes.harness._runs.history import Row, read_history
from fastframes.harness._runtime.devices import torch_threads
from fastframes.harness._runtime.logs import JSONFormatter, log, logging_to
from fastframes.harness._runtime.seeds import (
    derive_seed,
    generators_kept,
    remember_generators,
    seed_everything,
)
from fastframes.harness._runtime.signals import deferred_interrupt
from fastframes.harness._training import scheduling
from fastframes.harness._training.progress import Progress, check_stop_criteria
from fastframes.harness._training.reporting import Reporter
from fastframes.harness._training.spec import TrainResult, TrainSpec, choose_folder, describe


class Paused(NamedTuple):
    """What no checkpoint holds: learners in the middle of their episodes, and the generators."""

    learners: Learners
    checkpoint: Checkpoint
    put_back_generators: Callable[[], None]
    ray: bool | str

    def is_at(self, checkpoint: Checkpoint | None, ray: bool | str) -> bool:
        ours = dataclasses.replace(self.checkpoint, path=(checkpoint or self.checkpoint).path)
        return self.learners.can_go_on and checkpoint == ours and bool(ray) == bool(self.ray)


class Run:
    """Making one refuses what cannot train, and writes nothing.

    If it resumes from where the process has `paused`, it goes on as if it had never stopped.
    """

    def __init__(self, spec: TrainSpec, paused: Paused | None = None) -> None:
        started = time.monotonic()
        checkpoint = None if spec.resumed is None else Checkpoint.find(spec.resumed, "last")
        saved = {} if checkpoint is None else checkpoint.metadata
        self._criteria = spec.criteria or check_stop_criteria(saved.get("stop_criteria", {}))
        dataclasses.replace(spec, criteria=self._criteria).check_can_stop()
        self.folder = choose_folder(spec, checkpoint)
        self._spec, self._checkpoint = dataclasses.replace(spec, out=self.folder), checkpoint
        self._goes_on = paused if paused and paused.is_at(checkpoint, spec.ray) else None
        self.seed: int = saved.get("seed", spec.seed) if spec.seed_was_drawn else spec.seed
        # A resumed run plays new episodes.
        self._spell_seed = derive_seed(self.seed, checkpoint.steps if checkpoint else 0)
        if paused and not self._goes_on:
            paused.learners.close()
        elif spec.ray and paused:
            connect(spec.ray)  # It refuses the address of another cluster.
        self.learners = self._goes_on.learners if self._goes_on else self._new_learners()
        self._options = options = self.learners.options
        self._progress = Progress(options.return_window, checkpoint)
        self._history: list[Row] = []
        if checkpoint is not None:
            self._history = read_history(checkpoint.run, self._progress.iterations)
        self._origin = started - self._progress.seconds
        scheduling.check_end(self.learners, self._progress, self._criteria, bool(spec.callback))
        factory, setup_seed = self.learners.recipe.factory, self.learners.recipe.setup_seed
        described = describe(name_of(spec.algorithm), factory, self.seed, options)
        self.metadata: dict[str, Any] = described | {
            "spaces": self.learners.spaces(),
            "stop_criteria": self._criteria,
            "schedule": saved.get("schedule", {}),
            "restored_from": None if checkpoint is None else str(checkpoint.path),
        }
        self.metadata |= {} if setup_seed is None else {"setup_seed": setup_seed}
        self._plan_schedule()
        self.paused: Paused | None = None

    def _plan_schedule(self) -> None:
        run, before = (self.learners, self._progress, self._criteria), self.metadata["schedule"]
        self._schedule = scheduling.plan(*run, before, self._origin)
        self.metadata["schedule"] = {k: v for k, v in vars(self._schedule).items() if k != "origin"}

    def _write_metadata(self) -> None:
        text = json.dumps(self.metadata, indent=1) + "\n"
        (self.folder / "metadata.json").write_text(text, "utf-8")

    def _new_learners(self) -> Learners:
        spec, recipe = self._spec, self._spec.recipe(self._checkpoint)
        recipe = dataclasses.replace(recipe, options=recipe.factory.with_mask_key(recipe.options))
        if self._checkpoint is None:
            recipe = recipe.seeded_as_in({"seed": self.seed})
        seed_everything(self._spell_seed)
        learners = _learners_of(recipe, spec)
        if self._checkpoint is not None:
            if recipe.setup_seed is not None:
                seed_everything(self._spell_seed)
            learners.load(self._checkpoint)
        return learners

    def train(
        self, on_checkpoint: Callable[[Path, Row], None] | None = None, patience: float = 0
    ) -> TrainResult:
        """`on_checkpoint` gets each new checkpoint's path and the run's summary.

        `patience` is how many seconds to wait for the folder, if another run has it.
        """
        self._on_checkpoint, learners = on_checkpoint, self.learners
        with contextlib.ExitStack() as stack, contextlib.ExitStack() as unless_paused:
            unless_paused.callback(learners.close)
            stack.enter_context(locked(self.folder, patience))
            choose_folder(self._spec, self._checkpoint)  # Another run may have just ended there.
            self._write_metadata()
            handler = logging.FileHandler(self.folder / "log.jsonl", encoding="utf-8")
            handler.setFormatter(JSONFormatter())
            stack.enter_context(logging_to(handler, self._options.log_level))
            stack.enter_context(torch_threads(learners.threads))
            if self._goes_on is not None:
                stack.enter_context(generators_kept())
                self._goes_on.put_back_generators()
            self._log_start()
            shown = self._criteria.get("steps"), self._options.progress_bar
            self._reporter = Reporter(self.folder, self._history, learners.steps, *shown)
            stack.callback(self._reporter.close)
            reason = self._loop()
            best, last = (Checkpoint.find(self.folder, which) for which in ("best", "last"))
            learners.pause()
            self.paused = Paused(learners, last, remember_generators(), self._spec.ray)
            unless_paused.pop_all()
        return TrainResult(best.path, last.path, self._history, reason)

    def _log_start(self) -> None:
        steps, schedule = self.learners.steps, self._schedule
        log(logging.INFO, "start", steps=steps, **self.metadata)
        if self._spec.callback and (met := self._progress.met(self._criteria)):
            log(logging.WARNING, f"the run has already reached its {met}: give a later end")
        if schedule.kind != self._options.schedule:
            log(logging.INFO, "the rate stays constant: set steps or zero_by_steps to decay it")

    def _loop(self) -> str:
        learners, progress = self.learners, self._progress
        try:
            if self._checkpoint is None:
                learners.calibrate(derive_seed(self._spell_seed, 0, 0))
            with deferred_interrupt(self._awaited) as interrupted:
                learners.start(self._spell_seed, self._schedule)
                reason = progress.met(self._criteria)
                while reason is None and not interrupted():
                    reason = "callback" if self._iterate() else progress.met(self._criteria)
                self._save()
        except KeyboardInterrupt:
            self._save()
            log(logging.INFO, "stop", reason="interrupt")
            raise
        except Exception as error:
            # Nothing is saved: the learners' state may be what went wrong.
            trace = traceback.format_exc()
            log(logging.ERROR, "stop", reason="error", error=str(error), traceback=trace)
            raise
        log(logging.INFO, "stop", reason=reason)
        return str(reason)

    def _awaited(self) -> str:
        done = self.learners.steps - self._progress.steps
        return (
            f"the environments and the learner to end iteration {self._progress.iterations + 1}, "
            f"now at {done:,} of {self._options.steps_per_iteration:,} steps, to save it"
        )

    def _iterate(self) -> bool:
        """Returns whether a callback asks to stop."""
        if self._options.learning_rate and not self._schedule(self.learners.steps):
            self._renew_schedule()
        iteration = self.learners.iterate()
        if not self._progress.iterations:  # Sooner than the first checkpoint would.
            self.learners.check_all_is_kept()
        seconds = time.monotonic() - self._origin
        row, stop = self._progress.advance(iteration, self.learners.steps, seconds), False
        if self._spec.callback is not None:
            try:
                stop = self._spec.callback(self, given := dict(row))
                row |= as_numbers({k: v for k, v in given.items() if k not in row}, "a callback")
            except BaseException:  # The learners are sound, so their work is kept.
                self._reporter.add(row)
                self._save()
                raise
        self._reporter.add(row)
        if self._progress.iterations % self._options.checkpoint_every == 0:
            self._save()
        return stop

    def _renew_schedule(self) -> None:
        """The rate has reached 0 at an end that no stop criterion has."""
        self._save()
        scheduling.check_end(self.learners, self._progress, self._criteria, True)
        self._plan_schedule()
        self._write_metadata()
        self.learners.start(self._spell_seed, self._schedule)

    def _state(self) -> dict[str, Any]:
        self.learners.check_all_is_kept()
        return {
            "steps": self.learners.steps,
            "return_mean": self._progress.summary().get("return_mean"),
            "progress": self._progress.state(),
            "metadata": self.metadata,
        }

    def snapshot(self) -> Checkpoint:
        learners = self.learners
        buffers = {} if learners.recipe.algorithm._is_built_in else learners.buffers()
        return Checkpoint.in_memory(self.folder, self._state(), learners.tensors(), buffers)

    def _save(self) -> None:
        learners, saved, state = self.learners, list_checkpoints(self.folder), self._state()
        if learners.steps == (Checkpoint.read(saved[-1]).steps if saved else 0):
            return
        path = write_checkpoint(self.folder, state, learners.save, self._options.keep_checkpoints)
        log(logging.INFO, "checkpoint", path=str(path), return_mean=state["return_mean"])
        if self._options.histograms:
            self._reporter.add_histograms(learners)
        if self._on_checkpoint is not None:
            self._on_checkpoint(path, self._progress.summary())


def _learners_of(recipe: Recipe, spec: TrainSpec) -> Learners:
    if spec.ray is not False:
        return learners_on_ray(recipe, spec.debug, spec.ray)
    check_without_workers(recipe)
    return A3CWorkers(recipe, spec.debug) if recipe.algorithm is A3C else Learners(recipe)
