"""A million Atari transitions, from all the games in turn: saved, loaded and wrapped."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from . import recordings
from .machine import baseline
from .ours import Ours
from .timing import OURS, Operation, race
from .workers import each, started, timers

pytestmark = pytest.mark.raced

_SMALL = "a tenth of the size"
_TITLE = "A million Atari"


class Stored(Ours):
    """Its file is set against the plainest ways to write and to read as many bytes."""

    waits = True
    keeps_freed_memory = False

    def saving(self, path: Path) -> Operation:
        return Operation(self.buffer.save, partial(self._without, path))

    def writing(self, saved: Path) -> Operation:
        content = saved.read_bytes()

        def write(path):
            with path.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())

        return Operation(write, partial(self._without, saved.with_suffix(".plain")))

    def reading(self, path: Path, how: str) -> Operation:
        read = {
            OURS: type(self.buffer).load,
            "Path.read_bytes": Path.read_bytes,
            "numpy.fromfile": partial(np.fromfile, dtype=np.uint8),
        }[how]
        held = []  # Freeing is no part of reading.

        def prepare():
            held.clear()
            baseline()
            return ()

        return Operation(lambda: held.append(read(path)), prepare)

    def check_file(self, path: Path) -> None:
        self.buffer.save(path)
        loaded = type(self.buffer).load(path)
        assert loaded.ids == self.buffer.ids
        self.verify(self.unpack(loaded.sample(256)))

    @staticmethod
    def _without(path: Path) -> tuple[Path]:
        path.unlink(missing_ok=True)
        return (path,)


@pytest.fixture(scope="module")
def add(add_row, games):
    partly = len(games) < len(recordings.GAMES)
    return partial(add_row, notes={OURS: f"only {', '.join(games)}"} if partly else {})


class TestFile:
    @pytest.fixture(scope="class")
    @staticmethod
    def saved(medley, transitions, tmp_path_factory):
        folder = tmp_path_factory.mktemp("saved")
        with started({OURS: Stored}, medley, 10 * transitions) as workers:
            workers[OURS]("fill")
            workers[OURS]("check_file", folder / "buffer")
            yield partial(workers[OURS], "round"), folder / "buffer"
        for path in folder.iterdir():
            path.unlink()

    def test_save(self, benchmark, saved, add):
        time, path = saved
        entries = {OURS: partial(time, "saving", path)}
        entries["write and fsync"] = partial(time, "writing", path)
        self._report(add, "save", path, *race(benchmark, entries, rounds=5))

    def test_load(self, benchmark, saved, add):
        time, path = saved
        ways = OURS, "Path.read_bytes", "numpy.fromfile"
        entries = {how: partial(time, "reading", path, how) for how in ways}
        self._report(add, "load", path, *race(benchmark, entries, rounds=5))

    @staticmethod
    def _report(add, label, path, ours, others):
        others = {name: time / 1000 for name, time in others.items()}
        size = {"MB in the file": path.stat().st_size / 1e6}
        add(f"{_TITLE}: {label}", "ms", ours / 1000, others, within=2, asides=size)


class TestWrap:
    @pytest.fixture(scope="class")
    @staticmethod
    def wrapped(medley, transitions):
        """The workers, and the large buffer's memory when full and at every quarter of a wrap."""
        sizes = {OURS: 10 * transitions, _SMALL: transitions}
        with started({name: partial(Ours, medley, n) for name, n in sizes.items()}) as workers:
            memory = [each(workers, "fill")[OURS]]
            for _ in range(3 * 4):
                workers[OURS]("feed_more", sizes[OURS] // 4)
                memory.append(workers[OURS]("memory"))
            each(workers, "check")
            yield workers, memory

    def test_memory(self, wrapped, add):
        _, memory = wrapped
        wraps = {f"after wrap {wrap}": memory[4 * wrap] for wrap in (1, 2, 3)}
        measure = f"{_TITLE}: most memory during three wraps"
        add(
            measure, "B", max(memory[1:]), {"when first full": memory[0]}, within=1.05, asides=wraps
        )

    @pytest.mark.parametrize("size", [32, 256])
    def test_sample(self, benchmark, wrapped, add, size):
        ours, others = race(benchmark, timers(wrapped[0], "sampling", size), rounds=25)
        add(f"{_TITLE}: sample({size}) after three wraps", "us", ours, others, within=1.5)
