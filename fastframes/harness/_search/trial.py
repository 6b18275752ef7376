"""One trial of a search: an ordinary run, which reports each of its checkpoints to Tune."""

import contextlib
import dataclasses
import logging
import traceback
from pathlib import Path
from typing import Any

from ray import tune

from fastframes.harness._config.values import to_int
from fastframes.harness._runs.checkpoints import Checkpoint, list_checkpoints, make_last
from fastframes.harness._runtime.seeds import MAX_SEED
from fastframes.harness._search.schedulers import METRIC
from fastframes.harness._training.progress import Progress
from fastframes.harness._training.run import Run
from fastframes.harness._training.spec import TrainSpec

ERROR_FILE = "error.txt"
CALLBACK_FILE = "stopped-by-callback"
NUMBER = "trial"  # The one key of Tune's config that is not an option.


def trial_spec(search: TrainSpec, options: dict[str, Any]) -> TrainSpec:
    """That of the trial with these searched options, among which may be its seed."""
    settings = {**search.settings, **options, "progress_bar": False}
    seed = to_int("seed", settings.pop("seed"), 0, MAX_SEED)
    return dataclasses.replace(
        search, settings=settings, seed=seed, seed_was_drawn=False, ray=False
    )


def criterion_met(search: TrainSpec, run: Path) -> str | None:
    """The criterion that the run's last checkpoint meets, if any."""
    if (run / CALLBACK_FILE).exists():
        return "callback"
    if not list_checkpoints(run):
        return None
    last = Checkpoint.find(run, "last")
    return Progress(last.metadata["options"]["return_window"], last).met(search.criteria)


def run_trial(search: TrainSpec, folder: Path, config: dict[str, Any]) -> None:
    """Tune ends a trial that it stops by raising `SystemExit` from its report."""
    for name in ("ray.train", "ray.tune"):  # They announce each checkpoint.
        logging.getLogger(name).setLevel(logging.WARNING)
    # By its name: a trial that copies another's config gets that one's number too.
    run = folder / tune.get_context().get_trial_name()
    run.mkdir(exist_ok=True)
    try:
        if (given := tune.get_checkpoint()) is not None:
            with given.as_directory() as source:
                make_last(Path(source), run)
        spec = trial_spec(search, {name: v for name, v in config.items() if name != NUMBER})
        resumed = run if list_checkpoints(run) else None
        training = Run(dataclasses.replace(spec, out=run, resumed=resumed))
        # The process that had the trial before this one may still be ending.
        with contextlib.closing(training.learners):
            if training.train(_report, patience=60).stopped_by == "callback":
                (run / CALLBACK_FILE).touch()
    except Exception as error:
        # Raised, it would have Tune try again, which is for workers that die.
        summary = " ".join(f"{type(error).__name__}: {error}".split())
        (run / ERROR_FILE).write_text(f"{summary}\n\n{traceback.format_exc()}", "utf-8")


def _report(checkpoint: Path, summary: dict[str, float]) -> None:
    if METRIC in summary:  # Before its first episode ends, a trial cannot be judged.
        tune.report(summary, checkpoint=tune.Checkpoint.from_directory(checkpoint))
