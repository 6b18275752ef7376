"""A file that grows: recording a robot, and reading what was appended."""

from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter, sleep

import numpy as np
import pytest

from fastframes import Dataset, DatasetWriter

from . import dataset_formats as formats
from . import recordings, robot
from .machine import baseline, pinned, resident
from .test_datasets import folder  # noqa: F401 (a fixture)
from .timing import OURS, Operation, Subject, race
from .workers import each, started, timers

pytestmark = pytest.mark.raced

_STEPS, _EPISODES = 150, 6
_LEROBOT = {  # It may use every core.
    "LeRobot": {"image_writer_threads": 16},
    "LeRobot, streaming": {"streaming_encoding": True, "encoder_queue_maxsize": _STEPS},
}


class Recorder:
    def __init__(self, place: Path):
        self.path = place / "recorded.ffrb"
        self.cameras = {path.stem: np.load(path) for path in (place / "frames").iterdir()}

    def _steps(self, count: int, episode: int):
        rng = np.random.default_rng(0)

        def observe(step):
            pictures = {name: frames[step % _STEPS] for name, frames in self.cameras.items()}
            return pictures | {"state": rng.random(robot.JOINTS, np.float32)}

        obs = observe(0)
        for step in range(1, count + 1):
            action, next_obs = rng.random(robot.JOINTS, np.float32), observe(step)
            yield obs, action, 0, next_obs, step % episode == 0
            obs = next_obs

    def record(self) -> dict:
        adds = []
        with pinned(), DatasetWriter(self.path, threads=1) as writer:
            for step in self._steps(_EPISODES * _STEPS, _STEPS):
                start = perf_counter()
                writer.add(*step, extras={"task": "fold the towel"})
                adds.append(perf_counter() - start)
                sleep(max(0, 1 / robot.FPS - adds[-1]))
        last = Dataset.open(self.path).get(len(adds) - 1).obs
        assert all(np.array_equal(last[name], each[-1]) for name, each in self.cameras.items())
        size = self.path.stat().st_size
        self.path.unlink()
        return {"adds": adds, "waits": adds[_STEPS - 1 :: _STEPS], "bytes": size / len(adds)}

    def memory(self, episode: int) -> list[int]:
        """The most that the writer has held, after some steps and after ten times as many."""
        before, held = baseline(), []
        with DatasetWriter(self.path) as writer:
            for step in self._steps(10 * _STEPS, episode):
                writer.add(*step)
                held.append(resident() - before)
            writer.discard()
        self.path.unlink()
        return [max(held[:_STEPS]), max(held)]


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    place = tmp_path_factory.mktemp("robot")
    (place / "frames").mkdir()
    cameras = robot.cameras(recordings.CLIPS, (480, 640), _STEPS)
    for name, frames in (cameras | {"depth": robot.depth_of(cameras["bikes"])}).items():
        np.save(place / "frames" / name, frames)
    yield place
    for path in (place / "frames").iterdir():
        path.unlink()


def test_three_cameras_and_depth(filmed, add_row):
    with started({OURS: Recorder}, filmed) as workers:
        runs = each(workers, "record")
    for number, (name, options) in enumerate(_LEROBOT.items()):
        arguments = {"root": str(number), "episodes": 1, "is_paced": True}
        runs[name] = robot.in_lerobot("record", filmed, **arguments, **options)

    def add(measure, unit, figure, **target):
        values = {name: figure(run) for name, run in runs.items()}
        add_row(f"Recording: {measure}", unit, values.pop(OURS), values, **target)

    add("add, median", "ms", lambda run: 1e3 * median(run["adds"]))
    limit = 1e3 / robot.FPS / 3
    add("add, 99th percentile", "ms", lambda run: 1e3 * np.percentile(run["adds"], 99), limit=limit)
    add("wait after an episode of 5 s", "ms", lambda run: 1e3 * median(run["waits"]))
    add("disk for a step, exact against lossy", "B", lambda run: run["bytes"])


@pytest.mark.parametrize("case", ["ten times the episodes", "one episode, ten times as long"])
def test_memory(filmed, add_row, case):
    with started({OURS: Recorder}, filmed) as workers:
        early, late = workers[OURS]("memory", _STEPS if case.startswith("ten") else 10**9)
    add_row(f"Recording: memory, {case}", "B", late, {"the first tenth": early}, within=1.1)


def _append_pong(writer: DatasetWriter, count: int, steps: int = 30) -> None:
    frames = recordings.load("Pong").frames
    for number in range(count):
        start = number * steps % (len(frames) - steps - 1)
        writer.add_episode(
            frames[start : start + steps + 1], np.zeros(steps, int), np.zeros(steps), True
        )


def _timed(call, *arguments) -> float:
    start = perf_counter()
    kept = call(*arguments)  # noqa: F841 (freeing it is not timed)
    return perf_counter() - start


def test_opening(benchmark, folder, add_row):  # noqa: F811
    with DatasetWriter(folder / "appended") as writer:
        _append_pong(writer, 10_000)
    Dataset.open(folder / "appended").save(folder / "saved")
    entries = {OURS: "appended", "the same, saved": "saved"}
    entries = {name: partial(_timed, Dataset.open, folder / file) for name, file in entries.items()}
    add_row("Appended files: opening 10,000 episodes", "us", *race(benchmark, entries), within=3)


def test_refresh(benchmark, folder, add_row):  # noqa: F811
    def timer(held: int):
        writer = DatasetWriter(folder / str(held))
        _append_pong(writer, held)
        dataset = Dataset.open(folder / str(held))

        def once() -> float:
            _append_pong(writer, 10)
            return _timed(dataset.refresh)

        return once

    figures = race(benchmark, {OURS: timer(10_000), "after 100": timer(100)}, rounds=25)
    add_row("Appended files: refresh of 10 episodes, after 10,000", "us", *figures, within=1.5)


class Reader(Subject):
    def __init__(self, path: Path):
        self.dataset = Dataset.open(path, threads=1)
        for _ in self.dataset.batches(64, epochs=1, fields=["obs"]):
            pass

    def sampling(self) -> Operation:
        return Operation(partial(self.dataset.sample, formats.BATCH))


@pytest.mark.parametrize("case", ["cameras", "Pong"])
def test_sampling(benchmark, folder, add_row, case):  # noqa: F811
    with DatasetWriter(folder / "appended") as writer:
        if case == "Pong":
            _append_pong(writer, 200, 500)
        for step in range(10 * (formats.EPISODE - 1) * (case == "cameras")):  # two robots at once
            now = step % (formats.EPISODE - 1)
            obs = [{k: v[[i, i]] for k, v in formats.episode().items()} for i in (now, now + 1)]
            writer.add_batch(obs[0], [0, 0], [0, 0], obs[1], now == formats.EPISODE - 2)
    Dataset.open(folder / "appended").save(folder / "saved")
    files = {OURS: "appended", "the same, saved": "saved"}
    with started({name: partial(Reader, folder / file) for name, file in files.items()}) as workers:
        figures = race(benchmark, timers(workers, "sampling"), rounds=25)
    add_row(f"Appended files: sample(64), {case}", "us", *figures, ratio=0.9)
