"""Each call is atomic, under threads and across a fork."""

import contextlib
import faulthandler
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer
from tests.replay.checks import everything, repeating, through_file, through_pickle
from tests.replay.counting import add_counting, assert_intact
from tests.support import in_subprocess


def adders_samplers_and_a_saver(path):
    faulthandler.dump_traceback_later(100, exit=True)
    sys.setswitchinterval(1e-5)
    buffer = PrioritizedReplayBuffer(300, threads=2)
    add_counting(buffer, 0, 10)

    def add(stream):
        return [add_counting(buffer, stream * 10**6 + i, 10, stream) for i in range(0, 2000, 10)]

    def learn():
        batch = buffer.sample(32)
        assert_intact(batch)
        buffer.update_priorities(batch.ids, 1 + batch.reward)
        buffer.update(batch.ids, reward=batch.reward)

    def learn_from_sequences():
        batch = buffer.sample_sequences(4, 8)
        assert_intact(batch)
        assert (np.diff(batch.action) == 1).all()

    def save():
        for copy in (through_file, through_pickle):
            loaded = copy(buffer, path)
            assert loaded.ids.stop % 10 == 0
            assert_intact(everything(loaded))

    with repeating(learn, learn_from_sequences, save, buffer.stats), ThreadPoolExecutor(3) as pool:
        ids = np.concatenate(list(pool.map(add, [1, 2, 3])))
    assert (np.diff(ids) == 1).all()
    assert sorted(ids.ravel()) == list(range(10, 6010))
    assert_intact(everything(buffer))


def test_adders_samplers_and_a_saver(tmp_path):
    in_subprocess(adders_samplers_and_a_saver, str(tmp_path / "buffer"))


def racing_first_adds_and_clears():
    sys.setswitchinterval(1e-6)
    barrier = threading.Barrier(4)

    def add(buffer, size):
        barrier.wait()
        with contextlib.suppress(ValueError):
            buffer.add(np.full(size, size), size, 0, np.full(size, size), False)

    with ThreadPoolExecutor(4) as pool:
        for _ in range(200):
            buffer = ReplayBuffer(10, threads=1)
            list(pool.map(add, [buffer] * 4, [3, 50, 700, 9000]))
            (size,) = everything(buffer).action
            assert everything(buffer).obs.tolist() == [[size] * size]

    buffer, batches = ReplayBuffer(100, threads=2), []

    def sample():
        with contextlib.suppress(ValueError):
            batches.append(buffer.sample(32))
        assert_intact(batches.pop()) if batches else None

    with repeating(sample, buffer.clear):
        for first in range(0, 3000, 10):
            add_counting(buffer, first, 10)
    assert buffer.ids.stop == 3000


def test_racing_first_adds_and_clears():
    in_subprocess(racing_first_adds_and_clears)


@pytest.mark.parametrize("work", ["sample", "get", "sample_sequences", "save"])
def test_bulk_work_releases_the_gil(work, tmp_path):
    buffer, ticks, tick = ReplayBuffer(500, threads=1), [], threading.Event()
    add_counting(buffer, 0, 500)
    arguments = {"sample": [500], "get": [np.arange(500)], "sample_sequences": [50, 10]}
    before = sys.getswitchinterval()
    thread = threading.Thread(target=lambda: ticks.append(tick.wait()))
    thread.start()
    sys.setswitchinterval(1000)  # The other thread now runs only if this one lets go.
    try:
        tick.set()
        for _ in range(100):
            if not ticks:
                getattr(buffer, work)(*arguments.get(work, [tmp_path / "buffer"]))
        assert ticks
    finally:
        sys.setswitchinterval(before)
        thread.join()


def in_fork(function):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function()), daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
    return receiver.recv()


def a_fork_has_a_private_copy():
    buffer = PrioritizedReplayBuffer(300, threads=3, seed=0)
    add_counting(buffer, 0, 200)
    buffer.sample(512)  # This starts threads, which a child won't have.

    def child(seed=None):
        if seed is not None:
            buffer.seed(seed)
        batch = buffer.sample(512)
        assert_intact(batch)
        add_counting(buffer, 200, 400)
        assert_intact(everything(buffer))
        return batch.ids.tolist()

    inherited, reseeded = in_fork(child), in_fork(lambda: child(1))
    assert buffer.sample(512).ids.tolist() == inherited != reseeded
    assert buffer.ids == range(200)
    assert_intact(everything(buffer))

    holder = [buffer]
    buffer = None
    assert in_fork(holder.clear) is None  # Destroying it must not wait for those threads.


def a_fork_while_other_threads_are_inside_the_buffer():
    buffer = PrioritizedReplayBuffer(300, threads=2)
    add_counting(buffer, 0, 300)

    def child():
        assert_intact(everything(buffer))
        add_counting(buffer, 0, 10)
        assert_intact(buffer.sample(64))
        return buffer.ids.stop % 10

    with repeating(lambda: buffer.sample(256), lambda: add_counting(buffer, 0, 100)):
        assert [in_fork(child) for _ in range(15)] == [0] * 15


@pytest.mark.parametrize(
    "check", [a_fork_has_a_private_copy, a_fork_while_other_threads_are_inside_the_buffer]
)
@pytest.mark.long
def test_fork(check):
    in_subprocess(check)
