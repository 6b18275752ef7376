"""How long a learner waits for a batch, and an actor for a learner."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median
from time import perf_counter, sleep

import numpy as np
import pytest

from . import recordings
from .machine import CPUS, pinned
from .ours import Ours
from .peers import PEERS
from .timing import OURS, Operation, race
from .workers import filled, timers

pytestmark = [pytest.mark.raced, pytest.mark.skipif(len(CPUS) < 2, reason="needs two cores")]

SOURCES = {
    "Atari": (recordings.load, "Seaquest"),
    "walker": (recordings.load, "walker"),
    "camera": (recordings.clip, "carphone"),
}
_FAST_PEERS = "SB3", "Tianshou", "cpprb", "cpprb next_of"
_CHUNK = range(16)


class Learner(Ours):
    """The buffer decodes on one thread. The caller's threads may use both cores."""

    def waiting(self, size: int) -> float:
        """Mean seconds in `next`, for a consumer that sleeps as long as `sample` takes."""
        pause, waits = self.round("sampling", size), []
        with pinned(2):
            batches = self.buffer.batches(size)
            for _ in range(48):
                start = perf_counter()
                batch = next(batches)
                waits.append(perf_counter() - start)
                sleep(pause)
        self.verify(self.unpack(batch))
        return float(np.mean(waits[8:]))  # The first ones fill the queue, on fresh pages.

    def adding_beside_sampling(self, size: int) -> tuple[float, float, float]:
        """The 99th percentile and the longest of `add`, and the median of `sample`, in seconds.

        The actor pauses between adds, as for an environment's step, so that they are spread evenly
        over the other thread's calls.
        """
        adds, samples, done = [], [], threading.Event()

        def timed(times, call, *arguments):
            start = perf_counter()
            call(*arguments)
            times.append(perf_counter() - start)

        def keep_sampling():
            while not done.is_set():
                timed(samples, self.sample, size)

        self.sample(size)
        with pinned(2), ThreadPoolExecutor(1) as pool:
            sampling = pool.submit(keep_sampling)
            try:
                for _ in range(4000):
                    timed(adds, self.add, *self.arguments(self.feed.step()))
                    sleep(2e-4)
            finally:
                done.set()
        sampling.result()
        return float(np.percentile(adds, 99)), max(adds), median(samples)

    def sampling_on_threads(self, threads: int) -> float:
        """Seconds for each `sample(32)`, when this many threads call it."""
        calls = 400
        with pinned(2), ThreadPoolExecutor(threads) as pool:

            def work(_):
                for _ in range(calls):
                    self.sample(32)

            start = perf_counter()
            list(pool.map(work, range(threads)))
            return (perf_counter() - start) / (calls * threads)

    def reading_chunks(self, with_frames: bool) -> Operation:
        names = ("obs", "next_obs", "action") if with_frames else ("action",)
        options = {"offsets": dict.fromkeys(names, _CHUNK), "fields": None if with_frames else []}
        return Operation(partial(self.buffer.sample, 64, **options))


@pytest.fixture(scope="module", params=SOURCES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def held(share, name, transitions):
    """A source, and as many of its transitions as have the raw bytes of a fill of grey Atari."""
    source = share(*SOURCES[name])
    return source, transitions * 84 * 84 // source.open().frames[0].nbytes


@pytest.fixture(scope="module")
def ours(held, name):
    with filled({OURS: partial(Learner, joined=name == "walker")}, *held) as workers:
        yield workers[OURS]


@pytest.fixture
def add_case(add_row, name):
    return partial(add_row, case=name, cases=len(SOURCES), never_worse=True)


def test_next(benchmark, ours, held, add_case):
    with filled({peer: PEERS[peer] for peer in _FAST_PEERS}, *held) as peers:
        entries = timers(peers, "sampling", 256) | {OURS: partial(ours, "waiting", 256)}
        waited, others = race(benchmark, entries)
    add_case("Waiting: next(batches(256))", "us", waited, others, ratio=10, least=10)


def test_add_beside_a_learner(ours, add_case):
    usual, longest, sample = (1e6 * time for time in ours("adding_beside_sampling", 2048))
    target = {"ratio": 20, "least": 20, "asides": {"the longest add": longest}}
    measure = "Waiting: add's 99th percentile beside sample(2048)"
    add_case(measure, "us", usual, {"that sample": sample}, **target)


def test_two_callers(benchmark, ours, add_case):
    entries = {name: partial(ours, "sampling_on_threads", n) for name, n in [(OURS, 2), ("one", 1)]}
    two, one = race(benchmark, entries)
    add_case("Two threads that each call sample(32)", "us", two, one, ratio=1.7, least=1.7)


def test_actions_alone(benchmark, ours, add_case):
    read = partial(ours, "round", "reading_chunks")
    alone, full = race(
        benchmark, {OURS: partial(read, False), "the full read": partial(read, True)}
    )
    add_case("Actions alone for 64 chunks of 16", "us", alone, full, ratio=100, least=100)
