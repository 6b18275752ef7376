"""`Simulation`: an environment, an agent and the folder of their run."""

import functools
import os
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from multiprocessing.util import Finalize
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
from fastframes.harness._runtime.seeds import MAX_SEED
from fastframes.harness._training.progress import STOP_NAMES, check_stop_criteria, is_stop_name
from fastframes.harness._training.run import Paused, Run
from fastframes.harness._training.spec import TrainResult, TrainSpec, describe

Callback = Callable[["Simulation", dict[str, float]], object]


def _is_true(answer: Any) -> bool:
    """Not just any true value: a callback may pass on what `file.write` returns."""
    return (answer.item() if getattr(answer, "ndim", None) == 0 else answer) is True


class Simulation:
    """Trains and evaluates an agent on an environment, and keeps the folder of their run.

    The constructor checks the environment and the options, and writes nothing. A script that uses
    worker processes needs `if __name__ == "__main__":`, since they import it again.

    Args:
        env: A Gymnasium or PettingZoo id, or a function that makes such an environment.
            "module:id" imports the module first. For videos, a function is given `render_mode` if
            it takes that keyword.
        agent: "ppo", "a3c", "dqn" or a subclass of `Algorithm`. A baseline's name or a `Player`
            can be run, but not trained.
        config: A mapping, or the path of a TOML file, with options that change the preset. It may
            also hold `seed`, stop criteria, and `env_kwargs`: the environment's keyword arguments,
            which the run keeps. An agent that is not trained takes only `seed`, `env_kwargs`,
            `episode_length`, `sticky_actions`, `action_mask` and `progress_bar`.
        encoder: A function from the observation space to a `torch.nn.Module`, which becomes the
            body of the network. It is called for each network, and twice by PPO and A3C if the
            space has no image, for the value's own body. The module is in training mode only for
            updates, frozen parameters stay frozen, and checkpoints keep its `state_dict`.
        out: The run's folder. By default it is a new one under `runs/`, or the run being resumed.
        seed: From 0 to 2**32 - 1. By default it is the resumed run's, or is drawn and recorded.
        debug: Whether to start no worker process, and log every step of training.

    Raises:
        TypeError: An argument or an option has the wrong type.
        ValueError: A name is unknown, or a value is out of range.

    Example:
        >>> from fastframes.harness import Simulation
        >>> simulation = Simulation("CartPole-v1", "ppo", config={"gamma": 0.98}, seed=0)
        >>> simulation.train({"steps": 1024}).stopped_by
        'steps'
        >>> len(simulation.run(3).returns)
        3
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
        known = [*loading.option_names(agent), *STOP_NAMES * trainable, "seed", "env_kwargs"]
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
        self._factory = EnvFactory(env, settings.pop("env_kwargs", None))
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
        self._close_paused: Finalize[None] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(("_calling_back", "_paused", "_close_paused"))

    def close(self) -> None:
        """Close the environments and the workers that `train` left open for its next call.

        That also happens when the simulation is dropped. Call it before `run` if your environment
        can exist only once at a time. A later `train` starts new episodes.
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
        """What was run, as plain data. metadata.json and every checkpoint hold a copy.

        It has "agent", "env", "env_name", "env_kwargs", "revision", "seed", "options" and
        "versions". `train` adds "spaces", "stop_criteria", "schedule" and "restored_from".
        """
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
        """Train until the end of the first iteration that reaches one of `stop_criteria`.

        A second call goes on from the first, in the middle of its episodes and with the same draws.
        Short calls give the history of one long call if `zero_by_steps` is set or the schedule is
        constant. The environments and workers wait between calls, until `close`.

        Args:
            stop_criteria: A mapping with any of "steps", "iterations", "seconds", "return_mean"
                and "info/NAME". The first three are totals of the whole run.
            restore_path: A checkpoint to resume, or a run, whose last checkpoint is taken. Its
                criteria hold if none are given.
            scheduler: Makes it a search with Ray Tune: "fifo", "asha", "median", "pbt" or a
                `TrialScheduler`, whose `time_attr` and `metric` may be any criterion's name.
            search: Makes it a search: a mapping from options to lists or ranges of values,
                or to Tune's own spaces, such as `ray.tune.quniform`.
            samples: Makes it a search: how many times each point of the grid is tried.
            ray: True, or a cluster's address, runs the environments in Ray actors. In a search it
                only says where the trials run.
            callbacks: Functions that are called as `callback(simulation, row)` after each
                iteration. They may add numbers to `row`, and return True to stop the run. The run
                is saved if one raises. With callbacks the criteria may be empty, and a run keeps
                any that it had. In a search, each trial calls a copy in its own process, where
                `simulation.out` is the trial's folder.

        Returns:
            The run's checkpoints and history or, after a search, the best trial's.

        Raises:
            ValueError: A criterion is unknown, the agent cannot act in this environment, or the
                checkpoint is damaged or does not fit.
            FileNotFoundError: `restore_path` holds no checkpoint.
            FileExistsError: `out` holds checkpoints that training would not go on from, or another
                run is training there.
            FloatingPointError: A loss, reward or weight is not finite. Earlier checkpoints stay.
            ChildProcessError: A worker raised or died. Its traceback is also in log.jsonl.
            KeyboardInterrupt: Ctrl-C or SIGTERM came, and a checkpoint has been written.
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
        self._follow(run)
        if self._close_paused is not None:
            self._close_paused.cancel()  # The run has taken them over, or closed them.
        self._paused = self._close_paused = None
        result = run.train()
        # Unlike `weakref.finalize`, it is sure to run before Python waits for child processes.
        self._close_paused = Finalize(self, run.learners.close, exitpriority=0)
        self._paused = run.paused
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
        """Prepare the agent that `run` plays, and check that it can play this environment.

        Args:
            run: A run's folder or one checkpoint. By default it is `out` or, in a callback, the
                weights as they are now. The options are the checkpoint's, except for any
                `episode_length`, `sticky_actions`, `action_mask` and `device` in `config`.
            checkpoint: "best" or "last".
            explore: Whether to draw actions as training does, in place of the likeliest.
            seed: For the agent's draws alone. The simulation's seed still chooses the episodes.
            **agent_options: A baseline's options, or the arguments of a `Player` class.

        Raises:
            FileNotFoundError: `run` holds no checkpoint.
            ValueError: The checkpoint is for another agent or other spaces, an option is unknown,
                or a baseline cannot play here.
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
        """Play episodes with the loaded agent. If there is none, `load_agent()` is called first.

        Each call starts from episode 0, and leaves the global random generators as they were.

        Args:
            num_episodes: How many to play.
            render: "gif", "html", "both" or "window".
            write_results: Whether to write the CSV and the Parquet tables. They and the videos go
                to `out`, or else to `results/`.
            workers: How many processes share the episodes. The results do not depend on it.
            episode_length: The most steps of an episode, in place of the option.
            episode_seed: Repeats the episode of this seed. Training's option does not carry over.
            render_steps: The most steps in a video.
            fps: The steps shown in a second. By default it is the environment's rate.

        Returns:
            The figures of each episode, and the files that were written.

        Raises:
            ChildProcessError: A worker raised or died.
        """
        count, workers = to_int("num_episodes", num_episodes, 1), to_int("workers", workers, 1)
        if self._loaded is None:
            self.load_agent()
        assert self._loaded is not None
        return run_episodes(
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
