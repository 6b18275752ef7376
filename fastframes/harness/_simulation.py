"""`Simulation`: an environment, an agent and the folder of their run."""

import functools
import logging
import os
import secrets
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fastframes._extras import require
from fastframes.harness._algorithms.choosing import as_algorithm, make_recipe, take_encoder
from fastframes.harness._config.options import Options, build_options
from fastframes.harness._config.values import Config, read_config, to_int, to_path, unknown
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._evaluation import loading
from fastframes.harness._evaluation.running import RENDER_STEPS, RunResult, run_episodes
from fastframes.harness._nn.encoders import MakeEncoder
from fastframes.harness._runs.checkpoints import Checkpoint, list_checkpoints
from fastframes.harness._runs.folders import is_search
from fastframes.harness._runtime.logs import log
from fastframes.harness._runtime.seeds import MAX_SEED
from fastframes.harness._training.progress import STOP_NAMES, check_stop_criteria, is_stop_name
from fastframes.harness._training.run import Paused, Run
from fastframes.harness._training.spec import TrainResult, TrainSpec, describe

Callback = Callable[["Simulation", dict[str, float]], object]

_RESTARTED = (
    "workers end with each call of train, so their episodes start again, and long ones may never "
    "be counted: to act in the middle of a run, pass callbacks"
)


def _is_true(answer: Any) -> bool:
    """Not just any true value: a callback may pass on what `file.write` returns."""
    return (answer.item() if getattr(answer, "ndim", None) == 0 else answer) is True


