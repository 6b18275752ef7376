"""What `StepBuffer` and subsets cost, against the plainest way to do the same with fastframes."""

import itertools
from functools import partial

import numpy as np
import pytest

import fastframes

from . import recordings
from .machine import baseline, resident
from .timing import OURS, Operation, Subject, race
from .workers import each, started, timers


class Steps(Subject):
    """Crafter's frames with a few more keys, as steps or as transitions."""

    def __init__(self, as_steps: bool):
        self.frames, self._times = recordings.load("Crafter").frames, itertools.count()
        self.as_steps = as_steps
        self.buffer = (fastframes.StepBuffer if as_steps else fastframes.ReplayBuffer)(20_000)

    def _arguments(self):
        time = next(self._times) % (len(self.frames) - 1)
        rest = {"is_first": time % 200 == 0, "is_last": time % 200 == 199}
        action, (obs, next_obs) = np.zeros(17, np.float32), self.frames[time : time + 2]
        if self.as_steps:
            return ({"image": next_obs, "action": action, "reward": 1.0, **rest},)
        return {"image": obs}, action, 1.0, {"image": next_obs}, *rest.values()

    def _add_transition(self, obs, action, reward, next_obs, is_first, is_last):
        self.buffer.add(obs, action, reward, next_obs, is_last, extras=is_first)

    def adding(self) -> Operation:
        return Operation(
            self.buffer.add if self.as_steps else self._add_transition, self._arguments
        )


@pytest.mark.raced
def test_adding_a_step(benchmark, add_row):
    with started(
        {OURS: partial(Steps, True), "ReplayBuffer.add": partial(Steps, False)}
    ) as workers:
        ours, others = race(benchmark, timers(workers, "adding"), rounds=21)
    add_row("StepBuffer, Crafter: add", "us", ours, others, within=1.5)


def test_depth_in_steps(add_row):
    metres = recordings.load("walker-depth").frames[:1000]
    depth = (metres * 1000).clip(0, 30_000).round().astype(np.float16)  # Each type holds these.

    def size(dtype):
        buffer = fastframes.StepBuffer(len(depth))
        buffer.add_batch(
            {"depth": depth.astype(dtype), "is_first": np.arange(1000) == 0}, streams=0
        )
        return buffer.nbytes / len(depth)

    for dtype in "int16", "float16":
        add_row(
            f"StepBuffer: {dtype} depth", "B", size(dtype), {"uint16": size("uint16")}, within=1.1
        )


class Splitter:
    EPISODES, STEPS, LATENT = 500, 100, 975  # 195 MB of extras

    def write(self, path) -> int:
        buffer, rng = fastframes.ReplayBuffer(10**6), np.random.default_rng(0)
        for _ in range(self.EPISODES):
            latents = rng.random((self.STEPS, self.LATENT), np.float32)
            buffer.add_episode(np.arange(101), None, np.zeros(100), True, extras=latents)
        buffer.save(path)
        return len(buffer) * self.LATENT * 4

    def added_by_split(self, path, opener: str) -> int:
        """Opening a dataset is counted too, since each worker of a loader does that."""
        source = fastframes.ReplayBuffer.load(path) if opener == "buffer" else None
        before = baseline()
        self.parts = (source or fastframes.Dataset.open(path)).split(0.9)
        for part in self.parts:
            part.sample(256)
        return resident() - before


@pytest.mark.parametrize("source", ["buffer", "dataset"])
def test_splitting_large_extras(source, tmp_path, add_row):
    with started({"writer": Splitter, OURS: Splitter}) as workers:
        extras = workers["writer"]("write", tmp_path / "data")
        added = workers[OURS]("added_by_split", tmp_path / "data", source)
    add_row(f"Subsets: memory to split a {source}", "B", added, {"its extras": extras}, ratio=10)


class Texts(Subject):
    def __init__(self, episodes: int):
        self.buffer = fastframes.ReplayBuffer(10**6)
        for episode in range(episodes):
            texts = [f"step {step} of {episode}" for step in range(100)]
            self.ids = self.buffer.add_episode(range(101), None, [0] * 100, True, extras=texts)

    def check(self) -> None:
        assert (
            self.buffer.subset(self.ids).get(self.ids).extras == self.buffer.get(self.ids).extras
        ).all()

    def picking(self) -> Operation:
        return Operation(self.buffer.subset, lambda: (self.ids,))


@pytest.mark.raced
def test_a_subset_among_many_texts(benchmark, add_row):
    with started({OURS: partial(Texts, 1000), "among 1,000": partial(Texts, 10)}) as workers:
        each(workers, "check")
        ours, others = race(benchmark, timers(workers, "picking"))
    add_row("Subsets: one episode among 100,000 texts", "us", ours, others, within=1.5)
