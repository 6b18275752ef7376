"""A search over options: planning its trials, resuming them, and naming the best.

SEARCH/search.json     the trials' options
       trial-000/      an ordinary run
       checkpoints/    a copy of the best trial's best
"""

import dataclasses
import math
import shutil
from pathlib import Path
from typing import Any

from fastframes.harness._checkpoints import Checkpoint, list_checkpoints
from fastframes.harness._options import Options
from fastframes.harness._progress import STOP_NAMES
from fastframes.harness._ray import check_without_workers, connect, is_search
from fastframes.harness._reporting import read_history
from fastframes.harness._schedulers import make_scheduler
from fastframes.harness._search_file import SearchRecord, TrialRecord
from fastframes.harness._search_space import Space, draw, read_space
from fastframes.harness._simulation import Simulation, TrainResult
from fastframes.harness._trial import ERROR_FILE, Recipe, make_last
from fastframes.harness._tuning import run_trials, trial_name
from fastframes.harness._values import Config, to_int


def run_search(
    simulation: Simulation,
    criteria: dict[str, float],
    resumed: Path | None,
    ray: bool | str,
    scheduler: object,
    search: Config | None,
    samples: int | None,
) -> TrainResult:
    """All that can be refused is refused before Ray starts or a file is written."""
    options_type = type(simulation._options)
    space = read_space(search, options_type)
    samples = 1 if samples is None else to_int("samples", samples, 1)
    folder = _folder(simulation, resumed)
    settings = _plain(simulation, simulation._settings)
    if resumed is None:
        if not criteria:
            raise ValueError(f"say when a trial stops, with one of {', '.join(STOP_NAMES)}")
        settings["seed"] = simulation._seed
        trials = [TrialRecord(point) for point in draw(space, samples, simulation._seed)]
        name = simulation._agent_name, simulation._task.name
        record = SearchRecord(*name, settings, criteria, "fifo", trials)
    else:
        record = _resumed(simulation, resumed, space, scheduler)
        record.settings |= settings
        record.stop_criteria = criteria or record.stop_criteria
        space = space or {
            n: [t.options[n] for t in record.trials] for n in record.trials[0].options
        }
    scheduler = record.scheduler if scheduler is None else scheduler
    record.scheduler = scheduler if isinstance(scheduler, str) else None
    chosen = make_scheduler(scheduler, record.stop_criteria, space, options_type)
    recipe = Recipe(
        simulation._task,
        record.agent,
        record.settings,
        record.stop_criteria,
        simulation._debug,
        folder.absolute(),
    )
    options = [_check(recipe, trial) for trial in record.trials]

    runs = [folder / trial_name(number) for number in range(len(record.trials))]
    unfinished = [
        number
        for number, (trial, run) in enumerate(zip(record.trials, runs, strict=True))
        if not trial.cut and recipe.criterion_met(run) is None
    ]
    if unfinished:
        connect(ray)
    folder.mkdir(parents=True, exist_ok=True)
    record.write(folder)
    simulation._out, simulation._searched = folder, True
    for number in unfinished:
        (runs[number] / ERROR_FILE).unlink(missing_ok=True)
    if unfinished:
        run_trials(unfinished, recipe, record, chosen, options, simulation._options.progress_bar)
    return _result(recipe, record, runs)


def _folder(simulation: Simulation, resumed: Path | None) -> Path:
    out = simulation.out
    if resumed is None:
        if is_search(out):
            raise FileExistsError(f"{out} already holds a search: resume it, or choose another")
        return simulation._choose_folder(None)
    if not is_search(resumed):
        raise FileNotFoundError(f"there is no search to resume at {resumed}")
    if out is not None and out.resolve() != resumed.resolve():
        raise ValueError(f"a search goes on in its own folder, {resumed}, and not in {out}")
    return resumed


def _resumed(simulation: Simulation, folder: Path, space: Space, scheduler: object) -> SearchRecord:
    record = SearchRecord.read(folder)
    if (record.agent, record.env_name) != (simulation._agent_name, simulation._task.name):
        raise ValueError(f"{folder} is a search of {record.agent} on {record.env_name}")
    if space and space.keys() != (searched := record.trials[0].options).keys():
        raise ValueError(f"{folder} searches {', '.join(searched)}, and that cannot change")
    if scheduler is None and record.scheduler is None:
        raise ValueError(f"{folder} was given its scheduler as an object: pass one again")
    return record


def _check(recipe: Recipe, trial: TrialRecord) -> Options:
    try:
        simulation = recipe.simulation(trial.options)
    except ValueError as error:
        values = ", ".join(f"{name}={value}" for name, value in trial.options.items())
        raise ValueError(f"the trial with {values} cannot run: {error}") from None
    check_without_workers(simulation._options)
    trial.options = _plain(simulation, trial.options)
    return simulation._options


def _plain(simulation: Simulation, names: dict[str, Any]) -> dict[str, Any]:
    """These options as they were understood, which JSON can hold."""
    understood = dataclasses.asdict(simulation._options) | {"seed": simulation._seed}
    return {name: understood[name] for name in names}


def _result(recipe: Recipe, record: SearchRecord, runs: list[Path]) -> TrainResult:
    rows = [_row(recipe, trial, run) for trial, run in zip(record.trials, runs, strict=True)]
    rows.sort(key=lambda row: math.inf if row["return_mean"] is None else -row["return_mean"])
    if all(row["error"] for row in rows):
        raise ChildProcessError(f"every trial failed, such as {runs[0]}: {rows[0]['error']}")
    winner = next(row for row in rows if row["steps"])
    run = winner["run"]
    best, last = (Checkpoint.find(run, which) for which in ("best", "last"))
    for earlier in list_checkpoints(run.parent):
        shutil.rmtree(earlier)
    make_last(best.path, run.parent)
    history = read_history(run, last.progress["iterations"])
    return TrainResult(best.path, last.path, history, winner["stopped_by"], rows)


def _row(recipe: Recipe, trial: TrialRecord, run: Path) -> dict[str, Any]:
    error, steps, score = None, 0, None
    if (run / ERROR_FILE).exists():
        error = (run / ERROR_FILE).read_text("utf-8", "replace").partition("\n")[0]
    if list_checkpoints(run):
        steps, score = Checkpoint.find(run, "last").steps, Checkpoint.find(run, "best").return_mean
    return {
        "run": run,
        "options": trial.options,
        "return_mean": score,
        "steps": steps,
        "stopped_by": "error" if error else recipe.criterion_met(run) or "scheduler",
        "error": error,
    }
