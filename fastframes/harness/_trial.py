"""One trial of a search: an ordinary run, which reports each of its checkpoints to Tune."""

import logging
import shutil
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune

from fastframes.harness._checkpoints import Checkpoint, list_checkpoints
from fastframes.harness._progress import Progress
from fastframes.harness._schedulers import METRIC
from fastframes.harness._simulation import Simulation
from fastframes.harness._task import Task

ERROR_FILE = "error.txt"
NUMBER = "trial"  # The one key of Tune's config that is not an option.


@dataclass(frozen=True)
class Recipe:
    task: Task
    agent: str
    settings: dict[str, Any]
    criteria: dict[str, float]
    debug: bool
    folder: Path

    def simulation(self, options: dict[str, Any], run: Path | None = None) -> Simulation:
        config = self.settings | options | {"progress_bar": False}
        return Simulation(self.task, self.agent, config=config, out=run, debug=self.debug)

    def criterion_met(self, run: Path) -> str | None:
        """The criterion that the run's last checkpoint meets, if any."""
        if not list_checkpoints(run):
            return None
        last = Checkpoint.find(run, "last")
        return Progress(last.metadata["options"]["return_window"], last).met(self.criteria)

    def run(self, config: dict[str, Any]) -> None:
        """Tune ends a trial that it stops by raising `SystemExit` from its report."""
        for name in ("ray.train", "ray.tune"):  # They announce each checkpoint.
            logging.getLogger(name).setLevel(logging.WARNING)
        # By its name: a trial that copies another's config gets that one's number too.
        run = self.folder / tune.get_context().get_trial_name()
        run.mkdir(exist_ok=True)
        try:
            if (given := tune.get_checkpoint()) is not None:
                with given.as_directory() as source:
                    make_last(Path(source), run)
            simulation = self.simulation({k: v for k, v in config.items() if k != NUMBER}, run)
            simulation._on_checkpoint = _report
            simulation.train(self.criteria, run if list_checkpoints(run) else None)
        except Exception as error:
            # Raised, it would have Tune try again, which is for workers that die.
            summary = " ".join(f"{type(error).__name__}: {error}".split())
            (run / ERROR_FILE).write_text(f"{summary}\n\n{traceback.format_exc()}", "utf-8")


def make_last(checkpoint: Path, run: Path) -> None:
    """Copy a checkpoint into a run, in place of those with as many steps or more."""
    target = run / "checkpoints" / f"step-{Checkpoint.read(checkpoint).steps:010d}"
    scratch = target.with_name(".partial")
    shutil.rmtree(scratch, ignore_errors=True)
    shutil.copytree(checkpoint, scratch)
    for path in reversed(list_checkpoints(run)):
        if path >= target:
            shutil.rmtree(path.with_name(".old"), ignore_errors=True)
            shutil.rmtree(path.rename(path.with_name(".old")))
    scratch.rename(target)


def _report(checkpoint: Path, summary: dict[str, float]) -> None:
    if METRIC in summary:  # Before its first episode ends, a trial cannot be judged.
        tune.report(summary, checkpoint=tune.Checkpoint.from_directory(checkpoint))
