"""The TorchRL storage on Atari, and `StepBuffer` on Crafter."""

from functools import partial

import numpy as np
import pytest
import torch
import torchrl.data

from . import recordings
from .machine import baseline, resident
from .peers import TorchRL
from .timing import OURS, Operation, Subject, race
from .workers import each, started, timers

pytestmark = pytest.mark.raced


class InTorchRL(TorchRL):
    """The same calls, on the storage that `storage` names, with TorchRL's own keys."""

    storage: str

    def build(self, capacity):
        if self.storage == OURS:
            from fastframes.compat.torchrl import Storage

            storage = Storage(capacity, threads=1)
        else:
            storage = getattr(torchrl.data, self.storage)(capacity)
        # `CompressedListStorage` leaves nested keys uncompressed, so it gets a flat one.
        self._next = "next_obs" if self.storage == "CompressedListStorage" else ("next", "obs")
        self.buffer = torchrl.data.ReplayBuffer(storage=storage, collate_fn=self._collate)
        self.add, self.sample = self.buffer.add, partial(self.buffer.sample, return_info=True)

    @staticmethod
    def _collate(rows):
        return torch.stack(rows) if isinstance(rows, list) else rows

    def arguments(self, step):
        return (super().arguments(step)[0].rename_key_("next_obs", self._next),)

    def extend(self, batch):
        self.buffer.extend(*self.arguments(batch))

    def unpack(self, sample):
        return super().unpack((sample[0].copy().rename_key_(self._next, "next_obs"),))


def test_torchrl(benchmark, medley, transitions, add_row):
    # Its compressed storage takes about a millisecond to add a row.
    sizes = {
        OURS: transitions,
        "LazyTensorStorage": transitions,
        "CompressedListStorage": transitions // 5,
    }
    makers = {name: partial(InTorchRL, medley, size, storage=name) for name, size in sizes.items()}
    with started(makers) as workers:
        memory = each(workers, "fill")
        each(workers, "check")
        ours, peers = race(benchmark, timers(workers, "sampling", 256))
    own = memory.pop(OURS)
    for name, size in memory.items():
        add_row(f"TorchRL storage: memory, against {name}", "B", own, {name: size}, ratio=100)
    add_row("TorchRL storage: sample(256)", "us", ours, peers, ratio=3)


class Steps(Subject):
    """Crafter's steps in a `StepBuffer` or, if `is_dense`, in a ring of NumPy arrays."""

    def __init__(self, count: int, is_dense: bool, threads: int = 1):
        self.count, self.is_dense, self.threads = count, is_dense, threads
        self.frames, self._rng = recordings.load("Crafter").frames, np.random.default_rng(0)

    def fill(self) -> float:
        from fastframes import StepBuffer

        before, numbers = baseline(), np.arange(self.count)
        if self.is_dense:
            self.ring = self._steps(numbers)
        else:
            self.buffer = StepBuffer(self.count, threads=self.threads)
            for some in numbers.reshape(-1, 50):
                self.buffer.add_batch(self._steps(some), streams=0)
        size = (resident() - before) / self.count
        batch = self.sample()
        assert np.array_equal(batch["image"], self.frames[batch["number"] % len(self.frames)])
        return size

    def _steps(self, numbers):
        images = self.frames[numbers % len(self.frames)]
        return {"image": images, "number": numbers, "is_first": numbers % 200 == 0}

    def sample(self):
        if not self.is_dense:
            return self.buffer.sample(16, 64)
        rows = self._rng.integers(self.count - 64, size=(16, 1)) + np.arange(64)
        return {key: array.take(rows, 0) for key, array in self.ring.items()}

    def sampling(self) -> Operation:
        return Operation(self.sample)


def test_step_buffer(benchmark, transitions, add_row):
    ring, both = "a NumPy ring", "ours on two threads"
    makers = {OURS: partial(Steps, is_dense=False), ring: partial(Steps, is_dense=True)}
    with started(
        makers | {both: partial(Steps, is_dense=False, threads=2)}, transitions
    ) as workers:
        memory = each(workers, "fill")
        ours, others = race(benchmark, timers(workers, "sampling"))
    add_row("StepBuffer, Crafter: memory", "B", memory[OURS], {ring: memory[ring]}, ratio=8)
    asides = {both: others.pop(both)}
    add_row("StepBuffer, Crafter: 16 sequences of 64", "us", ours, others, ratio=1, asides=asides)
