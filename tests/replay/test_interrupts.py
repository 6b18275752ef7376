"""A signal stops a long call, which then has changed nothing."""

import contextlib
import os
import signal
import sys

import numpy as np
import pytest

from fastframes import ReplayBuffer
from tests.replay.checks import refused


@contextlib.contextmanager
def signal_once_working(handler):
    """The signal comes after 10 ms of the process's own work, counted from the native call."""

    def start(_frame, event, function):
        if event == "c_call" and function is signal.set_wakeup_fd:
            sys.setprofile(None)
            signal.setitimer(signal.ITIMER_PROF, 0.01)

    before = signal.signal(signal.SIGPROF, handler)
    sys.setprofile(start)
    try:
        yield
    finally:
        sys.setprofile(None)
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def add_many(buffer, count=30_000):
    frames = np.random.default_rng(0).integers(9, size=(2, 4, 84, 84), dtype=np.uint8)
    obs, next_obs = (np.broadcast_to(frame, (count, 4, 84, 84)) for frame in frames)
    return buffer.add_batch(obs, None, np.zeros(count), next_obs, True, streams=0)


@pytest.mark.parametrize("threads", [1, 2])
def test_an_interrupted_add_stores_nothing(threads):
    buffer = ReplayBuffer(10, threads=threads)
    add_many(buffer, 3)
    with refused(buffer, KeyboardInterrupt), signal_once_working(signal.default_int_handler):
        add_many(buffer)


@pytest.mark.parametrize("options", [{"n_step": 10**6}, {"offsets": {"obs": [10**6]}}])
def test_an_interrupted_read_draws_nothing(options):
    """To its end, each of these reads would take many minutes."""
    buffer, steps = ReplayBuffer(10**6), np.arange(200_001)
    buffer.add_batch(steps[:-1], None, steps[1:], steps[1:], False, streams=0)
    with refused(buffer, KeyboardInterrupt), signal_once_working(signal.default_int_handler):
        buffer.sample(10**6, **options)


def test_a_handler_that_returns_lets_the_call_finish_and_an_event_loop_still_wakes():
    buffer, handled, (read, write) = ReplayBuffer(10), [], os.pipe()
    os.set_blocking(write, False)
    signal.set_wakeup_fd(write)
    try:
        with signal_once_working(lambda *_: handled.append(len(buffer))):
            assert add_many(buffer, 4000).tolist() == list(range(4000))
    finally:
        assert signal.set_wakeup_fd(-1) == write
        os.close(write)
    assert (handled, os.read(read, 9)) == ([0], bytes([signal.SIGPROF]))
    os.close(read)
