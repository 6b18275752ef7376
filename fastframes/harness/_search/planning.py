"""A search over options: planning its trials, resuming them, and naming the best.

SEARCH/search.json     the trials' options
       trial-000/      an ordinary run
       checkpoints/    a copy of the best trial's best
"""

import dataclasses
import math
from pathlib import Path
from typing import Any

from fastframes.harness._algorithms.choosing import name_of, take_encoder
from fastframes.harness._config.options import Options
from fastframes.harness._config.values import Config, to_int
from fastframes.harness._ray import check_without_workers, connect
from fastframes.harness._runs.checkpoints import (
    Checkpoint,
    keep_only_last,
    list_checkpoints,
    make_last,
)
from fastframes.harness._runs.folders import is_search, locked
from fastframes.harness._runs.history import read_history
from fastframes.harness._runtime.workers import WorkerTraceback
from fastframes.harness._search.record import SearchRecord, TrialRecord
from fastframes.harness._search.schedulers import make_scheduler
from fastframes.harness._search.space import Space, draw, read_space
from fastframes.harness._search.trial import ERROR_FILE, criterion_met, trial_spec
from fastframes.harness._search.tuning import resources, run_trials, trial_name
from fastframes.harness._training.spec import TrainResult, TrainSpec, choose_folder


class Search:
    """Making one refuses all that can be refused, before Ray starts or a file is written."""

    def __init__(
        self, spec: TrainSpec, scheduler: object, search: Config | None, samples: int | None
    ) -> None:
        options_type = spec.algorithm.Options
        space = read_space(search, options_type)
        samples = 1 if samples is None else to_int("samples", samples, 1)
        encoders = dict(spec.encoders)
        named: Any = space.get("encoder", [])
        for name in getattr(named, "categories", named):  # Not those in the record of a search.
            if not isinstance(name, str):
                raise TypeError(f"a search takes each encoder as MODULE:FUNCTION, not {name!r}")
            encoders |= take_encoder({"encoder": name})
        self.folder = _folder(spec)
        if spec.resumed is not None:
            record = _resumed(spec, self.folder, space, scheduler)
            spec = dataclasses.replace(spec, factory=spec.factory.as_in(vars(record)))
            space = space or {
                n: [t.options[n] for t in record.trials] for n in record.trials[0].options
            }
        else:
            spec.check_can_stop()
            trials = [TrialRecord(point) for point in draw(space, samples, spec.seed)]
            names = name_of(spec.algorithm), spec.factory.name
            record = SearchRecord(*names, {"seed": spec.seed}, {}, "fifo", trials)
        record.env_kwargs, record.revision = spec.factory.kwargs, spec.factory.revision
        own = spec.recipe().options
        self._progress_bar = own.progress_bar
        record.settings |= {name: getattr(own, name) for name in spec.settings}
        record.stop_criteria = dict(spec.criteria or record.stop_criteria)
        scheduler = record.scheduler if scheduler is None else scheduler
        record.scheduler = scheduler if isinstance(scheduler, str) else None
        self._scheduler = make_scheduler(scheduler, record.stop_criteria, space, options_type)
        self._spec = dataclasses.replace(
            spec, settings=record.settings, criteria=record.stop_criteria, encoders=encoders
        )
        self._record, self._options = record, [_check(self._spec, t) for t in record.trials]

    def train(self) -> TrainResult:
        spec, record, folder = self._spec, self._record, self.folder
        runs = [folder / trial_name(number) for number in range(len(record.trials))]
        unfinished = [
            number
            for number, (trial, run) in enumerate(zip(record.trials, runs, strict=True))
            if not trial.cut and criterion_met(spec, run) is None
        ]
        if unfinished:
            connect(spec.ray)
            how = self._scheduler, resources(self._options), self._progress_bar
        with locked(folder):
            _folder(dataclasses.replace(spec, out=folder))  # Another may have just ended there.
            record.write(folder)
            for number in unfinished:
                (runs[number] / ERROR_FILE).unlink(missing_ok=True)
            if unfinished:
                run_trials(unfinished, spec, folder.absolute(), record, *how)
            return _result(spec, record, runs)


def _folder(spec: TrainSpec) -> Path:
    out, resumed = spec.out, spec.resumed
    if resumed is None:
        if is_search(out):
            raise FileExistsError(f"{out} already holds a search: resume it, or choose another")
        return choose_folder(spec, None)
    if not is_search(resumed):
        raise FileNotFoundError(f"there is no search to resume at {resumed}")
    if out is not None and out.resolve() != resumed.resolve():
        raise ValueError(f"a search goes on in its own folder, {resumed}, and not in {out}")
    return resumed


def _resumed(spec: TrainSpec, folder: Path, space: Space, scheduler: object) -> SearchRecord:
    record = SearchRecord.read(folder)
    if (record.agent, record.env_name) != (name_of(spec.algorithm), spec.factory.name):
        raise ValueError(f"{folder} is a search of {record.agent} on {record.env_name}")
    if space and space.keys() != (searched := record.trials[0].options).keys():
        raise ValueError(f"{folder} searches {', '.join(searched)}, and that cannot change")
    if scheduler is None and record.scheduler is None:
        raise ValueError(f"{folder} was given its scheduler as an object: pass one again")
    return record


def _check(search: TrainSpec, trial: TrialRecord) -> Options:
    """The trial's options. Its record gets them as they were understood, which JSON can hold."""
    try:
        spec = trial_spec(search, trial.options)
        recipe = spec.recipe()
    except ValueError as error:
        values = ", ".join(f"{name}={value}" for name, value in trial.options.items())
        raise ValueError(f"the trial with {values} cannot run: {error}") from None
    check_without_workers(recipe)
    options: Options = recipe.options
    trial.options = {n: spec.seed if n == "seed" else getattr(options, n) for n in trial.options}
    return options


def _result(search: TrainSpec, record: SearchRecord, runs: list[Path]) -> TrainResult:
    rows = [_row(search, trial, run) for trial, run in zip(record.trials, runs, strict=True)]
    rows.sort(key=lambda row: math.inf if row["return_mean"] is None else -row["return_mean"])
    if all(row["error"] for row in rows):
        cause = WorkerTraceback((runs[0] / ERROR_FILE).read_text("utf-8").partition("\n\n")[2])
        message = f"every trial failed, such as {runs[0]}: {rows[0]['error']}"
        raise ChildProcessError(message) from cause
    winner = next(row for row in rows if row["steps"])
    run = winner["run"]
    best, last = (Checkpoint.find(run, which) for which in ("best", "last"))
    make_last(best.path, run.parent)
    keep_only_last(run.parent)
    history = read_history(run, last.progress["iterations"])
    return TrainResult(best.path, last.path, history, winner["stopped_by"], rows)


def _row(search: TrainSpec, trial: TrialRecord, run: Path) -> dict[str, Any]:
    error, steps, score = None, 0, None
    if (run / ERROR_FILE).exists():
        error = (run / ERROR_FILE).read_text("utf-8").partition("\n")[0]
    if list_checkpoints(run):
        steps, score = Checkpoint.find(run, "last").steps, Checkpoint.find(run, "best").return_mean
    return {
        "run": run,
        "options": trial.options,
        "return_mean": score,
        "steps": steps,
        "stopped_by": "error" if error else criterion_met(search, run) or "scheduler",
        "error": error,
    }
