"""Recordings as the workers get them: mapped from one file, and dealt out without allocating."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .recordings import Recording, Transition

_COLUMNS = ("frames", "actions", "rewards", "terminated", "truncated")
_BATCH_BYTES = 1 << 20


class Source(NamedTuple):
    """A recording on disk, uncompressed, which any number of processes can map."""

    folder: Path
    stack: int | None

    @classmethod
    def write(cls, recording: Recording, folder: Path) -> "Source":
        folder.mkdir()
        for name in _COLUMNS:
            np.save(folder / name, getattr(recording, name))
        return cls(folder, recording.stack)

    def open(self) -> Recording:
        columns = (np.load(self.folder / f"{name}.npy", mmap_mode="c") for name in _COLUMNS)
        return Recording(*map(np.asarray, columns), stack=self.stack)


class Feed:
    """A recording's transitions, with each step's number in place of its reward.

    Few libraries say which rows they drew, and the number lets any sample be checked. Results are
    views that the next call may overwrite, so feeding a buffer adds no resident memory.
    """

    def __init__(self, source: Source, *, channel_last: bool = False, rows: int = 1):
        self.recording = recording = source.open()
        self.position = 0
        self._channel_last = channel_last
        self._rows = max(rows, min(1000, _BATCH_BYTES // recording.observations(0).nbytes))
        shape = (2, self._rows, *recording.obs_shape)
        self._stacks = np.ones(shape, recording.frames.dtype)
        if channel_last:
            self._merged = np.moveaxis(self._stacks, 2, -1).copy()

    def get(self, steps: np.ndarray) -> Transition:
        recording, rows = self.recording, len(steps)
        stacks = self._stacks[:, :rows]
        for after, out in enumerate(stacks):
            recording.observations(steps, after=bool(after), out=out)
        if self._channel_last:
            for after, row in np.ndindex(2, rows):
                cv2.merge(tuple(stacks[after, row]), self._merged[after, row])
            stacks = self._merged[:, :rows]
        return self._transitions(steps, stacks)

    def _run(self, steps: np.ndarray) -> Transition:
        """Consecutive steps of one episode. Past its padding, stacks are views of the frames."""
        recording, first = self.recording, steps[0] % len(self.recording)
        depth = recording.stack
        if not depth or self._channel_last or recording.is_first[first - np.arange(depth)].any():
            return self.get(steps)
        start = recording.newest[first] + 1 - depth
        frames = recording.frames[start : start + depth + len(steps)]
        stacks = np.moveaxis(sliding_window_view(frames, depth, axis=0, writeable=True), -1, 1)
        return self._transitions(steps, (stacks[:-1], stacks[1:]))

    def _transitions(self, steps: np.ndarray, stacks) -> Transition:
        recording = self.recording
        at = steps % len(recording)
        return Transition(
            stacks[0],
            recording.actions[at],
            steps.astype(np.float32),
            stacks[1],
            recording.terminated[at],
            recording.truncated[at],
        )

    def batches(self, count: int) -> Iterator[Transition]:
        """The next `count` steps. An episode can end only in a batch's last row."""
        end = self.position + count
        while self.position < end:
            steps = np.arange(self.position, min(end, self.position + self._rows))
            done = self.recording.done[steps % len(self.recording)]
            if done.any():
                steps = steps[: done.argmax() + 1]
            self.position += len(steps)
            yield self._run(steps)

    def step(self) -> Transition:
        """The next step, in two dense stacks that have just been written."""
        self.position += 1
        step = next(rows(self.get(np.array([self.position - 1]))))
        if self._channel_last:  # OpenCV's merge writes around the cache, so read them into it.
            step.obs.max(), step.next_obs.max()
        return step


def rows(batch: Transition) -> Iterator[Transition]:
    """Single steps, with Python scalars as an environment gives them."""
    columns = (column.tolist() if column.ndim == 1 else column for column in batch)
    return map(Transition._make, zip(*columns, strict=True))
