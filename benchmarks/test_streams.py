"""Thousands of environments, short episodes and streams of one row."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

import fastframes

from . import recordings
from .machine import baseline, resident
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
