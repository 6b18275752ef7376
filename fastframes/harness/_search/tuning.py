"""Running a search's unfinished trials on Ray Tune."""

import contextlib
import functools
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.schedulers import TrialScheduler

from fastframes.distributed._cluster import environment
from fastframes.harness._algorithms.a3c import A3COptions
from fastframes.harness._config.options import Options
from fastframes.harness._ray.cpus import node_resources
from fastframes.harness._runtime.meter import Meter
from fastframes.harness._runtime.signals import terminate_as_interrupt
from fastframes.harness._search.record import SearchRecord
from fastframes.harness._search.trial import ERROR_FILE, NUMBER, criterion_met, run_trial
from fastframes.harness._training.spec import TrainSpec

_SCRATCH = ".tune"
_RESTARTS = 3  # of a trial whose process dies
_SWITCHES = {
    "RAY_AIR_NEW_OUTPUT": "0",  # The new one prints tables at any verbosity.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",  # An environment may open files by relative paths.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",  # Each run has its own CSV and TensorBoard files.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",  # A trial may fail before its first report.
}


def trial_name(number: int) -> str:
    return f"trial-{number:03d}"


def run_trials(
    numbers: list[int],
    search: TrainSpec,
    folder: Path,
    record: SearchRecord,
    scheduler: TrialScheduler,
    reserved: dict[str, float],
    progress_bar: bool,
) -> None:
    """Run the trials of these numbers to their ends."""

    def drawn(name: str, config: dict[str, Any]) -> Any:
        return initial[config[NUMBER]][name]

    def trial(config: dict[str, Any]) -> None:
        run_trial(search, folder, config)

    initial = [dict(trial.options) for trial in record.trials]
    space = {name: tune.sample_from(functools.partial(drawn, name)) for name in initial[0]}
    bar = Meter("trial", len(numbers), progress_bar)
    recorder = _Recorder(search, folder, record, bar)
    shutil.rmtree(folder / _SCRATCH, ignore_errors=True)
    try:
        with (
            environment(_SWITCHES),
            terminate_as_interrupt(),
            _signals_kept(),
            contextlib.closing(bar),
        ):
            tune.Tuner(
                tune.with_resources(trial, reserved),
                param_space={NUMBER: tune.grid_search(numbers), **space},
                tune_config=tune.TuneConfig(
                    scheduler=scheduler,
                    reuse_actors=True,  # Each new one imports PyTorch.
                    trial_name_creator=lambda trial: trial_name(trial.config[NUMBER]),
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(
                    name=_SCRATCH,
                    storage_path=str(folder),
                    verbose=0,
                    callbacks=[recorder],
                    failure_config=tune.FailureConfig(_RESTARTS),
                    checkpoint_config=tune.CheckpointConfig(num_to_keep=4),
                ),
            ).fit()
    finally:
        shutil.rmtree(folder / _SCRATCH, ignore_errors=True)
    if len(recorder.ended) < len(numbers):  # Tune takes Ctrl-C as a request to return.
        raise KeyboardInterrupt


@contextlib.contextmanager
def _signals_kept() -> Iterator[None]:
    """Tune leaves its handlers behind, which would swallow the program's next Ctrl-C."""
    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGUSR1") if hasattr(signal, name)]
    before = {number: signal.getsignal(number) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            if handler is not None and signal.getsignal(number) is not handler:
                signal.signal(number, handler)


def resources(options: list[Options]) -> dict[str, float]:
    """What a trial reserves: at most what a node has, or it would never start."""
    cpus = max(o.workers if isinstance(o, A3COptions) else o.threads or 1 for o in options)
    gpu = any(o.device.startswith("cuda") for o in options)
    nodes = zip(node_resources("CPU"), node_resources("GPU"), strict=True)
    fitting = [node_cpus for node_cpus, node_gpus in nodes if node_gpus >= gpu]
    if not fitting:
        raise ValueError("the search asks for the device cuda, but no node of this Ray has a GPU")
    return {"cpu": min(cpus, max(fitting) or cpus), "gpu": int(gpu)}


class _Recorder(TrialProgressCallback):
    """Keeps search.json up to date, so that a search that is killed can go on.

    Of this class, it takes the place of Tune's own, which prints at any verbosity.
    """

    def __init__(self, search: TrainSpec, folder: Path, record: SearchRecord, bar: Meter) -> None:
        super().__init__()
        self._search, self._folder, self._record, self._bar = search, folder, record, bar
        self.ended: set[int] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return tune.Callback, ()  # Tune pickles its callbacks for a resume of its own.

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any
    ) -> None:
        known = self._record.trials[_number(trial)]
        if (options := {name: trial.config[name] for name in known.options}) != known.options:
            known.options = options
            self._record.write(self._folder)

    def on_trial_complete(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        number = _number(trial)
        run = self._folder / trial_name(number)
        if not (run / ERROR_FILE).exists() and criterion_met(self._search, run) is None:
            self._record.trials[number].cut = True
            self._record.write(self._folder)
        self._end(number)

    def on_trial_error(
        self, iteration: int, trials: list[Trial], trial: Trial, **info: Any
    ) -> None:
        number = _number(trial)
        run = self._folder / trial_name(number)
        run.mkdir(exist_ok=True)
        text = f"its process died or could not start\n\n{trial.get_error()}"
        (run / ERROR_FILE).write_text(text, "utf-8")
        self._end(number)

    def _end(self, number: int) -> None:
        self.ended.add(number)
        self._bar.show(len(self.ended))


def _number(trial: Trial) -> int:
    return int(str(trial).rpartition("-")[2])
