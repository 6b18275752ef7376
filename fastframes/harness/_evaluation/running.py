"""Many episodes, in this process or in several, and what is kept of them."""

import contextlib
import functools
import logging
import sys
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector.utils import CloudpickleWrapper

from fastframes.harness._config.values import to_int
from fastframes.harness._envs.adapters import EnvAdapter
from fastframes.harness._envs.atari import AtariEnv
from fastframes.harness._envs.factory import EnvFactory
from fastframes.harness._envs.mobile import is_mobile
from fastframes.harness._envs.vectors import mean_metrics
from fastframes.harness._evaluation import files, tables
from fastframes.harness._evaluation.episodes import Plan, Played
from fastframes.harness._evaluation.loading import Loaded, with_settings
from fastframes.harness._evaluation.pictures import Rendering, picture
from fastframes.harness._evaluation.screens import watched_adapter
from fastframes.harness._runtime.devices import torch_threads
from fastframes.harness._runtime.logs import logging_to, versions
from fastframes.harness._runtime.meter import Meter
from fastframes.harness._runtime.seeds import MAX_SEED, generators_kept
from fastframes.harness._runtime.workers import in_processes

RENDER_STEPS = 5000
# The longest episode if neither the user nor the environment's registration sets a length.
_ENDLESS = 100_000


@dataclass(frozen=True)
class RunResult:
    """What `Simulation.run` returns.

    Attributes:
        episodes: A dict for each episode, with the figures of its row in the CSV.
        metadata: The CSV's other columns, with "versions" as a dict.
        files: The path of each file that was written.

    Example:
        >>> from fastframes.harness import Simulation
        >>> result = Simulation("CartPole-v1", "random").run(2, episode_length=5)
        >>> result.returns, result.length_mean
        ([5.0, 5.0], 5.0)
    """

    episodes: list[dict[str, float]]
    metadata: dict[str, Any]
    files: list[Path]

    @property
    def returns(self) -> list[float]:
        """The sum of each episode's rewards."""
        return [episode["return"] for episode in self.episodes]

    @property
    def return_mean(self) -> float:
        """The mean of `returns`."""
        return float(np.mean(self.returns))

    @property
    def return_std(self) -> float:
        """The standard deviation of `returns`, as of a population."""
        return float(np.std(self.returns))

    @property
    def length_mean(self) -> float:
        """The mean number of steps in an episode."""
        return float(np.mean([episode["length"] for episode in self.episodes]))

    @property
    def info(self) -> dict[str, float]:
        """For each numeric `info` metric, the mean of the episodes' means."""
        return {
            name.removeprefix("info/").removesuffix("_mean"): mean
            for name, mean in mean_metrics(self.episodes).items()
            if name.startswith("info/") and name.endswith("_mean")
        }


def _env_version(adapter: EnvAdapter) -> dict[str, str]:
    """That of the package which the environment comes from, if it is an installed one."""
    env = getattr(adapter.env, "unwrapped", adapter.env)
    package = "ale_py" if isinstance(env, AtariEnv) else type(env).__module__.partition(".")[0]
    try:
        return {package: version(package)}
    except PackageNotFoundError:
        return {}


def run_episodes(
    agent: Loaded,
    seed: int,
    count: int,
    *,
    folder: Path | None,
    write_results: bool,
    workers: int = 1,
    episode_length: int | None = None,
    episode_seed: int | None = None,
    render: str | None = None,
    render_steps: int = RENDER_STEPS,
    fps: float | None = None,
) -> RunResult:
    workers = min(to_int("workers", workers, 1), count)
    if episode_seed is not None:
        episode_seed = to_int("episode_seed", episode_seed, 0, MAX_SEED)
    factory, options = agent.factory, agent.options
    if episode_length is not None:
        options = with_settings(options, {"episode_length": episode_length})
    title = f"{agent.name} on {factory.name}"
    rendering = None if render is None else Rendering.of(render, render_steps, fps, title)
    if rendering and rendering.window and workers > 1:
        raise ValueError("a window shows one episode at a time: leave workers at 1")

    with (
        generators_kept(),
        (watched_adapter if rendering else EnvFactory.adapter)(factory, options) as adapter,
    ):
        libraries = versions() | _env_version(adapter)
        spec = getattr(adapter.env, "spec", None)
        unlimited = not (options.episode_length or getattr(spec, "max_episode_steps", None))
        if write_results and (factory.multi_agent or is_mobile(adapter.env)):
            tables.require_arrow()
        if rendering:
            picture(adapter, adapter.reset(0))
    folder = folder or files.DEFAULT_FOLDER
    if write_results or (rendering and rendering.formats):
        files.prepare(folder)

    agent_seed = seed if agent.seed is None else agent.seed
    metadata = agent.metadata | {
        "seed": seed,
        "agent_seed": agent_seed,
        "episode_length": options.episode_length,
        "versions": libraries,
    }
    if unlimited:
        options = with_settings(options, {"episode_length": _ENDLESS + 1})
    plan = Plan(
        factory, options, agent.team, seed, agent_seed, episode_seed, write_results, rendering
    )
    played = _play_all(plan, count, workers, unlimited)
    rows = [episode.row for episode in played]

    contents = [("", name, video) for name, video in played[0].videos.items()]
    if write_results:
        contents.insert(0, ("", "csv", tables.encode_csv(rows, metadata)))
    try:
        for metric, table in tables.encode_parquet(played, metadata):
            contents.append((metric, "parquet", table))
    finally:  # The CSV needs no library that could be missing.
        words = [agent.name, factory.name, f"seed{seed}"]
        written = files.write_new(folder, words, contents) if contents else []
    return RunResult(rows, metadata, written)


def _play_all(plan: Plan, count: int, workers: int, unlimited: bool) -> list[Played]:
    played: list[Played] = []
    with contextlib.ExitStack() as stack:
        if workers == 1:
            stack.enter_context(generators_kept())
            episodes = _play(plan, range(count))
        else:
            # A worker's failure is raised here, so its record need not be printed as well.
            stack.enter_context(logging_to(logging.NullHandler(), "warning"))
            episodes = in_processes(_jobs(plan, count, workers), "warning")
        stack.enter_context(contextlib.closing(episodes))
        meter = Meter("episode", count, plan.options.progress_bar)
        stack.callback(meter.close)
        total = 0.0
        for episode in episodes:
            if unlimited and episode.row["length"] > _ENDLESS:
                raise ValueError(
                    f"episode {episode.index} has not ended after {_ENDLESS:,} steps: say where to "
                    "cut it, with episode_length"
                )
            played.append(episode)
            total += episode.row["return"]
            meter.show(len(played), total / len(played))
    return sorted(played, key=lambda episode: episode.index)


def _jobs(plan: Plan, count: int, workers: int) -> Sequence[Any]:
    shares = [range(first, count, workers) for first in range(workers)]
    return [CloudpickleWrapper(functools.partial(_work, plan, share)) for share in shares]


def _work(plan: Plan, indexes: Iterable[int]) -> Generator[Played, None, None]:
    with contextlib.redirect_stdout(sys.stderr):  # The parent's output may be JSON.
        yield from _play(plan, indexes)


def _play(plan: Plan, indexes: Iterable[int]) -> Generator[Played, None, None]:
    with torch_threads(1):  # The last bits of a network's output depend on the threads.
        yield from map(plan.play, indexes)
