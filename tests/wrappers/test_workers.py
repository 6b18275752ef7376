"""`RecordTransitions` inside a vector's worker processes."""

import contextlib
import functools

import gymnasium
import pytest
from gymnasium.vector import AsyncVectorEnv

from fastframes import PrioritizedReplayBuffer, RecordTransitions, ReplayBuffer, TransitionWriter
from tests.wrappers.envs import counter
from tests.wrappers.recorded import assert_recorded

each_start = pytest.mark.parametrize(
    "start", ["fork", pytest.param("spawn", marks=pytest.mark.long)]
)


def recorder(buffer=None):
    return RecordTransitions(counter(gymnasium), ReplayBuffer(99) if buffer is None else buffer)


def workers(start, *makers):
    return contextlib.closing(AsyncVectorEnv(makers, context=start))


@each_start
@pytest.mark.filterwarnings("ignore:.*ERROR")
@pytest.mark.parametrize("wrapped", ["in the worker", "in the parent"])
def test_the_parents_buffer_is_refused(start, wrapped):
    env = recorder(PrioritizedReplayBuffer(99, seed=0))
    make = functools.partial(recorder, ReplayBuffer(99)) if "worker" in wrapped else lambda: env
    with workers(start, make) as envs, pytest.raises(ValueError, match="TransitionWriter"):
        envs.reset()


@each_start
def test_a_writer_and_a_buffer_of_the_workers_own_are_filled(start):
    with workers(start, functools.partial(recorder, TransitionWriter()), recorder) as envs:
        envs.reset()
        for _ in range(9):
            envs.step([1, 2])
        (writer, own), logs = envs.get_attr("buffer"), envs.get_attr("log")
    buffer = ReplayBuffer(99)
    buffer.ingest(writer.flush())
    assert_recorded(buffer, logs[:1])
    assert_recorded(own, logs[1:])
