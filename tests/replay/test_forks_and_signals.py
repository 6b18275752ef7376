"""A fork or a signal's handler that comes while a call is under way."""

import os
import signal
import threading
import time

import numpy as np
import pytest

from fastframes import PrioritizedReplayBuffer, ReplayBuffer, StepBuffer
from tests.replay.counting import add_counting, assert_intact
from tests.support import in_subprocess


def fork_during(call, has_begun, in_child):
    thread = threading.Thread(target=call)
    thread.start()
    has_begun.wait()
    if (child := os.fork()) == 0:
        signal.alarm(20)
        try:
            in_child()
            os._exit(0)
        finally:
            os._exit(1)
    thread.join()
    assert os.waitpid(child, 0)[1] == 0


def fork_during_add():
    buffer, has_begun = StepBuffer(99), threading.Event()

    class Slow:
        def __array__(self, dtype=None, copy=None):
            has_begun.set()
            time.sleep(0.1)
            return np.ones((1, 16, 16), np.uint8)

    def in_child():
        buffer.add({"image": np.full((16, 16), 2, np.uint8), "is_first": False})
        assert buffer.sample(1, 3)["image"][0, :, 0, 0].tolist() == [0, 1, 2]

    buffer.add({"image": np.zeros((16, 16), np.uint8), "is_first": True})
    fork_during(lambda: buffer.add_batch({"image": Slow(), "is_first": [0]}), has_begun, in_child)


def prioritized():
    buffer = PrioritizedReplayBuffer(99)
    add_counting(buffer, 0, 50)
    return buffer


def fork_during_next():
    has_begun = threading.Event()
    batches = prioritized().batches(8, beta=lambda: has_begun.set() or time.sleep(0.05) or 0.4)
    fork_during(lambda: next(batches), has_begun, lambda: assert_intact(next(batches)))


def close_in_a_handler():
    signal.alarm(20)
    batches = prioritized().batches(8, beta=lambda: signal.raise_signal(signal.SIGTERM) or 0.4)
    signal.signal(signal.SIGTERM, lambda *_: batches.close())
    assert_intact(next(batches))
    assert next(batches, None) is None


def save_in_a_handler(path):
    buffer = ReplayBuffer(9)
    signal.signal(signal.SIGTERM, lambda *_: buffer.save(path))

    class Interrupted:
        def __array__(self, dtype=None, copy=None):
            signal.raise_signal(signal.SIGTERM)
            return np.array(1)

    buffer.add(0, 0, 0, 1, False, extras="first")
    buffer.add(1, Interrupted(), 0, 2, False, extras="second")
    assert buffer.get([0, 1]).extras.tolist() == ["first", "second"]
    assert len(ReplayBuffer.load(path)) == 1


@pytest.mark.parametrize("scene", [fork_during_add, fork_during_next, close_in_a_handler])
def test_nothing_hangs(scene):
    in_subprocess(scene)


def test_a_save_in_the_middle_of_an_add_loses_no_text(tmp_path):
    in_subprocess(save_in_a_handler, str(tmp_path / "saved"))
