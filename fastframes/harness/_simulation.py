"""`Simulation`: an environment, an agent and the folder of their run."""

import contextlib
import dataclasses
import json
import logging
import os
import re
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastframes._extras import require
from fastframes.harness._agent import torch_threads
from fastframes.harness._agents import resolve_options
from fastframes.harness._checkpoints import Checkpoint, list_checkpoints
from fastframes.harness._evaluation import loading
from fastframes.harness._evaluation.running import RENDER_STEPS, RunResult, run_episodes, versions
from fastframes.harness._logs import JSONFormatter, log, logging_to
from fastframes.harness._loop import Loop
from fastframes.harness._optim import Schedule
from fastframes.harness._options import Options, build_options
from fastframes.harness._progress import STOP_NAMES, Progress, check_stop_criteria, is_stop_name
from fastframes.harness._ray import is_search, make_agent
from fastframes.harness._reporting import Reporter, read_history
from fastframes.harness._seeding import MAX_SEED, derive_seed, seed_everything
from fastframes.harness._task import Task
from fastframes.harness._values import Config, read_config, to_int, to_path, unknown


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


class Simulation:
    """Trains and evaluates `agent` on `env`, an id or a factory.

    "ppo", "a3c" and "dqn" can be trained. A baseline's name, or a `Player`, can only be run.
    `config` is a mapping or a TOML file of options that change the preset. `out` is the run's
    folder, by default a new one under `runs/`. Without a `seed` one is drawn and recorded.
    `debug` keeps everything in this process and logs each step.
    """

    def __init__(
        self,
        env: str | Callable[..., Any] | Task,
        agent: loading.AnyAgent = "ppo",
        *,
        config: Config | None = None,
        out: str | os.PathLike[str] | None = None,
        seed: int | None = None,
        debug: bool = False,
    ) -> None:
        settings = read_config(config)
        self._agent, self._agent_name = agent, loading.check_agent(agent)
        trainable = loading.is_trainable(agent)
        known = [*loading.option_names(agent), *STOP_NAMES * trainable, "seed"]
        for name in settings:
            if name not in known and not (trainable and is_stop_name(name)):
                raise unknown(f"{self._agent_name} option", name, known)
        self._stop_criteria = check_stop_criteria(
            {name: settings.pop(name) for name in list(settings) if is_stop_name(name)}
        )
        configured_seed = settings.pop("seed", None)
        seed = configured_seed if seed is None else seed
        self._chosen_seed = None if seed is None else to_int("seed", seed, 0, MAX_SEED)
        self._seed = secrets.randbelow(MAX_SEED) if self._chosen_seed is None else self._chosen_seed
        if debug:
            settings["log_level"] = "debug"
        self._settings, self._debug = settings, debug
        self._task = env if isinstance(env, Task) else Task(env)
        self._options = (
            resolve_options(self._agent_name, self._task, settings)
            if trainable
            else build_options(Options, settings)
        )
        self._out = None if out is None else to_path(out)
        self._trained: dict[str, Any] = {}
        self._searched = False
        self._on_checkpoint: Callable[[Path, dict[str, float]], None] | None = None
        self._loaded: loading.Loaded | None = None

    @property
    def out(self) -> Path | None:
        """The run's folder. If none was given, it is None until `train` chooses one."""
        return self._out

    @property
    def metadata(self) -> dict[str, Any]:
        """What was run, as plain data. metadata.json and every checkpoint hold a copy."""
        return {
            "agent": self._agent_name,
            "env": self._task.id,
            "env_name": self._task.name,
            "seed": self._seed,
            "options": dataclasses.asdict(self._options),
            "versions": versions(),
            **self._trained,
        }

    def train(
        self,
        stop_criteria: Mapping[str, float | str],
        restore_path: str | os.PathLike[str] | None = None,
        scheduler: object = None,
        *,
        search: Config | None = None,
        samples: int | None = None,
        ray: bool | str = False,
    ) -> TrainResult:
        """Train until one of `stop_criteria` is reached.

        They are "steps", "iterations" and "seconds", all totals of the run, "return_mean", and
        "info/NAME". `restore_path` names a checkpoint, or a run to take the last one of; its
        criteria hold if none are given. A second call goes on from the first. Ctrl-C saves a
        checkpoint and raises `KeyboardInterrupt`.

        With `ray`, True or a cluster's address, the environments run in Ray actors. With a
        `scheduler`, a `search` or `samples`, Ray Tune runs a trial for each choice of options
        instead, and `ray` only says where. See docs/distributed.md.
        """
        started = time.monotonic()
        if not loading.is_trainable(self._agent):
            raise ValueError(f"{self._agent_name} cannot be trained: choose ppo, a3c or dqn")
        self._loaded = None
        if not isinstance(stop_criteria, Mapping):
            raise TypeError(
                f'stop_criteria must be a mapping such as {{"steps": 1e6}}, not {stop_criteria!r}'
            )
        criteria = self._stop_criteria | check_stop_criteria(stop_criteria)
        resumed = self._out if restore_path is None and self._searched else restore_path
        resumed = None if resumed is None else to_path(resumed)
        if is_search(resumed) or any(value is not None for value in (scheduler, search, samples)):
            require("ray.tune", "ray", "A search")
            from fastframes.harness._search import run_search

            return run_search(self, criteria, resumed, ray, scheduler, search, samples)
        if restore_path is None and self._trained and self._out and list_checkpoints(self._out):
            restore_path = self._out
        checkpoint = None if restore_path is None else Checkpoint.find(restore_path, "last")
        if not criteria and checkpoint is not None:
            criteria = check_stop_criteria(checkpoint.metadata["stop_criteria"])
        if not criteria:
            raise ValueError(f"say when to stop, with one of {', '.join(STOP_NAMES)}")
        run = self._choose_folder(checkpoint)
        options = resolve_options(self._agent_name, self._task, self._settings, checkpoint)
        progress = Progress(options.return_window, checkpoint)
        history = (
            [] if checkpoint is None else read_history(_run_of(checkpoint), progress.iterations)
        )
        if checkpoint is not None and self._chosen_seed is None:
            self._seed = checkpoint.metadata["seed"]
        seed = derive_seed(self._seed, progress.steps)  # A resumed run plays new episodes.

        seed_everything(seed)
        agent = make_agent(self._agent_name, self._task, options, self._debug, ray)
        if checkpoint is not None:
            agent.load(checkpoint)
        schedule = _schedule(options, criteria, checkpoint)

        self._out, self._options = run, options
        self._trained = {
            "spaces": agent.spaces(),
            "stop_criteria": criteria,
            "schedule": dataclasses.asdict(schedule),
            "restored_from": None if checkpoint is None else str(checkpoint.path),
        }
        run.mkdir(parents=True, exist_ok=True)
        (run / "metadata.json").write_text(json.dumps(self.metadata, indent=1) + "\n", "utf-8")
        handler = logging.FileHandler(run / "log.jsonl", encoding="utf-8")
        handler.setFormatter(JSONFormatter())
        with logging_to(handler, options.log_level), torch_threads(agent.threads):
            log(logging.INFO, "start", steps=progress.steps, **self.metadata)
            if schedule.kind != options.schedule:
                log(logging.INFO, "the rate stays constant: set steps or zero_by_steps to decay it")
            if schedule(int(criteria.get("steps", progress.steps + 1)) - 1) == 0:
                log(logging.WARNING, "the learning rate reaches 0 before the run stops")
            if checkpoint is None:
                agent.calibrate(derive_seed(seed, 0, 0))
            reporter = Reporter(
                run, history, progress.steps, criteria.get("steps"), options.progress_bar
            )
            loop = Loop(agent, progress, reporter, run, self.metadata, self._on_checkpoint)
            with contextlib.closing(reporter):
                reason = loop.run(criteria, schedule, seed, started - progress.seconds)
        best, last = (Checkpoint.find(run, which).path for which in ("best", "last"))
        return TrainResult(best, last, history, reason)

    def load_agent(
        self,
        run: str | os.PathLike[str] | None = None,
        *,
        checkpoint: str = "best",
        explore: bool = False,
        seed: int | None = None,
        **agent_options: Any,
    ) -> None:
        """Prepare the agent for `run`.

        A trained agent takes the "best" or "last" `checkpoint` of `run`, by default of this
        simulation's own, and its likeliest action unless it is to `explore`. Any other takes
        `agent_options`. `seed` is for the agent's draws, and leaves the episodes as they are.
        """
        if run is None and loading.is_trainable(self._agent):
            run = self._out
        found = None if run is None else Checkpoint.find(run, checkpoint)
        self._loaded = loading.load(
            self._task, self._agent, found, explore, seed, self._settings, agent_options
        )

    def run(
        self,
        num_episodes: int,
        render: str | None = None,
        write_results: bool = False,
        *,
        workers: int = 1,
        episode_length: int | None = None,
        episode_seed: int | None = None,
        render_steps: int = RENDER_STEPS,
        fps: float | None = None,
    ) -> RunResult:
        """Play episodes with the loaded agent. The results do not depend on `workers`.

        `render` is "gif", "html", "both" or "window". Videos, and tables if `write_results`, go to
        `out` or else to `results/`. With an `episode_seed`, that one episode is repeated.
        """
        count, workers = to_int("num_episodes", num_episodes, 1), to_int("workers", workers, 1)
        if self._loaded is None:
            self.load_agent()
        assert self._loaded is not None
        return run_episodes(
            self._task,
            self._loaded,
            self._seed,
            count,
            folder=self._out,
            write_results=write_results,
            workers=1 if self._debug else workers,
            episode_length=episode_length,
            episode_seed=episode_seed,
            render=render,
            render_steps=render_steps,
            fps=fps,
        )

    def _choose_folder(self, checkpoint: Checkpoint | None) -> Path:
        """A folder where training overwrites nothing: a new one, or the run that it extends."""

        def ends_at_checkpoint(run: Path) -> bool:
            paths = list_checkpoints(run)
            return bool(checkpoint and paths and paths[-1].samefile(checkpoint.path))

        if self._out is not None:
            if list_checkpoints(self._out) and not ends_at_checkpoint(self._out):
                raise FileExistsError(
                    f"{self._out} already holds a run: resume it from its last checkpoint, or "
                    "choose another folder"
                )
            return self._out
        if checkpoint is not None and ends_at_checkpoint(_run_of(checkpoint)):
            return _run_of(checkpoint)
        name = re.sub(r"[^\w-]+", "_", self._task.name).strip("_")
        stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        return Path("runs") / f"{self._agent_name}-{name}-{stamp}"


def _run_of(checkpoint: Checkpoint) -> Path:
    path = checkpoint.path if len(checkpoint.path.parts) > 2 else checkpoint.path.absolute()
    return path.parent.parent if path.parent.name == "checkpoints" else path


def _schedule(
    options: Options, criteria: Mapping[str, float], checkpoint: Checkpoint | None
) -> Schedule:
    """A resumed run keeps its slope, unless it is to go on past the old end."""
    saved = None if checkpoint is None else checkpoint.metadata["schedule"].get("zero_by_steps")
    end = options.zero_by_steps or max(criteria.get("steps", 0), saved or 0)
    if options.schedule == "constant" or not end:
        return Schedule("constant", options.learning_rate)
    return Schedule("linear", options.learning_rate, int(end))
