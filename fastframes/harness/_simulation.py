"""`Simulation`: an environment, an agent and the folder of their run."""

import os
import secrets
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from fastframes._extras import require
from fastframes.harness._algorithms.choosing import ALGORITHMS, make_recipe
from fastframes.harness._config.options import Options, build_options
from fastframes.harness._config.values import Config, read_config, to_int, to_path, unknown
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._evaluation import loading
from fastframes.harness._evaluation.running import RENDER_STEPS, RunResult, run_episodes
from fastframes.harness._runs.checkpoints import Checkpoint, list_checkpoints
from fastframes.harness._runs.folders import is_search
from fastframes.harness._runtime.seeds import MAX_SEED
from fastframes.harness._training.progress import STOP_NAMES, check_stop_criteria, is_stop_name
from fastframes.harness._training.run import Run, TrainResult, TrainSpec, describe


class Simulation:
    """Trains and evaluates `agent` on `env`, an id or a factory.

    "ppo", "a3c" and "dqn" can be trained. A baseline's name, or a `Player`, can only be run.
    `config` is a mapping or a TOML file of options that change the preset. `out` is the run's
    folder, by default a new one under `runs/`. Without a `seed` one is drawn and recorded.
    `debug` keeps everything in this process and logs each step.
    """

    def __init__(
        self,
        env: str | Callable[..., Any],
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
        self._seed_was_drawn = seed is None
        self._seed = (
            secrets.randbelow(MAX_SEED) if seed is None else to_int("seed", seed, 0, MAX_SEED)
        )
        if debug:
            settings["log_level"] = "debug"
        self._settings, self._debug = settings, debug
        self._factory = EnvFactory(env)
        self._options = (
            make_recipe(self._factory, ALGORITHMS[self._agent_name], settings).options
            if trainable
            else build_options(Options, settings)
        )
        self._out = None if out is None else to_path(out)
        self._trained: dict[str, Any] = {}
        self._searched = False
        self._loaded: loading.Loaded | None = None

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
        if not loading.is_trainable(self._agent):
            raise ValueError(f"{self._agent_name} cannot be trained: choose ppo, a3c or dqn")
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
            ALGORITHMS[self._agent_name],
            self._settings,
            self._seed,
            self._seed_was_drawn,
            self._debug,
            self._stop_criteria | check_stop_criteria(stop_criteria),
            self._out,
            resumed,
            ray,
        )
        if searching or is_search(resumed):
            require("ray.tune", "ray", "A search")
            from fastframes.harness._search.planning import Search

            plan = Search(spec, scheduler, search, samples)
            self._out, self._searched = plan.folder, True
            return plan.train()
        run = Run(spec)
        self._out, self._trained, self._seed = run.folder, run.metadata, run.seed
        return run.train()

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
            self._factory, self._agent, found, explore, seed, self._settings, agent_options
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