class Simulation:
    """Trains and evaluates `agent` on `env`, an id or a factory.

    "ppo", "a3c", "dqn" and a subclass of `Algorithm` can be trained. A baseline's name, or a
    `Player`, can only be run. `config` is a mapping or a TOML file of options that change the
    preset. `encoder(observation_space)` makes a `torch.nn.Module` of your own for the network's
    body. `out` is the run's folder, by default a new one under `runs/`. Without a `seed` one is
    drawn and recorded. `debug` keeps everything in this process and logs each step.
    """

    def __init__(
        self,
        env: str | Callable[..., Any],
        agent: loading.AnyAgent = "ppo",
        *,
        config: Config | None = None,
        encoder: MakeEncoder | str | None = None,
        out: str | os.PathLike[str] | None = None,
        seed: int | None = None,
        debug: bool = False,
    ) -> None:
        settings = read_config(config)
        self._agent, self._agent_name = agent, loading.check_agent(agent)
        self._algorithm = algorithm = as_algorithm(agent)
        trainable = algorithm is not None
        if encoder is not None:
            settings["encoder"] = encoder
        known = [*loading.option_names(agent), *STOP_NAMES * trainable, "seed"]
        for name in settings:
            if name not in known and not (trainable and is_stop_name(name)):
                raise unknown(f"{self._agent_name} option", name, known)
        self._stop_criteria = check_stop_criteria(
            {name: settings.pop(name) for name in list(settings) if is_stop_name(name)}
        )
        configured_seed = settings.pop("seed", None)
        seed = configured_seed if seed is None else seed
        self._seed_was_drawn = seed is None
        self._seed = (
            secrets.randbelow(MAX_SEED) if seed is None else to_int("seed", seed, 0, MAX_SEED)
        )
        if debug:
            settings["log_level"] = "debug"
        self._encoders = take_encoder(settings)
        self._settings, self._debug = settings, debug
        self._factory = EnvFactory(env)
        self._options = (
            build_options(Options, settings)
            if algorithm is None
            else make_recipe(self._factory, algorithm, settings, None, self._encoders).options
        )
        self._out = None if out is None else to_path(out)
        self._trained: dict[str, Any] = {}
        self._searched = False
        self._loaded: loading.Loaded | None = None
        self._calling_back: Run | None = None
        self._paused: Paused | None = None
        self._close_paused: weakref.finalize[[], Simulation] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(("_calling_back", "_paused", "_close_paused"))

    def close(self) -> None:
        """Close the environments that `train` left open for its next call.

        That also happens once the simulation is dropped. A later `train` starts new episodes.
        """
        if self._close_paused is not None:
            self._close_paused()
        self._paused = self._close_paused = None

    @property
    def out(self) -> Path | None:
        """The run's folder. If none was given, it is None until `train` chooses one."""
        return self._out

    @property
    def metadata(self) -> dict[str, Any]:
        """What was run, as plain data. metadata.json and every checkpoint hold a copy."""
        return describe(self._agent_name, self._factory, self._seed, self._options) | self._trained

    def train(
        self,
        stop_criteria: Mapping[str, float | str],
        restore_path: str | os.PathLike[str] | None = None,
        scheduler: object = None,
        *,
        search: Config | None = None,
        samples: int | None = None,
        ray: bool | str = False,
        callbacks: Iterable[Callback] = (),
    ) -> TrainResult:
        """Train until one of `stop_criteria` is reached.

        They are "steps", "iterations" and "seconds", all totals of the run, "return_mean", and
        "info/NAME". `restore_path` names a checkpoint, or a run to take the last one of; its
        criteria hold if none are given. A second call goes on from the first. Ctrl-C or SIGTERM
        saves a checkpoint and raises `KeyboardInterrupt`.

        Each of `callbacks` is called as `callback(simulation, row)` after each iteration. It may
        add numbers to `row`, which is that of progress.csv, and returns True to stop the run.

        With `ray`, True or a cluster's address, the environments run in Ray actors. With a
        `scheduler`, a `search` or `samples`, Ray Tune runs a trial for each choice of options
        instead, and `ray` only says where. See docs/distributed.md.
        """
        if self._algorithm is None:
            raise ValueError(f"{self._agent_name} cannot be trained: choose ppo, a3c or dqn")
        if self._calling_back is not None:
            raise ValueError("a callback cannot train the simulation that is calling it")
        functions = tuple(callbacks) if isinstance(callbacks, Iterable) else None
        if functions is None or not all(map(callable, functions)):
            raise TypeError(f"callbacks must be a list of functions, not {callbacks!r}")
        self._loaded = None
        if not isinstance(stop_criteria, Mapping):
            raise TypeError(
                f'stop_criteria must be a mapping such as {{"steps": 1e6}}, not {stop_criteria!r}'
            )
        searching = any(value is not None for value in (scheduler, search, samples))
        resumed = None if restore_path is None else to_path(restore_path)
        trained = self._trained and self._out and list_checkpoints(self._out) and not searching
        if resumed is None and (trained or (self._searched and is_search(self._out))):
            resumed = self._out
        spec = TrainSpec(
            self._factory,
            self._algorithm,
            self._settings,
            self._seed,
            self._seed_was_drawn,
            self._debug,
            self._stop_criteria | check_stop_criteria(stop_criteria),
            self._out,
            resumed,
            ray,
            self._encoders,
            functools.partial(self._call_back, functions) if functions else None,
        )
        if searching or is_search(resumed):
            require("ray.tune", "ray", "A search")
            from fastframes.harness._search.planning import Search

            plan = Search(spec, scheduler, search, samples)
            self._out, self._searched = plan.folder, True
            return plan.train()
        run = Run(spec, self._paused)
        if trained and not run.learners.can_pause:
            log(logging.WARNING, _RESTARTED)
        self._follow(run)
        if self._close_paused is not None:
            self._close_paused.detach()  # The run has taken them over, or closed them.
        self._paused = self._close_paused = None
        result = run.train()
        if run.paused is not None:
            self._paused, self._close_paused = (
                run.paused,
                weakref.finalize(self, run.learners.close),
            )
        return result

    def _follow(self, run: Run) -> None:
        self._out, self._trained, self._seed = run.folder, run.metadata, run.seed

    def _call_back(self, functions: Sequence[Callback], run: Run, row: dict[str, float]) -> bool:
        self._follow(run)  # In a search, this is a copy of the simulation in a trial's process.
        self._calling_back = run
        try:
            answers = [function(self, row) for function in functions]
        finally:
            self._calling_back = self._loaded = None
        return any(map(_is_true, answers))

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
        In a callback, and without a `run`, it takes the weights as they are now.
        """
        if run is None and self._calling_back is not None:
            found: Checkpoint | None = self._calling_back.snapshot()
        else:
            run = self._out if run is None and self._algorithm is not None else run
            found = None if run is None else Checkpoint.find(run, checkpoint)
        self._loaded = loading.load(
            self._factory,
            self._algorithm or self._agent,
            found,
            explore,
            seed,
            self._settings,
            agent_options,
            self._encoders,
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
            self._factory,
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
