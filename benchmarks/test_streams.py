"""Thousands of environments, short episodes and streams of one row."""

from functools import partial
from time import process_time
from typing import NamedTuple

import cv2
import numpy as np
import pytest

import fastframes

from . import recordings
from .machine import baseline, pinned, resident
from .timing import OURS, Operation, Subject, race
from .workers import each, started, timers


class Workload(NamedTuple):
    envs: int
    steps: int
    episode: int
    floats: int = 4  # in an observation, or 0 for stacks of an Atari game
    renames: bool = False  # whether each row has a stream of its own
    rounds: int = 1  # how many times the buffer is filled


WORKLOADS = {
    "one-step episodes": Workload(4096, 256, 1),
    "two-step episodes": Workload(4096, 256, 2),
    "one-step episodes, wrapped": Workload(4096, 256, 1, rounds=3),
    "one-row streams": Workload(4096, 256, 10**9, renames=True),
    "one-row streams in one call": Workload(2**20, 1, 10**9),
    "16,384 x 8 steps": Workload(16384, 8, 10**9),
    "16,384 x 64 steps": Workload(16384, 64, 20),
    "16,384 x 24 steps of 235 floats": Workload(16384, 24, 10**9, 235, rounds=2),
    "16,384 x 1 step of 60 floats": Workload(16384, 1, 10**9, 60),
    "4,096 x 1 step of Atari": Workload(4096, 1, 10**9, 0),
    "4,096 x 12 steps of Atari": Workload(4096, 12, 10**9, 0),
}


class Envs(Subject):
    """Random observations, or one game from as many different points."""

    def __init__(self, workload: Workload):
        self.load, self._time, self._rng = workload, 0, np.random.default_rng(0)
        self._game = None if workload.floats else recordings.load("Seaquest")
        self._rows = np.arange(workload.envs)
        self._next_obs = self._observe()

    def _observe(self):
        if self._game:
            return self._game.observations(self._rows * 3 + self._time)
        return self._rng.random((self.load.envs, self.load.floats), np.float32)

    def step(self) -> dict:
        """The arguments of the next `add_batch`."""
        self._time += 1
        obs, self._next_obs = self._next_obs, self._observe()
        streams = self._rows + self.load.renames * self._time * self.load.envs
        return {
            "obs": obs,
            "action": self._rows.astype(np.int32),
            "reward": np.zeros(self.load.envs, np.float32),
            "next_obs": self._next_obs,
            "terminated": self._time % self.load.episode == 0,
            "streams": streams,
        }

    def fill(self) -> None:
        self.buffer = fastframes.ReplayBuffer(self.load.envs * self.load.steps)
        for _ in range(self.load.steps * self.load.rounds):
            last = self.step()
            ids = self.buffer.add_batch(**last)
        some = slice(None, None, self.load.envs // 16)
        assert np.array_equal(self.buffer.get(ids[some]).next_obs, last["next_obs"][some])

    def memory(self, is_plain: bool) -> float:
        """Resident bytes per transition, of the buffer or of arrays that hold the same."""
        fastframes.ReplayBuffer(1).add(0, 0, 0, 0, False)
        before = baseline()
        if is_plain:
            row = 2 * self._next_obs[0].nbytes + 4 + 4 + 2
            self.buffer = np.ones((self.load.envs * self.load.steps, row), np.uint8)
        else:
            self.fill()
        return (resident() - before) / len(self.buffer)

    def sequences_after_an_add(self) -> Operation:
        def add():
            self.buffer.add_batch(**self.step())
            return 16, 1000

        return Operation(partial(self.buffer.sample_sequences, boundary="cross"), add)


class Cameras:
    """Environments that reset together, with RGB and millimetres of depth as ManiSkill gives them.

    Each plays the walker's recording from a point of its own.
    """

    ENVS, SIDE, EPISODE, EPISODES_HELD = 1024, 64, 50, 2

    def __init__(self):
        colour, depth = recordings.load("walker"), recordings.load("walker-depth")
        millimetres = (depth.frames * 1000).clip(0, 2**15 - 1).astype(np.int16)
        self._frames = {"rgb": self._shrunk(colour.frames), "depth": self._shrunk(millimetres)}
        steps = np.arange(len(colour) - self.EPISODE)
        starts = colour.newest[steps]
        self._starts = starts[colour.newest[steps + self.EPISODE] == starts + self.EPISODE]
        self._rng = np.random.default_rng(0)
        capacity = self.ENVS * self.EPISODE * self.EPISODES_HELD
        self.buffer = fastframes.ReplayBuffer(capacity, threads=1)

    def _shrunk(self, frames):
        size = self.SIDE, self.SIDE
        small = [cv2.resize(frame.transpose(1, 2, 0), size) for frame in frames]
        return np.stack(small).reshape(len(frames), *size, -1)

    def episode(self) -> list[float]:
        """The seconds of each step's `add_batch`."""
        starts, zeros = self._rng.choice(self._starts, self.ENVS), np.zeros(self.ENVS, np.float32)
        next_obs, times = {key: frames[starts] for key, frames in self._frames.items()}, []
        with pinned():
            for step in range(1, self.EPISODE + 1):
                obs = next_obs
                next_obs = {key: frames[starts + step] for key, frames in self._frames.items()}
                start = process_time()
                ids = self.buffer.add_batch(obs, zeros, zeros, next_obs, step == self.EPISODE)
                times.append(process_time() - start)
        stored = self.buffer.get(ids[::64]).next_obs
        assert all(np.array_equal(stored[key], next_obs[key][::64]) for key in next_obs)
        return times


@pytest.mark.parametrize("name", WORKLOADS)
def test_memory(name, add_row):
    with started({OURS: Envs, "plain": Envs}, WORKLOADS[name]) as workers:
        ours, plain = workers[OURS]("memory", False), workers["plain"]("memory", True)
    target = {"within": 2, "never_worse": True, "least": 0.5, "cases": len(WORKLOADS)}
    add_row("Many streams: memory", "B", ours, {"plain arrays": plain}, case=name, **target)


@pytest.mark.raced
def test_sequences_after_each_add(benchmark, add_row):
    sizes = {OURS: Workload(2048, 1280, 200), "16 environments": Workload(16, 1280 * 128, 200)}
    with started({name: partial(Envs, size) for name, size in sizes.items()}) as workers:
        each(workers, "fill")
        ours, few = race(benchmark, timers(workers, "sequences_after_an_add"))
    add_row("2,048 environments: 16 sequences of 1,000 after each add", "us", ours, few)


def test_ends_of_episodes(add_row):
    held = Cameras.EPISODES_HELD
    with started({OURS: Cameras}) as workers:
        episodes = [workers[OURS]("episode") for _ in range(held + 5)]
    target = {"within": 3, "never_worse": True, "least": 1 / 3, "cases": 2}
    for case, some in {"filling": episodes[:held], "full": episodes[held:]}.items():
        times = 1e3 * np.array(some)
        others = {"the median step": np.median(times[:, 1:-1])}
        for name, step in {"first": 0, "last": -1}.items():
            measure = f"1,024 RGB-D environments: an episode's {name} step"
            add_row(measure, "ms", times[:, step].mean(), others, case=case, **target)
